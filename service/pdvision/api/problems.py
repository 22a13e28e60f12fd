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
    if isinstance(error, MemoryError):
        detail = "The server or its GPU has too little memory for this. Crop or shrink it."
        return RefusalError(413, "too_large", detail)
    return RefusalError(500, "internal_error", "The server failed, and has logged why.")


EXPECTED = (RefusalError, InputError, HTTPException, ClientDisconnect, MemoryError)


def problem_of(error: Exception) -> Problem:
    """Return the document that tells a caller of an error."""
    refusal = _as_refusal(error)
    title = responses.get(refusal.status, "Client Closed Request")  # nginx's 499 is in no standard.
    field = error.field if isinstance(error, InputError) else None
    return Problem(title=title, status=refusal.status, code=refusal.code, field=field, detail=refusal.detail)


def as_problem(error: Exception) -> Response:
    """Return the answer to an error. Log it first, unless it is one of the `EXPECTED`."""
    problem = problem_of(error)
    return Response(json.dumps(problem.model_dump()), problem.status, _as_refusal(error).headers, MEDIA_TYPE)


async def _answer(request: Request, error: Exception) -> Response:
    request.state.code = _as_refusal(error).code
    return as_problem(error)


def answer_errors_as_problems(app: FastAPI) -> None:
    """Make the app answer each of the `EXPECTED` errors with a problem document."""
    for kind in EXPECTED:
        app.add_exception_handler(kind, _answer)
