from pydantic import Field

from pdvision.solvers import tv
from pdvision.tasks.images import IMAGE, Image
from pdvision.tasks.options import NonNegative
from pdvision.tasks.smoothing import WEIGHT, SmoothingOptions, plan_smoothing
from pdvision.tasks.task import Context, Inputs, Job, Task


class TvL1Options(SmoothingOptions):
    weight: NonNegative = Field(0.6, description=WEIGHT)


def _plan(inputs: Inputs, options: TvL1Options, context: Context) -> Job:
    return plan_smoothing("tv-l1", Image.of(inputs["image"], "image", options.volume, context.limits), options, context)


TV_L1 = Task(
    name="tv-l1",
    summary="Removes small details whatever their contrast: minimises Σ |x − image| + weight · Σ |∇x|.",
    inputs=(IMAGE,),
    options=TvL1Options,
    outputs=("image",),
    plan=_plan,
    warm_up=tv.compile_kernels,
)
