"""The command line: a thin front over the library.

options     the arguments that commands share, and what their values mean
paths       opening data and models, and guarding what is written
status      signals, and what the exit status promises
costs       the file that --costs names
terminal    plain text, JSON and progress bars
tables      Rich's tables, fed only with plain text
The other files are the commands.
"""

from __future__ import annotations

import gc
import importlib
import sys
import warnings
from collections.abc import Sequence

import click

from .. import __version__
from ..errors import InputError, Notice
from . import status
from .terminal import is_closed_pipe, prepare_streams, tell

__all__ = ["main"]

# Each command and its file. Only the one that runs is imported, so `predict` never waits for Rich.
_COMMANDS = {
    "train": "train",
    "predict": "predict",
    "evaluate": "evaluate",
    "explain": "explain",
    "inspect": "inspect",
    "audit": "audit",
    "update": "change",
    "correct": "change",
    "forget": "change",
    "retune": "change",
    "merge": "derive",
    "prune": "derive",
    "export": "export",
    "report": "report",
    "filter": "filter",
    "serve": "serve",
    "label": "label",
}
# Mail programs take this status, EX_TEMPFAIL, to mean "keep the message and try again later".
_TRY_AGAIN_LATER = 75


def main(args: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. With no `args`, it is the process's own command."""
    words = list(sys.argv[1:] if args is None else args) or ["--help"]
    prepare_streams()
    code = status.run(lambda: _run(words), then_exit=args is None)
    if args is None:
        gc.freeze()  # The process is about to end, and need not search its objects for cycles first.
    return _TRY_AGAIN_LATER if code and words[0] == "filter" else code


def _run(words: list[str]) -> int:
    try:
        with warnings.catch_warnings():
            # Files may be read twice, and "default" shows each notice once.
            warnings.simplefilter("default", Notice)
            warnings.showwarning = lambda message, *_, **__: tell(f"Note: {message}")
            with _tallybayes.make_context("tallybayes", list(words)) as context:
                _tallybayes.invoke(context)
            return 0
    except click.exceptions.Exit as shown:  # The help, or the version.
        return shown.exit_code
    except click.ClickException as error:
        command = f" {words[0]}" if words[0] in _COMMANDS else ""
        tell(f"Error: {error.format_message()} (See 'tallybayes{command} --help'.)")
        return error.exit_code
    except (InputError, ImportError) as error:
        problem = str(error)
    except OSError as error:
        if is_closed_pipe(error):
            return 1
        place = f"{error.filename}: " if error.filename else ""
        problem = f"{place}{error.strerror or error}."
    except MemoryError:
        problem = "Out of memory. For a huge vocabulary, train with --kind COLUMN=text:buckets=1000000."
    except Exception:  # A fault of ours. It is caught so that the status still keeps its promises.
        sys.excepthook(*sys.exc_info())
        return 1
    tell(
        f"Note: The model was saved, but not the output: {problem}"
        if status.is_committed()
        else f"Error: {problem}"
    )
    return 1


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name]}"), cmd_name)


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, message="tallybayes %(version)s")
def _tallybayes() -> None:
    """Naive Bayes for text, tables and images that tunes itself, explains, updates and forgets."""
