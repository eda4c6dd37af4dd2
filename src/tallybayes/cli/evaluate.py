"""tallybayes evaluate"""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from ..analysis.evaluate import Evaluation, Evaluator
from ..model import engine_of
from .options import Data, Encoding, Jobs, Json, Model, NoHeader, Prior, Sheet, Target
from .paths import open_data, open_model
from .tables import facts, show, some, table
from .terminal import say_json

_MOST_CLASSES, _MOST_CONFUSIONS = 20, 10


def evaluate(
    path: Model,
    data: Data,
    target: Target = None,
    prior: Prior = None,
    as_json: Json = False,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    jobs: Jobs = None,
) -> None:
    """Measure a model on labelled rows."""
    model = open_model(path, jobs, prior)
    with (
        engine_of(model).answering() as predictor,
        open_data("Evaluating", model, data, target, encoding, sheet, no_header) as stream,
    ):
        evaluator = Evaluator(predictor, jobs)
        for rows in stream:
            evaluator.add(rows)
    result = evaluator.result()
    if as_json:
        say_json(result.to_dict())
    else:
        show(facts(headline(result)), _classes(result), _confusions(result), _coverage(result))


def headline(result: Evaluation) -> Iterator[tuple[str, str]]:
    low, high = result.interval
    yield "Rows", f"{result.rows:,}"
    yield "Accuracy", f"{result.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"
    yield "Baseline", f"{result.baseline:.1%} (always the commonest class in training)"
    yield "Log loss", f"{result.log_loss:.3f}"
    yield "Calibration error", f"{result.ece:.1%}"
    if result.auc is not None:
        yield "ROC AUC", f"{result.auc:.3f}"
    if result.unseen:
        yield "Never learned", some([f"{label} ({rows:,})" for label, rows in result.unseen.items()], 6)


def _classes(result: Evaluation) -> RenderableType:
    scores = result.per_class
    if many := len(scores) > _MOST_CLASSES:
        scores = sorted((score for score in scores if score.rows), key=lambda score: score.f1)[:_MOST_CLASSES]
    listed = table(
        ["Class", "Rows", "Precision", "Recall", "F1"],
        [(s.label, f"{s.rows:,}", f"{s.precision:.1%}", f"{s.recall:.1%}", f"{s.f1:.1%}") for s in scores],
    )
    note = f"These are the {len(scores)} weakest of {len(result.per_class):,} classes; --json lists them all."
    return Group(listed, note) if many else listed


def _confusions(result: Evaluation) -> RenderableType | None:
    rows = [(c.truth, c.answer, f"{c.rows:,}") for c in result.confusions[:_MOST_CONFUSIONS]]
    return table(["Truth", "Mistaken for", "Rows"], rows, words=2) if rows else None


def _coverage(result: Evaluation) -> RenderableType:
    bands = dict.fromkeys(
        next(band for band in result.coverage if band.share >= share - 1e-6)
        for share in (1, 0.9, 0.8, 0.7, 0.5, 0.25)
    )
    rows = [(f"{band.share:.0%}", f"{band.confidence:.3f}", f"{band.accuracy:.1%}") for band in bands]
    return table(["Most confident rows", "Least confidence", "Accuracy"], rows)
