"""What the labelling tasks share: the `costs` input, the `labels` output and the report."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import placeholder
from pdvision.devices import CPU, Device
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.options import SolverOptions
from pdvision.pipeline.report import Answer, Report, stopped_early, with_model
from pdvision.pipeline.task import Job, Output
from pdvision.progress import Progress
from pdvision.runtime.model import Model
from pdvision.solvers import mrf
from pdvision.solvers.mrf.messages.layout import state_values

LARGEST_COST = 1e30
LABELS = Output("labels", "Each pixel's label, from 0.")


def solver_memory(labels: int, space: tuple[int, ...], cuts: bool, cliques: bool = False) -> int:
    """`cuts` says that it may come to a layered graph, and `cliques` that it needs the general solver."""
    axes = len(space)
    each_label = 20 + 12 * axes + (cuts * (30 + 12 * axes) + cliques * 40 * axes)
    pixels, padding = math.prod(space), max(state_values(space) - (1 + axes) * math.prod(space), 0)
    return pixels * (labels * each_label + (100 + 200 * cliques) * axes) + 14 * labels * padding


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
    warnings: Sequence[str] = (),
) -> Job:
    blank = blank_labels(space, labels, source)

    def answer(device: Device) -> Answer:
        values, report = compute(device)
        report = dataclasses.replace(report, warnings=[*warnings, *report.warnings]) if warnings else report
        return Answer(
            {"labels": dataclasses.replace(blank, values=values.reshape(space).astype(blank.values.dtype))}, report
        )

    return Job({"labels": blank}, answer, memory, gpu_memory)


def solver_report(result: mrf.Labelling) -> Report:
    if result.energy == math.inf:
        warning = (
            "The search reached its limit with neither an allowed labelling, nor a proof that all are "
            "forbidden. Raise max_iterations."
        )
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
    initial: NDArray[np.int32] | None,
    options: SolverOptions,
    tolerance: float | None,
    progress: Progress,
    device: Device = CPU,
) -> tuple[NDArray[Any], Report]:
    """`start` is the model's answer. It stands, unless the request has a tolerance."""
    if initial is not None and (start is None or lattice.energy(initial) < lattice.energy(start)):
        start = initial
    if model and start is not None and options.tolerance is None:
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
