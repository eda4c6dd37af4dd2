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
from collections.abc import Callable, Sequence

import uvicorn

from ..errors import InputError, Notice, quote
from ..model import NaiveBayes
from .access import Access
from .app import App
from .keeper import PATIENCE_SECONDS, Keeper
from .metrics import Metrics
from .wire import hear

TOKEN_VARIABLE = "TALLYBAYES_TOKEN"

# A thread that runs Python keeps the event loop waiting this long at a time. The default is 5 ms,
# and one request needs the interpreter several times.
_SWITCH_SECONDS = 0.0002
# After a signal, how long requests may take to finish: enough for a lesson that waits for the lock.
_GRACE_SECONDS = 2 * PATIENCE_SECONDS


def serve(
    path: str,
    load: Callable[[], NaiveBayes],
    announce: Callable[[str, str | None], None],
    *,
    host: str,
    port: int,
    learn: bool = False,
    names: Sequence[str] = (),
    target: str | None = None,
) -> None:
    """Serve the model file until SIGTERM, SIGHUP or Ctrl-C, and finish the requests in flight.

    load: opens that file, each time that it has changed.
    announce: called once connections are accepted, with the URL and any token that was made up.
    names: more host names that the server goes by, such as a proxy's.
    """
    metrics = Metrics()
    warnings.simplefilter("always", Notice)
    warnings.showwarning = hear
    keeper = Keeper(path, load, target, metrics)
    if learn:
        keeper.check_can_learn()
    with _listen(host, port) as listener, keeper.running():
        address, port = listener.getsockname()[:2]
        local = ipaddress.ip_address(address).is_loopback
        given = os.environ.get(TOKEN_VARIABLE, "").strip()
        made_up = secrets.token_hex(24) if not given and (learn or names or not local) else None
        access = Access(given or made_up, [host, *names], any_host=not (local or names))
        config = uvicorn.Config(
            App(keeper, access, metrics, learns=learn),
            interface="asgi3",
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
        # uvicorn handles the other two signals. An exception from this one would land in some request.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, server.handle_exit)
        announce(_url(host, address, port), made_up)
        server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        # A name with both sorts of address, such as localhost, gets the one that every client tries.
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
    except (socket.gaierror, UnicodeError):
        raise InputError(f"There is no host {quote(host)}. Give --host an address of this machine.") from None
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}. "
            "Give another --host or --port."
        ) from None
    # Connections inherit this. Without it, a response's body would wait for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(host: str, address: str, port: int) -> str:
    shown = "localhost" if ipaddress.ip_address(address).is_unspecified else host
    return f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/"
