"""One call, apart from how it is sent: its request, and when to send it again."""

import io
import json
import os
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from numpy.typing import ArrayLike

from pdvision_client import errors

Source = ArrayLike | bytes | str | os.PathLike[str]
_FIRST_WAIT, _LONGEST_BACKOFF = 0.1, 8
_MOST_LOST_DELIVERIES = 3


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _as_file(source: Source, field: str) -> bytes:
    if isinstance(source, bytes | bytearray):
        return bytes(source)
    if isinstance(source, Mapping):  # A calibration.
        return json.dumps(dict(source), default=_as_json).encode()
    stream = io.BytesIO()
    try:
        if isinstance(source, str | os.PathLike):
            return Path(source).read_bytes()
        if np.ma.is_masked(source):
            raise ValueError("it has masked values")
        if getattr(source, "mode", None) == "P":  # Only a file keeps a Pillow image's palette.
            source.save(stream, "PNG")  # type: ignore[union-attr]
        else:
            np.save(stream, np.asarray(source, float if isinstance(source, list | tuple) else None), allow_pickle=False)
    except OSError as error:
        raise errors.InputError(f"It cannot be read: {error}", "unreadable_file", field) from error
    except (ValueError, TypeError) as error:
        raise errors.InputError(f"It is no array of numbers: {error}", "invalid_array", field) from error
    return stream.getvalue()


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=lambda other: np.asarray(other).tolist())


def task_request(
    task: str, inputs: str, outputs: str, arguments: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """httpx's arguments, and the outputs that they ask for."""
    options = {name: value for name, value in arguments.items() if name not in ("self", "unknown")} | arguments[
        "unknown"
    ]
    sources = {name: options.pop(name) for name in inputs.split(",")}
    wanted = options.get("output") or outputs
    names = list(dict.fromkeys(name.strip() for name in (wanted.split(",") if isinstance(wanted, str) else wanted)))
    fields = {**options, "output": ",".join(names), "format": "npy"}
    parts: dict[str, Any] = {name: (None, _as_text(value)) for name, value in fields.items() if value is not None}
    parts |= {name: (name, _as_file(source, name)) for name, source in sources.items() if source is not None}
    headers = {"Accept": "application/json"} if len(names) > 1 else {}
    return {"method": "POST", "url": f"v1/{task}", "files": parts, "headers": headers}, names


def _lost_deliveries(outcome: httpx.Response | httpx.RequestError) -> int:
    """How often a server got the request and then gave no answer, as when the request kills it."""
    if isinstance(outcome, httpx.RequestError):
        return not isinstance(outcome, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
    statuses, told, sent = outcome.headers.get("x-upstream-tries", "").partition(";")
    if not told:
        return outcome.status_code == 502
    tries = zip(statuses.split(","), sent.split(","), strict=False)
    return sum(status.strip() == "502" and size.strip() != "0" for status, size in tries)


class Attempts:
    """Tasks change nothing, so a repeat is safe. But a request that kills servers must not be given them all."""

    def __init__(self, retries: int) -> None:
        self._retries, self._made, self._deliveries_left = retries, 0, _MOST_LOST_DELIVERIES

    def next(self, request: dict[str, Any]) -> dict[str, Any]:
        """The header tells the proxy when it may no longer try a second server."""
        return request | {"headers": request.get("headers", {}) | {"X-Deliveries-Left": str(self._deliveries_left)}}

    def spend(self, error: errors.Error, lost: int) -> None:
        self._made, self._deliveries_left = self._made + 1, self._deliveries_left - lost
        if self._made > self._retries or self._deliveries_left <= 0:
            raise error

    def wait_after(self, outcome: httpx.Response | httpx.RequestError, method: str) -> float:
        """Seconds until the next attempt, or raises if there should be none."""
        if isinstance(outcome, httpx.Response):
            error, asked = errors.from_response(outcome), outcome.headers.get("retry-after", "")
        else:
            error, asked = errors.from_failure(outcome), ""
            error.__cause__ = outcome
        if not isinstance(error, errors.BusyError | errors.UnreachableError):
            raise error
        self.spend(error, _lost_deliveries(outcome) if method == "POST" else 0)
        backoff = min(_FIRST_WAIT * 2 ** min(self._made - 1, 20), _LONGEST_BACKOFF)
        # At random, or the callers that were refused together would return together.
        return max(int(asked) if asked.isdecimal() else 0, backoff) * random.uniform(1, 1.5)
