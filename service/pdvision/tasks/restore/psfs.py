"""Reads the input `psf`, and mends what keeps it from being the image's blur."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.planes import check_finite
from pdvision.solvers.blur import beads
from pdvision.solvers.blur.kernels import LENS_ROUNDNESS, Kernel, centroid, roundness, trimmed

_FIELD = "psf"
_LONG_SIDE = 7  # pixels. A smaller kernel was typed, not measured or drawn.
_BACKGROUND_SHARE = 0.02  # of the light. A fainter background does no harm.
_CENTRED_WITHIN = 0.55  # pixels. A symmetric kernel with an even side is off by a half.
_FAR_OFF_CENTRE = 0.25  # of a side
_SAME_SIZE_WITHIN = 0.02
_MOST_RESAMPLING = 20  # A greater factor is a slip in one file's unit.

Values = NDArray[np.float64]


class Psf(NamedTuple):
    """A kernel, and a sentence on each change that was made to the input to get it."""

    kernel: Kernel
    warnings: list[str]


def read_psf(raster: Raster, space: tuple[int, ...], voxel_size: tuple[float | None, ...], poisson: bool) -> Psf:
    """Return the kernel for an image with voxels of these micrometres. One with fewer axes blurs the last ones."""
    values, warnings = _as_meant(_checked_values(raster, space))
    if abs(values.sum()) <= 1e-6 * np.abs(values).sum():
        raise InputError("out_of_range", "It sums to 0, so it passes no light and cannot be normalised.", _FIELD)
    values = values / values.sum()
    factors, resampling = _size_factors(raster, values.shape, voxel_size)
    shift, centring = _shift_to_centre(values)
    if resampling or shift.any():
        values = beads.resampled(values, factors, shift, space)
    kernel = trimmed(np.pad(values, [(0, 1 - side % 2) for side in values.shape])) / values.sum()
    if any(min(given, own) > side for given, own, side in zip(values.shape, kernel.shape, space, strict=True)):
        detail = f"It is larger than the image: {values.shape} against {space}. Crop it around its centre."
        raise InputError("shape_mismatch", detail, _FIELD)
    if poisson and kernel.min() < 0:
        detail = "It holds negative values, which Poisson noise rules out. Clip them."
        raise InputError("negative_weight", detail, _FIELD)
    return Psf(kernel, warnings + centring + resampling)


def _checked_values(raster: Raster, space: tuple[int, ...]) -> Values:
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
    check_finite(values, _FIELD)
    return values.astype(np.float64)


def _long_axes(values: Values) -> list[int]:
    return [axis for axis, side in enumerate(values.shape) if side >= _LONG_SIDE]


def _as_meant(values: Values) -> tuple[Values, list[str]]:
    """Return the blur that a drawn, measured or FFT-ready kernel stands for, and a sentence on each change."""
    long_axes = _long_axes(values)
    if not long_axes:
        return values, []
    warnings = []
    if _is_black_on_white(values, long_axes):
        values = values.max() - values
        warnings.append("The PSF is drawn black on white, so it was inverted.")
    if _is_laid_out_for_fft(values, long_axes):
        values = np.fft.fftshift(values)
        warnings.append("The PSF's peak lies in its corner, as for an FFT, so it was moved to the centre.")
    # A bead's light leaves through the top and the bottom of a volume, so only the sides show the background.
    background = beads.background_of(values, [axis for axis in long_axes if axis >= values.ndim - 2] or long_axes)
    if background and abs(background.level) + background.noise > _BACKGROUND_SHARE * np.abs(values).mean():
        values = beads.without_background(values, background)
        found = f"{background.level:.3g}" + (f" ± {background.noise:.2g}" if background.noise else "")
        warnings.append(f"The PSF has a background of {found}, which was removed.")
    return values, warnings


def _is_black_on_white(values: Values, long_axes: list[int]) -> bool:
    """Return whether most of the kernel, and most of its border, is paper of the brightest value."""
    white = values.max()
    return bool(values.min() < white == np.median(values) == np.quantile(beads.rim(values, long_axes), 0.25))


def _is_laid_out_for_fft(values: Values, long_axes: list[int]) -> bool:
    """Return whether the peak lies at index 0, and its flanks wrap around to the far ends."""
    faint = values.max() / 100
    if values.argmax() != 0 or values[tuple(side // 2 for side in values.shape)] >= faint:
        return False
    first_lines = (np.moveaxis(values, axis, -1)[(0,) * (values.ndim - 1)] for axis in long_axes)
    return all(line[-2:].max() > faint for line in first_lines)


def _shift_to_centre(values: Values) -> tuple[Values, list[str]]:
    """Return the offset of a lens's peak, if it must be undone, with a sentence on it. A shake is only questioned."""
    no_shift = np.zeros(values.ndim)
    if not _long_axes(values):
        return no_shift, []
    is_lens = roundness(values) > LENS_ROUNDNESS
    offset = beads.peak_offset(values) if is_lens else centroid(values)
    distance = ", ".join(f"{step:.1f}" for step in offset.round(1) + 0.0)
    if is_lens and np.abs(offset).max() > _CENTRED_WITHIN:
        return offset, [f"The PSF's peak lay ({distance}) pixels from its centre, and was moved there."]
    if (np.abs(offset) > _FAR_OFF_CENTRE * np.array(values.shape)).any():
        return no_shift, [f"The PSF's light lies ({distance}) pixels from its centre, which shifts the result."]
    return no_shift, []


def _size_factors(
    raster: Raster, shape: tuple[int, ...], voxel_size: tuple[float | None, ...]
) -> tuple[tuple[float, ...], list[str]]:
    """Return how many of the image's voxels make one of the PSF's along each axis, and a sentence if they differ."""
    factors = []
    changes = []
    for axis, length, wanted in zip("ZYX"[-len(shape) :], shape, voxel_size, strict=True):
        own = raster.voxel_size_um.get(axis)
        if not own or not wanted or length == 1 or abs(own / wanted - 1) <= _SAME_SIZE_WITHIN:
            factors.append(1.0)
            continue
        if not 1 / _MOST_RESAMPLING <= own / wanted <= _MOST_RESAMPLING:
            detail = (
                f"Its voxels measure {own:.3g} µm along {axis}, and the image's {wanted:.3g}. "
                "Correct the file that is wrong, or give the image's as voxel_size."
            )
            raise InputError("out_of_range", detail, _FIELD)
        factors.append(own / wanted)
        changes.append(f"{axis} from {own:.3g} to {wanted:.3g} µm")
    return tuple(factors), [f"The PSF was resampled to the image's voxels: {', '.join(changes)}."] if changes else []
