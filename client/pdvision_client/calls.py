"""One call, apart from how it is sent: its request, and when to send it again."""

import io
import json
import os
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdvision_client import errors

Source = ArrayLike | bytes | str | os.PathLike[str]
Request = dict[str, Any]  # the arguments of httpx's `request`
_FIRST_WAIT, _LONGEST_BACKOFF = 0.1, 8  # seconds
_MOST_DOUBLINGS = 20
_MOST_LOST_DELIVERIES = 3


def task_request(
    task: str, inputs: list[str], outputs: list[str], arguments: Mapping[str, Any]
) -> tuple[Request, list[str]]:
    """Return a task's request, and the names of the outputs that it asks for.

    `arguments` are those of the task's method, of which `inputs` name the files. `outputs` are the default ones.
    """
    options = {name: value for name, value in arguments.items() if name not in ("self", "unknown")}
    options |= arguments["unknown"]  # The server refuses them by name.
    sources = {name: options.pop(name) for name in inputs}
    names = _output_names(options.get("output") or outputs)
    options |= {"output": ",".join(names), "format": "npy"}

    parts: dict[str, Any] = {name: (None, _as_text(value)) for name, value in options.items() if value is not None}
    parts |= {name: (name, _as_file(source, name)) for name, source in sources.items() if source is not None}
    headers = {"Accept": "application/json"} if len(names) > 1 else {}
    return {"method": "POST", "url": f"v1/{task}", "files": parts, "headers": headers}, names


def _output_names(wanted: str | Sequence[str]) -> list[str]:
    names = wanted.split(",") if isinstance(wanted, str) else wanted
    return list(dict.fromkeys(name.strip() for name in names))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=lambda other: np.asarray(other).tolist())


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _as_array(source: Any) -> NDArray[Any]:
    if isinstance(source, list | tuple):
        return np.asarray(source, float)
    if hasattr(source, "requires_grad"):  # A torch tensor, on any device. NumPy has no bfloat16.
        return (source.float() if str(source.dtype) == "torch.bfloat16" else source).numpy(force=True)
    if np.ma.is_masked(source):
        if source.dtype.kind != "f":
            raise ValueError("it has masked integers. Fill them with a marker, and give that as nodata")
        return source.filled(np.nan)
    return np.asarray(source)


def _as_file(source: Any, field: str) -> bytes:
    if isinstance(source, bytes | bytearray):
        return bytes(source)
    if isinstance(source, Mapping):  # A calibration.
        return json.dumps(dict(source), default=_as_json).encode()
    stream = io.BytesIO()
    try:
        if isinstance(source, str | os.PathLike):
            return Path(source).read_bytes()
        if getattr(source, "mode", None) == "P":  # Only a file keeps a Pillow image's palette.
            source.save(stream, "PNG")
        else:
            np.save(stream, _as_array(source), allow_pickle=False)
    except OSError as error:
        raise errors.InputError(f"It cannot be read: {error}", "unreadable_file", field) from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise errors.InputError(f"It is no array of numbers: {error}", "invalid_array", field) from error
    return stream.getvalue()


def _lost_deliveries(outcome: httpx.Response | httpx.RequestError) -> int:
    """Return how often a server got the request and then gave no answer, as when the request kills it."""
    if isinstance(outcome, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout):
        return 0
    if isinstance(outcome, httpx.RequestError):
        return 1
    # The shipped proxy lists each server's status, and after a semicolon the bytes that it sent to each.
    statuses, separator, sizes = outcome.headers.get("x-upstream-tries", "").partition(";")
    if not separator:
        return 1 if outcome.status_code == 502 else 0
    tries = zip(statuses.split(","), sizes.split(","), strict=False)
    return sum(status.strip() == "502" and size.strip() != "0" for status, size in tries)


class Attempts:
    """Counts one request's attempts, and says when to make the next.

    Tasks change nothing, so a repeat is safe. But a request that kills servers must not be given them all.
    """

    def __init__(self, retries: int) -> None:
        self._retries = retries
        self._failed = 0
        self._deliveries_left = _MOST_LOST_DELIVERIES

    def next(self, request: Request) -> Request:
        """Return the request with the header that tells the proxy whether it may still try a second server."""
        return request | {"headers": request.get("headers", {}) | {"X-Deliveries-Left": str(self._deliveries_left)}}

    def spend(self, error: errors.Error, lost: int) -> None:
        """Count a failed attempt and its lost deliveries. Raise its error if it was the last."""
        self._failed += 1
        self._deliveries_left -= lost
        if self._failed > self._retries or self._deliveries_left <= 0:
            raise error

    def wait_after(self, outcome: httpx.Response | httpx.RequestError, method: str) -> float:
        """Return the seconds until the next attempt, or raise if there should be none."""
        retry_after = ""
        if isinstance(outcome, httpx.Response):
            error = errors.from_response(outcome)
            retry_after = outcome.headers.get("retry-after", "")
        else:
            error = errors.from_failure(outcome)
            error.__cause__ = outcome
        if not isinstance(error, errors.BusyError | errors.UnreachableError):
            raise error
        self.spend(error, _lost_deliveries(outcome) if method == "POST" else 0)
        backoff = min(_FIRST_WAIT * 2 ** min(self._failed - 1, _MOST_DOUBLINGS), _LONGEST_BACKOFF)
        wait = max(int(retry_after), backoff) if retry_after.isdecimal() else backoff
        return wait * random.uniform(1, 1.5)  # Or the callers that were refused together would return together.
