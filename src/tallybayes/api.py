"""The functions beside `NaiveBayes`: training on files, evaluating and reporting."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .data.stream import Paths
from .engine.inference import Features
from .engine.settings import Priors
from .engine.sources import as_source, open_for, open_for_training
from .errors import InputError
from .model import NaiveBayes, engine_of

if TYPE_CHECKING:
    from .analysis.evaluate import Evaluation


def train(
    data: Paths,
    target: str | None = None,
    *,
    features: Features = None,
    priors: Priors = None,
    tune: bool = True,
    n_jobs: int | None = None,
    interactions: bool = True,
    event: str | None = None,
    like: NaiveBayes | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    header: bool = True,
    progress: Callable[[float], None] | None = None,
) -> NaiveBayes:
    """Train on one or more files or folders, in memory that does not grow with their rows.

    target: the label column. Default: that of `like`, or else "label".
    event: the event model for every text column.
    like: count with this model's schema and settings, so that the two can be merged.
    progress: told the fraction done of each pass over the files.
    The other arguments are those of `NaiveBayes`, and say how files are read.
    """
    reading: dict[str, Any] = {"encoding": encoding, "sheet": sheet, "header": header, "progress": progress}
    model = NaiveBayes(features, priors=priors, tune=tune, n_jobs=n_jobs, interactions=interactions)
    if like is not None:
        model = blank_like(like, model, event)
        with open_for(engine_of(like).trained(), data, target, once=True, **reading) as stream:
            engine_of(model).learn_first(stream)
        return model
    trainer = engine_of(model).trainer(event=event)
    with open_for_training(data, target or "label", features, **reading) as stream:
        engine_of(model).begin(trainer.train(as_source(stream)))
    return model


def evaluate(model: NaiveBayes, X: Any, y: Any) -> Evaluation:
    """Accuracy, log loss, calibration, per-class figures and confusions on labelled rows."""
    from .analysis.evaluate import Evaluator

    with engine_of(model).answering() as predictor:
        evaluator = Evaluator(predictor, model.n_jobs)
        evaluator.add(engine_of(model).labelled(X, y))
    return evaluator.result()


def report(model: NaiveBayes, X: Any, y: Any, path: str | os.PathLike[str]) -> Evaluation:
    """Write one self-contained HTML page on how the model does on these rows. Needs the `report` extra."""
    from .analysis.report import write_report

    return write_report(model, [engine_of(model).labelled(X, y)], path)


def blank_like(like: NaiveBayes, asked: NaiveBayes, event: str | None) -> NaiveBayes:
    """`like` without its counts, and with those of the `asked` model's arguments that may differ."""
    if asked.features is not None or event or not (asked.tune and asked.interactions):
        raise InputError(
            "With like, the kinds and the tuning are that model's. Leave out the options that set them."
        )
    priors = like.priors if asked.priors is None else asked.priors
    return like.blank().set_params(n_jobs=asked.n_jobs, priors=priors)
