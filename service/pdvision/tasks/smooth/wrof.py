"""The task `wrof`: total variation smoothing with a weight for each edge."""

from pydantic import Field

from pdvision.devices import Device, DeviceArray
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.edges import EDGE_WEIGHTS, guide_edges, read_edge_weights
from pdvision.pipeline.images import STACK
from pdvision.pipeline.options import Default, NonNegative, Positive, in_image_values
from pdvision.pipeline.planes import Index, Stack
from pdvision.pipeline.task import Context, Input, Inputs, Job, Task
from pdvision.solvers import tv
from pdvision.tasks.smooth.smoothing import SMOOTHED, WEIGHT, Edges, SmoothingOptions, plan_smoothing


class WrofOptions(SmoothingOptions):
    weight: NonNegative = Field(Default(1), description=WEIGHT)
    contrast: Positive = Field(
        Default(0.1),
        description="The step in the guide at which an edge's weight falls to 1/e. The default is multiplied by the "
        "guide's range.",
    )


def _guided_edges(raster: Raster, stack: Stack, options: WrofOptions, context: Context) -> Edges:
    """Return the edges of a guide. One frame serves all, and a guide of the image's own shape gives each its own."""
    axes = stack.layout.axes if raster.values.shape == stack.source.values.shape else None
    guide = Stack(raster, "guide", axes, len(stack.space) == 3, options.nodata, context.limits)
    if guide.space != stack.space or guide.outer not in ((), stack.outer):
        detail = f"Its size is {guide.outer + guide.space}, and must be the image's, {stack.space}."
        raise InputError("shape_mismatch", detail, "guide")

    def of_frame(index: Index, device: Device) -> DeviceArray:
        frame = guide.frame(index if guide.outer else (), device)
        return guide_edges(frame, in_image_values(options.contrast, frame.scale, guide.unit))

    return Edges(of_frame)


def _plan(inputs: Inputs, options: WrofOptions, context: Context) -> Job:
    if "guide" in inputs and "edge_weights" in inputs:
        raise InputError("conflicting_options", "Give edge_weights or a guide, not both.", "guide")
    if "guide" not in inputs and "edge_weights" not in inputs:
        detail = "Give edge_weights or a guide. The image may be its own guide."
        raise InputError("missing_field", detail, "edge_weights")
    stack = options.stack(inputs, context)
    if "guide" in inputs:
        edges = _guided_edges(inputs["guide"], stack, options, context)
    else:
        edges = Edges.for_all_frames(*read_edge_weights(inputs["edge_weights"], stack.space))
    return plan_smoothing("wrof", stack, options, context, edges)


WROF = Task(
    name="wrof",
    summary="Smoothing with a weight for each edge: minimises ½ Σ (x − image)² + weight · Σ edge_weights · |∇x|.",
    inputs=(
        STACK,
        EDGE_WEIGHTS,
        Input("guide", "An image whose edges are kept, in place of edge_weights.", required=False, may_have_holes=True),
    ),
    options=WrofOptions,
    returns=SMOOTHED,
    plan=_plan,
    example=("[[0, 0.2, 1]], edge_weights=[[1, 0, 0]]", "result.image.round(2).tolist()"),
    prints="[[0.1, 0.1, 1.0]]",
    warm_ups=(tv.compile_kernels,),
)
