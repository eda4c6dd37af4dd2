"""The functions beside the models: training on files, evaluating, reporting and auditing."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .base import Model
from .data.labels import Label, Labelled, SeveralLabels
from .engine.inference import Features
from .engine.learned import are_learned
from .engine.predictor import Predictor
from .engine.settings import Priors
from .engine.sources import Batches, gap_words, open_for, open_for_training, separator, to_judge
from .errors import InputError, notify, quote
from .features.memo import one_job
from .files.request import Request
from .model import NaiveBayes, engine_of
from .tagger import Tagger

if TYPE_CHECKING:
    from .analysis.audit import Doubts
    from .analysis.evaluate import Evaluation
    from .analysis.tag_evaluation import TagEvaluation


def train(
    data: Any,
    target: str | None = None,
    *,
    features: Features = None,
    priors: Priors = None,
    tune: bool = True,
    n_jobs: int | None = None,
    interactions: bool = True,
    remember: int | None = None,
    groups: str | None = None,
    skip_labels: Sequence[Label] = (),
    split_labels: str | None = None,
    missing: Sequence[str | float] = (),
    event: str | None = None,
    encoder: str | os.PathLike[str] | None = None,
    like: NaiveBayes | Tagger | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    header: bool = True,
    progress: Callable[[float], None] | None = None,
) -> NaiveBayes | Tagger:
    """Train on rows that hold their own labels, in memory that does not grow with them.

    It returns a `Tagger` if some row has a list of several labels, or with `split_labels`.

    Args:
        data: A file, a folder or a list of them; or a table, a lazy frame, a query or an Arrow stream.
        target: The label column. By default it is that of `like`, or else "label".
        groups: A column, such as a customer's id, whose rows never vouch for each other in tuning.
            It is not learned from.
        skip_labels: Rows, or class folders, with these labels count as unlabelled.
        split_labels: What parts several labels in one cell, such as ",". An empty cell then has none.
        missing: Further words, or numbers, that mean a gap in any column. The model remembers them.
        event: The event model of every text column.
        encoder: A pretrained encoder for every text column: see `Text`.
        like: Count with this model's schema and settings, so that the two merge whole.
        encoding, sheet, header: How files are read.
        progress: Told the fraction done of each pass over the files.

    The other arguments are those of `NaiveBayes`.

    >>> rows = {"text": ["cheap pills", "team meeting"], "verdict": ["spam", "ham"]}
    >>> train(rows, target="verdict").predict(["cheap"]).tolist()
    ['spam']
    """
    request = Request(
        target=target,
        groups=groups,
        skip_labels=skip_labels,
        tagged=split_labels is not None,
        split_labels=separator(split_labels),
        missing=gap_words(missing),
        encoding=encoding,
        sheet=sheet,
        header=header,
        progress=progress,
    )
    model = NaiveBayes(
        features, priors=priors, tune=tune, n_jobs=n_jobs, interactions=interactions, remember=remember
    )
    if like is not None:
        blank = blank_like(like, model, event or encoder or request.missing)
        with open_for(engine_of(like).trained(), data, replace(request, once=True)) as stream:
            engine_of(blank).learn_first(stream)
        return blank
    with open_for_training(data, features, replace(request, target=target or "label")) as stream:
        if not request.tagged:
            try:
                engine_of(model).train(stream, event=event, encoder=encoder)
                return model
            except SeveralLabels:
                stream.read_tags()
        tagger = as_tagger(model)
        engine_of(tagger).train(stream, event=event, encoder=encoder)
        return tagger


def evaluate(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    learned: bool | None = None,
    groups: Any = None,
    sample_weight: Any = None,
) -> Evaluation | TagEvaluation:
    """Accuracy, log loss, calibration, ranking and per-class figures, and confusions on labelled rows.

    For a `Tagger` they are micro-F1, macro-F1, precision at 1, log loss and per-tag figures.
    The result prints, shows in a notebook, and has `to_dict()`.

    Args:
        X, y: The rows and their labels. If X is a path or a table, y may be the name of its label column,
            which by default is the one that the model was trained on, or else "label".
        learned: Whether these are training rows, each to be scored as if it had not been learned.
            By default a tuned model tells by its ledger. The result's `learned` says which it was.
        groups: For learned rows, a value for each row. Rows with the same one are left out together.
        sample_weight: How many rows each counts as. For learned rows, what they were learned with.

    >>> model = NaiveBayes().fit(["cheap pills", "team meeting"], ["spam", "ham"])
    >>> evaluate(model, ["cheap watches", "cheap lunch?"], ["spam", "ham"]).accuracy
    0.5
    """
    from .analysis.evaluate import evaluate
    from .analysis.tag_evaluation import evaluate_tags

    with _rows_to_judge(model, X, y, learned, groups, sample_weight) as (predictor, rows, learned):
        measure = evaluate_tags if isinstance(model, Tagger) else evaluate
        return measure(predictor, rows, model.n_jobs, learned=learned)


def report(
    model: Model,
    X: Any,
    y: Any,
    path: str | os.PathLike[str],
    *,
    learned: bool | None = None,
    groups: Any = None,
    sample_weight: Any = None,
) -> Evaluation | TagEvaluation:
    """Write one self-contained HTML page on how the model does on these rows. Needs the `report` extra.

    The options and the result are those of `evaluate`.
    """
    from .analysis.report import write_report

    with _rows_to_judge(model, X, y, learned, groups, sample_weight) as (predictor, rows, learned):
        return write_report(predictor, rows, path, n_jobs=model.n_jobs, learned=learned)


def audit(model: Model, X: Any, y: Any = None, *, groups: Any = None, sample_weight: Any = None) -> Doubts:
    """The learned rows whose label is most in doubt, first. Each is scored as if it had not been learned.

    Each has its `row` (from 0), its `label`, and the model's `suggestion` with its `confidence`.
    """
    from .analysis.audit import audit, renumbered

    skipped: list[int] = []
    with (
        engine_of(model).answering() as predictor,
        to_judge(predictor.state, X, y, sample_weight, groups, learned=True, skipped=skipped) as batches,
    ):
        doubts = audit(predictor, batches, model.n_jobs)
    return renumbered(doubts, skipped)


@contextmanager
def _rows_to_judge(
    model: Model, X: Any, y: Any, learned: bool | None, groups: Any, sample_weight: Any
) -> Iterator[tuple[Predictor, Iterable[Labelled], bool]]:
    """The model's predictor, the rows, and whether they are learned ones."""
    engine = engine_of(model)
    with (
        engine.answering() as predictor,
        one_job(),
        to_judge(predictor.state, X, y, sample_weight, groups, learned=learned) as rows,
    ):
        learned = are_learned(predictor.state, Batches(rows), learned, engine.threads)
        if groups is not None and not learned:
            notify("groups says which learned rows to leave out together, so it does nothing for new rows.")
        yield predictor, rows, learned


