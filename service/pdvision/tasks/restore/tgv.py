"""The task `tgv`: smoothing by total generalised variation."""

import math
from dataclasses import replace

import numpy as np
from pydantic import Field

from pdvision.devices import Device, DeviceArray
from pdvision.errors import InputError
from pdvision.pipeline.executor import gpu_memory, host_memory, run_frames
from pdvision.pipeline.images import STACK
from pdvision.pipeline.options import Default, NonNegative, Options, in_image_values
from pdvision.pipeline.planes import Frame, ImageWriter, Scale
from pdvision.pipeline.report import Answer, Report, with_warnings
from pdvision.pipeline.stack_options import StackOptions
from pdvision.pipeline.task import Context, Inputs, Job, Task
from pdvision.progress import Progress
from pdvision.solvers import tgv
from pdvision.solvers.restoration.regularisers import DEFAULT_RATIO
from pdvision.tasks.restore.restoring import Ratio, SolverSpacing, check_weight, solver_memory, solver_report
from pdvision.tasks.smooth import SMOOTHED, WEIGHT


class _EnergyOptions(Options):
    weight: NonNegative = Field(Default(0.1), description=WEIGHT)
    ratio: Ratio = Field(DEFAULT_RATIO, description="What a bend costs, relative to a step. Large values approach TV.")


class TgvOptions(StackOptions, _EnergyOptions):
    pass


def _smooth(
    frame: Frame, unit: float, spacing: SolverSpacing, options: TgvOptions, device: Device, progress: Progress
) -> tuple[DeviceArray, Report]:
    """Return one frame's minimiser, with its proof."""
    least = float(frame.values.min())
    scale = Scale(max(least, frame.scale.low), frame.scale.span)  # This frame may lie far above the others.
    weight = in_image_values(options.weight, scale, unit)
    if not weight or least == frame.values.max():
        report = Report(method="solver", iterations=0, energy=0, lower_bound=0, error_bound=0, converged=True)
        return frame.values.astype(np.float64), replace(report, weight=weight / unit)

    known = None if frame.missing is None else ~frame.missing
    regulariser = spacing.regulariser(weight / scale.span, options.ratio)
    found = tgv.solve(
        scale.down(frame.values), regulariser, known, options.tolerance, options.max_iterations, device, progress
    )
    report = solver_report(found, options, (scale.span / unit) ** 2)
    gap = report["energy"] - report["lower_bound"]
    report = replace(report, error_bound=math.sqrt(2 * gap / frame.known_size), weight=weight / unit)
    return scale.up(found.primal[0][0].T).reshape(frame.values.shape), report


def _plan(inputs: Inputs, options: TgvOptions, context: Context) -> Job:
    if options.asks_for_network():
        raise InputError("not_trained", "No network was trained for TGV. Use method=solver.", "method")
    stack = options.stack(inputs, context)
    spacing = SolverSpacing.of(stack, options)
    for series in stack.series:
        if series.scale.span:
            check_weight(in_image_values(options.weight, series.scale, stack.unit) / series.scale.span / spacing.least)

    def compute(device: Device) -> Answer:
        def smooth(frame: Frame, progress: Progress) -> tuple[DeviceArray, Report]:
            return _smooth(frame, stack.unit, spacing, options, device, progress)

        writer = ImageWriter(stack, options.dtype)
        report = run_frames(stack, smooth, writer, device, context.progress)
        return Answer({"image": writer.raster}, with_warnings(report, stack.warnings))

    expected = ImageWriter.expected(stack, options.dtype)
    solver = solver_memory(stack.frame_size, len(stack.space), second_order=True)
    memory = expected.values.nbytes + host_memory(stack, solver)
    return Job({"image": expected}, compute, memory, gpu_memory(stack, solver))


TGV = Task(
    name="tgv",
    summary="Second-order smoothing, which keeps ramps as well as edges: total generalised variation.",
    inputs=(STACK,),
    options=TgvOptions,
    returns=SMOOTHED,
    plan=_plan,
    example=("[[0, 1, 2, 3], [0, 1, 2, 3]], weight=5", "result.image.round(2).tolist()"),
    prints="[[0.0, 1.0, 2.0, 3.0], [0.0, 1.0, 2.0, 3.0]]",
    warm_ups=(tgv.compile_kernels,),
)
