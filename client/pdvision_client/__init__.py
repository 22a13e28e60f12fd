"""Calls a pdvision server. The names in `__all__` are public."""

from pdvision_client.clients import AsyncClient, Client
from pdvision_client.errors import (
    AuthenticationError,
    BusyError,
    Error,
    InputError,
    ResponseError,
    TimeLimitError,
    TooLargeError,
    UnreachableError,
)
from pdvision_client.results import Job, Report, Result

__all__ = [
    "AsyncClient",
    "AuthenticationError",
    "BusyError",
    "Client",
    "Error",
    "InputError",
    "Job",
    "Report",
    "ResponseError",
    "Result",
    "TimeLimitError",
    "TooLargeError",
    "UnreachableError",
]
