"""What the labelling tasks share: the `costs` input, the `labels` output and the report."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import first_place, placeholder
from pdvision.devices import CPU, Device
from pdvision.errors import InputError, TooLargeError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.progress import Progress
from pdvision.runtime.model import Model
from pdvision.solvers import mrf
from pdvision.taskkit.edges import axis_weights, largest_edge, read_edge_weights
from pdvision.taskkit.options import SolverOptions
from pdvision.taskkit.report import Answer, Report, stopped_early, with_model
from pdvision.taskkit.task import Inputs, Job, Output

LARGEST_COST = 1e30
LABELS = Output("labels", "Each pixel's label, from 0.")


def _check_costs(values: NDArray[Any]) -> None:
    if values.dtype.kind != "f":
        return
    least = values.min(0)
    if not least.min() > -np.inf:
        detail = f"It holds NaN or minus infinity, first at {first_place(~(values > -np.inf))}. Replace them."
        raise InputError("not_finite", detail, "costs")
    if least.max() == np.inf:
        detail = f"Every label is forbidden at pixel {first_place(least == np.inf)}. Give one a finite cost."
        raise InputError("infeasible", detail, "costs")
    if max(-float(least.min()), float(least.max())) > LARGEST_COST:
        raise InputError("out_of_range", f"A pixel's least cost is beyond {LARGEST_COST:g}. Scale it down.", "costs")


@dataclass(frozen=True)
class GridEnergy:
    """Checked costs and weights."""

    costs: Raster
    weights: tuple[float, ...]
    edges: NDArray[Any] | None

    @classmethod
    def of(cls, inputs: Inputs, weight: float, options: SolverOptions, limits: Limits) -> "GridEnergy":
        costs = inputs["costs"]
        shape, axes = costs.values.shape, 2 + options.volume
        if costs.is_picture and not (costs.pages and len(shape) == 3 and axes == 2):
            detail = "A picture cannot hold costs. Send a .npy file, or a grey TIFF with a page for each label."
            raise InputError("invalid_shape", detail, "costs")
        if len(shape) != axes + 1:
            hint = " For a volume, set volume=true." if len(shape) == 4 else ""
            raise InputError(
                "invalid_shape",
                f"Its shape is {shape}, not (labels, {'depth, ' * options.volume}height, width).{hint}",
                "costs",
            )
        if costs.values.size > limits.max_costs:
            detail = f"It has {costs.values.size:,} values, and the limit is {limits.max_costs:,}. Crop it."
            raise TooLargeError("too_large", detail, "costs")
        limits.check_labels(shape[0], "costs")
        _check_costs(costs.values)
        edges, unit = read_edge_weights(inputs["edge_weights"], shape[1:]) if "edge_weights" in inputs else (None, 1)
        weights = axis_weights(weight / unit, options.spacing, axes)
        if not max(weights) * largest_edge(edges) <= LARGEST_COST:
            raise InputError("out_of_range", f"The weights exceed {LARGEST_COST:g}. Lower them.", "weight")
        return cls(costs, weights, edges)

    @property
    def labels(self) -> int:
        return len(self.costs.values)

    @property
    def space(self) -> tuple[int, ...]:
        return self.costs.values.shape[1:]

    def lattice(
        self, pairwise: mrf.Pairwise, regions: NDArray[Any] | None = None, region_weight: float = 0
    ) -> mrf.Lattice:
        return mrf.Lattice(self.costs.values, self.weights, self.edges, pairwise, regions, region_weight)

    def job(
        self,
        compute: Callable[[Device], tuple[NDArray[Any], Report]],
        model: Model | None,
        linear: bool,
        regions: bool = False,
        gpu_memory: int | None = None,
    ) -> Job:
        lifted_space = (self.labels + 1, *self.space) if model and model.needs.lifted else self.space
        memory = solver_memory(self.labels, self.space, linear, regions)
        if model:
            memory, gpu_memory = memory + model.memory(lifted_space), model.gpu_memory(lifted_space) + (gpu_memory or 0)
        return labelling_job(self.space, self.labels, self.costs, compute, memory, gpu_memory)


def solver_memory(labels: int, space: tuple[int, ...], cuts: bool, cliques: bool = False) -> int:
    """`cuts` says that it may come to a layered graph, and `cliques` that it needs the general solver."""
    axes = len(space)
    each_label = 20 + 12 * axes + (cuts * (30 + 12 * axes) + cliques * 40 * axes)
    return math.prod(space) * (labels * each_label + (100 + 200 * cliques) * axes)


def blank_labels(space: tuple[int, ...], labels: int, source: Raster) -> Raster:
    """In the smallest type that holds every label."""
    return source.derived(placeholder(space, np.min_scalar_type(labels - 1)), pages=len(space) == 3, exact=True)


def labelling_job(
    space: tuple[int, ...],
    labels: int,
    source: Raster,
    compute: Callable[[Device], tuple[NDArray[Any], Report]],
    memory: int,
    gpu_memory: int | None = None,
) -> Job:
    blank = blank_labels(space, labels, source)

    def answer(device: Device) -> Answer:
        values, report = compute(device)
        return Answer(
            {"labels": dataclasses.replace(blank, values=values.reshape(space).astype(blank.values.dtype))}, report
        )

    return Job({"labels": blank}, answer, memory, gpu_memory)


def solver_report(result: mrf.Labelling) -> Report:
    if result.energy == math.inf:
        warning = "No labelling without a forbidden entry was found. Raise max_iterations."
    elif result.stalled:
        warning = "The gap stopped closing before the tolerance was proven: the optimum may lie above any such bound."
    else:
        warning = stopped_early(result.iterations)
    return Report(
        method="solver",
        iterations=result.iterations,
        energy=float(result.energy) if result.energy < math.inf else None,
        lower_bound=float(result.lower_bound),
        converged=bool(result.converged),
        warnings=[] if result.converged else [warning],
    )


def network_report(lattice: mrf.Lattice, model: Model | None, labels: NDArray[np.int32]) -> Report:
    return with_model(Report(method="network", energy=lattice.floor + lattice.energy(labels)), "network", model)


def check_potentials(potentials: dict[str, NDArray[Any]], field: str) -> None:
    if not all(np.isfinite(values).all() for values in potentials.values()):
        raise InputError("out_of_range", "Its values are too large for the model. Scale them as in training.", field)


def finish_labelling(
    lattice: mrf.Lattice,
    model: Model | None,
    start: NDArray[np.int32] | None,
    options: SolverOptions,
    tolerance: float | None,
    progress: Progress,
    device: Device = CPU,
) -> tuple[NDArray[Any], Report]:
    """`start` is the model's answer. It stands, unless the request has a tolerance."""
    if start is not None and options.tolerance is None:
        return start, network_report(lattice, model, start)
    result = mrf.solve(
        lattice,
        tolerance=tolerance,
        max_iterations=options.max_iterations,
        start=start,
        device=device,
        progress=progress,
    )
    return result.labels, with_model(solver_report(result), "network", model)
