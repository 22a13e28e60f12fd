"""What a task answers."""

import math
import statistics
from collections.abc import Callable, Iterable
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
    depth_unit: str | None = None
    views: str | None = None
    weight: float | None = None
    blur: float | None = None

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def with_model(report: Report, method: str, model: Model | FeatureModel | None) -> Report:
    """Return the report with the method and the model's name, if a model ran."""
    return replace(report, method=method, model=model.name) if model else report


def with_warnings(report: Report, warnings: Iterable[str]) -> Report:
    """Return the report with these warnings before its own, each once."""
    return replace(report, warnings=list(dict.fromkeys([*warnings, *report.warnings])))


def stopped_early(iterations: int) -> str:
    """Return the warning of a solver that has reached `max_iterations`."""
    return f"Stopped after {iterations} iterations, before the tolerance was proven. Raise max_iterations."


def combined(reports: list[Report], sizes: list[int]) -> Report:
    """Return one report for several frames or items, each of which has `sizes` known values.

    Energies add up, the bound and the noise are the RMS over all, and the weight and the blur are medians.
    """
    if len(reports) == 1:
        return reports[0]

    def over_all(name: str, combine: Callable[[list[Any]], Any]) -> Any:
        values = [report[name] for report in reports]
        return None if None in values else combine(values)

    def root_mean_square(values: list[float]) -> float:
        shares = np.divide(sizes, sum(sizes))
        return math.hypot(*(np.sqrt(shares) * values))

    def widest(ranges: list[list[int]]) -> list[int]:
        return [min(least for least, _ in ranges), max(most for _, most in ranges)]

    return replace(
        reports[0],
        model=over_all("model", lambda names: ",".join(dict.fromkeys(",".join(names).split(",")))),
        iterations=over_all("iterations", max),
        energy=over_all("energy", sum),
        lower_bound=over_all("lower_bound", sum),
        error_bound=over_all("error_bound", root_mean_square),
        converged=over_all("converged", all),
        warnings=list(dict.fromkeys(warning for report in reports for warning in report.warnings)),
        sigma=over_all("sigma", root_mean_square),
        disparity_range=over_all("disparity_range", widest),
        weight=over_all("weight", statistics.median),
        blur=over_all("blur", statistics.median),
    )


@dataclass(frozen=True)
class Answer:
    """A job's outputs by name, with its report."""

    outputs: dict[str, Raster]
    report: Report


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

    def __init__(self, answer: Answer) -> None:
        self.report = answer.report
        vars(self).update({name: raster.with_alpha() for name, raster in answer.outputs.items()})

    def __getattr__(self, name: str) -> NDArray[Any]:
        raise AttributeError(f"The result has {', '.join(vars(self))}, but no {name}.")

    def __repr__(self) -> str:
        return f"Result({', '.join(name for name in vars(self) if name != 'report')}, {self.report})"
