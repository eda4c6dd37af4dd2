"""The functions beside `NaiveBayes`: training on files, evaluating and reporting."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .data.stream import Paths, Stream
from .engine import schema as schemas
from .engine.schema import Features
from .engine.settings import Priors, prior_probabilities
from .engine.state import State
from .errors import InputError
from .features import Image, Kind
from .model import NaiveBayes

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
    model = NaiveBayes(features, priors=priors, tune=tune, n_jobs=n_jobs)
    if like is not None:
        model = blank_like(like, model, event)
        with open_for(like, data, target, once=True, **reading) as stream:
            model._learn(stream)
        model._publish(replace(model._answerable(), target=stream.target))
        return model
    trainer, target = model._trainer(event), target or "label"
    with _open_for_training(data, target, features, reading) as stream:
        tally, sample = trainer.count(stream)
    if typed := stream.typed_labels(tally.classes):
        tally, sample = tally.renamed(typed.__getitem__), sample and sample.renamed(typed.__getitem__)
    prior_probabilities(priors, tally, ())
    model._begin(State(tally, trainer.settings(tally, sample), target))
    return model


def evaluate(model: NaiveBayes, X: Any, y: Any) -> Evaluation:
    """Accuracy, log loss, calibration, per-class figures and confusions on labelled rows."""
    from .analysis.evaluate import Evaluator

    with model._answering() as predictor:
        evaluator = Evaluator(predictor, model.n_jobs)
        evaluator.add(model._labelled(X, y))
    return evaluator.result()


def report(model: NaiveBayes, X: Any, y: Any, path: str | os.PathLike[str]) -> Evaluation:
    """Write one self-contained HTML page on how the model does on these rows. Needs the `report` extra."""
    from .analysis.report import write_report

    return write_report(model, [model._labelled(X, y)], path)


def blank_like(like: NaiveBayes, asked: NaiveBayes, event: str | None) -> NaiveBayes:
    """`like` without its counts, and with those of the `asked` model's arguments that may differ."""
    if asked.features is not None or event or not asked.tune:
        raise InputError(
            "With like, the kinds and the tuning are that model's. Leave out the options that set them."
        )
    priors = like.priors if asked.priors is None else asked.priors
    return like.blank().set_params(n_jobs=asked.n_jobs, priors=priors)


def open_for(
    model: NaiveBayes, data: Paths, target: str | None = None, *, labelled: bool = True, **options: Any
) -> Stream:
    """The columns of these files that the model reads. `options` are those of `Files`."""
    state = model._trained()
    schema = state.tally.schema
    columns = schema.columns or dict.fromkeys(map(str, range(schema.width)), "number")
    shapes = [tuple(map(int, field.shape[:3])) for field in schema.fields if field.shape]
    target = target or state.target or "label" if labelled else None
    return Stream(
        data,
        target,
        state.known_classes,
        columns=columns,
        image_shape=shapes[0] if shapes else None,
        **options,
    )


def _open_for_training(data: Paths, target: str, features: Features, reading: dict[str, Any]) -> Stream:
    kinds: Mapping[Any, Kind | None] = features if isinstance(features, Mapping) else {}
    if isinstance(features, Kind):
        kinds = {"image": features} if isinstance(features, Image) else {}
        if features.cells == "string":  # The columns must be known before they can be asked for as strings.
            with Stream(data, target, others=True, **reading) as stream:
                kinds = dict.fromkeys(stream.files.types, features)
    schemas.refuse_kind_for(target, features)
    sizes: Sequence[Any] = [kind.size for kind in kinds.values() if isinstance(kind, Image) and kind.size]
    # Numbers are left to inference, which tells them from dates.
    columns = {
        str(name): None if kind.cells == "number" else kind.cells for name, kind in kinds.items() if kind
    }
    shape = (*sizes[0], 3) if sizes else None
    return Stream(
        data,
        target,
        columns=columns,
        others=True,
        ignore=schemas.dropped(features),
        image_shape=shape,
        **reading,
    )
