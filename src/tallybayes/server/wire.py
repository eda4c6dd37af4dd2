"""JSON bodies in and out, with their limits, and the notices that go out with them."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive

from ..errors import InputError, listing, quote

# Parsing JSON holds the GIL, so the size of a body bounds how long it can delay other requests.
MOST_BYTES = 16 << 20
# Each row costs about a kilobyte while it is answered, however short it was in the body.
MOST_ROWS = 100_000

EXAMPLE = '{"rows": ["a text"]} or {"rows": [{"column": "value"}]}'

# ASCII, since a label or a text may hold a lone surrogate, which UTF-8 cannot.
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_decode = json.JSONDecoder().decode
_notices: ContextVar[list[str] | None] = ContextVar("notices", default=None)


class Refusal(Exception):
    """A request that is not carried out, for a reason that has its own status. An `InputError` gets 400."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


async def read_body(headers: Mapping[bytes, bytes], receive: Receive) -> bytes:
    """The whole body. One that is too large is refused unread, or as soon as it passes the limit."""
    declared, parts, size = int(headers.get(b"content-length", 0)), [], 0
    while declared <= MOST_BYTES and size <= MOST_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        parts.append(part := message.get("body", b""))
        size += len(part)
        if size <= MOST_BYTES and not message.get("more_body"):
            return b"".join(parts)
    raise Refusal(413, f"The body is over {MOST_BYTES >> 20} MB. Send fewer rows in each request.")


def parse(body: bytes, options: Collection[str] = ()) -> tuple[list[Any], dict[str, Any]]:
    """The body's rows, and those of the `options` that it gives."""
    try:
        given = _decode(body.decode().removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise InputError(
            f"The body is not valid JSON ({error.msg}: character {error.pos + 1}). Send {EXAMPLE}."
        ) from None
    except UnicodeDecodeError:
        raise InputError("The body is not UTF-8. Send JSON, uncompressed, in that encoding.") from None
    except (ValueError, RecursionError):
        raise InputError(f"The body is nested too deep, or has too long a number. Send {EXAMPLE}.") from None
    rows = given.pop("rows", None) if isinstance(given, dict) else None
    if not isinstance(rows, list):
        raise InputError(f"The body has no list of rows. Send {EXAMPLE}.")
    if len(rows) > MOST_ROWS:
        raise Refusal(413, f"The body has over {MOST_ROWS:,} rows. Send fewer in each request.")
    for name in given:
        if name not in options:
            raise InputError(
                f"The body has the key {quote(name)}, but this route takes only "
                f"{listing(['rows', *options])}. Leave it out."
            )
    return rows, given and {name: value for name, value in given.items() if value is not None}


def encode(value: object) -> str:
    """Strict JSON, in which NaN and infinity are null."""
    try:
        return _encode(value)
    except ValueError:
        return _encode(json.loads(json.dumps(value), parse_constant=lambda _: None))


class JsonReply(Response):
    """A response of JSON that is already encoded. It skips Starlette's working out of the headers."""

    def __init__(self, text: str, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        self.body, self.status_code, self.background = text.encode(), status, None
        self.raw_headers = [
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(self.body)),
        ]
        if headers:
            self.headers.update(headers)


@contextmanager
def collecting_notices() -> Iterator[list[str]]:
    """Gather this thread's notices for its caller. They may quote users' texts, so they are never logged."""
    notices: list[str] = []
    before = _notices.set(notices)
    try:
        yield notices
    finally:
        _notices.reset(before)


def collect_notice(message: Warning | str, *_: object, **__: object) -> None:
    """Takes the place of `warnings.showwarning`."""
    if (notices := _notices.get()) is not None and str(message) not in notices:
        notices.append(str(message))
