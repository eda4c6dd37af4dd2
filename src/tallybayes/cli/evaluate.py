"""tallybayes evaluate"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
from rich.console import RenderableType

from ..analysis import evaluate as evaluating
from ..analysis.evaluate import Evaluation
from ..analysis.tag_evaluation import TagEvaluation, evaluate_tags
from ..analysis.views import plain
from ..analysis.views.plain import amount, percent, some
from ..base import Model
from ..data.stream import Stream
from ..engine.learned import are_learned
from ..engine.predictor import Predictor
from ..engine.sources import Batches, judging
from ..model import engine_of
from . import options
from .paths import open_data, open_model
from .tables import drawn, facts, figures, show, table
from .terminal import say_json

_MOST_CLASSES, _MOST_CONFUSIONS = 20, 10


@click.command(epilog=options.ABOUT_DATA)
@options.model
@options.data
@options.as_json
@options.learned
@options.prior
@options.labelled_rows
@options.encoder
@options.jobs
def evaluate(
    path: str,
    data: tuple[str, ...],
    as_json: bool,
    learned: bool | None,
    prior: tuple[str, ...],
    request: dict[str, Any],
    encoder: str | None,
    jobs: int | None,
) -> None:
    """Measure a model on labelled rows."""
    model = open_model(path, jobs, prior, encoder)
    with rows_to_judge("Evaluating", model, data, learned, request) as (predictor, stream, learned):
        measure = evaluate_tags if predictor.tally.schema.tagged else evaluating.evaluate
        result = measure(predictor, stream, jobs, learned=learned)
    if as_json:
        say_json(result.to_dict())
    elif result.tagged:
        show(*headline(result), _classes(result))
    else:
        confusions = drawn(plain.confusions(result, _MOST_CONFUSIONS))
        show(*headline(result), _flagging(result), _classes(result), confusions, _coverage(result))


@contextmanager
def rows_to_judge(
    activity: str, model: Model, data: Sequence[str], learned: bool | None, request: dict[str, Any]
) -> Iterator[tuple[Predictor, Stream, bool]]:
    """The model's predictor, the rows, and whether they are learned ones."""
    engine = engine_of(model)
    with (
        engine.answering() as predictor,
        open_data(activity, model, data, **judging(predictor.state, learned), **request) as stream,
    ):
        learned = are_learned(predictor.state, Batches(stream), learned, engine.threads)
        if request["groups"] is not None and not learned:
            raise click.BadParameter(
                "it says which learned rows to leave out together. If these are such, add --learned.",
                param_hint="--groups",
            )
        yield predictor, stream, learned


def headline(result: Evaluation | TagEvaluation) -> list[RenderableType | None]:
    unseen = [f"{label} ({amount(rows)})" for label, rows in result.unseen.items()]
    return [
        figures(f"On {plain.evaluated_on(result)}", plain.headline_figures(result)),
        facts([("Never learned", some(unseen, 6))]) if unseen else None,
    ]


def _flagging(result: Evaluation) -> RenderableType | None:
    return drawn(plain.flagging(result), f"Flagging {result.rarer}") if result.has_rare_class else None


def _classes(result: Evaluation | TagEvaluation) -> RenderableType | None:
    listed, how_chosen = plain.notable_scores(result, _MOST_CLASSES)
    return drawn(plain.class_scores(result, listed), how_chosen)


def _coverage(result: Evaluation) -> RenderableType:
    bands = dict.fromkeys(
        next(band for band in result.coverage if band.share >= share - 1e-6)
        for share in (1, 0.9, 0.8, 0.7, 0.5, 0.25)
    )
    rows = [(f"{band.share:.0%}", f"{band.confidence:.3f}", percent(band.accuracy)) for band in bands]
    return table(["Most confident rows", "Least confidence", "Accuracy"], rows)
