"""Starting and stopping: the socket, the token and uvicorn."""

from __future__ import annotations

import gc
import ipaddress
import os
import secrets
import signal
import socket
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from ..errors import InputError, Notice, quote
from .access import Access, origin_of
from .app import App, Route
from .keeper import PATIENCE_SECONDS
from .metrics import Traffic
from .upgrades import HttpWithoutUpgrades
from .wire import collect_notice

TOKEN_VARIABLE = "TALLYBAYES_TOKEN"

# The longest that a worker thread holds the GIL while the event loop waits. The default is 5 ms,
# and one request needs the interpreter several times.
_SWITCH_SECONDS = 0.0002
# After a signal, how long requests may take to finish: enough for a lesson that waits for the lock.
_GRACE_SECONDS = 2 * PATIENCE_SECONDS


@dataclass(frozen=True)
class Server:
    """An open port, and who may call it."""

    url: str
    made_up_token: str | None
    access: Access
    listener: socket.socket

    def run(self, routes: Mapping[str, Route], traffic: Traffic, ready: Callable[[], None]) -> None:
        """Serve until SIGTERM, SIGHUP or Ctrl-C, and finish the requests in flight."""
        warnings.simplefilter("always", Notice)
        warnings.showwarning = collect_notice
        app: ASGIApp = App(routes, self.access, traffic)
        if self.access.origins:
            app = CORSMiddleware(
                app,
                allow_origins=self.access.origins,
                allow_methods=["GET", "POST"],
                allow_headers=["Authorization", "Idempotency-Key"],
                expose_headers=["Idempotent-Replayed", "Retry-After", "Tallybayes-Notices"],
            )
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=HttpWithoutUpgrades,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # A path or a query can hold a user's text.
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        config.load()
        gc.freeze()  # Or each full collection would pause all requests to search the imported modules.
        sys.setswitchinterval(_SWITCH_SECONDS)
        server = uvicorn.Server(config)
        # uvicorn handles the other signals. An exception from this one would land in some request.
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, server.handle_exit)
        ready()
        server.run([self.listener])


@contextmanager
def opened(
    host: str, port: int, names: Sequence[str] = (), origins: Sequence[str] = (), *, writes: bool
) -> Iterator[Server]:
    """A server that has a token unless it only answers, and only to this machine.

    names: more host names that it goes by, such as a proxy's.
    origins: the web sites whose pages may call it.
    writes: whether a request can change a file.
    """
    origins = list(map(origin_of, origins))
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        local = ipaddress.ip_address(address).is_loopback
        given = os.environ.get(TOKEN_VARIABLE, "").strip()
        generated = secrets.token_hex(24) if not given and (writes or names or origins or not local) else None
        access = Access(given or generated, [host, *names], origins, any_host=not (local or names))
        yield Server(_url(host, address, port), generated, access, listener)


def _listen(host: str, port: int) -> socket.socket:
    try:
        # A name with both sorts of address, such as localhost, gets the one that every client tries.
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
    except (socket.gaierror, UnicodeError):
        raise InputError(f"There is no host {quote(host)}. Give --host an address of this machine.") from None
    except OSError as error:
        cause = str(error.strerror).partition(" (while attempting")[0].rstrip(".")
        raise InputError(
            f"Cannot listen on {host}, port {port}: {cause}. Give another --host or --port."
        ) from None
    # Connections inherit this. Without it, a response's body would wait for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(host: str, address: str, port: int) -> str:
    shown = "localhost" if ipaddress.ip_address(address).is_unspecified else host
    return f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/"
