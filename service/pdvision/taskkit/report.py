"""What a task answers."""

from dataclasses import dataclass, field, replace
from typing import Any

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

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def with_model(report: Report, method: str, model: Model | FeatureModel | None) -> Report:
    """Names the model, if one ran."""
    return replace(report, method=method, model=model.name) if model else report


def stopped_early(iterations: int) -> str:
    return f"Stopped after {iterations} iterations, before the tolerance was proven. Raise max_iterations."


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
