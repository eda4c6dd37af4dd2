"""tallybayes serve, and what `label` shares with it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from ..errors import require
from . import options
from .paths import open_model
from .status import Stopped
from .terminal import say

if TYPE_CHECKING:
    from ..server.running import Server


address_options = options.together(
    click.option(
        "--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="Where to listen."
    ),
    click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=8000,
        show_default=True,
        metavar="N",
        help="0 picks a free port.",
    ),
    click.option(
        "--allow-host",
        "names",
        multiple=True,
        metavar="NAME",
        help="A name that the server goes by, such as a proxy's. Repeatable.",
    ),
)


@contextmanager
def until_stopped() -> Iterator[None]:
    """Around the imports of the server, which need its extra, and its whole run."""
    for module in "starlette", "uvicorn", "httptools", "prometheus_client":
        require(module, "server")
    # A signal is how a server is meant to end. It arrives here once the requests in flight are done.
    with suppress(Stopped, KeyboardInterrupt):
        yield


def link(server: Server) -> str:
    return f"{server.url}#token={server.made_up_token}" if server.made_up_token else server.url


@click.command()
@options.model
@address_options
@click.option("--learn", is_flag=True, help="Take lessons, and save them in the model.")
@click.option(
    "--allow-origin",
    "origins",
    multiple=True,
    metavar="ORIGIN",
    help="A web site whose pages may call the server, such as https://app.example.com. Repeatable.",
)
@options.target
@options.encoder
@options.jobs
def serve(
    path: str, learn: bool, target: str | None, encoder: str | None, jobs: int | None, **address: Any
) -> None:
    """Answer over HTTP, and show a page to try the model.

    Callers need the token in TALLYBAYES_TOKEN, if that is set. With --learn, --allow-host, --allow-origin or
    a --host that other machines can reach, one is otherwise made up and printed.
    """

    def announce() -> None:
        say(f"Serving {path} at {link(server)}")
        if server.made_up_token:
            say(f"Programs send the header 'Authorization: Bearer {server.made_up_token}'.")
            say(f"Set {TOKEN_VARIABLE} to keep one token across restarts.")

    with until_stopped():
        from ..server.keeper import Keeper
        from ..server.metrics import Metrics
        from ..server.routes import ModelRoutes
        from ..server.running import TOKEN_VARIABLE, opened

        metrics = Metrics()
        keeper = Keeper(path, lambda: open_model(path, jobs, encoder=encoder), target, metrics)
        if learn:
            keeper.check_can_learn()
        with opened(**address, writes=learn) as server, keeper.running():
            routes = ModelRoutes(keeper, metrics, learns=learn, needs_token=server.access.needs_token)
            server.run(routes.by_path(), metrics.traffic, announce)
