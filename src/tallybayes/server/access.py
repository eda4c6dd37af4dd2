"""Who may call the server: tokens keep out other people, and hosts and origins keep out other sites."""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Iterable, Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from .wire import Refusal


class Access:
    """The checks on a request's headers, whose names are in lower case.

    token: what callers must present, if anything.
    names: the host names that the server goes by, beside localhost and numeric addresses.
    any_host: accept every name in Host, for a server that the network reaches and a token guards.
    """

    def __init__(self, token: str | None, names: Iterable[str] = (), any_host: bool = False) -> None:
        self._token = token and token.encode(errors="surrogateescape")
        self._names = {name.lower() for name in names}
        self._any_host = any_host
        self.needs_token = bool(token)

    def check(self, headers: Mapping[bytes, bytes], public: bool) -> None:
        """Raise a `Refusal` unless the request may go on. A `public` route tells nothing of the model."""
        host = headers.get(b"host", b"localhost")
        if not (self._any_host or _cannot_be_rebound(host) or _host_name(host) in self._names):
            raise Refusal(
                403,
                "This server does not go by the name in the Host header. "
                "Call it as localhost, or start it with --allow-host and that name.",
            )
        if public:
            return
        if self._from_another_site(headers, host):
            raise Refusal(403, "Pages of other web sites may not call this server. Call it from a program.")
        if self._token and not self._has_token(headers, self._token):
            raise Refusal(
                401,
                "This needs the server's token. Send the header 'Authorization: Bearer TOKEN'.",
                {"WWW-Authenticate": "Bearer"},
            )

    def _from_another_site(self, headers: Mapping[bytes, bytes], host: bytes) -> bool:
        """A page cannot forge these headers. Browsers send Origin with every POST, and programs do not."""
        if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
            return True
        if (origin := headers.get(b"origin")) is None:
            return False
        place = origin.partition(b"://")[2]
        if place.lower() == host.lower():
            return False
        # A proxy may rewrite Host, and then only the allowed names tell our own page from another.
        return _cannot_be_rebound(place) or _host_name(place) not in self._names

    @staticmethod
    def _has_token(headers: Mapping[bytes, bytes], token: bytes) -> bool:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token)


def _host_name(host: bytes) -> str:
    """Without the port, in lower case, and empty if it is malformed."""
    try:
        return urlsplit("//" + host.decode("ascii")).hostname or ""
    except ValueError:
        return ""


@lru_cache(maxsize=32)  # A server is called by very few names, and parsing one costs as much as an answer.
def _cannot_be_rebound(host: bytes) -> bool:
    """Another site can point its own name at this machine and so pass for our origin (DNS rebinding).

    It cannot do that with localhost, or with a numeric address.
    """
    name = _host_name(host)
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost"
    return True
