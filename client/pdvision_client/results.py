"""What the server answers: a task's result and report, a batch of those, and the state of a job."""

import base64
import dataclasses
import io
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import httpx
import numpy as np
from numpy.typing import NDArray

from pdvision_client.errors import Error, ResponseError, from_problem

# numpy reads a header with `ast`, which raises SystemError in Python 3.11 if two threads overlap in it.
_NPY_LOCK = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Report:
    """What ran, what it cost and what it proved. Fields read as `report.energy` or `report["energy"]`."""

    method: str
    model: str | None = None
    device: str = "cpu"
    elapsed_ms: float = 0
    iterations: int | None = None
    energy: float | None = None
    lower_bound: float | None = None
    error_bound: float | None = None
    converged: bool | None = None
    warnings: list[str] = field(default_factory=list)
    sigma: float | None = None
    objects: list[str] | None = None
    disparity_range: list[int] | None = None
    depth_unit: str | None = None
    views: str | None = None
    weight: float | None = None
    blur: float | None = None

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class Result:
    """A task's outputs as attributes, such as `image`, and its `report`."""

    image: NDArray[Any]
    noise: NDArray[Any]
    psf: NDArray[Any]
    labels: NDArray[Any]
    overlay: NDArray[Any]
    cutout: NDArray[Any]
    matte: NDArray[Any]
    disparity: NDArray[Any]
    confidence: NDArray[Any]
    occluded: NDArray[Any]
    depth: NDArray[Any]
    preview: NDArray[Any]
    rectified: NDArray[Any]
    points: NDArray[Any]
    exemplars: NDArray[Any]

    def __init__(self, outputs: dict[str, NDArray[Any]], report: Report) -> None:
        self.report = report
        vars(self).update(outputs)

    def __getattr__(self, name: str) -> NDArray[Any]:
        raise AttributeError(f"The result has {', '.join(vars(self))}, but no {name}.")

    def __repr__(self) -> str:
        return f"Result({', '.join(name for name in vars(self) if name != 'report')}, {self.report})"


@dataclass(frozen=True, kw_only=True)
class Job:
    """A job on the server. `progress` goes from 0 to 1, and `batch` says whether the job has several items."""

    id: str
    task: str
    batch: bool
    status: Literal["queued", "running", "done", "failed"]
    progress: float
    created: datetime


@contextmanager
def _from_our_server() -> Iterator[None]:
    """Turn the errors of reading an answer of another shape into a `ResponseError`."""
    try:
        yield
    except (ValueError, KeyError, TypeError, EOFError):
        raise ResponseError("The answer is not a pdvision server's. Check the URL.", "malformed_response") from None


def _known_fields(kind: type[Report | Job], fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields without any that only a later server knows."""
    return {item.name: fields[item.name] for item in dataclasses.fields(kind) if item.name in fields}


def _result(files: dict[str, bytes], report: dict[str, Any]) -> Result:
    with _NPY_LOCK:
        outputs = {name: np.load(io.BytesIO(data)) for name, data in files.items()}
    return Result(outputs, Report(**_known_fields(Report, report)))


def _result_of_json(answer: dict[str, Any], names: list[str]) -> Result:
    return _result({name: base64.b64decode(answer["outputs"][name]) for name in names}, answer["report"])


def read_result(response: httpx.Response, names: list[str]) -> Result:
    """Return the outputs of these names, with their report."""
    with _from_our_server():
        if len(names) > 1:
            return _result_of_json(response.json(), names)
        return _result({names[0]: response.content}, json.loads(response.headers["x-report"]))


def read_batch(response: httpx.Response, names: list[str], count: int) -> list[Result | Error]:
    """Return the result or the error of each of a batch's `count` items."""
    with _from_our_server():
        items = response.json()["items"]
        if len(items) != count:
            raise ValueError("results would be paired with the wrong items")
        return [
            from_problem(item["error"], response) if "error" in item else _result_of_json(item, names) for item in items
        ]


def _job(fields: dict[str, Any]) -> Job:
    known = _known_fields(Job, fields)
    known["created"] = datetime.fromisoformat(known["created"])
    return Job(**known)


def read_job(response: httpx.Response) -> Job:
    """Return the state of one job."""
    with _from_our_server():
        return _job(response.json())


def read_jobs(response: httpx.Response) -> list[Job]:
    """Return the jobs of a listing."""
    with _from_our_server():
        return [_job(fields) for fields in response.json()["jobs"]]
