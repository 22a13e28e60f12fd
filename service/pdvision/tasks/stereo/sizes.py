"""How a calibration's image size relates to the frames': the same, resized, or not stated."""

import math

import numpy as np

from pdvision.errors import InputError
from pdvision.formats.calibrations import Camera, Matrix, Space, scaling

# How far a principal point lies from the image's centre at most, as shares of its sides.
_MOST_OFF_CENTRE = 0.15
_MOST_OFF_ALONG_BOTH = 0.06  # Resizing an image moves both coordinates the same way.
_USUAL_RATIOS = (1 / 4, 1 / 3, 1 / 2, 2 / 3, 3 / 2, 2, 3, 4)  # between a camera's resolutions


def as_text(space: Space) -> str:
    """Return a size as users write it, with the width first."""
    return f"{space[1]} x {space[0]}"


def have_one_shape(first: Space, second: Space) -> bool:
    """Return whether one size is the other resized, with each side rounded to whole pixels."""
    (height, width), (large_height, large_width) = sorted((first, second))
    return abs(height * large_width - width * large_height) < max(large_height, large_width)


def unequal_sizes(left: Space, right: Space) -> InputError:
    """Return the error for two frames that must have one size, and do not."""
    detail = f"Its height and width are {right}, and the left view's are {left}. Give them one size."
    return InputError("shape_mismatch", detail, "right")


def mismatch(calibrated: list[Space], frames: tuple[Space, Space]) -> InputError:
    """Return the error for frames whose shape is none of the calibration's. It may state no size at all."""
    if not calibrated:
        return unequal_sizes(*frames)
    advice = "Send them uncropped; resized ones are fine."
    height, width = frames[0]
    if any(have_one_shape(space, (height, width // 2 or 1)) for space in calibrated):
        advice = "If each holds both views, set layout=side-by-side."
    elif any(have_one_shape(space, (width, height)) for space in calibrated):
        advice = "Send them unturned, and without an EXIF orientation."
    stated, sent = (" and ".join(dict.fromkeys(map(as_text, spaces))) for spaces in (calibrated, frames))
    detail = f"It is for images of {stated} pixels, and the views have {sent}, which is another shape. {advice}"
    return InputError("shape_mismatch", detail, "calibration")


def resized(camera: Camera, space: Space) -> Camera:
    """Return the camera whose frames have been resized to this size."""
    return camera._replace(matrix=scaling(camera.space or space, space) @ camera.matrix, space=space)


def _is_central(matrix: Matrix, space: Space) -> bool:
    """Return whether a camera's principal point lies where it would in an image of this size."""
    offsets = matrix[1::-1, 2] / space - 0.5
    both_moved = offsets.min() >= _MOST_OFF_ALONG_BOTH or offsets.max() <= -_MOST_OFF_ALONG_BOTH
    return bool(np.abs(offsets).max() < _MOST_OFF_CENTRE and not both_moved)


def likely_space(matrix: Matrix, frames: Space) -> Space:
    """Return the size of a calibration that states none: the frames', unless its principal point suits another."""
    ratio = math.sqrt(abs(np.prod(2 * matrix[:2, 2]) / math.prod(frames)))
    usual = min(_USUAL_RATIOS, key=lambda usual: abs(ratio / usual - 1))
    other = tuple(max(round(usual * side), 1) for side in frames)
    return other if _is_central(matrix, other) and not _is_central(matrix, frames) else frames


def size_warning(stated: Space | None, assumed: Space, frames: Space, matrix: Matrix) -> str | None:
    """Return a warning if the calibration may not suit frames of this size. `matrix` is its camera's, as written."""
    if stated:
        larger, smaller = sorted((stated[1], frames[1]), reverse=True)
        factor = round(larger / smaller)
        if abs(larger / factor - smaller) < 1:  # A whole factor is binning or resizing. Other modes often crop.
            return None
        return (
            f"The calibration is for {as_text(stated)} pixels, and was scaled to the frames' {as_text(frames)}. "
            "That is right if they were resized, and wrong if they were cropped."
        )
    if _is_central(matrix, frames):
        return None
    taken = f"It was scaled from {as_text(assumed)}. " if assumed != frames else ""
    return (
        "The calibration may be for another image size: it states none, its principal point is "
        f"({matrix[0, 2]:.0f}, {matrix[1, 2]:.0f}), and the views have {as_text(frames)} pixels. "
        f"{taken}Add its image_width and image_height."
    )
