"""The pixels in and around an image's holes, and the smoothest filling of them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.primal_dual import Array, Domain, Stencil, Tap
from pdvision.solvers.restoration.regularisers import gradient

Mask = NDArray[np.bool_]
_TENSION = 0.3  # per pixel². It keeps a steep rim from overshooting far into its hole.
_UPDATES_A_LEVEL, _FEWEST_STEPS, _MOST_STEPS = 10_000_000, 25, 400
_ROUGH_STEPS = 6


def grown(mask: Mask, reach: int) -> Mask:
    result = mask.copy()
    for axis, _ in itertools.product(range(mask.ndim), range(reach)):
        along = np.moveaxis(result, axis, 0)
        along[1:] |= along[:-1]
        along[:-1] |= along[1:]
    return result


@dataclass(frozen=True)
class Holes:
    """`values` is (1, channels, pixels) of the domain, and 0 where it is `unknown`."""

    domain: Domain
    values: Array
    unknown: Mask

    @classmethod
    def within(cls, region: Mask, image: NDArray[Any], holes: Mask) -> "Holes":
        domain = Domain(holes.shape, None if region.all() else np.flatnonzero(region))
        unknown = domain.take(holes)
        return cls(domain, np.where(unknown, 0, domain.take(image)).astype(float, order="C")[None], unknown)

    def halved(self) -> tuple["Holes", NDArray[np.intp]]:
        """With each pixel's number there. A pixel is known if any of its parts is."""
        places, space = self.domain.places, tuple(-(-side // 2) for side in self.domain.space)
        own = np.unravel_index(np.arange(self.domain.size) if places is None else places, self.domain.space)
        parents, kept = np.ravel_multi_index([index // 2 for index in own], space), None
        if places is not None:
            kept, parents = np.unique(parents, return_inverse=True)
        known = np.bincount(parents, ~self.unknown)
        means = np.stack([np.bincount(parents, channel) for channel in self.values[0]]) / np.maximum(known, 1)
        return Holes(Domain(space, kept), means[None], known == 0), parents


def _curvature(domain: Domain, spacing: tuple[float, ...]) -> Stencil:
    """The Hessian's entries, those off its diagonal times √2."""
    taps, units = [], np.eye(len(spacing), dtype=int)
    for target, (a, b) in enumerate(itertools.combinations_with_replacement(range(len(spacing)), 2)):
        weight, corners = (1 if a == b else 2**0.5) / (spacing[a] * spacing[b]), (0 * units[a], units[a] + units[b])
        taps += [Tap(target, 0, tuple(offset.tolist()), weight) for offset in corners]
        taps += [Tap(target, 0, tuple(units[axis].tolist()), -weight) for axis in (a, b)]
    return Stencil(domain, taps)


def conjugate_gradients(
    apply: Callable[[Array], Array],
    x: Array,
    residual: Array,
    steps: int,
    precondition: Callable[[Array], Array] = lambda residual: residual,
) -> Array:
    """Improves `x`, whose `residual` is b − apply(x), in place."""
    direction, before = np.zeros_like(x), np.inf
    for _ in range(steps):
        scaled = precondition(residual)
        if (size := float(np.vdot(residual, scaled))) < 1e-14 * (0 if before == np.inf else x.size) + 1e-30:
            break
        direction = scaled + size / before * direction
        pushed, before = apply(direction), size
        length = size / max(float(np.vdot(direction, pushed)), 1e-30)
        x += length * direction
        residual -= length * pushed
    return x


def thin_plate(holes: Holes, spacing: tuple[float, ...], progress: Progress, rough: bool = False) -> Array:
    """About the filling that bends least, from coarse to fine. Some values are known, of about the size 1.

    A `rough` one starts TV as well, whose optimum is no nearer to the finer one.
    """
    if not holes.unknown.any():
        return holes.values.astype(np.float32)
    coarse, parents = holes.halved()
    x = np.where(holes.unknown, thin_plate(coarse, spacing, progress, rough)[..., parents], holes.values).astype(
        np.float32, order="C"
    )
    parts = [
        (stencil, stencil.defined()[:, None] * np.float32(weight))
        for stencil, weight in ((_curvature(holes.domain, spacing), 1), (gradient(holes.domain, spacing), _TENSION))
    ]

    def bending(values: Array) -> Array:
        progress(0)
        return sum(stencil.adjoint(stencil(values) * weights) for stencil, weights in parts) * holes.unknown

    steps = _ROUGH_STEPS if rough else min(max(_UPDATES_A_LEVEL // x.size, _FEWEST_STEPS), _MOST_STEPS)
    return conjugate_gradients(bending, x, -bending(x), steps)
