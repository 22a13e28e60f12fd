"""The pixels in and around an image's holes, and the smoothest filling of them."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import DeviceArray
from pdvision.progress import Progress
from pdvision.solvers.primal_dual import Array, Domain, Stencil, Tap
from pdvision.solvers.restoration.conjugate_gradients import conjugate_gradients
from pdvision.solvers.restoration.regularisers import gradient

Mask = NDArray[np.bool_]
_TENSION = 0.3  # per pixel². It keeps a steep rim from overshooting far into its hole.
# Each level gets about the same work, within these numbers of steps.
_UPDATES_PER_LEVEL = 10_000_000
_FEWEST_STEPS, _MOST_STEPS = 25, 400
_ROUGH_STEPS = 6


def grown(mask: DeviceArray, reach: int) -> DeviceArray:
    """Return the mask, dilated by `reach` pixels along each axis."""
    result = mask.copy()
    for axis in range(mask.ndim):
        along = np.moveaxis(result, axis, 0)
        for _ in range(reach):
            along[1:] |= along[:-1]
            along[:-1] |= along[1:]
    return result


@dataclass(frozen=True)
class Holes:
    """The pixels of a domain, some of them `unknown`. `values` is (1, channels, pixels), and 0 at those."""

    domain: Domain
    values: Array
    unknown: Mask

    @classmethod
    def within(cls, region: Mask, image: NDArray[Any], holes: Mask) -> "Holes":
        """Return the pixels of a (*space, channels) image that lie in `region`."""
        domain = Domain(holes.shape, None if region.all() else np.flatnonzero(region))
        unknown = domain.take(holes)
        values = np.where(unknown, 0, domain.take(image)).astype(float, order="C")
        return cls(domain, values[None], unknown)

    def halved(self) -> tuple["Holes", NDArray[np.intp]]:
        """Return the same at half the size, and each pixel's number there. A pixel is known if any of its parts is."""
        places = self.domain.places
        half_space = tuple((side + 1) // 2 for side in self.domain.space)
        coordinates = np.unravel_index(np.arange(self.domain.size) if places is None else places, self.domain.space)
        parents = np.ravel_multi_index([along // 2 for along in coordinates], half_space)
        half_places = None
        if places is not None:
            half_places, parents = np.unique(parents, return_inverse=True)
        known_parts = np.bincount(parents, ~self.unknown)
        sums = np.stack([np.bincount(parents, channel) for channel in self.values[0]])
        means = sums / np.maximum(known_parts, 1)
        return Holes(Domain(half_space, half_places), means[None], known_parts == 0), parents


def _curvature(domain: Domain, spacing: tuple[float, ...]) -> Stencil:
    """Return the operator that gives the Hessian's entries, those off its diagonal once and times √2."""
    units = np.eye(len(spacing), dtype=int)
    taps = []
    for target, (a, b) in enumerate(itertools.combinations_with_replacement(range(len(spacing)), 2)):
        weight = (1 if a == b else math.sqrt(2)) / (spacing[a] * spacing[b])
        for offset, sign in ((0 * units[a], 1), (units[a], -1), (units[b], -1), (units[a] + units[b], 1)):
            taps.append(Tap(target, 0, tuple(offset.tolist()), sign * weight))
    return Stencil(domain, taps)


def thin_plate(holes: Holes, spacing: tuple[float, ...], progress: Progress, rough: bool = False) -> Array:
    """Return about the filling that bends least, found from coarse to fine.

    Some values must be known, and of about the size 1. A `rough` filling takes few steps. It is as good a start for TV,
    whose optimum lies no nearer to the finer one.
    """
    if not holes.unknown.any():
        return holes.values.astype(np.float32)
    progress(0)
    half, parents = holes.halved()
    coarse_filling = thin_plate(half, spacing, progress, rough)[..., parents]
    filling = np.where(holes.unknown, coarse_filling, holes.values).astype(np.float32, order="C")

    curvature = _curvature(holes.domain, spacing)
    slope = gradient(holes.domain, spacing)
    curvature_weights = curvature.defined()[:, None].astype(np.float32)
    slope_weights = slope.defined()[:, None] * np.float32(_TENSION)

    def force(values: Array) -> Array:
        """Return the gradient of the plate's energy at the unknown pixels."""
        progress(0)
        bending = curvature.adjoint(curvature(values) * curvature_weights)
        stretching = slope.adjoint(slope(values) * slope_weights)
        return (bending + stretching) * holes.unknown

    steps = _ROUGH_STEPS if rough else min(max(_UPDATES_PER_LEVEL // filling.size, _FEWEST_STEPS), _MOST_STEPS)
    return conjugate_gradients(force, filling, -force(filling), steps)