def as_tagger(asked: NaiveBayes) -> Tagger:
    """A tagger with these arguments, for rows that have turned out to have several labels."""
    tagger = Tagger(asked.features, n_jobs=asked.n_jobs)
    for name, value in asked.get_params().items():
        if value != getattr(tagger, name):
            raise InputError(
                f"Rows with several labels make a Tagger, which does not take {name}={quote(value)}. "
                "Leave that option out."
            )
    return tagger


def blank_like(like: NaiveBayes | Tagger, asked: NaiveBayes, sets_schema: object) -> NaiveBayes | Tagger:
    """`like` without its counts, and with the `asked` model's priors, threads and `remember`.

    `sets_schema` is true if some other option was given that only a new schema could follow.
    """
    if asked.features is not None or sets_schema or not (asked.tune and asked.interactions):
        raise InputError(
            "With like, the kinds and the tuning are that model's, as are its words for a gap. "
            "Leave out the options that set them."
        )
    if isinstance(like, Tagger):
        return like.blank().set_params(n_jobs=as_tagger(asked).n_jobs)
    priors = like.priors if asked.priors is None else asked.priors
    remember = like.remember if asked.remember is None else asked.remember
    return like.blank().set_params(n_jobs=asked.n_jobs, priors=priors, remember=remember)
