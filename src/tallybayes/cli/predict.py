"""tallybayes predict. With --text it must start fast, so PyArrow and Rich stay out of its imports."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import numpy as np
from typer import Argument, BadParameter, Option

from ..analysis.decide import Costs, Rule
from ..data.batch import Batch
from ..data.memory import require_column
from ..engine.predictor import MOST_SCORES, Predictor
from ..errors import InputError, listing, quote
from ..files.writing import Format, Writer, open_writer
from ..kernels import Array, _arrays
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
        rule = None
        if (min_confidence, accuracy, costs) != (None, None, None):
            rule = Rule(
                predictor, min_confidence, accuracy, None if costs is None else _read_costs(costs, encoding)
            )
        answers = _Answers(predictor, rule, proba, keep, jobs)
        if not data:
            batch = text_batch(model, texts or [])
            for name in keep:
                require_column(name, batch.columns, "--keep")
            with open_writer(output, format) as writer:
                answers.write(writer, [(batch, dict.fromkeys(keep, texts))])
            return
        # A bar would be mixed up with answers that reach the same terminal, even through a pager.
        activity = "Predicting" if output != "-" or _redirected_to_file() else None
        reading = encoding, sheet, no_header
        with open_data(activity, model, data, None, *reading, labelled=False, keep=keep) as stream:
            piped = data[0] == "-" or not os.path.isfile(data[0])
            if piped and output == "-" and stream.files.format_of_input == "jsonl":
                format = format or "jsonl"
            with open_writer(output, format) as writer:
                answers.write(writer, ((stream.batch(chunk), chunk.kept) for chunk in stream.files))


class _Answers:
    def __init__(
        self, predictor: Predictor, rule: Rule | None, proba: bool, keep: list[str], jobs: int | None
    ) -> None:
        self.predictor, self.rule, self.proba, self.keep, self.jobs = predictor, rule, proba, keep, jobs
        self.names = [
            "prediction",
            "confidence",
            *(f"p_{label}" for label in predictor.tally.classes if proba),
        ]
        if clashes := [name for name in keep if name in self.names]:
            raise InputError(
                f"--keep names {listing(clashes)}, and so does the output. Column names match in any letter "
                f"case, so keep {quote(clashes[0].upper())} instead."
            )

    def write(self, writer: Writer, chunks: Iterable[tuple[Batch, Mapping[str, Any]]]) -> None:
        n_classes = len(self.predictor.labels)
        step, written = max(MOST_SCORES // n_classes, 1), False
        for batch, kept in chunks:
            for at in range(0, batch.rows, step):
                rows, written = slice(at, min(at + step, batch.rows)), True
                answers = self._columns(*self.predictor.scores(batch[rows], self.jobs))
                writer.write({name: cells[rows] for name, cells in kept.items()} | answers)
        if not written:  # No rows still get their header.
            writer.write(
                {name: [] for name in self.keep} | self._columns(np.empty((0, n_classes)), np.empty(0))
            )

    def _columns(self, scores: Array, informed: Array) -> dict[str, Array]:
        best = scores.argmax(axis=1)
        _arrays.normalise(scores, False)
        answers = (
            self.rule.apply(scores, informed) if self.rule else (self.predictor.labels[best], scores.max(1))
        )
        return dict(zip(self.names, [*answers, *(scores.T if self.proba else ())], strict=True))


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
