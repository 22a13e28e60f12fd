"""Every error as `application/problem+json` (RFC 9457)."""

import json
from collections.abc import Mapping
from http import HTTPStatus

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


class UnsupportedMediaTypeError(InputError):
    pass


def problem(
    status: int, code: str, detail: str, field: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, code=code, field=field, detail=detail)
    return Response(json.dumps(body.model_dump()), status, headers, MEDIA_TYPE)


async def _answer(request: Request, error: Exception) -> Response:
    if isinstance(error, InputError):
        status = {TooLargeError: 413, UnsupportedMediaTypeError: 415}.get(type(error), 422)
        return problem(status, error.code, error.detail, error.field)
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return problem(
            error.status_code, code, "/docs lists the routes. A task is a POST to /v1/<task>.", headers=error.headers
        )
    if isinstance(error, ClientDisconnect):
        return problem(422, "malformed_request", "The body ended early.")
    if isinstance(error, MemoryError):
        return problem(413, "too_large", "The server has too little memory for this input. Crop or shrink it.")
    return problem(500, "internal_error", "The server failed, and has logged why.")


def answer_errors_as_problems(app: FastAPI) -> None:
    for kind in (InputError, HTTPException, ClientDisconnect, MemoryError, Exception):
        app.add_exception_handler(kind, _answer)
