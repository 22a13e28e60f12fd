"""The point spread function, from the `psf` input or the `blur` option: of odd sides, and with the sum 1."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.images import check_finite

_FIELD = "psf"


def gaussian(blur: tuple[float, ...], space: tuple[int, ...]) -> NDArray[Any]:
    if len(blur) not in (1, len(space)):
        raise InputError("invalid_option", f"It needs one number, or {len(space)}: one for each axis.", "blur")
    profiles = []
    for width, side in zip(blur * len(space), space, strict=False):
        if 4 * width > side:
            detail = f"The blur is wider than the image, whose size is {space}. It is a standard deviation, in pixels."
            detail += " For a thin volume, give one for each axis, such as 0,2,2." * (len(space) == 3)
            raise InputError("out_of_range", detail, "blur")
        reach = min(int(4 * width + 0.5), side // 2)
        profile = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / max(width, 1e-3)))
        profiles.append(profile / profile.sum())
    return np.asarray(math.prod(np.ix_(*profiles)))


def read_psf(raster: Raster, space: tuple[int, ...], poisson: bool) -> NDArray[Any]:
    """One with fewer axes than the image blurs along the last ones."""
    values = raster.values
    if raster.is_picture and values.ndim > 2 + raster.pages:
        if (values != values[..., :1]).any():
            raise InputError(
                "invalid_shape", "It is a colour picture. Send a grey one: it serves all channels.", _FIELD
            )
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
    kernel = np.pad(values.astype(float), [(0, 1 - side % 2) for side in values.shape])
    if abs(kernel.sum()) <= 1e-6 * np.abs(kernel).sum():
        raise InputError("out_of_range", "It sums to 0, so it passes no light and cannot be normalised.", _FIELD)
    kernel /= kernel.sum()
    if poisson and kernel.min() < 0:
        raise InputError(
            "negative_weight", "It holds negative values, which Poisson noise rules out. Clip them.", _FIELD
        )
    centre = np.array(kernel.shape) // 2
    reach = np.abs(np.argwhere(kernel) - centre).max(0)
    return kernel[tuple(map(slice, centre - reach, centre + reach + 1))]


def doubts(psf: NDArray[Any]) -> list[str]:
    peak, least, long = psf.max(), psf.min(), [axis for axis, side in enumerate(psf.shape) if side > 6]
    if long and psf.flat[psf.size // 2] == least < np.median(psf) == peak:
        return ["The PSF is dark in its centre and bright around it. If it is drawn black on white, invert it."]
    if long and least < peak / 4 and least * psf.size > 0.15:
        return [f"An even background holds {least * psf.size:.0%} of the PSF's light. Subtract it."]
    if long and psf.argmax() == 0 and psf.flat[psf.size // 2] < peak / 100:
        far = [np.moveaxis(psf, axis, -1)[(0,) * (psf.ndim - 1)][-2:].max() for axis in long]
        if min(far) > peak / 100:
            return ["The PSF's peak lies in its corner, as for an FFT. Its centre belongs at size // 2: use fftshift."]
    return []
