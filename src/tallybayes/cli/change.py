"""tallybayes update, forget and retune: the commands that change a model file in place."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from ..analysis.summary import Summary
from ..analysis.views.plain import count
from ..errors import NotLearned
from ..model import NaiveBayes, engine_of
from .inspect import overview
from .options import Data, Encoding, Jobs, Model, NoHeader, Prior, Sheet, Target, parse_priors
from .paths import locked, open_data, open_model
from .tables import show
from .terminal import say, tell


def update(
    path: Model,
    data: Data,
    decay: Annotated[
        float | None, Option(metavar="FACTOR", help="First multiply the old counts by this, such as 0.9.")
    ] = None,
    target: Target = None,
    prior: Prior = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    jobs: Jobs = None,
) -> None:
    """Learn more rows, and any new classes."""
    with _changing(path, jobs) as model:
        if decay is not None:
            model.decay(decay)
        before = _rows(model)
        # New priors may name classes that only the new rows have, so they are checked afterwards.
        if prior:
            model.priors = None
        with open_data("Learning", model, data, target, encoding, sheet, no_header) as stream:
            engine_of(model).learn(stream)
        if prior:
            model.set_params(priors=parse_priors(prior))
    say(f"Learned {count(_rows(model) - before, 'row')}. {holding(path, model)}")


def forget(
    path: Model,
    data: Data,
    target: Target = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    jobs: Jobs = None,
) -> None:
    """Take out rows that were learned."""
    with _changing(path, jobs) as model:
        before = _rows(model)
        with open_data("Forgetting", model, data, target, encoding, sheet, no_header) as stream:
            engine_of(model).forget(stream)
    say(f"Forgot {count(before - _rows(model), 'row')}. {holding(path, model)}")


def retune(
    path: Model,
    data: Data,
    learned: Annotated[
        bool | None,
        Option("--learned/--new", help="Whether the model has learned these rows. Default: ask its counts."),
    ] = None,
    target: Target = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    jobs: Jobs = None,
) -> None:
    """Fit the settings again; the counts stay."""
    with (
        _changing(path, jobs) as model,
        open_data("Tuning", model, data, target, encoding, sheet, no_header, once=False) as stream,
    ):
        if learned is not None:
            engine_of(model).retune(stream, learned)
        elif engine_of(model).trained().decayed:
            engine_of(model).retune(stream, False)
            tell("Note: Retuned as with --new, since a decayed model cannot leave learned rows out.")
        else:
            try:
                engine_of(model).retune(stream, True)
                tell("Note: Retuned as with --learned, since the model's counts hold these rows.")
            except NotLearned:
                engine_of(model).retune(stream, False)
                tell("Note: Retuned as with --new, since the model has not learned all of these rows.")
    show(*overview(Summary.of(engine_of(model).trained(), model.priors)))


def holding(path: str, model: NaiveBayes) -> str:
    return f"{path} has {count(_rows(model), 'row')} in {count(len(model.classes_), 'class', 'classes')}."


def _rows(model: NaiveBayes) -> float:
    return float(engine_of(model).trained().tally.class_weights.sum())


@contextmanager
def _changing(path: str, jobs: int | None) -> Iterator[NaiveBayes]:
    """Locked from load to save, so that concurrent changes all count. After an error nothing is saved."""
    os.stat(path)  # A mistyped name should leave no lock file.
    with locked(path):
        yield (model := open_model(path, jobs))
        model.save(path)
