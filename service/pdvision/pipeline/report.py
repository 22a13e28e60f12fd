"""What a task answers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.formats import Raster
from pdvision.runtime.features import FeatureModel
from pdvision.runtime.model import Model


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
    weight: float | None = None

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def with_model(report: Report, method: str, model: Model | FeatureModel | None) -> Report:
    """Names the model, if one ran."""
    return replace(report, method=method, model=model.name) if model else report


def stopped_early(iterations: int) -> str:
    return f"Stopped after {iterations} iterations, before the tolerance was proven. Raise max_iterations."


def combined(reports: list[Report], sizes: list[int]) -> Report:
    """The frames' energies add up, and the bound is the RMS over all known values."""

    def total(name: str, combine: Callable[[list[Any]], Any] = sum) -> Any:
        values = [report[name] for report in reports]
        return None if None in values else combine(values)

    return replace(
        reports[0],
        iterations=total("iterations", max),
        energy=total("energy"),
        lower_bound=total("lower_bound"),
        error_bound=total("error_bound", lambda bounds: math.hypot(*np.sqrt(np.divide(sizes, sum(sizes))) * bounds)),
        converged=total("converged", all),
        warnings=list(dict.fromkeys(warning for report in reports for warning in report.warnings)),
    )


@dataclass(frozen=True)
class Answer:
    outputs: dict[str, Raster]
    report: Report


class Result:
    """A task's outputs as attributes, such as `image`, and its `report`."""

    image: NDArray[Any]
    noise: NDArray[Any]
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

    def __init__(self, answer: Answer) -> None:
        self.report = answer.report
        vars(self).update({name: raster.with_alpha() for name, raster in answer.outputs.items()})

    def __getattr__(self, name: str) -> NDArray[Any]:
        raise AttributeError(f"The result has {', '.join(vars(self))}, but no {name}.")

    def __repr__(self) -> str:
        return f"Result({', '.join(name for name in vars(self) if name != 'report')}, {self.report})"
