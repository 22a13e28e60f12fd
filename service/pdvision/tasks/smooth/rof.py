"""The task `rof`: total variation smoothing, after Rudin, Osher and Fatemi."""

from pydantic import Field

from pdvision.pipeline.images import STACK
from pdvision.pipeline.options import Default, NonNegative
from pdvision.pipeline.task import Context, Inputs, Job, Task
from pdvision.solvers import tv
from pdvision.tasks.smooth.smoothing import SMOOTHED, WEIGHT, SmoothingOptions, plan_smoothing


class RofOptions(SmoothingOptions):
    weight: NonNegative = Field(Default(0.1), description=WEIGHT)


def _plan(inputs: Inputs, options: RofOptions, context: Context) -> Job:
    return plan_smoothing("rof", options.stack(inputs, context), options, context)


ROF = Task(
    name="rof",
    summary="Total variation smoothing: minimises ½ Σ (x − image)² + weight · Σ |∇x|.",
    inputs=(STACK,),
    options=RofOptions,
    returns=SMOOTHED,
    plan=_plan,
    example=("[[0, 1], [0, 1]], weight=0.25", "result.image.round(2).tolist()"),
    prints="[[0.25, 0.75], [0.25, 0.75]]",
    warm_ups=(tv.compile_kernels,),
)
