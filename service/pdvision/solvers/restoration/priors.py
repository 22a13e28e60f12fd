"""A denoiser in the regulariser's place: it takes turns with the data, at a falling noise level (Zhang et al. 2021).

The constants were chosen on training photos. Noise levels are shares of the image's range.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import DeviceArray
from pdvision.progress import Progress, part_of
from pdvision.solvers.restoration.holes import Mask, grown

Denoise = Callable[[DeviceArray, float, Progress], DeviceArray]  # of (height, width, channels), at a noise level

_MIRRORED_AXES = [(), (0, 1), (0,), (1,)]
LEAST_LEVEL = 0.005

_BAND = 24  # rows
_MARGIN = 6  # pixels around a hole that the denoiser sees
_WINDOWS_PAY_BELOW = 0.8  # of the image's area
_FIRST_INPAINTING_LEVEL = 0.07
_MOMENTUM = 0.5
# A larger picture gets fewer steps, within these numbers.
_PIXELS_IN_ALL_STEPS = 3_000_000
_FEWEST_STEPS, _MOST_STEPS = 8, 20


def denoised_at_step(image: DeviceArray, level: float, denoise: Denoise, step: int, progress: Progress) -> DeviceArray:
    """Denoise the image, mirrored differently at each step so that the network's own errors do not add up."""
    axes = _MIRRORED_AXES[step % len(_MIRRORED_AXES)]
    return np.flip(denoise(np.flip(image, axes), level, progress), axes)


def windows_on(holes: Mask) -> tuple[NDArray[np.intp], Mask]:
    """Return a small picture that shows each hole with its surroundings, and a mask with each hole pixel once.

    The picture holds indices into the flattened image. Bands of rows are cut to the columns that lie near holes, and
    laid side by side. Where that saves little, the picture is the whole image.
    """
    height, width = holes.shape
    near_holes = [grown(holes[top : top + _BAND].max(0), _MARGIN) for top in range(0, height, _BAND)]
    bands, columns = np.nonzero(near_holes)
    if len(columns) * (_BAND + 2 * _MARGIN) > _WINDOWS_PAY_BELOW * holes.size:
        return np.arange(holes.size).reshape(holes.shape), holes
    rows_in_band = np.arange(-_MARGIN, _BAND + _MARGIN)[:, None]
    rows = bands * _BAND + rows_in_band
    places = rows.clip(0, height - 1) * width + columns
    is_own_row = (rows_in_band >= 0) & (rows_in_band < _BAND) & (rows < height)
    return places, holes.ravel()[places] & is_own_row


def inpaint_by_denoiser(
    windows: DeviceArray,
    numbers: DeviceArray,
    own: DeviceArray,
    start: DeviceArray,
    noise: float,
    denoise: Denoise,
    progress: Progress,
) -> DeviceArray:
    """Return the values of the holes' pixels, as (pixels, channels) from 0 to 1 like `start`.

    `windows` and `own` are the values and the mask of the picture that `windows_on` gives. For each of its pixels,
    `numbers` has the row of `start` that it shows, or -1 if it is known.
    """
    holes = np.nonzero(numbers >= 0)
    own_places = np.nonzero(own)
    steps = min(max(_PIXELS_IN_ALL_STEPS // numbers.size, _FEWEST_STEPS), _MOST_STEPS)
    levels = np.hypot(np.geomspace(_FIRST_INPAINTING_LEVEL, LEAST_LEVEL, steps), noise / 2).tolist()
    values = previous = start
    for step, level in enumerate(levels):
        extrapolated = values + _MOMENTUM * (values - previous)
        windows[holes] = extrapolated[numbers[holes]]
        clean = denoised_at_step(windows, level, denoise, step, part_of(progress, step, steps))
        previous = values
        values = np.empty_like(previous)
        values[numbers[own_places]] = clean[own_places]
    return values
