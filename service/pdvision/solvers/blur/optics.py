"""A fluorescence microscope's PSF, from scalar diffraction by a perfect objective of any aperture."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pdvision.solvers.blur.kernels import Kernel

_AIRY_RADIUS = 0.61  # wavelengths over the aperture: the first dark ring in focus
# How far the kernel reaches, in radii of that ring and in distances to the first dark point on the axis.
_LATERAL_REACH = {"widefield": 8, "confocal": 2}
_AXIAL_REACH = {"widefield": 3, "confocal": 2}
_SAMPLES_PER_RING = 8  # Points within the first ring's radius, at which each pixel is sampled.
_MOST_PIXEL_SAMPLES = 15  # along one side
_RADII_PER_RING = 64
_PUPIL_POINTS = 96


class Optics(NamedTuple):
    """An objective. The wavelength is in micrometres, like all lengths here."""

    numerical_aperture: float
    wavelength: float
    refractive_index: float
    microscope: str  # widefield or confocal

    @property
    def ring_radius(self) -> float:
        """The radius of the first dark ring in the focal plane."""
        return _AIRY_RADIUS * self.wavelength / self.numerical_aperture

    @property
    def focal_depth(self) -> float:
        """About the distance from the focus to the first dark point on the axis."""
        axial_share = math.sqrt(self.refractive_index**2 - self.numerical_aperture**2)
        return self.wavelength * (self.refractive_index + axial_share) / self.numerical_aperture**2


def intensity(optics: Optics, depths: NDArray[np.float64], radii: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the PSF as (depths, radii), with 1 in the focus. It is the Debye integral over an evenly lit pupil.

    A confocal microscope with a closed pinhole focuses twice, so its PSF is the square of the widefield one.
    """
    nodes, weights = special.roots_legendre(_PUPIL_POINTS)
    pupil = (nodes + 1) / 2
    wavenumber = 2 * np.pi / optics.wavelength
    lateral = wavenumber * optics.numerical_aperture * pupil
    axial = np.sqrt((wavenumber * optics.refractive_index) ** 2 - lateral**2)
    amplitude = (np.exp(1j * np.outer(depths, axial)) * weights * pupil) @ special.j0(np.outer(lateral, radii))
    widefield = np.abs(amplitude) ** 2
    return widefield**2 if optics.microscope == "confocal" else widefield


def _lateral_reach(optics: Optics, depth: float) -> float:
    """Return how far from the axis the light lies at that depth. Without a pinhole it spreads in a cone."""
    in_focus = _LATERAL_REACH[optics.microscope] * optics.ring_radius
    if optics.microscope == "confocal":
        return in_focus
    return max(in_focus, depth * optics.numerical_aperture / optics.refractive_index)


def theoretical_kernel(optics: Optics, voxel_size: tuple[float, ...], space: tuple[int, ...]) -> Kernel:
    """Return the PSF in a plane's or a volume's voxels, no larger than that `space`. Pixels average their area."""

    def places(axis: int, reach: float) -> NDArray[np.float64]:
        count = int(min(reach / voxel_size[axis], (space[axis] - 1) // 2))
        return np.arange(-count, count + 1, dtype=np.float64) * voxel_size[axis]

    depth = _AXIAL_REACH[optics.microscope] * optics.focal_depth
    depths = places(0, depth) if len(space) == 3 else np.zeros(1)
    reach = _lateral_reach(optics, depths[-1])
    rows, columns = places(-2, reach), places(-1, reach)
    radii = np.linspace(0, math.sqrt(2) * reach, math.ceil(math.sqrt(2) * reach / optics.ring_radius * _RADII_PER_RING))
    profiles = intensity(optics, depths, radii)

    samples = math.ceil(min(_SAMPLES_PER_RING * max(voxel_size[-2:]) / optics.ring_radius, _MOST_PIXEL_SAMPLES)) | 1
    kernel: Kernel = np.zeros((len(depths), len(rows), len(columns)))
    for down, across in (np.argwhere(np.ones((samples, samples))) + 0.5) / samples - 0.5:
        distances = np.hypot(rows[:, None] + down * voxel_size[-2], columns + across * voxel_size[-1])
        kernel += [np.interp(distances, radii, profile, right=0) for profile in profiles]
    kernel /= kernel.sum()
    return kernel.reshape(kernel.shape[-len(space) :])
