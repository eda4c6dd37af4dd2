"""tallybayes audit"""

from typing import Any

import click
from rich.console import RenderableType

from ..analysis import audit as auditing
from ..analysis.audit import Doubt, renumbered
from ..analysis.views.plain import count, percent, short
from ..data.stream import Stream
from ..files.writing import open_writer
from ..model import engine_of
from . import options
from .paths import check_kept, check_output, open_data, open_model, rows_at
from .tables import show, table
from .terminal import say, say_json

_MOST_SHOWN = 20
_COLUMNS = ["row", "label", "suggestion", "confidence", "label_probability", "place"]


@click.command(epilog=options.ABOUT_DATA)
@options.model
@options.data
@options.whole_number("--top", 1, f"How many to list. Default: {_MOST_SHOWN} in a table, and otherwise all.")
@options.keep
@click.option("-o", "--output", metavar="FILE", help="Write CSV, JSON Lines or Parquet.")
@options.as_json
@options.labelled_rows
@options.encoder
@options.jobs
def audit(
    path: str,
    data: tuple[str, ...],
    top: int | None,
    keep: tuple[str, ...],
    output: str | None,
    as_json: bool,
    request: dict[str, Any],
    encoder: str | None,
    jobs: int | None,
) -> None:
    """List the learned rows whose labels are most in doubt."""
    if output and output != "-":
        check_output(output, [path, *data])
    check_kept(keep, _COLUMNS)
    model = open_model(path, jobs, encoder=encoder)
    with (
        engine_of(model).answering() as predictor,
        open_data("Auditing", model, data, once=False, keep=keep, **request) as stream,
    ):
        doubts = auditing.audit(predictor, stream, jobs)
        listed = _located(doubts[: top or (None if output or as_json else _MOST_SHOWN)], stream, keep)
    if output:
        with open_writer(output) as writer:
            writer.write({name: [doubt[name] for doubt in listed] for name in (*_COLUMNS, *keep)})
    elif as_json:
        say_json(listed)
    elif not doubts:
        say("No label is in doubt: left out, each row still gets its own.")
    else:
        rest = len(doubts) - len(listed)
        show(_table(listed, keep), f"and {count(rest, 'more row')}; -o FILE lists them all" if rest else None)


def _located(doubts: list[Doubt], stream: Stream, keep: tuple[str, ...]) -> list[dict[str, Any]]:
    """Each doubt with its kept cells, its place in the files, and the number that `explain --row` takes."""
    doubts = renumbered(doubts, stream.skipped_rows)
    found = {at: (row.place(0), kept) for at, row, kept in rows_at(stream, (doubt.row for doubt in doubts))}
    located = []
    for doubt in doubts:
        place, kept = found[doubt.row]
        located.append(
            doubt.to_dict() | {"row": doubt.row + 1, "place": place} | {name: kept[name] for name in keep}
        )
    return located


def _table(listed: list[dict[str, Any]], keep: tuple[str, ...]) -> RenderableType:
    words = [*keep, "label", "suggestion"]
    rows = [
        (doubt["row"], *(short(doubt[name]) for name in words), percent(doubt["confidence"]))
        for doubt in listed
    ]
    return table(["Row", *keep, "Label", "Suggestion", "Confidence"], rows, words=len(words) + 1)
