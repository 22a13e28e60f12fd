"""What `rof`, `wrof` and `tv-l1` share: the choice between solver and network, and the report."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.arrays import moments
from pdvision.errors import InputError
from pdvision.runtime.model import Model
from pdvision.solvers import tv
from pdvision.tasks.edges import axis_weights, largest_edge, used_edges
from pdvision.tasks.images import Image
from pdvision.tasks.options import ImageOptions, NonNegative, Options, SolverOptions
from pdvision.tasks.report import Answer, Report, credited, stopped_early
from pdvision.tasks.task import Context, Job

WEIGHT = "How strongly to smooth."
_LARGEST_WEIGHT = 1e30  # Relative to the image's range; float32 ends soon after.


class _EnergyOptions(Options):
    weight: NonNegative
    norm: Literal["anisotropic", "isotropic"] = Field(
        "anisotropic", description="Isotropic TV favours no direction, and couples the colours."
    )


class SmoothingOptions(ImageOptions, SolverOptions, _EnergyOptions):
    pass


@dataclass(frozen=True)
class _Smoothing:
    """`problem` is in the image's own values, which saves a scaled copy; the report is in the API's units."""

    task: str
    image: Image
    problem: tv.Problem
    options: SmoothingOptions
    context: Context

    def _untrained_for(self, model: Model) -> tuple[str, str] | None:
        """The option at fault, and what the model lacks."""
        if self.problem.isotropic:
            return "norm", "isotropic TV"
        if len(self.image.space) != model.card.axes:
            return "volume", "volumes" if model.card.axes == 2 else "2D images"
        if self.problem.edge_weights is None and len(set(self.problem.weights)) > 1:
            return "spacing", "unequal spacing"
        return None

    @cached_property
    def _mean_weight(self) -> float:
        edges, weights = self.problem.edge_weights, self.problem.weights
        if edges is None:
            return weights[0]
        sums = [weight * along.sum(dtype=np.float64) for weight, along in zip(weights, used_edges(edges), strict=True)]
        return float(sum(sums) / edges.size)

    def _in_trained_range(self, model: Model) -> bool:
        std = moments(self.image.values)[1]
        low, high = model.card.valid_range
        return not std or not self._mean_weight or low / 1.5 <= model.normalised(self._mean_weight, std) <= high * 1.5

    def choose_model(self) -> Model | None:
        """None is the solver alone."""
        options, store = self.options, self.context.store
        insists = options.asks_for_network()
        may_pay = options.method == "auto" and options.tolerance is None and store.device == "cuda"
        if not insists and not may_pay:
            return None
        model = store.find(self.task, options.model or self.task)
        untrained = self._untrained_for(model)
        if untrained and insists:
            raise InputError(
                "not_trained", f"The network was not trained for {untrained[1]}. Use method=solver.", untrained[0]
            )
        covers = not untrained and len(model.tiles(self.image.space)) == 1
        return model if insists or (covers and self._in_trained_range(model)) else None

    @property
    def _energy_unit(self) -> float:
        return self.image.unit if self.problem.l1 else self.image.unit**2

    def _solve(self, start: NDArray[Any] | None) -> tuple[NDArray[np.floating], Report]:
        tolerance, unit = self.options.tolerance, self.image.unit
        solution = tv.solve(
            self.problem,
            tolerance=tolerance if tolerance is None or self.problem.l1 else tolerance * unit,
            max_iterations=self.options.max_iterations,
            start=start,
            progress=self.context.progress,
        )
        return solution.image, Report(
            method="solver",
            iterations=solution.iterations,
            energy=solution.energy / self._energy_unit,
            lower_bound=solution.lower_bound / self._energy_unit,
            error_bound=None if solution.error_bound is None else solution.error_bound / unit,
            converged=solution.converged,
            warnings=[] if solution.converged else [stopped_early(solution.iterations)],
        )

    def _infer(self, model: Model) -> tuple[NDArray[np.floating], Report]:
        problem = self.problem
        result = model.apply(problem.image, problem.weights, problem.edge_weights, progress=self.context.progress)
        np.clip(result, *problem.extremes, out=result)  # A minimiser lies within the image's range.
        if self.options.tolerance is not None:
            result, report = self._solve(result)
            return result, credited(report, "network", model)
        tiled = len(model.tiles(self.image.space)) > 1
        warnings = {
            "The weight is outside the network's trained range. Use method=solver.": not self._in_trained_range(model),
            "The network ran on tiles, so very wide plateaus may step at their borders.": tiled,
            "max_iterations has no effect on the network without a tolerance.": self.options.max_iterations,
        }
        energy = tv.energy_of(problem, result) / self._energy_unit
        applying = [text for text, applies in warnings.items() if applies]
        return result, Report(method="network", model=model.name, device=model.device, energy=energy, warnings=applying)

    def memory(self, model: Model | None) -> int:
        """A tolerance may call for float64, and a float64 image for such a result."""
        values, axes = self.image.values, len(self.image.space)
        weights = 0 if self.problem.edge_weights is None else 12 * axes * math.prod(self.image.space)
        solver = values.size * (24 + 8 * axes + values.itemsize) + weights
        return solver * (2 if self.options.tolerance else 1) + (model.memory(self.image.space) if model else 0)

    def compute(self, model: Model | None) -> Answer:
        result, report = self._solve(None) if model is None else self._infer(model)
        return Answer({"image": self.image.restored(result, self.options.dtype)}, report)


def plan_smoothing(
    task: str,
    image: Image,
    options: SmoothingOptions,
    context: Context,
    edges: NDArray[Any] | None = None,
    edge_unit: float = 1,
) -> Job:
    l1 = task == "tv-l1"
    weights = axis_weights(options.weight * (1 if l1 else image.unit) / edge_unit, options.spacing, len(image.space))
    problem = tv.Problem(image.values, weights, edges, l1=l1, isotropic=options.norm == "isotropic")
    if not max(weights) * largest_edge(edges) <= _LARGEST_WEIGHT * (1 if l1 else problem.radius or 1):
        raise InputError(
            "out_of_range", f"The weights exceed {_LARGEST_WEIGHT:g} times the image's range. Lower them.", "weight"
        )
    smoothing = _Smoothing(task, image, problem, options, context)
    model = smoothing.choose_model()
    return Job({"image": image.expected(options.dtype)}, lambda: smoothing.compute(model), smoothing.memory(model))
