"""tallybayes update, forget and retune: the commands that change a model file in place."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from ..analysis.summary import Summary
from ..analysis.views.plain import count
from ..data.stream import Stream
from ..engine.core import Engine
from ..errors import NotLearned
from ..model import NaiveBayes, engine_of
from .inspect import overview
from .options import (
    Data,
    Encoder,
    Encoding,
    GivenLabel,
    Groups,
    Jobs,
    Model,
    NoHeader,
    Prior,
    Sheet,
    SkipLabel,
    Target,
    parse_priors,
)
from .paths import locked, open_data, open_model, save
from .tables import show
from .terminal import say, tell


def update(
    path: Model,
    data: Data,
    decay: Annotated[
        float | None, Option(metavar="FACTOR", help="First multiply the old counts by this, such as 0.9.")
    ] = None,
    remember: Annotated[
        int | None,
        Option(metavar="N", min=0, help="From now on keep up to N rows, to retune on. 0 drops those kept."),
    ] = None,
    target: Target = None,
    label: GivenLabel = None,
    skip_label: SkipLabel = None,
    prior: Prior = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoder: Encoder = None,
    jobs: Jobs = None,
) -> None:
    """Learn more rows, and any new classes."""
    with _changing(path, jobs, encoder) as model:
        if remember is not None:
            model.set_params(remember=remember or None)
        if decay is not None:
            model.decay(decay)
        before = _rows(model)
        # New priors may name classes that only the new rows have, so they are checked afterwards.
        if prior:
            model.priors = None
        labels = _labelling(target, label, skip_label)
        with open_data("Learning", model, data, target, encoding, sheet, no_header, **labels) as stream:
            engine_of(model).learn(stream)
        if prior:
            model.set_params(priors=parse_priors(prior))
    say(f"Learned {count(_rows(model) - before, 'row')}. {holding(path, model)}")


def forget(
    path: Model,
    data: Data,
    target: Target = None,
    label: GivenLabel = None,
    skip_label: SkipLabel = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoder: Encoder = None,
    jobs: Jobs = None,
) -> None:
    """Take out rows that were learned."""
    with _changing(path, jobs, encoder) as model:
        before = _rows(model)
        labels = _labelling(target, label, skip_label)
        with open_data("Forgetting", model, data, target, encoding, sheet, no_header, **labels) as stream:
            engine_of(model).forget(stream)
    say(f"Forgot {count(before - _rows(model), 'row')}. {holding(path, model)}")


def retune(
    path: Model,
    data: Annotated[
        list[str] | None,
        Argument(metavar="DATA", help="Files or folders. Default: the rows that --remember kept."),
    ] = None,
    learned: Annotated[
        bool | None,
        Option("--learned/--new", help="Whether the model has learned these rows. Default: ask its counts."),
    ] = None,
    target: Target = None,
    groups: Groups = None,
    skip_label: SkipLabel = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    encoder: Encoder = None,
    jobs: Jobs = None,
) -> None:
    """Fit the settings again; the counts stay."""
    if not data and (learned is False or target or groups or skip_label):
        raise BadParameter("--new, --target, --groups and --skip-label describe files.", param_hint="DATA")
    with _changing(path, jobs, encoder) as model:
        if not data:
            model.retune()
        else:
            options = {"once": False, "groups": groups, "skip_labels": skip_label}
            with open_data("Tuning", model, data, target, encoding, sheet, no_header, **options) as stream:
                _retune(engine_of(model), stream, learned)
    show(*overview(Summary.of(engine_of(model).trained(), model.priors)))


def _retune(engine: Engine, stream: Stream, learned: bool | None) -> None:
    if learned is not None:
        engine.retune(stream, learned)
    elif engine.trained().decayed:
        engine.retune(stream, False)
        tell("Note: Retuned as with --new, since a decayed model cannot leave learned rows out.")
    else:
        try:
            engine.retune(stream, True)
            tell("Note: Retuned as with --learned, since the model's counts hold these rows.")
        except NotLearned:
            engine.retune(stream, False)
            tell("Note: Retuned as with --new, since the model has not learned all of these rows.")


def _labelling(target: str | None, label: str | None, skipped: list[str] | None) -> dict[str, Any]:
    if label is not None and (target or skipped or not label.strip()):
        raise BadParameter("give a name, and neither --target nor --skip-label.", param_hint="--label")
    return {"label": label, "skip_labels": skipped}


def holding(path: str, model: NaiveBayes) -> str:
    return f"{path} has {count(_rows(model), 'row')} in {count(len(model.classes_), 'class', 'classes')}."


def _rows(model: NaiveBayes) -> float:
    return float(engine_of(model).trained().tally.class_weights.sum())


@contextmanager
def _changing(path: str, jobs: int | None, encoder: str | None) -> Iterator[NaiveBayes]:
    """Locked from load to save, so that concurrent changes all count. After an error nothing is saved."""
    os.stat(path)  # A mistyped name should leave no lock file.
    with locked(path):
        yield (model := open_model(path, jobs, encoder=encoder))
        save(model, path)
