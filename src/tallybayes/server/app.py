"""What every request passes through: the access checks, errors and metrics."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ..errors import InputError, listing
from . import logs
from .access import Access
from .metrics import Traffic
from .wire import JsonReply, Refusal, encode

Headers: TypeAlias = dict[bytes, bytes]

GET, POST = ("GET", "HEAD"), ("POST",)


@dataclass(frozen=True)
class Route:
    methods: tuple[str, ...]
    respond: Callable[[Headers, Receive], Awaitable[Response]]
    public: bool = False

    @classmethod
    def constant(cls, response: Response) -> Route:
        """A public route, for a response that tells nothing of the model or the data."""

        async def respond(headers: Headers, receive: Receive) -> Response:
            return response

        return cls(GET, respond, public=True)


HEALTH = Route.constant(JsonReply('{"status":"ok"}'))


class App:
    """The ASGI application. Its paths are fixed, so a dict finds them, at less cost than a router."""

    def __init__(self, routes: Mapping[str, Route], access: Access, traffic: Traffic) -> None:
        self._routes, self._access, self._traffic = routes, access, traffic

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
        self._traffic.count(path if route else "other", response.status_code, time.perf_counter() - start)
        await response(scope, receive, send)


def _error_response(error: Exception) -> Response:
    if isinstance(error, Refusal):
        return JsonReply(encode({"error": str(error)}), error.status, error.headers)
    if isinstance(error, InputError):
        return JsonReply(encode({"error": str(error)}), 400)
    logs.fault(error)
    return JsonReply(encode({"error": "The server failed on this request. Its log says where."}), 500)
