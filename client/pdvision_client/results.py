"""What a task answers."""

import base64
import dataclasses
import io
import json
from dataclasses import dataclass, field
from typing import Any

import httpx
import numpy as np
from numpy.typing import NDArray

from pdvision_client.errors import ResponseError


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


def read_result(response: httpx.Response, names: list[str]) -> Result:
    """Return the outputs of these names, and the report without any field that only a later server knows."""
    try:
        if len(names) == 1:
            files = {names[0]: response.content}
            report = json.loads(response.headers["x-report"])
        else:
            answer = response.json()
            files = {name: base64.b64decode(answer["outputs"][name]) for name in names}
            report = answer["report"]
        known = {item.name: report[item.name] for item in dataclasses.fields(Report) if item.name in report}
        return Result({name: np.load(io.BytesIO(data)) for name, data in files.items()}, Report(**known))
    except (ValueError, KeyError, TypeError, EOFError):
        raise ResponseError("The answer is not a pdvision server's. Check the URL.", "malformed_response") from None
