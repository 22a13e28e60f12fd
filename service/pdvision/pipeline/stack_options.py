"""The options of tasks that solve for each frame of a stack, and the hints that go with them."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from pdvision.errors import InputError
from pdvision.pipeline.options import SPACING, ImageOptions, SolverOptions, Spacing
from pdvision.pipeline.stacks import Stack
from pdvision.pipeline.task import Context, Inputs

_FAINT_SHARE = 1 / 8  # Of an integer type's range.


def _file_or_numbers(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValueError:
        raise ValueError("it must be file, or two or three positive numbers") from None


class StackOptions(ImageOptions, SolverOptions):
    spacing: Annotated[Literal["file"] | Spacing, WrapValidator(_file_or_numbers)] | None = Field(  # type: ignore[assignment]
        None, description=f"{SPACING} With file, a TIFF's voxel size."
    )

    def stack(self, inputs: Inputs, context: Context) -> Stack:
        return Stack(inputs["image"], "image", self.axes, self.volume, self.nodata, context.limits)


def spacing_of(stack: Stack, asked: tuple[float, ...] | str | None) -> tuple[tuple[float, ...] | None, list[str]]:
    """With a hint, if the file's voxels are no cubes and the request ignores that."""
    sizes = [stack.source.voxel_size.get(axis, 0) for axis in stack.space_axes]
    own = tuple(size / min(sizes) for size in sizes) if min(sizes) > 0 else None
    if not isinstance(asked, str):
        uneven = asked is None and own and max(own) > 1.05
        shape = " : ".join(f"{side:.3g}" for side in own or ())
        return asked, [f"The file's voxels are {shape}, and were taken as equal-sided. Set spacing=file."] * bool(
            uneven
        )
    if own is None:
        raise InputError("invalid_option", "The image has no voxel size for each of its axes. Give numbers.", "spacing")
    return own, []


def faintness(stack: Stack, weight: float, default: float) -> list[str]:
    span = stack.extremes[1] - stack.extremes[0]
    if not (weight == default and stack.unit > 255 and 0 < span < _FAINT_SHARE * stack.unit):
        return []
    return [
        f"The values span only {span:.0f} of their type's {stack.unit:.0f}, so the default weight smooths them nearly "
        f"flat. Try weight={weight * span / stack.unit:.2g}."
    ]
