import math
from dataclasses import replace

import numpy as np
from pydantic import Field

from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.pipeline.images import STACK
from pdvision.pipeline.options import NonNegative, Options
from pdvision.pipeline.report import Answer, Report
from pdvision.pipeline.stack_options import StackOptions, faintness
from pdvision.pipeline.stacks import Index, StackResult
from pdvision.pipeline.task import Context, Inputs, Job, Task
from pdvision.progress import Progress
from pdvision.solvers.primal_dual import Domain, compile_kernels
from pdvision.solvers.restoration.regularisers import DEFAULT_RATIO
from pdvision.solvers.restoration.tgv import tgv_problem
from pdvision.tasks.restore.restoring import Ratio, Scale, Spacing, check_weight, frame_by_frame, solved, solver_memory
from pdvision.tasks.smooth import SMOOTHED, WEIGHT


class _EnergyOptions(Options):
    weight: NonNegative = Field(0.1, description=WEIGHT)
    ratio: Ratio = Field(DEFAULT_RATIO, description="What a bend costs, relative to a step. Large values approach TV.")


class TgvOptions(StackOptions, _EnergyOptions):
    pass


def _plan(inputs: Inputs, options: TgvOptions, context: Context) -> Job:
    if options.asks_for_network():
        raise InputError("not_trained", "No network was trained for TGV. Use method=solver.", "method")
    stack = options.stack(inputs, context)
    (low, high), spacing = stack.extremes, Spacing.of(stack, options)
    check_weight(options.weight * stack.unit / spacing.least / (high - low or math.inf))

    def compute(device: Device) -> Answer:
        result, domain = StackResult(stack, options.dtype), Domain(stack.space)

        def restore(index: Index, progress: Progress) -> Report:
            frame = stack.frame(index)
            least = float(frame.values.min())
            scale = Scale(least, float(frame.values.max()) - least)
            if not options.weight or not scale.span:
                result.store(index, frame.values.astype(float), frame.missing)
                return Report(method="solver", iterations=0, energy=0, lower_bound=0, error_bound=0, converged=True)
            check_weight(weight := options.weight * stack.unit / scale.span)
            regulariser = spacing.regulariser(weight, options.ratio)
            present = None if frame.missing is None else ~frame.missing.ravel()
            problem = tgv_problem(domain, scale.down(domain.take(frame.values))[None], regulariser, present)
            image, report = solved(problem, options, device, progress, (scale.span / stack.unit) ** 2)
            result.store(index, scale.up(np.transpose(image[0])).reshape(frame.values.shape), frame.missing)
            gap = report["energy"] - report["lower_bound"]
            return replace(report, error_bound=math.sqrt(2 * gap / max(frame.known.size, 1)))

        hints = faintness(stack, options.weight, TgvOptions.model_fields["weight"].default)
        return frame_by_frame(stack, result, restore, context.progress, spacing.warnings + hints)

    expected, memory = stack.expected(options.dtype), solver_memory(stack.frame_size, len(stack.space), True)
    return Job({"image": expected}, compute, memory + expected.values.nbytes, memory // 2)


TGV = Task(
    name="tgv",
    summary="Second-order smoothing, which keeps ramps as well as edges: total generalised variation.",
    inputs=(STACK,),
    options=TgvOptions,
    returns=SMOOTHED,
    plan=_plan,
    example=("[[0, 1, 2, 3], [0, 1, 2, 3]], weight=5", "result.image.round(2).tolist()"),
    prints="[[0.0, 1.0, 2.0, 3.0], [0.0, 1.0, 2.0, 3.0]]",
    warm_ups=(compile_kernels,),
)
