from pydantic import Field

from pdvision.errors import InputError
from pdvision.solvers import tv
from pdvision.tasks.edges import EDGE_WEIGHTS, read_edge_weights
from pdvision.tasks.images import IMAGE, Image
from pdvision.tasks.options import NonNegative, Positive
from pdvision.tasks.smoothing import WEIGHT, SmoothingOptions, plan_smoothing
from pdvision.tasks.task import Context, Input, Inputs, Job, Task


class WrofOptions(SmoothingOptions):
    weight: NonNegative = Field(1.0, description=WEIGHT)
    contrast: Positive = Field(0.1, description="The step in the guide at which an edge's weight falls to 1/e.")


def _plan(inputs: Inputs, options: WrofOptions, context: Context) -> Job:
    if "guide" in inputs and "edge_weights" in inputs:
        raise InputError("conflicting_options", "Give edge_weights or a guide, not both.", "guide")
    if "guide" not in inputs and "edge_weights" not in inputs:
        raise InputError(
            "missing_field", "Give edge_weights or a guide. The image may be its own guide.", "edge_weights"
        )
    image = Image.of(inputs["image"], "image", options.volume, context.limits)
    if "edge_weights" in inputs:
        return plan_smoothing("wrof", image, options, context, *read_edge_weights(inputs["edge_weights"], image.space))
    guide = Image.of(inputs["guide"], "guide", len(image.space) == 3, context.limits)
    if guide.space != image.space:
        raise InputError(
            "shape_mismatch", f"Its size is {guide.space}, and must be the image's, {image.space}.", "guide"
        )
    return plan_smoothing(
        "wrof", image, options, context, tv.guide_weights(guide.values, options.contrast * guide.unit)
    )


WROF = Task(
    name="wrof",
    summary="Smoothing with a weight for each edge: minimises ½ Σ (x − image)² + weight · Σ edge_weights · |∇x|.",
    inputs=(
        IMAGE,
        EDGE_WEIGHTS,
        Input("guide", "An image whose edges are kept, in place of edge_weights.", required=False),
    ),
    options=WrofOptions,
    outputs=("image",),
    plan=_plan,
    warm_up=tv.compile_kernels,
)
