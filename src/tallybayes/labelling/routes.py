"""What the labelling page calls. A change is answered, once it is on disk, with all that the page shows."""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.types import Receive

from ..analysis.answers import Rule
from ..errors import InputError
from ..files.writing import open_writer
from ..server import page
from ..server.app import GET, HEALTH, POST, Headers, Route
from ..server.page.views import row_view
from ..server.wire import JsonReply, Refusal, encode, parse, read_body
from .labels import class_name, names_of, tags_of
from .pool import Answer
from .session import Session

_CELL_CHARACTERS = 20_000
_EXCERPT_CHARACTERS = 200
_NAME_CHARACTERS = 200
_MOST_FOUND = 20
_MOST_RECENT = 5


class LabellingRoutes:
    def __init__(self, session: Session) -> None:
        self._session, self._pool, self._labels = session, session.pool, session.labels

    def by_path(self) -> dict[str, Route]:
        return {
            "/state": _route(GET, self._state),
            "/label": _route(POST, self._label, "label", "add"),
            "/again": _route(POST, self._again),
            "/rename": _route(POST, self._rename, "old", "new"),
            "/undo": _route(POST, self._undo, "change"),
            "/search": _route(POST, self._search, "query"),
            "/download": _route(GET, self._download),
            "/health": HEALTH,
            "/": Route.constant(page.response("label")),
        }

    def _state(self) -> dict[str, Any]:
        session = self._session
        with session.lock:
            busy, row, answers = session.busy, session.row(), self._labels.answers
            change = self._labels.edits[-1].id if self._labels.edits else None
        sizes: Counter[str] = Counter()
        for answer, rows in (by_answer := Counter(answers.values())).items():
            sizes.update(dict.fromkeys(names_of(answer), rows))
        return {
            "file": os.path.basename(self._labels.path),
            "tagging": session.tagging,
            "row": None if row is None else self._shown(row),
            "classes": list(sizes.items()),
            "labelled": len(answers) - by_answer[None],
            "left": len(self._pool.order) - sum(row < self._pool.size for row in answers),
            "recent": [self._excerpt(row) for row in islice(reversed(answers), _MOST_RECENT)],
            "change": change,
            "progress": session.progress,
            "encoded": session.encoding and session.encoding.done / len(self._pool.order),
            "busy": busy,
            "problem": session.problem,
        }

    def _shown(self, row: int) -> dict[str, Any]:
        fit = self._session.fit
        view = row_view(fit.predictor, self._pool.batch[row : row + 1]) if fit else {}
        return {
            "id": self._pool.ids[row],
            "cells": self._pool.shown(row, _CELL_CHARACTERS),
            "label": self._labels.answers.get(row),
        } | view

    def _excerpt(self, row: int) -> dict[str, Any]:
        cells = [text for _, text in self._pool.shown(row, _EXCERPT_CHARACTERS) if text]
        return {"id": self._pool.ids[row], "text": " · ".join(cells), "label": self._labels.answers.get(row)}

    # Changes.

    def _label(self, rows: list[Any], label: Any = None, add: Any = False) -> dict[str, Any]:
        """With no label, the rows are skipped. With `add`, they keep the tags that they have."""

        def answer(row: int) -> Answer:
            if label is None or not self._session.tagging:
                return None if label is None else _checked(label)
            tags = map(_checked, label if isinstance(label, list) else [label])
            return tags_of([*tags, *names_of(self._labels.answers.get(row) if add else None)])

        return self._change(lambda: self._session.answer({row: answer(row) for row in self._rows(rows)}))

    def _again(self, rows: list[Any]) -> dict[str, Any]:
        for row in self._rows(rows):
            self._session.ask_again(row)
        return self._state()

    def _rows(self, ids: list[Any]) -> list[int]:
        if not all(isinstance(id, str) and id in self._pool.rows for id in ids):
            raise InputError("The data has no such row. Reload the page.")
        return [self._pool.rows[id] for id in ids]

    def _rename(self, rows: list[Any], old: Any = None, new: Any = None) -> dict[str, Any]:
        return self._change(lambda: self._labels.rename(_checked(old), _checked(new)), refit=True)

    def _undo(self, rows: list[Any], change: Any = None) -> dict[str, Any]:
        def undo() -> None:
            if self._labels.edits and self._labels.edits[-1].id == change:
                self._session.undo()

        return self._change(undo, refit=True)

    def _change(self, change: Callable[[], None], *, refit: bool = False) -> dict[str, Any]:
        """`refit` waits for the model, where the old one would suggest what has just been taken back."""
        try:
            with self._session.lock:
                change()
        except OSError as error:
            raise Refusal(503, f"The label was not saved: {error.strerror}.") from None
        if refit:
            self._session.catch_up().result()
        state = self._state()
        self._session.catch_up()  # Last, so that the fit does not slow this response.
        return state | {"busy": True}

    # Searching and downloading.

    def _search(self, rows: list[Any], query: Any = "") -> dict[str, Any]:
        """Rows that still need a label come first."""
        answers = self._labels.answers
        found = sorted(self._pool.search(str(query)), key=lambda row: answers.get(row) is not None)
        return {"found": len(found), "rows": [self._excerpt(row) for row in found[:_MOST_FOUND]]}

    def _download(self) -> Response:
        """Every row of the data, in its order, with its label and the model's answer."""
        self._session.catch_up().result()
        pool, fit, answers = self._pool, self._session.fit, self._labels.answers
        columns: dict[str, Any] = {name: cells[: pool.size] for name, cells in pool.cells.items()}
        columns[pool.target] = [answers.get(row) for row in pool.first_copies]
        given = (
            Rule(fit.predictor).answer(fit.predictor, pool.batch[: pool.size], None).columns() if fit else {}
        )
        for name, cells in given.items():
            while name in columns:
                name = f"model_{name}"
            columns[name] = cells
        with tempfile.TemporaryDirectory() as folder:
            with open_writer(path := os.path.join(folder, "labelled.csv")) as writer:
                writer.write(columns)
            with open(path, "rb") as file:
                return Response(file.read(), media_type="text/csv")


def _route(methods: tuple[str, ...], work: Callable[..., Any], *keys: str) -> Route:
    """`work` runs on a thread. For a POST it is given the body's rows and those of the `keys` that it has."""

    def answer(body: bytes) -> Response:
        if methods == POST:
            rows, given = parse(body, keys)
            result = work(rows, **given)
        else:
            result = work()
        return result if isinstance(result, Response) else JsonReply(encode(result))

    async def respond(headers: Headers, receive: Receive) -> Response:
        return await run_in_threadpool(answer, await read_body(headers, receive))

    return Route(methods, respond)


def _checked(label: Any) -> str:
    name = class_name(label) if isinstance(label, str | int) else ""
    if not (name and len(name) <= _NAME_CHARACTERS and name.isprintable()):
        raise InputError(f"Give the class a name, on one line and of at most {_NAME_CHARACTERS} characters.")
    return name
