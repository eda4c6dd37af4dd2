"""What the server writes to standard error. Nothing from a request ever goes there."""

from __future__ import annotations

import logging
import traceback

# Like uvicorn's, it reaches standard error through logging's last resort, which shows warnings and above.
_log = logging.getLogger("tallybayes.server")


def note(message: str) -> None:
    """Tell the operator. A damaged model's message may quote its bytes, so control characters are escaped."""
    _log.warning("Note: %s", "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message))


def fault(error: BaseException) -> None:
    """Say where an unexpected error arose. Its message is left out, since it may quote a user's text."""
    places = "".join(traceback.format_tb(error.__traceback__))
    _log.error("Error: a request failed with %s.\n%s", type(error).__name__, places.rstrip())
