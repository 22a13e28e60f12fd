"""Reads the blur from the image itself: in place of a stated one, or to check a stated width."""

import math

import numpy as np

from pdvision.pipeline.planes import Stack
from pdvision.pipeline.planes.stack import Series
from pdvision.progress import Progress
from pdvision.solvers.blur.estimation import (
    estimate_blur,
    is_doubtful,
    safe_width,
    seems_shaken,
    seems_sharp,
    softness_at_any_size,
)
from pdvision.solvers.blur.kernels import Blur
from pdvision.solvers.blur.patches import PATCH_SIDE, Plane
from pdvision.solvers.restoration.artefacts import clipped_highlights

_PLANES_JUDGED = 7
_LUMA = np.array([0.299, 0.587, 0.114])  # A JPEG keeps this sharp, and blurs the colours.
_TOO_WIDE = 1.33  # times the cautious width
_SLIGHT = 1.1  # pixels. A narrower blur is hard to tell from none, so only the most width contradicts it.
_TOO_NARROW = 0.6  # times the least width
_HARMLESS = 0.4  # pixels. So narrow a blur does next to nothing.
_LAMP_SHARE = 0.02  # of the pixels. More clipping is an overexposed sky, whose outline shows the blur well.
_LARGEST_VALUE = 1e6  # ranges. Its square must fit into float32.

_SHARP = "The image seems sharp, at least in a part, so it was left as it is. To sharpen it anyway, give blur."
_DOUBTFUL = "The image does not show clearly how it is blurred, if at all, so it was left as it is. Give blur or psf."
_NOT_JUDGED = (
    f"The blur cannot be estimated without a patch of {PATCH_SIDE} × {PATCH_SIDE} known pixels that shows some detail, "
    "so the image was left as it is. Give blur or psf."
)
_DEPTH_UNKNOWN = "Only the blur within the slices was estimated. For that in depth, give psf or numerical_aperture."


def _planes_of(stack: Stack, series: Series) -> list[Plane]:
    """Return a few of a series' frames or slices, evenly spread, in grey."""
    places = [(index, depth) for index in series.indices for depth in np.ndindex(stack.space[:-2])]
    step = math.ceil(len(places) / _PLANES_JUDGED)
    mixture = _LUMA if stack.channels == len(_LUMA) else np.full(stack.channels, 1 / stack.channels)
    planes = []
    for index, depth in places[step // 2 :: step]:
        missing = stack.missing(index)
        values = stack.values[index][depth]
        if missing is not None:
            missing = missing[depth]
            values = np.where(missing[..., None], series.scale.low, values)
        grey = series.scale.down(values @ mixture).clip(-_LARGEST_VALUE, _LARGEST_VALUE)
        glare = clipped_highlights(values, noise=0)
        planes.append(Plane(grey.astype(np.float32), missing, glare if 0 < glare.mean() < _LAMP_SHARE else None))
    return planes


def estimated_blur(stack: Stack, series: Series, progress: Progress) -> tuple[Blur | None, list[str]]:
    """Return the blur that a series' frames share, or None if they are best left alone, with any warnings."""
    planes = _planes_of(stack, series)
    softness = softness_at_any_size(planes)
    if softness is None:
        return None, [_NOT_JUDGED]
    blur = estimate_blur(planes, softness, progress)
    if blur is None:
        return None, [_SHARP if seems_sharp(softness) else _DOUBTFUL]
    if len(stack.space) == 3:
        return blur._replace(kernel=blur.kernel[None]), [_DEPTH_UNKNOWN]
    return blur, []


def width_warnings(stack: Stack, widths: tuple[float, ...]) -> list[str]:
    """Return a warning with the estimate, if the stack's first series contradicts the option `blur`."""
    softness = softness_at_any_size(_planes_of(stack, stack.series[0]))
    if softness is None or is_doubtful(softness):
        return []
    advice = (
        f"Its own blur seems to be about {softness.likeliest:.2g}: try blur={safe_width(softness):.2g}, or give none."
    )
    if seems_sharp(softness):
        advice = "It seems sharp, at least in a part."
    elif seems_shaken(softness):
        advice = f"It seems shaken, by about {softness.likeliest:.2g} pixels: leave blur out to have that estimated."
    widest = max(_TOO_WIDE * softness.cautious, min(softness.most, _SLIGHT), _HARMLESS)
    if min(widths[-2:]) > widest:
        return [f"The image is sharper than this blur, so the result will ring. {advice}"]
    # The slices of a volume also hold the haze of their neighbours.
    if len(stack.space) == 2 and max(widths) < _TOO_NARROW * softness.least:
        return [f"The image is softer than this blur. {advice}"]
    return []
