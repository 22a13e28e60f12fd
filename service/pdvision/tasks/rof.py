from pydantic import Field

from pdvision.solvers import tv
from pdvision.tasks.images import IMAGE, Image
from pdvision.tasks.options import NonNegative
from pdvision.tasks.smoothing import WEIGHT, SmoothingOptions, plan_smoothing
from pdvision.tasks.task import Context, Inputs, Job, Task


class RofOptions(SmoothingOptions):
    weight: NonNegative = Field(0.1, description=WEIGHT)


def _plan(inputs: Inputs, options: RofOptions, context: Context) -> Job:
    return plan_smoothing("rof", Image.of(inputs["image"], "image", options.volume, context.limits), options, context)


ROF = Task(
    name="rof",
    summary="Total variation smoothing: minimises ½ Σ (x − image)² + weight · Σ |∇x|.",
    inputs=(IMAGE,),
    options=RofOptions,
    outputs=("image",),
    plan=_plan,
    warm_up=tv.compile_kernels,
)
