"""tallybayes predict. With --text it must start fast, so PyArrow and Rich stay out of its imports."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, get_args

import click

from ..analysis.answers import Rule
from ..data.batch import Batch
from ..data.stream import Stream
from ..engine.drift import Drift
from ..files.writing import Format, open_writer
from ..model import engine_of
from . import options
from .costs import read_costs
from .paths import check_kept, check_output, open_data, open_model, text_batch
from .terminal import tell


@click.command(epilog=options.ABOUT_DATA)
@options.model
@options.optional_data
@click.option("--text", "texts", multiple=True, metavar="TEXT", help="A text to classify. Repeatable.")
@click.option("-o", "--output", default="-", metavar="FILE", help="Default: standard output.")
@click.option(
    "--format",
    type=click.Choice(get_args(Format)),
    help="Default: by the extension of -o; jsonl for piped JSON Lines; else csv.",
)
@click.option("--proba", is_flag=True, help="Add each class's probability, as p_<label>.")
@options.whole_number("--top", 1, "Add the N likeliest classes, as top_1, top_2, ...")
@options.keep
@options.deciding
@options.prior
@options.unlabelled_rows
@options.encoder
@options.jobs
def predict(
    path: str,
    data: tuple[str, ...],
    texts: tuple[str, ...],
    output: str,
    format: Format | None,
    proba: bool,
    top: int | None,
    keep: tuple[str, ...],
    deciding: dict[str, Any],
    prior: tuple[str, ...],
    request: dict[str, Any],
    encoder: str | None,
    jobs: int | None,
) -> None:
    """Classify rows: one answer for each, in order."""
    if bool(data) == bool(texts):
        raise click.BadParameter("give one or the other.", param_hint="DATA or --text")
    costs = deciding.pop("costs")
    if output != "-":
        check_output(output, [path, *data, *([costs] if costs else ())])
    model = open_model(path, jobs, prior, encoder)
    with engine_of(model).answering() as predictor:
        rule = Rule(predictor, costs=read_costs(costs, request["encoding"]), top=top, proba=proba, **deciding)
        if (deciding["accuracy"], deciding["flag"]) != (None, None) and (thresholds := rule.describe()):
            tell(f"Note: {thresholds}")
        check_kept(keep, rule.names)

        def write(chunks: Iterable[tuple[Batch, Mapping[str, Any]]], format: Format | None) -> None:
            drift = Drift(predictor)
            with open_writer(output, format) as writer:
                for batch, kept in chunks:
                    drift.add(batch)
                    for cut, answers in rule.pieces(predictor, batch, jobs):
                        writer.write({name: cells[cut] for name, cells in kept.items()} | answers.columns())
            drift.notice()

        if not data:
            write([text_batch(predictor, list(texts), keep)], format)
            return
        # A bar would be mixed up with answers that reach the same terminal, even through a pager.
        activity = "Predicting" if output != "-" or _redirected_to_file() else None
        with open_data(activity, model, data, labelled=False, keep=keep, **request) as stream:
            piped = data[0] == "-" or not os.path.isfile(data[0])
            if piped and output == "-" and stream.chunks.format == "jsonl":
                format = format or "jsonl"
            write(_chunks(stream, keep, predictor.tally.schema.read([])), format)


def _chunks(stream: Stream, keep: tuple[str, ...], empty: Batch) -> Iterator[tuple[Batch, Mapping[str, Any]]]:
    """Each batch with its kept cells. A file of no rows gives `empty`, so that it gets a header."""
    chunk = None
    for chunk in stream.chunks:
        yield chunk.batch, chunk.kept
    if chunk is None:
        yield empty, {name: [] for name in keep}


def _redirected_to_file() -> bool:
    if sys.platform == "win32":  # There a pipe claims that it can seek.
        with suppress(OSError):
            return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    return sys.stdout.seekable() and not sys.stdout.isatty()
