"""Simple blur kernels, and measures of any kernel. A kernel has odd sides, its centre at size // 2, and the sum 1."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Kernel = NDArray[np.float64]

GAUSSIAN_REACH = 4  # standard deviations
LENS_ROUNDNESS = 0.7  # A kernel whose `roundness` is lower is a shake.


class Blur(NamedTuple):
    """A kernel, and about how many pixels it misplaces the light by. No real kernel is exact."""

    kernel: Kernel
    error: float


def gaussian(widths: tuple[float, ...]) -> Kernel:
    """Return a Gaussian with this standard deviation along each axis."""
    profiles = []
    for width in widths:
        reach = int(GAUSSIAN_REACH * width + 0.5)
        profile = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / max(width, 1e-3)))
        profiles.append(profile / profile.sum())
    return np.asarray(math.prod(np.ix_(*profiles)))


def disc(radius: float, samples: int = 8) -> Kernel:
    """Return the blur of a lens that is out of focus, from so many `samples` along each side of a pixel."""
    side = 2 * math.ceil(radius - 0.5) + 1
    places = (np.arange(side * samples) + 0.5) / samples - side / 2
    inside = np.hypot(places[:, None], places) <= max(radius, 0.5)
    covered = inside.reshape(side, samples, side, samples).sum((1, 3))
    return covered / covered.sum()


def offsets(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Return each pixel's place from the centre, as (axes, pixels)."""
    return np.indices(shape, np.float64).reshape(len(shape), -1) - np.array(shape)[:, None] // 2


def centroid(kernel: Kernel) -> NDArray[np.float64]:
    """Return how far the kernel's centre of light lies from its centre, along each axis."""
    return offsets(kernel.shape) @ kernel.ravel() / kernel.sum()


def covariance(kernel: Kernel) -> NDArray[np.float64]:
    """Return the second moments of the kernel's light about its centroid."""
    places = offsets(kernel.shape) - centroid(kernel)[:, None]
    return (places * kernel.ravel()) @ places.T / kernel.sum()


def width_of(kernel: Kernel) -> float:
    """Return the kernel's standard deviation in pixels, as the RMS over its last two axes."""
    return math.sqrt(max(np.diag(covariance(kernel))[-2:].mean(), 0))


def roundness(kernel: Kernel) -> float:
    """Return how well the kernel, seen from above, matches its quarter turn: near 1 for a lens, and low for a shake."""
    plane = kernel.reshape(-1, *kernel.shape[-2:]).sum(0)
    middle = (np.array(plane.shape) // 2 + centroid(plane))[:, None, None]
    down, across = np.indices(plane.shape) - middle
    turned = ndimage.map_coordinates(plane, middle + np.stack([across, -down]), order=3, mode="grid-constant")
    return float(np.vdot(plane, turned) / np.vdot(plane, plane))


def trimmed(kernel: Kernel) -> Kernel:
    """Return the kernel without its rim of zeros, around the same centre."""
    centre = np.array(kernel.shape) // 2
    reach = np.abs(np.argwhere(kernel) - centre).max(0)
    return kernel[tuple(map(slice, centre - reach, centre + reach + 1))]


def resized(kernel: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Return the kernel cropped or padded with zeros to a shape of odd sides, around the same centre."""
    growths = [(side - own) // 2 for side, own in zip(shape, kernel.shape, strict=True)]
    padded = np.pad(kernel, [(max(growth, 0),) * 2 for growth in growths])
    starts = [max(-growth, 0) for growth in growths]
    return padded[tuple(slice(start, start + side) for start, side in zip(starts, shape, strict=True))]
