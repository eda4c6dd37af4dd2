"""tallybayes update, correct, forget and retune: the commands that change a model file in place."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import click

from ..analysis.summary import Summary
from ..analysis.views.plain import class_count, count
from ..base import Model
from ..data.stream import Stream
from ..model import engine_of
from . import options
from .inspect import overview
from .paths import locked, open_data, open_model, save
from .tables import show
from .terminal import say

_lesson_options = options.together(
    options.model, options.data, options.lesson_rows, options.encoder, options.jobs
)


@click.command(epilog=options.ABOUT_DATA)
@click.option(
    "--decay", type=float, metavar="FACTOR", help="First multiply the old counts by this, such as 0.9."
)
@options.whole_number("--remember", 0, "From now on keep up to N rows, to retune on. 0 drops those kept.")
@options.prior
@_lesson_options
def update(
    path: str,
    data: tuple[str, ...],
    decay: float | None,
    remember: int | None,
    prior: tuple[str, ...],
    request: dict[str, Any],
    encoder: str | None,
    jobs: int | None,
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
        with _open_lessons("Learning", model, data, request) as stream:
            engine_of(model).learn(stream)
        if prior:
            model.set_params(priors=options.parse_priors(prior))
    say(f"Learned {count(_rows(model) - before, 'row')}. {describe_size(path, model)}")


@click.command(epilog=options.ABOUT_DATA)
@_lesson_options
def forget(
    path: str, data: tuple[str, ...], request: dict[str, Any], encoder: str | None, jobs: int | None
) -> None:
    """Take out rows that were learned."""
    with _changing(path, jobs, encoder) as model, _open_lessons("Forgetting", model, data, request) as stream:
        before = _rows(model)
        engine_of(model).forget(stream)
    say(f"Forgot {count(before - _rows(model), 'row')}. {describe_size(path, model)}")


@click.command(epilog=options.ABOUT_DATA)
@_lesson_options
def correct(
    path: str, data: tuple[str, ...], request: dict[str, Any], encoder: str | None, jobs: int | None
) -> None:
    """Hold each row under this label and no other."""
    with _changing(path, jobs, encoder) as model, _open_lessons("Correcting", model, data, request) as stream:
        old_labels = engine_of(model).correct(stream)
    rows, n_new = count(len(old_labels), "row"), sum(not labels for labels in old_labels)
    say(f"Settled the labels of {rows}, {n_new:,} of them new. {describe_size(path, model)}")


@click.command(epilog=f"{options.ABOUT_DATA} Without it, the rows that --remember kept are used.")
@options.model
@options.optional_data
@click.option(
    "--learned/--new", default=None, help="Whether the model has learned these rows. Default: ask its ledger."
)
@options.labelled_rows
@options.encoder
@options.jobs
def retune(
    path: str,
    data: tuple[str, ...],
    learned: bool | None,
    request: dict[str, Any],
    encoder: str | None,
    jobs: int | None,
) -> None:
    """Fit the settings again; the counts stay."""
    about_files = any(request[name] for name in ("groups", "target", "skip_labels", "split_labels"))
    if not data and (learned is False or about_files):
        raise click.BadParameter(
            "--new, --target, --groups and --skip-label describe files.", param_hint="DATA"
        )
    with _changing(path, jobs, encoder) as model:
        if not data:
            engine_of(model).retune()
        else:
            with open_data("Tuning", model, data, once=False, **request) as stream:
                engine_of(model).retune(stream, learned)
    show(*overview(Summary.of(engine_of(model).trained(), model.priors)))


def _open_lessons(
    activity: str, model: Model, data: Sequence[str], request: dict[str, Any]
) -> AbstractContextManager[Stream]:
    label = request["label"]
    if label is not None and (request["target"] or request["skip_labels"] or not label.strip()):
        raise click.BadParameter("give a name, and neither --target nor --skip-label.", param_hint="--label")
    return open_data(activity, model, data, **request)


def describe_size(path: str, model: Model) -> str:
    return f"{path} has {count(_rows(model), 'row')} in {class_count(engine_of(model).trained())}."


def _rows(model: Model) -> float:
    return engine_of(model).trained().tally.rows


@contextmanager
def _changing(path: str, jobs: int | None, encoder: str | None) -> Iterator[Model]:
    """Locked from load to save, so that concurrent changes all count. After an error nothing is saved."""
    os.stat(path)  # A mistyped name should leave no lock file.
    with locked(path) as version:
        yield (model := open_model(path, jobs, encoder=encoder))
        save(model, path, version)
