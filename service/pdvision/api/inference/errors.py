"""Errors in the protocol's shape, which its clients need in order to show their cause."""

import json

from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pdvision.api.problems import MEDIA_TYPE


def _as_protocol_error(status: int, headers: MutableHeaders, body: bytes) -> JSONResponse:
    problem = json.loads(body)
    message = f"{problem['field']}: {problem['detail']}" if problem["field"] else problem["detail"]
    del headers["content-type"]
    del headers["content-length"]
    return JSONResponse({"error": message, "code": problem["code"], "field": problem["field"]}, status, headers)


class ProtocolErrors:
    """Rewrites each problem document under `/v2` as `{"error": …}`, whichever part of the server made it."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not f"{scope['path']}/".startswith("/v2/"):
            return await self.app(scope, receive, send)
        problem_start: Message | None = None

        async def send_rewritten(message: Message) -> None:
            nonlocal problem_start
            if problem_start:  # A problem's body is one message.
                headers = MutableHeaders(scope=problem_start)
                await _as_protocol_error(problem_start["status"], headers, message["body"])(scope, receive, send)
            elif message["type"] == "http.response.start" and _is_problem(message):
                problem_start = message
            else:
                await send(message)

        await self.app(scope, receive, send_rewritten)


def _is_problem(start: Message) -> bool:
    return MutableHeaders(scope=start).get("content-type") == MEDIA_TYPE
