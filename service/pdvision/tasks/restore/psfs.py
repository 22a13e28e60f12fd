"""The point spread function, from the `psf` input or the `blur` option."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.planes import check_finite

_FIELD = "psf"
_GAUSSIAN_REACH = 4  # standard deviations
_LONG_SIDE = 7  # pixels. A smaller kernel was typed, not measured or drawn.
_BACKGROUND_SHARE = 0.02  # of the light. A fainter background does no harm.
_EVEN_WITHIN = 0.05  # The share by which a background's level may change from the border inwards.


class Psf(NamedTuple):
    """A kernel with odd sides and the sum 1, and what was done to the input to get it."""

    kernel: NDArray[Any]
    warnings: list[str]


def gaussian_psf(blur: tuple[float, ...], space: tuple[int, ...]) -> Psf:
    """Return a Gaussian with these standard deviations: one for all axes, or one for each."""
    if len(blur) not in (1, len(space)):
        raise InputError("invalid_option", f"It needs one number, or {len(space)}: one for each axis.", "blur")
    widths = blur * len(space) if len(blur) == 1 else blur
    profiles = []
    for width, side in zip(widths, space, strict=True):
        if _GAUSSIAN_REACH * width > side:
            detail = f"It is a standard deviation in pixels, and must be at most a quarter of each side of {space}."
            if len(space) == 3:
                detail += " For a thin volume, give one for each axis, such as 0,2,2."
            raise InputError("out_of_range", detail, "blur")
        reach = int(_GAUSSIAN_REACH * width + 0.5)
        profile = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / max(width, 1e-3)))
        profiles.append(profile / profile.sum())
    return Psf(np.asarray(math.prod(np.ix_(*profiles))), [])


def read_psf(raster: Raster, space: tuple[int, ...], poisson: bool) -> Psf:
    """Return the kernel of the input `psf`. One with fewer axes than the image blurs along the last ones."""
    values, warnings = _as_meant(_checked_values(raster, space), poisson)
    kernel = np.pad(values, [(0, 1 - side % 2) for side in values.shape])
    if abs(kernel.sum()) <= 1e-6 * np.abs(kernel).sum():
        raise InputError("out_of_range", "It sums to 0, so it passes no light and cannot be normalised.", _FIELD)
    kernel /= kernel.sum()
    if poisson and kernel.min() < 0:
        detail = "It holds negative values, which Poisson noise rules out. Clip them."
        raise InputError("negative_weight", detail, _FIELD)
    centre = np.array(kernel.shape) // 2
    reach = np.abs(np.argwhere(kernel) - centre).max(0)
    return Psf(kernel[tuple(map(slice, centre - reach, centre + reach + 1))], warnings)


def _checked_values(raster: Raster, space: tuple[int, ...]) -> NDArray[np.float64]:
    """Return the input as floats with the image's number of axes."""
    values = raster.values
    if raster.is_picture and values.ndim > 2 + raster.pages:
        if (values != values[..., :1]).any():
            detail = "It is a colour picture. Send a grey one: it serves all channels."
            raise InputError("invalid_shape", detail, _FIELD)
        values = values[..., 0]
    if raster.alpha is not None:
        values = values * raster.alpha.astype(float)
    if values.ndim > len(space):
        detail = f"Its shape is {values.shape}, and the image has {len(space)} axes. For a volume, set volume=true."
        raise InputError("shape_mismatch", detail, _FIELD)
    values = values.reshape((1,) * (len(space) - values.ndim) + values.shape)
    if any(own > side for own, side in zip(values.shape, space, strict=True)):
        detail = f"It is larger than the image: {values.shape} against {space}. Crop it around its centre."
        raise InputError("shape_mismatch", detail, _FIELD)
    check_finite(values, _FIELD)
    return values.astype(np.float64)


def _as_meant(values: NDArray[np.float64], poisson: bool) -> tuple[NDArray[np.float64], list[str]]:
    """Return the blur that a drawn, measured or FFT-ready kernel stands for, and a sentence on each change."""
    long_axes = [axis for axis, side in enumerate(values.shape) if side >= _LONG_SIDE]
    if not long_axes:
        return values, []
    warnings = []
    if _is_black_on_white(values, long_axes):
        values = values.max() - values
        warnings.append("The PSF is drawn black on white, so it was inverted.")
    if _is_laid_out_for_fft(values, long_axes):
        values = np.fft.fftshift(values)
        warnings.append("The PSF's peak lies in its corner, as for an FFT, so it was moved to the centre.")
    background = _even_background(values, long_axes)
    share = background * values.size / values.sum() if background and values.sum() > 0 else 0
    if share > _BACKGROUND_SHARE:
        values = np.maximum(values - background, 0) if poisson else values - background
        warnings.append(f"An even background held {share:.0%} of the PSF's light, so it was subtracted.")
    return values, warnings


def _centre_of(values: NDArray[Any]) -> float:
    return float(values[tuple(side // 2 for side in values.shape)])


def _ring(values: NDArray[Any], long_axes: list[int], depth: int) -> NDArray[Any]:
    """Return the values that lie `depth` pixels inside the kernel's border."""
    return np.concatenate([values.take([depth, -1 - depth], axis).ravel() for axis in long_axes])


def _is_black_on_white(values: NDArray[Any], long_axes: list[int]) -> bool:
    """Return whether most of the kernel, and most of its border, is paper of the brightest value."""
    white = values.max()
    return bool(values.min() < white == np.median(values) == np.quantile(_ring(values, long_axes, 0), 0.25))


def _is_laid_out_for_fft(values: NDArray[Any], long_axes: list[int]) -> bool:
    """Return whether the peak lies at index 0, and its flanks wrap around to the far ends."""
    faint = values.max() / 100
    if values.argmax() != 0 or _centre_of(values) >= faint:
        return False
    first_lines = (np.moveaxis(values, axis, -1)[(0,) * (values.ndim - 1)] for axis in long_axes)
    return all(line[-2:].max() > faint for line in first_lines)


def _even_background(values: NDArray[Any], long_axes: list[int]) -> float:
    """Return the level of the kernel's border, or 0 if it still rises inwards, as the tail of a cropped blur does."""
    border = float(np.median(_ring(values, long_axes, 0)))
    inside = float(np.median(_ring(values, long_axes, 2)))
    is_even = abs(inside - border) <= _EVEN_WITHIN * border
    return border if is_even and 0 < border < values.max() / 2 else 0
