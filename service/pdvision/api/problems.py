"""Every error as `application/problem+json` (RFC 9457)."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from http.client import responses

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from pdvision.errors import InputError, TooLargeError

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    field: str | None
    detail: str


class RefusalError(Exception):
    """An answer other than 200 that is not about a task's input."""

    def __init__(self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.headers = headers


def _problem(
    status: int, code: str, detail: str, field: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    title = responses.get(status, "Client Closed Request")  # nginx's 499 is in no standard.
    body = Problem(title=title, status=status, code=code, field=field, detail=detail)
    return Response(json.dumps(body.model_dump()), status, headers, MEDIA_TYPE)


def _as_refusal(error: Exception) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, InputError):
        return RefusalError(413 if isinstance(error, TooLargeError) else 422, error.code, error.detail)
    if isinstance(error, HTTPException):
        detail = "/docs lists the routes. A task is a POST to /v1/<task>."
        return RefusalError(error.status_code, HTTPStatus(error.status_code).name.lower(), detail, error.headers)
    if isinstance(error, ClientDisconnect):
        return RefusalError(499, "client_left", "The client left before the answer.")
    return RefusalError(413, "too_large", "The server or its GPU has too little memory for this. Crop or shrink it.")


EXPECTED = (RefusalError, InputError, HTTPException, ClientDisconnect, MemoryError)


def internal_error() -> Response:
    """Return the answer to an error that was not expected. It says nothing of the cause, which belongs in the log."""
    return _problem(500, "internal_error", "The server failed, and has logged why.")


def as_problem(error: Exception) -> Response:
    """Return the answer to one of the `EXPECTED` errors."""
    refusal = _as_refusal(error)
    return _problem(refusal.status, refusal.code, refusal.detail, getattr(error, "field", None), refusal.headers)


async def _answer(request: Request, error: Exception) -> Response:
    request.state.code = _as_refusal(error).code
    return as_problem(error)


def answer_errors_as_problems(app: FastAPI) -> None:
    """Make the app answer each of the `EXPECTED` errors with a problem document."""
    for kind in EXPECTED:
        app.add_exception_handler(kind, _answer)
