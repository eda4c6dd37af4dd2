"""tallybayes predict. With --text it must start fast, so PyArrow and Rich stay out of its imports."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from typer import Argument, BadParameter, Option

from ..analysis.answers import Rule
from ..analysis.decide import Costs
from ..data.batch import Batch
from ..data.memory import require_column
from ..data.stream import Stream
from ..errors import InputError, listing, quote
from ..files.writing import Format, open_writer
from ..model import engine_of
from .options import Encoding, Jobs, Model, NoHeader, Prior, Sheet
from .paths import check_output, open_data, open_model, text_batch


def predict(
    path: Model,
    data: Annotated[
        list[str] | None, Argument(metavar="DATA", help="Files or folders; - is standard input.")
    ] = None,
    texts: Annotated[
        list[str] | None, Option("--text", metavar="TEXT", help="A text to classify. Repeatable.")
    ] = None,
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE", help="Default: standard output.", show_default=False)
    ] = "-",
    format: Annotated[
        Format | None, Option(help="Default: by the extension of -o; jsonl for piped JSON Lines; else csv.")
    ] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability, as p_<label>.")] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy it to the output. Repeatable.")
    ] = None,
    min_confidence: Annotated[
        float | None, Option(metavar="P", min=0, max=1, help="Answer only with at least this probability.")
    ] = None,
    accuracy: Annotated[
        float | None, Option(metavar="P", min=0, max=1, help="Answer only where right this often.")
    ] = None,
    costs: Annotated[
        str | None, Option(metavar="FILE", help="A CSV of truth,answer,cost. The cheapest answer wins.")
    ] = None,
    prior: Prior = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    jobs: Jobs = None,
) -> None:
    """Classify rows: one answer for each, in order."""
    if bool(data) == bool(texts):
        raise BadParameter("give one or the other.", param_hint="DATA or --text")
    if output != "-":
        check_output(output, [path, *(data or ()), *([costs] if costs else ())])
    model, keep = open_model(path, jobs, prior), keep or []
    with engine_of(model).answering() as predictor:
        table = None if costs is None else _read_costs(costs, encoding)
        rule = Rule(predictor, min_confidence=min_confidence, accuracy=accuracy, costs=table, proba=proba)
        if clashes := [name for name in keep if name in rule.names]:
            raise InputError(
                f"--keep names {listing(clashes)}, and so does the output. Column names match in any letter "
                f"case, so keep {quote(clashes[0].upper())} instead."
            )

        def write(chunks: Iterable[tuple[Batch, Mapping[str, Any]]], format: Format | None) -> None:
            with open_writer(output, format) as writer:
                for batch, kept in chunks:
                    for cut, answers in rule.pieces(predictor, batch, jobs):
                        writer.write({name: cells[cut] for name, cells in kept.items()} | answers.columns())

        if not data:
            batch = text_batch(model, texts or [])
            for name in keep:
                require_column(name, batch.columns, "--keep")
            write([(batch, dict.fromkeys(keep, texts))], format)
            return
        # A bar would be mixed up with answers that reach the same terminal, even through a pager.
        activity = "Predicting" if output != "-" or _redirected_to_file() else None
        reading = encoding, sheet, no_header
        with open_data(activity, model, data, None, *reading, labelled=False, keep=keep) as stream:
            piped = data[0] == "-" or not os.path.isfile(data[0])
            if piped and output == "-" and stream.files.format_of_input == "jsonl":
                format = format or "jsonl"
            write(_chunks(stream, keep, predictor.tally.schema.read([])), format)


def _chunks(stream: Stream, keep: list[str], nothing: Batch) -> Iterator[tuple[Batch, Mapping[str, Any]]]:
    """Each batch with its kept cells. A file of no rows gives `nothing`, and so gets a header."""
    chunk = None
    for chunk in stream.files:
        yield stream.batch(chunk), chunk.kept
    if chunk is None:
        yield nothing, {name: [] for name in keep}


def _redirected_to_file() -> bool:
    return sys.stdout.seekable() and not sys.stdout.isatty()


def _read_costs(path: str, encoding: str) -> Costs:
    from ..data.cells import ErrorWithRemedy
    from ..files import Files

    try:
        with Files(
            [path], columns={"truth": "string", "answer": "string", "cost": "number"}, encoding=encoding
        ) as files:
            chunks = list(files)
    except ErrorWithRemedy as error:
        raise InputError(
            f"{error.args[0]} --costs takes the header truth,answer,cost and rows such as ham,spam,9."
        ) from None
    costs: dict[tuple[str, str], float] = {}
    for chunk in chunks:
        cells = (chunk.columns[name].tolist() for name in ("truth", "answer", "cost"))
        for at, (truth, answer, cost) in enumerate(zip(*cells, strict=True)):
            if not (truth and answer and cost is not None and 0 <= cost < np.inf):
                raise InputError(f"{chunk.place(at)}: give a truth, an answer and a cost of 0 or more.")
            if costs.setdefault((truth.strip(), answer.strip()), cost) != cost:
                raise InputError(f"{chunk.place(at)}: this truth and answer already have a cost. Keep one.")
    return costs
