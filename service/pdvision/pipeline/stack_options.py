"""The options of tasks that solve for each frame of a stack."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from pdvision.errors import InputError
from pdvision.pipeline.options import SPACING, ImageOptions, SolverOptions, Spacing
from pdvision.pipeline.planes import Stack
from pdvision.pipeline.task import Context, Inputs

# A file's voxels count by default if their longest side is within these multiples of their shortest. Below, they are
# cubes but for rounding. Above, the sides were written in different units.
_UNEVEN_VOXELS = (1.05, 1000)


def _file_or_numbers(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(value)
    except ValueError:
        raise ValueError("it must be file, or two or three positive numbers") from None


class StackOptions(ImageOptions, SolverOptions):
    spacing: Annotated[Literal["file"] | Spacing, WrapValidator(_file_or_numbers)] | None = Field(  # type: ignore[assignment]
        None, description=f"{SPACING} With file, a TIFF's voxel size, which the solver also takes by default."
    )

    def stack(self, inputs: Inputs, context: Context) -> Stack:
        """Return the input `image`, read as these options say."""
        return Stack(inputs["image"], "image", self.axes, self.volume, self.nodata, context.limits)

    def spacing_of(self, stack: Stack) -> tuple[float, ...] | None:
        """Return the request's spacing, else the file's voxel size over its least side, else None."""
        if isinstance(self.spacing, tuple):
            return self.spacing
        sides = [stack.source.voxel_size.get(axis, 0) for axis in stack.layout.space_axes]
        if min(sides) <= 0:
            if self.spacing == "file":
                detail = "The image has no voxel size for each of its axes. Give numbers."
                raise InputError("invalid_option", detail, "spacing")
            return None
        relative = tuple(side / min(sides) for side in sides)
        least, most = _UNEVEN_VOXELS
        return relative if self.spacing == "file" or least < max(relative) < most else None
