"""The routes, and what every request passes through: the access checks, errors and metrics."""

from __future__ import annotations

import asyncio
import hashlib
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..analysis.answers import OPTIONS
from ..errors import InputError, listing
from . import logs, openapi, page, questions
from .access import Access
from .gathering import Gatherer, single_text
from .keeper import Keeper, Lesson
from .metrics import Metrics
from .wire import JsonReply, Refusal, encode, parse, read_body

# Handing work to a thread costs several times what one short text does, so a question stays on the event
# loop if its body is this small and the model is quick. All others go to threads, and so hold up nothing.
_SHORT_BYTES = 8192
# Proxies allow a response's headers a few kilobytes in all.
_MOST_NOTICE_BYTES = 2000

Headers: TypeAlias = dict[bytes, bytes]


@dataclass(frozen=True)
class Route:
    methods: tuple[str, ...]
    respond: Callable[[Headers, Receive], Awaitable[Response]]
    public: bool = False


class App:
    """The ASGI application. Its paths are fixed, so a dict finds them, at less cost than a router."""

    def __init__(self, keeper: Keeper, access: Access, metrics: Metrics, *, learns: bool) -> None:
        self._keeper, self._access, self._metrics, self._learns = keeper, access, metrics, learns
        self._page, self._gatherer = page.response(), Gatherer()
        get, post = ("GET", "HEAD"), ("POST",)
        self._routes = {
            "/predict": Route(post, self._predict),
            "/explain": Route(post, self._explain),
            "/learn": Route(post, self._learn),
            "/forget": Route(post, self._forget),
            "/model": Route(get, self._model),
            "/metrics": Route(get, self._report_metrics),
            "/openapi.json": Route(get, self._openapi),
            "/health": Route(get, self._health, public=True),
            "/": Route(get, self._show_page, public=True),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, path = time.perf_counter(), scope["path"]
        route = self._routes.get(path)
        try:
            headers = dict(scope["headers"])
            self._access.check(headers, public=route is not None and route.public)
            if route is None:
                raise Refusal(404, f"There is no such route. The routes are {listing(self._routes)}.")
            if scope["method"] not in route.methods:
                raise Refusal(405, f"{path} takes {route.methods[0]}.", {"Allow": ", ".join(route.methods)})
            response = await route.respond(headers, receive)
        except ClientDisconnect:
            return
        except Exception as error:
            response = _error_response(error)
        self._metrics.traffic.count(
            path if route else "other", response.status_code, time.perf_counter() - start
        )
        await response(scope, receive, send)

    # Questions.

    async def _predict(self, headers: Headers, receive: Receive) -> Response:
        body = await read_body(headers, receive)
        short = len(body) <= _SHORT_BYTES
        rows, options = parse(body, OPTIONS) if short else await run_in_threadpool(parse, body, OPTIONS)
        snapshot = self._keeper.snapshot
        if not (short and len(rows) <= snapshot.quick_rows):
            answers = await run_in_threadpool(questions.answer, snapshot, rows, options)
        elif not options and (text := single_text(rows, snapshot)) is not None:
            answers = await self._gatherer.answer(snapshot, text)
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

    async def _learn(self, headers: Headers, receive: Receive) -> Response:
        return await self._teach("learn", headers, receive)

    async def _forget(self, headers: Headers, receive: Receive) -> Response:
        return await self._teach("forget", headers, receive)

    async def _teach(self, verb: Literal["learn", "forget"], headers: Headers, receive: Receive) -> Response:
        if not self._learns:
            raise Refusal(403, "This server does not change its model. Start it with --learn.")
        body, key = await read_body(headers, receive), headers.get(b"idempotency-key")
        lesson = await run_in_threadpool(_lesson, verb, body, key)
        if not lesson.rows:
            return JsonReply(encode({"rows": self._keeper.snapshot.rows}))
        done = await asyncio.wrap_future(self._keeper.submit(lesson))
        extra = {"Idempotent-Replayed": "true"} if done.replayed else {}
        if done.notices:
            extra["Tallybayes-Notices"] = _as_header(done.notices)
        return JsonReply(encode({"rows": done.rows}), headers=extra)

    # The rest.

    async def _model(self, *_: Any) -> Response:
        return JsonReply(await run_in_threadpool(lambda: self._keeper.snapshot.summary_json))

    async def _report_metrics(self, *_: Any) -> Response:
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_LATEST)

    async def _openapi(self, *_: Any) -> Response:
        arguments = self._keeper.snapshot, self._learns, self._access.needs_token
        return JsonReply(await run_in_threadpool(lambda: encode(openapi.document(*arguments))))

    async def _health(self, *_: Any) -> Response:
        return JsonReply('{"status":"ok"}')

    async def _show_page(self, *_: Any) -> Response:
        return self._page


def _lesson(verb: Literal["learn", "forget"], body: bytes, key: bytes | None) -> Lesson:
    rows, _ = parse(body)
    if not key:
        return Lesson(verb, rows)
    # The rows are compared, not the bytes, since a retry may space or order its JSON differently.
    request = json.dumps([verb, rows], sort_keys=True).encode()
    return Lesson(verb, rows, hashlib.sha256(key).digest(), hashlib.sha256(request).digest())


def _as_header(notices: list[str]) -> str:
    """A JSON list, which escapes whatever a header cannot hold. Long notices are cut until it fits."""
    while len(text := encode(notices).replace("\x7f", "\\u007f")) > _MOST_NOTICE_BYTES:
        notices = [notice[: len(notice) * 3 // 4] for notice in notices]
    return text


def _error_response(error: Exception) -> Response:
    if isinstance(error, Refusal):
        return JsonReply(encode({"error": str(error)}), error.status, error.headers)
    if isinstance(error, InputError):
        return JsonReply(encode({"error": str(error)}), 400)
    logs.fault(error)
    return JsonReply(encode({"error": "The server failed on this request. Its log says where."}), 500)
