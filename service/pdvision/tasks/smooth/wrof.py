from pydantic import Field

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.edges import EDGE_WEIGHTS, read_edge_weights
from pdvision.pipeline.images import STACK
from pdvision.pipeline.options import NonNegative, Positive
from pdvision.pipeline.stacks import Stack
from pdvision.pipeline.task import Context, Input, Inputs, Job, Task
from pdvision.solvers import tv
from pdvision.tasks.smooth.smoothing import SMOOTHED, WEIGHT, EdgesOf, SmoothingOptions, plan_smoothing


class WrofOptions(SmoothingOptions):
    weight: NonNegative = Field(1.0, description=WEIGHT)
    contrast: Positive = Field(0.1, description="The step in the guide at which an edge's weight falls to 1/e.")


def _guided(raster: Raster, stack: Stack, options: WrofOptions, context: Context) -> EdgesOf:
    """One guide serves all frames, or one of the image's own shape each."""
    axes = stack.axes if raster.values.shape == stack.source.values.shape else None
    guide = Stack(raster, "guide", axes, len(stack.space) == 3, options.nodata, context.limits)
    if guide.space != stack.space or guide.outer not in ((), stack.outer):
        detail = f"Its size is {guide.outer + guide.space}, and must be the image's, {stack.space}."
        raise InputError("shape_mismatch", detail, "guide")
    return lambda index: tv.guide_weights(guide.frame(index[: len(guide.outer)]).values, options.contrast * guide.unit)


def _plan(inputs: Inputs, options: WrofOptions, context: Context) -> Job:
    if "guide" in inputs and "edge_weights" in inputs:
        raise InputError("conflicting_options", "Give edge_weights or a guide, not both.", "guide")
    if "guide" not in inputs and "edge_weights" not in inputs:
        raise InputError(
            "missing_field", "Give edge_weights or a guide. The image may be its own guide.", "edge_weights"
        )
    stack = options.stack(inputs, context)
    if "guide" in inputs:
        return plan_smoothing(
            "wrof", stack, options, context, edges_of=_guided(inputs["guide"], stack, options, context)
        )
    edges, unit = read_edge_weights(inputs["edge_weights"], stack.space)
    return plan_smoothing("wrof", stack, options, context, edges_of=lambda _: edges, edge_unit=unit)


WROF = Task(
    name="wrof",
    summary="Smoothing with a weight for each edge: minimises ½ Σ (x − image)² + weight · Σ edge_weights · |∇x|.",
    inputs=(
        STACK,
        EDGE_WEIGHTS,
        Input("guide", "An image whose edges are kept, in place of edge_weights.", required=False),
    ),
    options=WrofOptions,
    returns=SMOOTHED,
    plan=_plan,
    example=("[[0, 0.2, 1]], edge_weights=[[1, 0, 0]]", "result.image.round(2).tolist()"),
    prints="[[0.1, 0.1, 1.0]]",
    warm_ups=(tv.compile_kernels,),
)
