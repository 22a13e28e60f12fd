"""All that a call can raise."""

from collections.abc import Mapping
from typing import Any

import httpx


class Error(Exception):
    """The base of all errors of a call.

    `code` is stable, and `field` is the input or option at fault. `status` and `request_id` are the server's.
    """

    def __init__(
        self, detail: str, code: str, field: str | None = None, status: int | None = None, request_id: str | None = None
    ) -> None:
        super().__init__(detail, code, field, status, request_id)
        self.detail = detail
        self.code = code
        self.field = field
        self.status = status
        self.request_id = request_id

    def __str__(self) -> str:
        return f"{self.field}: {self.detail}" if self.field else self.detail


class InputError(Error, ValueError):
    """The request is at fault, and would fail again."""


class TooLargeError(InputError):
    """It is past one of the server's limits."""


class AuthenticationError(Error):
    """The key is missing or wrong."""


class BusyError(Error):
    """The server was still full or starting after the last retry."""


class TimeLimitError(Error):
    """The server's time limit has passed, or the client's."""


class UnreachableError(Error):
    """No server answered, through the last retry."""


class ResponseError(Error):
    """The server failed, or what answered was no pdvision server."""


_BY_STATUS: dict[int, type[Error]] = {
    401: AuthenticationError,
    408: UnreachableError,
    413: TooLargeError,
    415: InputError,
    422: InputError,
    502: UnreachableError,
    503: BusyError,
    504: TimeLimitError,
}


def from_problem(problem: Mapping[str, Any], response: httpx.Response) -> Error:
    """Return the error that a problem document stands for. It is the response's body, or one item of a batch."""
    status = problem["status"]
    kind = _BY_STATUS.get(status, ResponseError)
    return kind(problem["detail"], problem["code"], problem["field"], status, response.headers.get("x-request-id"))


def from_response(response: httpx.Response) -> Error:
    """Return the error that an unsuccessful response stands for."""
    status = response.status_code
    try:
        return from_problem(response.json() | {"status": status}, response)
    except (ValueError, KeyError, TypeError):  # A proxy's page.
        detail = f"The server answered {status} {response.reason_phrase}."
        return from_problem({"status": status, "detail": detail, "code": f"http_{status}", "field": None}, response)


def from_failure(failure: httpx.RequestError) -> Error:
    """Return the error for a request that got no response."""
    if isinstance(failure, httpx.ReadTimeout):
        return TimeLimitError("No answer came within the client's timeout.", "timeout")
    return UnreachableError(f"The server could not be reached: {failure!r}", "unreachable")
