"""tallybayes serve"""

from contextlib import suppress
from typing import Any

import click

from ..errors import require
from . import options
from .paths import open_model
from .status import Stopped
from .terminal import say


@click.command()
@options.model
@click.option("--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="Where to listen.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    metavar="N",
    help="0 picks a free port.",
)
@click.option("--learn", is_flag=True, help="Take lessons, and save them in the model.")
@click.option(
    "--allow-host",
    "names",
    multiple=True,
    metavar="NAME",
    help="A name that the server goes by, such as a proxy's. Repeatable.",
)
@options.target
@options.encoder
@options.jobs
def serve(path: str, target: str | None, encoder: str | None, jobs: int | None, **listening: Any) -> None:
    """Answer over HTTP, and show a page to try the model.

    Callers need the token in TALLYBAYES_TOKEN, if that is set. With --learn, --allow-host or a --host that
    other machines can reach, one is otherwise made up and printed.
    """
    for module in "starlette", "uvicorn", "prometheus_client":
        require(module, "server")
    from ..server import running

    def announce(url: str, token: str | None) -> None:
        say(f"Serving {path} at {url}{f'#token={token}' if token else ''}")
        if token:
            say(f"Programs send the header 'Authorization: Bearer {token}'.")
            say(f"Set {running.TOKEN_VARIABLE} to keep one token across restarts.")

    # A signal is how a server is meant to end. It arrives here once the requests in flight are done.
    with suppress(Stopped, KeyboardInterrupt):
        running.serve(
            path, lambda: open_model(path, jobs, encoder=encoder), announce, target=target, **listening
        )
