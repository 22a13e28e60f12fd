"""TV and TGV as terms of a primal-dual problem. A difference that would leave the domain does not count."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.primal_dual import Array, Domain, Norm, Stencil, Tap, Term, Variable

DEFAULT_RATIO = 2.0


class Regulariser(NamedTuple):
    """TGV if it has a `ratio`, and otherwise isotropic TV. `spacing` is each axis's."""

    weight: float
    spacing: tuple[float, ...]
    ratio: float | None = None


def _difference(target: int, source: int, axis: int, spacing: tuple[float, ...], weight: float = 1) -> list[Tap]:
    ahead, weight = tuple(int(other == axis) for other in range(len(spacing))), weight / spacing[axis]
    return [Tap(target, source, ahead, weight), Tap(target, source, (0,) * len(spacing), -weight)]


def gradient(domain: Domain, spacing: tuple[float, ...]) -> Stencil:
    return Stencil(domain, (tap for axis in range(len(spacing)) for tap in _difference(axis, 0, axis, spacing)))


def symmetrised_gradient(domain: Domain, spacing: tuple[float, ...]) -> Stencil:
    """Each entry off the diagonal stands once, times √2, which keeps the Frobenius norm."""
    taps = []
    for target, (a, b) in enumerate(itertools.combinations_with_replacement(range(len(spacing)), 2)):
        for source, axis in {(a, b), (b, a)}:
            taps += _difference(target, source, axis, spacing, 1 if a == b else math.sqrt(0.5))
    return Stencil(domain, taps)


def regularising(
    regulariser: Regulariser, domain: Domain, image: Variable, present: NDArray[np.bool_] | None = None
) -> tuple[list[Variable], list[Term]]:
    """The variables, of which `image` is the first, and the terms. Only `present` pixels have edges."""
    weight, spacing, ratio = regulariser
    steps = gradient(domain, spacing)
    edges = steps.defined(None if present is None else present[None])
    if ratio is None:
        return [image], [Term(Norm(weight), {0: steps}, edges, weight)]
    bends, here = symmetrised_gradient(domain, spacing), (0,) * len(spacing)
    less_slopes = Stencil(domain, (Tap(axis, axis, here, -1) for axis in range(len(spacing))))
    start: Array = steps(image.start) * edges[:, None]
    if not np.allclose(bends(start) * bends.defined(edges)[:, None], 0, atol=1e-6):  # A plane is its own answer.
        start[:] = 0
    return [image, Variable(start, image.travel / 2)], [
        Term(Norm(weight), {0: steps, 1: less_slopes}, edges, weight),
        Term(Norm(weight * ratio), {1: bends}, bends.defined(edges), weight * ratio / 2),
    ]
