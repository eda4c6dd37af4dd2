"""How far a share that was measured on some rows may be from the true one."""

from __future__ import annotations

import math

_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations.


def wilson_interval(share: float, n: float) -> tuple[float, float]:
    """Wilson's score interval for a share of n trials, which stays sound near 0 and 1."""
    middle = share * n + _Z**2 / 2
    half = _Z * math.sqrt(max(share * (1 - share), 0) * n + _Z**2 / 4)
    low, high = (middle - half) / (n + _Z**2), (middle + half) / (n + _Z**2)
    return low if share > 0 else 0.0, high if share < 1 else 1.0
