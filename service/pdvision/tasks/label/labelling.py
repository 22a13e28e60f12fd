"""What the labelling tasks share: the `labels` output, its memory and the report."""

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
from pdvision.pipeline.report import Answer, Report, stopped_early, with_model, with_warnings
from pdvision.pipeline.task import Job, Output
from pdvision.progress import Progress
from pdvision.runtime.model import Model
from pdvision.solvers import mrf
from pdvision.solvers.mrf.messages.layout import state_values

LARGEST_COST = 1e30
LABELS = Output("labels", "Each pixel's label, from 0.")


def solver_memory(labels: int, space: tuple[int, ...], cuts: bool, cliques: bool = False) -> int:
    """Return the most bytes that labelling a grid takes.

    `cuts` says that it may come to a layered graph, and `cliques` that it needs the general solver.
    """
    axes = len(space)
    pixels = math.prod(space)
    each_label = 20 + 12 * axes
    each_pixel = 100 * axes
    if cuts:
        each_label += 30 + 12 * axes
    if cliques:
        each_label += 40 * axes
        each_pixel += 200 * axes
    padding = max(state_values(space) - (1 + axes) * pixels, 0)  # of the strips in the vector lanes
    return pixels * (labels * each_label + each_pixel) + 14 * labels * padding


def blank_labels(space: tuple[int, ...], labels: int, source: Raster) -> Raster:
    """Return the expected output, in the smallest type that holds every label."""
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
    """Return the job whose one output is the labels that `compute` finds."""
    blank = blank_labels(space, labels, source)

    def answer(device: Device) -> Answer:
        values, report = compute(device)
        raster = dataclasses.replace(blank, values=values.reshape(space).astype(blank.values.dtype))
        return Answer({"labels": raster}, with_warnings(report, warnings))

    return Job({"labels": blank}, answer, memory, gpu_memory)


def solver_report(result: mrf.Labelling) -> Report:
    """Return the report of a solver's labelling, with the reason if it proved too little."""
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
    """Return the report of a network's labelling, which has an energy and no bound."""
    return with_model(Report(method="network", energy=lattice.floor + lattice.energy(labels)), "network", model)


def check_potentials(potentials: dict[str, NDArray[Any]], field: str) -> None:
    """Refuse an input that has made a model overflow."""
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
    """Return the labels of a grid, from the better of the model's `start` and the caller's `initial`.

    With a model and no tolerance, that start is the answer. Otherwise the solver goes on from it.
    """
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
