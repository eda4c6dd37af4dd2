"""Beginning a session, or resuming one from its file of labels."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from ..atomic import Busy, companion, is_private, locked, replacing, version
from ..base import Model
from ..engine.inference import Features
from ..engine.state import State
from ..errors import InputError, notify
from ..features.memo import one_job
from ..model import engine_of, load
from ..server.rows import tags_in_cell
from .encoding import Encoding
from .fitting import Fitter, TagFitter
from .labels import Labels, class_name, tags_of
from .pool import Answer, FileRows, Pool, read, read_like
from .session import Session

# The formats that can be both written and read. A CSV file cannot tell a row with no tag from a skipped one.
_TAG_SUFFIXES = (".jsonl", ".ndjson", ".parquet")
_SUFFIXES = (*_TAG_SUFFIXES, ".csv", ".tsv")


@dataclass(frozen=True)
class Job:
    """The arguments of the command."""

    data: Sequence[str]
    output: str
    labels: str
    target: str
    skip_labels: Collection[str]
    split_labels: str | None
    tags: bool
    features: Features
    encoder: str | None
    reading: dict[str, Any]
    jobs: int | None


@contextmanager
def started(job: Job) -> Iterator[Session]:
    """A running session, which is the only one on its labels."""
    _check_paths(job)
    data = read(job.data, job.target, job.features, **job.reading)
    private = any(map(is_private, job.data))
    with ExitStack() as held:
        try:
            held.enter_context(locked(job.labels, patience=0))
        except Busy:
            raise InputError(f"Another command is labelling into {job.labels}. Use its page.") from None
        held.enter_context(one_job())
        pool = Pool(data, job.target)
        saved = _saved(job, data, pool)
        tagging = job.tags or bool(job.split_labels)
        tagging |= any(isinstance(label, list) for label in (*data.labels, *saved.values()))
        if not job.labels.lower().endswith(suffixes := _TAG_SUFFIXES if tagging else _SUFFIXES):
            raise InputError(
                f"These labels cannot go in {job.labels}. End --labels with {' or '.join(suffixes)}."
            )
        given = pool.given(_answers(data.labels, job, tagging))
        answers = dict(zip(saved, _answers(saved.values(), job, tagging), strict=True))
        if differing := sum(answers.get(row, answer) != answer for row, answer in given.items()):
            notify(f"For {differing:,} rows, the label in {job.labels} takes the place of the data's own.")
        answers |= {row: answer for row, answer in given.items() if row not in answers}
        save = _ModelFile(job.output, sum(answer is not None for answer in answers.values()), private).save
        fitter = (TagFitter if tagging else Fitter)(pool, job.features, job.encoder, job.jobs)

        if not os.path.exists(job.labels):
            with replacing(job.labels, private=private):
                pass
        labels = Labels(job.labels, pool, answers)
        if len(answers) > len(saved):
            labels.save(answers)

        encoding = None
        if job.encoder:
            encoding = Encoding(job.encoder, pool, fitter.texts, companion(job.labels, ".vectors"))
        session = Session(pool, labels, fitter, encoding, save)
        with session.running():
            yield session


class _ModelFile:
    """The output, which each save makes anew from the labels. One that was taught more is not replaced."""

    def __init__(self, path: str, labelled: int, private: bool) -> None:
        self._path, self._private, self._version = path, private, version(path)
        if self._version:
            state = engine_of(load(path)).trained()
            # Our own model has more rows too, if labels were undone. Its stamp then still matches its rows.
            if state.corrections or (state.tally.rows > labelled and state.stamp != _stamp(state)):
                self._refuse()

    def save(self, model: Model) -> None:
        state = engine_of(model).trained()
        engine_of(model).begin(replace(state, stamp=_stamp(state)))
        with locked(self._path) as found:
            if found and found != self._version:
                self._refuse()
            with replacing(self._path, private=self._private, over=found) as file:
                model.save(file)
            self._version = version(self._path)

    def _refuse(self) -> NoReturn:
        raise InputError(
            f"{self._path} has been taught more than these labels, and would be replaced. Move or delete it."
        )


def _stamp(state: State) -> str:
    return f"{state.tally.rows:.0f} labels"


def _check_paths(job: Job) -> None:
    for path in job.data:
        if path == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))):
            raise InputError(f"{path} can be read only once, so labelling could not resume. Give a file.")
        if Path(job.labels).resolve().is_relative_to(Path(path).resolve()):
            raise InputError(f"The labels would be written into the data, {path}. Give another --labels.")
    if os.path.realpath(job.labels) == os.path.realpath(job.output):
        raise InputError(f"-o and --labels are both {job.output}. Give each its own file.")
    if not os.path.isdir(os.path.dirname(os.path.realpath(job.labels))):
        raise InputError(f"The folder of {job.labels} does not exist. Make it, or give another --labels.")
    if os.path.exists(job.output) and not os.path.exists(job.labels):
        raise InputError(
            f"{job.output} exists, but its labels are not in {job.labels}, and it would be replaced. "
            "Give another -o, or the --labels that it was made from."
        )


def _saved(job: Job, data: FileRows, pool: Pool) -> dict[int, Any]:
    """The label cells of an earlier run, by row. The pool gains the rows that the data no longer has."""
    if not (os.path.exists(job.labels) and os.path.getsize(job.labels)):
        return {}
    saved = read_like(data, job.labels, job.target)
    ids = pool.ids_of(saved)
    if missing_rows := [at for at, id in enumerate(ids) if id not in pool.rows]:
        notify(f"{len(missing_rows):,} rows of {job.labels} are not in the data. They are kept, and learned.")
        pool.extend(saved, missing_rows)
    return {pool.rows[id]: label for id, label in zip(ids, saved.labels, strict=True)}


def _answers(cells: Iterable[Any], job: Job, tagging: bool) -> list[Answer]:
    """What the cells of a label column say. An empty one is still to be labelled."""

    @cache
    def answer_named(name: str) -> Answer:
        if not name or name in job.skip_labels:
            return None
        return tags_of(tags_in_cell(name, job.split_labels) or ()) if tagging else name

    return [tags_of(cell) if isinstance(cell, list) else answer_named(class_name(cell)) for cell in cells]
