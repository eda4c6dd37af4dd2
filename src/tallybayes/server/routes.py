"""The routes of `tallybayes serve`."""

from __future__ import annotations

import asyncio
import hashlib
import json
from functools import partial
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.types import Receive

from ..analysis.answers import OPTIONS
from . import openapi, page, questions
from .app import GET, HEALTH, POST, Headers, Route
from .batching import Batcher, single_text
from .keeper import Keeper, Submission
from .metrics import Metrics
from .page import form
from .teaching import VERBS, Verb
from .wire import JsonReply, Refusal, encode, parse, read_body

# Handing work to a thread costs several times what one short text does, so a question stays on the event
# loop if its body is this small and the model is quick. All others go to threads, and so hold up nothing.
_SHORT_BYTES = 8192
# Proxies allow a response's headers a few kilobytes in all.
_MOST_NOTICE_BYTES = 2000


class ModelRoutes:
    """Questions and lessons for the model that the keeper holds."""

    def __init__(self, keeper: Keeper, metrics: Metrics, *, learns: bool, needs_token: bool) -> None:
        self._keeper, self._metrics, self._learns, self._needs_token = keeper, metrics, learns, needs_token
        self._batcher = Batcher()

    def by_path(self) -> dict[str, Route]:
        return {
            "/predict": Route(POST, self._predict),
            "/explain": Route(POST, self._explain),
            **{path: Route(POST, partial(self._teach, verb)) for path, verb in VERBS.items()},
            "/model": Route(GET, self._model),
            "/metrics": Route(GET, self._report_metrics),
            "/openapi.json": Route(GET, self._openapi),
            "/health": HEALTH,
            "/": Route.constant(page.response("serve")),
            "/page/form": Route(GET, self._form),
            "/page/row": Route(POST, self._try_row),
        }

    # Questions.

    async def _predict(self, headers: Headers, receive: Receive) -> Response:
        body = await read_body(headers, receive)
        short = len(body) <= _SHORT_BYTES
        rows, options = parse(body, OPTIONS) if short else await run_in_threadpool(parse, body, OPTIONS)
        snapshot = self._keeper.snapshot
        if not (short and len(rows) <= snapshot.quick_rows):
            answers = await run_in_threadpool(questions.answer, snapshot, rows, options)
        elif not options and (text := single_text(rows, snapshot)) is not None:
            answers = await self._batcher.answer(snapshot, text)
        else:
            answers = questions.answer(snapshot, rows, options)
        self._metrics.traffic.answers += len(rows)
        return JsonReply(answers)

    async def _explain(self, headers: Headers, receive: Receive) -> Response:
        body = await read_body(headers, receive)
        rows, options = await run_in_threadpool(parse, body, questions.EXPLAIN_OPTIONS)
        return JsonReply(
            await run_in_threadpool(questions.explain_rows, self._keeper.snapshot, rows, options)
        )

    # Lessons.

    async def _teach(self, verb: Verb, headers: Headers, receive: Receive) -> Response:
        if not self._learns:
            raise Refusal(403, "This server does not change its model. Start it with --learn.")
        body, key = await read_body(headers, receive), headers.get(b"idempotency-key")
        lesson = await run_in_threadpool(_lesson, verb, body, key)
        if not lesson.rows:
            rows = self._keeper.snapshot.rows
            return JsonReply(encode({"rows": rows, "was": []} if verb.name == "correct" else {"rows": rows}))
        done = await asyncio.wrap_future(self._keeper.submit(lesson))
        extra = {"Idempotent-Replayed": "true"} if done.replayed else {}
        if done.notices:
            extra["Tallybayes-Notices"] = _as_header(done.notices)
        return JsonReply(encode(done.response), headers=extra)

    # About the model and the server, and for the page.

    async def _model(self, *_: Any) -> Response:
        return JsonReply(await run_in_threadpool(lambda: self._keeper.snapshot.summary_json))

    async def _form(self, *_: Any) -> Response:
        return JsonReply(encode(await run_in_threadpool(form.describe, self._keeper.snapshot, self._learns)))

    async def _try_row(self, headers: Headers, receive: Receive) -> Response:
        rows, _ = await run_in_threadpool(parse, await read_body(headers, receive))
        return JsonReply(encode(await run_in_threadpool(form.answer, self._keeper.snapshot, rows)))

    async def _report_metrics(self, *_: Any) -> Response:
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_LATEST)

    async def _openapi(self, *_: Any) -> Response:
        arguments = self._keeper.snapshot, self._learns, self._needs_token
        return JsonReply(await run_in_threadpool(lambda: encode(openapi.document(*arguments))))


def _lesson(verb: Verb, body: bytes, key: bytes | None) -> Submission:
    rows, options = parse(body, verb.options)
    if not key:
        return Submission(verb, rows, options)
    # The rows are compared, not the bytes, since a retry may space or order its JSON differently.
    request = json.dumps([verb.name, rows, *sorted(options.items())], sort_keys=True).encode()
    return Submission(verb, rows, options, hashlib.sha256(key).digest(), hashlib.sha256(request).digest())


def _as_header(notices: list[str]) -> str:
    """A JSON list, which escapes whatever a header cannot hold. Long notices are cut until it fits."""
    while len(text := encode(notices).replace("\x7f", "\\u007f")) > _MOST_NOTICE_BYTES:
        notices = [notice[: len(notice) * 3 // 4] for notice in notices]
    return text
