"""What is ignored when names are compared. It stands apart because using it must not import PyArrow."""

from __future__ import annotations

from unicodedata import normalize


def fold(name: str) -> str:
    """A name without its letter case, its outer spaces, and the way that its accents are encoded."""
    return normalize("NFC", name.strip().casefold())
