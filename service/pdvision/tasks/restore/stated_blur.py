"""The blur that a request states: as the input `psf`, as a Gaussian's width, or as a microscope's optics."""

from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import Field

from pdvision.errors import InputError
from pdvision.pipeline.options import COMMAS, NUMBER, ONE_OR_MORE, NonNegative, Options
from pdvision.pipeline.planes import Stack
from pdvision.pipeline.task import Inputs
from pdvision.solvers.blur.kernels import GAUSSIAN_REACH, LENS_ROUNDNESS, Blur, Kernel, gaussian, roundness, width_of
from pdvision.solvers.blur.optics import Optics, theoretical_kernel
from pdvision.tasks.restore.psfs import read_psf

Number = TypeVar("Number")
PerAxis = Annotated[tuple[Number, ...], Field(min_length=1, max_length=3), COMMAS, ONE_OR_MORE]

# A stated kernel's error, as a share of its width. A shake differs over the frame, since the camera also turns.
_LENS_ERROR, _SHAKE_ERROR = 0.02, 0.1
_SURELY_ROUND = 0.9
# The largest aperture of common objectives for air and for water, with that medium's index. The others use oil.
_IMMERSIONS = ((0.95, 1.0), (1.2, 1.333))
_OIL = 1.518
_NANOMETRES_PER_MICROMETRE = 1000
# The first dark ring's radius, in pixels and as a share of the image's side. Beyond these, a unit is wrong.
_LEAST_RING_PIXELS, _MOST_RING_SHARE = 0.1, 0.5


class BlurOptions(Options):
    blur: PerAxis[NonNegative] | None = Field(
        None,
        description="A Gaussian blur's standard deviation in pixels, one number or one for each axis. Without this, "
        "psf or numerical_aperture, the blur is estimated.",
    )


class MicroscopeOptions(Options):
    numerical_aperture: Annotated[float, Field(ge=0.001, le=2), NUMBER] | None = Field(
        None, description="The objective's numerical aperture. With wavelength, the PSF is computed."
    )
    wavelength: Annotated[float, Field(ge=100, le=20_000), NUMBER] | None = Field(
        None, description="The emitted light's wavelength in nanometres, such as 520."
    )
    refractive_index: Annotated[float, Field(ge=1, le=3), NUMBER] | None = Field(
        None, description="Of the immersion. Without it: air up to an aperture of 0.95, water up to 1.2, then oil."
    )
    microscope: Literal["widefield", "confocal"] | None = Field(
        None, description="The kind of microscope, widefield by default."
    )
    voxel_size: PerAxis[Annotated[float, Field(ge=1e-6, le=1e6), NUMBER]] | None = Field(
        None, description="The image's voxel size in micrometres, one number or one for each axis. Or else the file's."
    )


class StatedBlurOptions(MicroscopeOptions, BlurOptions):
    pass


def stated_blur(
    inputs: Inputs, options: StatedBlurOptions, stack: Stack, poisson: bool
) -> tuple[Blur | None, list[str]]:
    """Return the request's blur, or None if it must be estimated, and what was changed in its PSF."""
    of_optics = [name for name in MicroscopeOptions.model_fields if name != "voxel_size" and getattr(options, name)]
    sources = [name for name in ("psf", "blur") if name in inputs or getattr(options, name, None)] + of_optics[:1]
    if len(sources) > 1:
        detail = f"Give {sources[0]} or {sources[1]}, not both: each describes the blur."
        raise InputError("conflicting_options", detail, sources[0])
    if options.blur:
        return _gaussian_blur(options.blur, stack.space), []
    if of_optics:
        return _microscope_blur(options, stack), []
    if "psf" not in inputs:
        return None, []
    kernel, warnings = read_psf(inputs["psf"], stack.space, _voxel_size(options, stack), poisson)
    error = np.interp(roundness(kernel), (LENS_ROUNDNESS, _SURELY_ROUND), (_SHAKE_ERROR, _LENS_ERROR))
    return Blur(kernel, float(error) * width_of(kernel)), warnings


def _lens_blur(kernel: Kernel) -> Blur:
    return Blur(kernel, _LENS_ERROR * width_of(kernel))


def _for_each_axis(numbers: tuple[float, ...], space: tuple[int, ...], field: str) -> tuple[float, ...]:
    if len(numbers) not in (1, len(space)):
        raise InputError("invalid_option", f"It needs one number, or {len(space)}: one for each axis.", field)
    return numbers * len(space) if len(numbers) == 1 else numbers


def _gaussian_blur(blur: tuple[float, ...], space: tuple[int, ...]) -> Blur:
    widths = _for_each_axis(blur, space, "blur")
    if any(GAUSSIAN_REACH * width > side for width, side in zip(widths, space, strict=True)):
        detail = f"It is a standard deviation in pixels, and must be at most a quarter of each side of {space}."
        if len(space) == 3:
            detail += " For a thin volume, give one for each axis, such as 0,2,2."
        raise InputError("out_of_range", detail, "blur")
    return _lens_blur(gaussian(widths))


def _voxel_size(options: MicroscopeOptions, stack: Stack) -> tuple[float | None, ...]:
    """Return the voxel's side in micrometres along each axis of a frame, or None where it is unknown."""
    if options.voxel_size:
        return _for_each_axis(options.voxel_size, stack.space, "voxel_size")
    return tuple(stack.source.voxel_size_um.get(axis) for axis in stack.layout.space_axes)


def _optics(options: MicroscopeOptions) -> Optics:
    aperture, wavelength = options.numerical_aperture, options.wavelength
    if aperture is None or wavelength is None:
        lacking = "numerical_aperture" if aperture is None else "wavelength"
        raise InputError("missing_field", "A computed PSF needs numerical_aperture and wavelength.", lacking)
    index = options.refractive_index or next((index for most, index in _IMMERSIONS if aperture <= most), _OIL)
    if aperture >= index:
        detail = f"It must be below the immersion's refractive_index, which is {index:g}."
        raise InputError("out_of_range", detail, "numerical_aperture")
    return Optics(aperture, wavelength / _NANOMETRES_PER_MICROMETRE, index, options.microscope or "widefield")


def _microscope_blur(options: MicroscopeOptions, stack: Stack) -> Blur:
    optics = _optics(options)
    voxel_size = tuple(side for side in _voxel_size(options, stack) if side)
    if len(voxel_size) < len(stack.space):
        detail = f"The image does not state it for each of the axes {stack.layout.space_axes}. Give it in micrometres."
        raise InputError("missing_field", detail, "voxel_size")
    ring_pixels = optics.ring_radius / min(voxel_size[-2:])
    if not _LEAST_RING_PIXELS <= ring_pixels <= _MOST_RING_SHARE * max(stack.space[-2:]):
        detail = (
            f"At {min(voxel_size[-2:]):.3g} µm a pixel, the PSF would have a radius of {ring_pixels:.3g} pixels. "
            "Give the size of a voxel in the sample, in micrometres."
        )
        raise InputError("out_of_range", detail, "voxel_size")
    return _lens_blur(theoretical_kernel(optics, voxel_size, stack.space))
