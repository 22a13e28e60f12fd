"""What `rof`, `wrof` and `tv-l1` share: their options, each frame's problem, and the plan."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from numpy.typing import NDArray
from pydantic import Field

from pdvision.devices import Device, DeviceArray, device_of
from pdvision.errors import InputError
from pdvision.pipeline.edges import axis_weights, largest_edge, without_edges_to
from pdvision.pipeline.executor import gpu_memory, host_memory, run_frames
from pdvision.pipeline.options import NonNegative, Options, in_image_values
from pdvision.pipeline.planes import Frame, ImageWriter, Index, Scale, Stack
from pdvision.pipeline.report import Answer, Report, with_warnings
from pdvision.pipeline.stack_options import StackOptions
from pdvision.pipeline.task import Context, Job, Output
from pdvision.progress import Progress
from pdvision.runtime.model import Model
from pdvision.solvers import tv
from pdvision.tasks.smooth.methods import FrameSmoothing

WEIGHT = "How strongly to smooth. The default is multiplied by the image's range."
SMOOTHED = (Output("image", "The minimiser, in the input's type and shape."),)
_LARGEST_WEIGHT = 1e30  # Relative to the image's range; float32 ends soon after.


class _EnergyOptions(Options):
    weight: NonNegative
    norm: Literal["anisotropic", "isotropic"] = Field(
        "anisotropic", description="Isotropic TV favours no direction, and couples the colours."
    )


class SmoothingOptions(StackOptions, _EnergyOptions):
    pass


@dataclass(frozen=True)
class Edges:
    """The (axes, *space) edge weights of each frame of a stack."""

    of_frame: Callable[[Index, Device], DeviceArray]
    unit: float = 1  # the value that counts as 1
    largest: float = 1

    @classmethod
    def for_all_frames(cls, weights: NDArray[Any], unit: float) -> "Edges":
        """Return edges that all frames share. They are uploaded once, and a map that serves every axis only once."""

        @functools.cache
        def on(device: Device) -> DeviceArray:
            is_one_map = weights.strides[0] == 0
            return device.xp.broadcast_to(device.upload(weights[0] if is_one_map else weights), weights.shape)

        return cls(lambda _, device: on(device), unit, largest_edge(weights))


@dataclass(frozen=True)
class _Energy:
    """A request's energy, from which each frame's problem follows. Problems are in the image's own values."""

    stack: Stack
    options: SmoothingOptions
    spacing: tuple[float, ...] | None
    edges: Edges | None
    l1: bool

    def weight(self, scale: Scale) -> float:
        """Return the weight for a frame of that scale. TV-l1's is a size in pixels, whatever the contrast."""
        return self.options.weight if self.l1 else in_image_values(self.options.weight, scale, self.stack.unit)

    def reported_weight(self, scale: Scale) -> float:
        """Return the `weight` that a caller would give for the same result."""
        return float(self.weight(scale) / (1 if self.l1 else self.stack.unit))

    def problem(self, frame: Frame) -> tv.Problem:
        edges = self.edges.of_frame(frame.index, device_of(frame.values)) if self.edges else None
        if frame.missing is not None:
            edges = without_edges_to(frame.missing, edges)
        series = self.stack.series_of(frame.index)
        is_whole_series = series.known_size == self.stack.frame_size and math.prod(series.shape) == 1
        return self._checked(frame.values, frame.scale, edges, series.extremes if is_whole_series else None)

    def outline(self) -> tv.Problem:
        """Return the first frame's problem without its edge weights. It costs nothing, and serves for planning."""
        index = next(self.stack.indices())
        series = self.stack.series_of(index)
        return self._checked(self.stack.values[index], series.scale, None, series.extremes)

    def _checked(
        self, image: DeviceArray, scale: Scale, edges: DeviceArray | None, extremes: tuple[float, float] | None
    ) -> tv.Problem:
        edge_unit, largest = (self.edges.unit, self.edges.largest) if self.edges else (1, 1)
        weights = axis_weights(self.weight(scale) / edge_unit, self.spacing, len(self.stack.space))
        problem = tv.Problem(image, weights, edges, self.l1, self.options.norm == "isotropic", extremes)
        if not max(weights) * largest <= _LARGEST_WEIGHT * (1 if self.l1 else problem.radius or 1):
            detail = f"The weights exceed {_LARGEST_WEIGHT:g} times the image's range. Lower them."
            raise InputError("out_of_range", detail, "weight")
        return problem


def plan_smoothing(
    task: str, stack: Stack, options: SmoothingOptions, context: Context, edges: Edges | None = None
) -> Job:
    """Return the job that smooths each frame of the stack by the task's energy."""
    l1 = task == "tv-l1"
    model = context.store.find(task, options.model or task) if options.asks_for_network() else None
    spacing = None if model and options.spacing is None else options.spacing_of(stack)
    energy = _Energy(stack, options, spacing, edges, l1)
    outline = energy.outline()
    if model:
        _check_network(model, outline, weighted=edges is not None)

    def compute(device: Device) -> Answer:
        def smooth(frame: Frame, progress: Progress) -> tuple[DeviceArray, Report]:
            smoothing = FrameSmoothing(frame, energy.problem(frame), stack.unit, options, device, progress)
            result, report = smoothing.by_network(model) if model else smoothing.by_solver()
            return result, replace(report, weight=energy.reported_weight(frame.scale))

        writer = ImageWriter(stack, options.dtype, keep_light=not l1)
        report = run_frames(stack, smooth, writer, device, context.progress)
        return Answer({"image": writer.raster}, with_warnings(report, stack.warnings))

    expected = ImageWriter.expected(stack, options.dtype)
    weighted = edges is not None or stack.has_holes
    memory = expected.values.nbytes + host_memory(stack, _frame_memory(stack, options, weighted, model))
    return Job({"image": expected}, compute, memory, _gpu_memory(stack, outline, weighted, model))


def _check_network(model: Model, problem: tv.Problem, weighted: bool) -> None:
    """Refuse a problem of a kind that the network has not been trained on."""

    def refuse(field: str, kind: str) -> None:
        raise InputError("not_trained", f"The network was not trained for {kind}. Use method=solver.", field)

    if problem.isotropic:
        refuse("norm", "isotropic TV")
    if len(problem.weights) != model.card.axes:
        refuse("volume", "volumes" if model.card.axes == 2 else "2D images")
    if not weighted and len(set(problem.weights)) > 1:
        refuse("spacing", "unequal spacing")


def _frame_memory(stack: Stack, options: SmoothingOptions, weighted: bool, model: Model | None) -> int:
    """Return the most bytes that one frame's work takes on the host."""
    axes = len(stack.space)
    memory = stack.frame_size * (36 + 8 * axes + stack.values.itemsize)
    if weighted:
        memory += 14 * axes * math.prod(stack.space)
    if options.tolerance:  # It may call for float64.
        memory *= 2
    if stack.has_holes:
        memory += 24 * stack.frame_size
    return memory + (model.memory(stack.space) if model else 0)


def _gpu_memory(stack: Stack, outline: tv.Problem, weighted: bool, model: Model | None) -> int | None:
    """Return the most bytes that the job takes on a GPU, or None if a GPU would not help."""
    if not (model or stack.count > 1 or tv.suits_a_gpu(outline)):
        return None
    memory = tv.gpu_memory(outline)
    if weighted:
        memory += 16 * len(stack.space) * math.prod(stack.space)
    if model:
        memory += model.gpu_memory(stack.space, stack.channels)
    return gpu_memory(stack, memory)
