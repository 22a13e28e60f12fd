"""The task `tv-l1`: total variation smoothing with an absolute data term."""

from pydantic import Field

from pdvision.pipeline.images import STACK
from pdvision.pipeline.options import NonNegative
from pdvision.pipeline.task import Context, Inputs, Job, Task
from pdvision.solvers import tv
from pdvision.tasks.smooth.smoothing import SMOOTHED, SmoothingOptions, plan_smoothing


class TvL1Options(SmoothingOptions):
    weight: NonNegative = Field(0.6, description="How strongly to smooth. Larger weights remove larger details.")


def _plan(inputs: Inputs, options: TvL1Options, context: Context) -> Job:
    return plan_smoothing("tv-l1", options.stack(inputs, context), options, context)


TV_L1 = Task(
    name="tv-l1",
    summary="Removes small details whatever their contrast: minimises Σ |x − image| + weight · Σ |∇x|.",
    inputs=(STACK,),
    options=TvL1Options,
    returns=SMOOTHED,
    plan=_plan,
    example=("[[0, 0, 1, 0, 0]], weight=0.6", "result.image.round(1).tolist()"),
    prints="[[0.0, 0.0, 0.0, 0.0, 0.0]]",
    warm_ups=(tv.compile_kernels,),
)
