"""tallybayes serve"""

from contextlib import suppress
from typing import Annotated

from typer import Option

from ..errors import require
from .options import Jobs, Model, Target
from .status import Stopped
from .terminal import say


def serve(
    path: Model,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Any but this machine's own needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free port.")] = 8000,
    learn: Annotated[
        bool, Option("--learn", help="Take lessons, and save them in the model. Needs a token.")
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name that the server goes by, such as a proxy's. Repeatable."),
    ] = None,
    target: Target = None,
    jobs: Jobs = None,
) -> None:
    """Answer over HTTP, and show a page to try the model.

    The token is TALLYBAYES_TOKEN. If one is needed and that is not set, one is made up and printed.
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
            path,
            announce,
            host=host,
            port=port,
            learn=learn,
            names=allow_host or (),
            target=target,
            n_jobs=jobs,
        )
