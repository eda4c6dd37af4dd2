"""tallybayes predict. With --text it must start fast, so PyArrow and Rich stay out of its imports."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from ..analysis.answers import Rule
from ..data.batch import Batch
from ..data.stream import Stream
from ..engine.drift import Drift
from ..files.writing import Format, open_writer
from ..model import engine_of
from .costs import read_costs
from .options import (
    Accuracy,
    CostsFile,
    Encoder,
    Encoding,
    Flag,
    Jobs,
    Keep,
    MinConfidence,
    Model,
    NoHeader,
    Precision,
    Prior,
    Recall,
    Sheet,
)
from .paths import check_kept, check_output, open_data, open_model, text_batch
from .terminal import tell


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
    keep: Keep = None,
    top: Annotated[
        int | None, Option(metavar="K", min=1, help="Add the K likeliest classes, as top_1, top_2, ...")
    ] = None,
    min_confidence: MinConfidence = None,
    accuracy: Accuracy = None,
    costs: CostsFile = None,
    flag: Flag = None,
    recall: Recall = None,
    precision: Precision = None,
    prior: Prior = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoder: Encoder = None,
    jobs: Jobs = None,
) -> None:
    """Classify rows: one answer for each, in order."""
    if bool(data) == bool(texts):
        raise BadParameter("give one or the other.", param_hint="DATA or --text")
    if output != "-":
        check_output(output, [path, *(data or ()), *([costs] if costs else ())])
    model, keep = open_model(path, jobs, prior, encoder), keep or []
    with engine_of(model).answering() as predictor:
        rule = Rule(
            predictor,
            min_confidence=min_confidence,
            accuracy=accuracy,
            costs=read_costs(costs, encoding),
            flag=flag,
            recall=recall,
            precision=precision,
            top=top,
            proba=proba,
        )
        if (accuracy, flag) != (None, None) and (thresholds := rule.describe()):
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
            write([text_batch(predictor, texts or [], keep)], format)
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
