"""Who may call the server: tokens keep out other people, and hosts and origins keep out other sites."""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Iterable, Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from ..errors import InputError, quote
from .wire import Refusal

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Access:
    """The checks on a request's headers, whose names are in lower case.

    token: what callers must present, if anything.
    names: the host names that the server goes by, beside localhost and numeric addresses.
    origins: the other sites whose pages may call it, as `origin_of` spells them.
    any_host: accept every name in Host, for a server that the network reaches and a token guards.
    """

    def __init__(
        self,
        token: str | None,
        names: Iterable[str] = (),
        origins: Iterable[str] = (),
        any_host: bool = False,
    ) -> None:
        self._token = token and token.encode(errors="surrogateescape")
        self._names = {name.lower() for name in names}
        self._any_host, self.origins = any_host, list(origins)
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
            raise Refusal(
                403,
                "Pages of other web sites may not call this server. "
                "Call it from a program, or start it with --allow-origin and that site's address.",
            )
        if self._token and not self._has_token(headers, self._token):
            raise Refusal(
                401,
                "This needs the server's token. Send the header 'Authorization: Bearer TOKEN'.",
                {"WWW-Authenticate": "Bearer"},
            )

    def _from_another_site(self, headers: Mapping[bytes, bytes], host: bytes) -> bool:
        """A page cannot forge these headers. Browsers send Origin with every POST, and programs do not."""
        site, origin = headers.get(b"sec-fetch-site"), headers.get(b"origin")
        if origin and origin.decode("latin-1") in self.origins:
            return False
        if site in (b"cross-site", b"same-site"):
            return True
        # A browser says "same-origin" for our own page behind any proxy. DNS rebinding can get it to say so
        # for another site too, so that is trusted only where the token is checked next.
        if origin is None or (site == b"same-origin" and self._token):
            return False
        origin_host = origin.partition(b"://")[2]
        if origin_host.lower() == host.lower():
            return False
        # A proxy may rewrite Host, and then only the allowed names tell our own page from another.
        return _cannot_be_rebound(origin_host) or _host_name(origin_host) not in self._names

    @staticmethod
    def _has_token(headers: Mapping[bytes, bytes], token: bytes) -> bool:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        return scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token)


def origin_of(address: str) -> str:
    """A site's address as a browser spells it in the Origin header."""
    try:
        parts = urlsplit(address)
        name, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        name = ""
    if not name or "*" in name or address.lower().rstrip("/") != f"{parts.scheme}://{parts.netloc.lower()}":
        raise InputError(
            f"--allow-origin {quote(address)} is not one site's address. "
            "Give its scheme, its host and any port, with no path: https://app.example.com."
        )
    port_part = "" if port in (None, _DEFAULT_PORTS.get(parts.scheme)) else f":{port}"
    return f"{parts.scheme}://{f'[{name}]' if ':' in name else name}{port_part}"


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
