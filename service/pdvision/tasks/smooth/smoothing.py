"""What `rof`, `wrof` and `tv-l1` share: their options, the choice between solver and network, and the report."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.arrays import moments, used_edges
from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.pipeline.edges import axis_weights, largest_edge
from pdvision.pipeline.missing import without_edges_to
from pdvision.pipeline.options import NonNegative, Options
from pdvision.pipeline.report import Answer, Report, combined, stopped_early, with_model
from pdvision.pipeline.stack_options import StackOptions, faintness, spacing_of
from pdvision.pipeline.stacks import Frame, Index, Stack, StackResult
from pdvision.pipeline.task import Context, Job, Output
from pdvision.progress import Progress, part_of
from pdvision.runtime.model import Model
from pdvision.solvers import tv

WEIGHT = "How strongly to smooth."
SMOOTHED = (Output("image", "The minimiser, in the input's type and shape."),)
_LARGEST_WEIGHT = 1e30  # Relative to the image's range; float32 ends soon after.
_TOO_WIDE = "The image's range is so much larger than the weight or the tolerance that float64 has too few digits."
EdgesOf = Callable[[Index], NDArray[Any]]


class _EnergyOptions(Options):
    weight: NonNegative
    norm: Literal["anisotropic", "isotropic"] = Field(
        "anisotropic", description="Isotropic TV favours no direction, and couples the colours."
    )


class SmoothingOptions(StackOptions, _EnergyOptions):
    pass


@dataclass(frozen=True)
class _Smoothing:
    """One frame. `problem` is in the image's own values, which saves a copy; the report is in the API's units."""

    frame: Frame
    problem: tv.Problem
    unit: float
    options: SmoothingOptions

    @property
    def _energy_unit(self) -> float:
        return self.unit if self.problem.l1 else self.unit**2

    def solve(self, start: NDArray[Any] | None, device: Device, progress: Progress) -> tuple[NDArray[Any], Report]:
        problem, tolerance = self.problem, self.options.tolerance
        # Missing pixels are solved exactly, and must not dilute the RMS of the others.
        dilution = 1 if self.frame.missing is None else math.sqrt(1 - self.frame.missing.mean()) or 1
        if not problem.l1 and (tolerance is not None or dilution < 1):
            tolerance = dilution * (tv.default_tolerance(problem) if tolerance is None else tolerance * self.unit)
        limit = self.options.max_iterations
        found = tv.solve(
            problem, tolerance=tolerance, max_iterations=limit, start=start, device=device, progress=progress
        )
        warnings = {None: [], "precision": [_TOO_WIDE], "iterations": [stopped_early(found.iterations)]}[found.limit]
        return found.image, Report(
            method="solver",
            iterations=found.iterations,
            energy=found.energy / self._energy_unit,
            lower_bound=found.lower_bound / self._energy_unit,
            error_bound=None if found.error_bound is None else found.error_bound / self.unit / dilution,
            converged=found.converged,
            warnings=warnings + self._coarse_rounding(found.error_bound),
        )

    def _coarse_rounding(self, bound: float | None) -> list[str]:
        """Of floats with an offset so large that their own digits are coarser than the default tolerance."""
        dtype = np.dtype(self.options.dtype or self.problem.image.dtype)
        step = float(np.finfo(dtype).eps) * max(map(abs, self.problem.extremes)) if dtype.kind == "f" else 0
        if not bound or step <= max(bound, tv.default_tolerance(self.problem)):
            return []
        return [f"The bound holds before rounding to {dtype}, which moves values by up to {step / self.unit:.2g}."]

    def _in_trained_range(self, model: Model, std: float) -> bool:
        edges, weights = self.problem.edge_weights, self.problem.weights
        mean = weights[0]
        if edges is not None:
            sums = (weight * along.sum(dtype=float) for weight, along in zip(weights, used_edges(edges), strict=True))
            mean = float(sum(sums) / edges.size)
        low, high = model.card.valid_range
        return not std or not mean or low / 1.5 <= model.needs.normalised(mean, std) <= high * 1.5

    def infer(self, model: Model, device: Device, progress: Progress) -> tuple[NDArray[Any], Report]:
        problem, missing = self.problem, self.frame.missing
        known = self.frame.known if self.frame.known.size else problem.image
        result = model.apply(
            problem.image,
            problem.weights,
            problem.edge_weights,
            moments=None if missing is None else moments(known),
            device=device,
            progress=progress,
        )
        np.clip(result, *problem.extremes, out=result)  # A minimiser lies within the image's range.
        if missing is not None:
            result[missing] = problem.image[missing]
        if self.options.tolerance is not None:
            result, report = self.solve(result, device, progress)
            return result, with_model(report, "network", model)
        tiled, in_range = (
            len(model.tiles(problem.image.shape[:-1])) > 1,
            self._in_trained_range(model, moments(known)[1]),
        )
        warnings = {
            "The weight is outside the network's trained range. Use method=solver.": not in_range,
            "The network ran on tiles, so very wide plateaus may step at their borders.": tiled,
            "max_iterations has no effect on the network without a tolerance.": self.options.max_iterations,
        }
        energy = tv.energy_of(problem, result, device) / self._energy_unit
        applying = [text for text, applies in warnings.items() if applies]
        return result, Report(method="network", model=model.name, energy=energy, warnings=applying)


def _network(task: str, stack: Stack, options: SmoothingOptions, uneven: bool, context: Context) -> Model | None:
    if not options.asks_for_network():
        return None
    model = context.store.find(task, options.model or task)
    for field, lacks, applies in (
        ("norm", "isotropic TV", options.norm == "isotropic"),
        ("volume", "volumes" if model.card.axes == 2 else "2D images", len(stack.space) != model.card.axes),
        ("spacing", "unequal spacing", uneven),
    ):
        if applies:
            raise InputError("not_trained", f"The network was not trained for {lacks}. Use method=solver.", field)
    return model


def _memory(stack: Stack, options: SmoothingOptions, weighted: bool) -> int:
    """A tolerance may call for float64, and a float64 image for such a result."""
    axes, itemsize = len(stack.space), stack.values.itemsize
    solver = stack.frame_size * (24 + 8 * axes + itemsize) + 12 * axes * math.prod(stack.space) * weighted
    return solver * (2 if options.tolerance else 1) + 24 * stack.frame_size * stack.has_holes


def plan_smoothing(
    task: str,
    stack: Stack,
    options: SmoothingOptions,
    context: Context,
    *,
    l1: bool = False,
    edges_of: EdgesOf | None = None,
    edge_unit: float = 1,
) -> Job:
    spacing, hints = spacing_of(stack, options.spacing)
    weights = axis_weights(options.weight * (1 if l1 else stack.unit) / edge_unit, spacing, len(stack.space))
    model = _network(task, stack, options, not edges_of and len(set(weights)) > 1, context)
    hints = (
        stack.warnings
        + hints
        + ([] if l1 else faintness(stack, options.weight, type(options).model_fields["weight"].default))
    )

    @functools.lru_cache(1)
    def smoothing(index: Index) -> _Smoothing:
        frame, edges = stack.frame(index), edges_of(index) if edges_of else None
        edges = edges if frame.missing is None else without_edges_to(frame.missing, edges)
        known_extremes = stack.extremes if stack.count == 1 and not stack.has_holes else None
        problem = tv.Problem(frame.values, weights, edges, l1, options.norm == "isotropic", known_extremes)
        if not max(weights) * largest_edge(edges) <= _LARGEST_WEIGHT * (1 if l1 else problem.radius or 1):
            detail = f"The weights exceed {_LARGEST_WEIGHT:g} times the image's range. Lower them."
            raise InputError("out_of_range", detail, "weight")
        return _Smoothing(frame, problem, stack.unit, options)

    def compute(device: Device) -> Answer:
        result, reports, sizes = StackResult(stack, options.dtype), [], []
        for number, index in enumerate(stack.indices()):
            one, progress = smoothing(index), part_of(context.progress, number, stack.count)
            progress(0)
            values, report = one.infer(model, device, progress) if model else one.solve(None, device, progress)
            result.store(index, values, one.frame.missing)
            reports.append(report)
            sizes.append(one.frame.known.size)
        report = combined(reports, sizes)
        return Answer({"image": result.raster}, replace(report, warnings=hints + report.warnings))

    expected, first = stack.expected(options.dtype), smoothing(next(stack.indices())).problem
    memory = _memory(stack, options, bool(edges_of) or stack.has_holes) + expected.values.nbytes
    on_gpu = tv.gpu_memory(first) if model or stack.count > 1 or tv.suits_a_gpu(first) else None
    if model and on_gpu:
        memory, on_gpu = (
            memory + model.memory(stack.space),
            on_gpu + model.gpu_memory(stack.space, first.image.shape[-1]),
        )
    return Job({"image": expected}, compute, memory, on_gpu)
