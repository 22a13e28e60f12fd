"""TV and TGV as terms of a primal-dual problem. A difference that would leave the domain does not count."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from pdvision.devices import device_of
from pdvision.solvers.primal_dual import Array, Domain, Norm, Stencil, Tap, Term, Variable

DEFAULT_RATIO = 2.0
FLAT_WITHIN = 1e-6  # An image of the range 1 that bends no more is a plane.


class Regulariser(NamedTuple):
    """TGV if it has a `ratio`, and otherwise isotropic TV. `spacing` is the distance of two pixels along each axis."""

    weight: float
    spacing: tuple[float, ...]
    ratio: float | None = None


def _forward_difference(target: int, source: int, axis: int, spacing: tuple[float, ...], factor: float) -> list[Tap]:
    here = (0,) * len(spacing)
    ahead = tuple(int(other == axis) for other in range(len(spacing)))
    weight = factor / spacing[axis]
    return [Tap(target, source, ahead, weight), Tap(target, source, here, -weight)]


def gradient(domain: Domain, spacing: tuple[float, ...]) -> Stencil:
    """Return the operator that gives an image's forward difference along each axis."""
    taps = []
    for axis in range(len(spacing)):
        taps += _forward_difference(axis, 0, axis, spacing, 1)
    return Stencil(domain, taps)


def symmetrised_gradient(domain: Domain, spacing: tuple[float, ...]) -> Stencil:
    """Return the operator that gives the symmetric part of a vector field's Jacobian.

    Each entry off the diagonal stands once, times √2, which keeps the Frobenius norm.
    """
    taps = []
    for target, (a, b) in enumerate(itertools.combinations_with_replacement(range(len(spacing)), 2)):
        if a == b:
            taps += _forward_difference(target, a, a, spacing, 1)
        else:
            taps += _forward_difference(target, a, b, spacing, math.sqrt(0.5))
            taps += _forward_difference(target, b, a, spacing, math.sqrt(0.5))
    return Stencil(domain, taps)


def regularising(
    regulariser: Regulariser, domain: Domain, image: Variable, present: Array | None = None
) -> tuple[list[Variable], list[Term]]:
    """Return the regulariser's variables, of which `image` is the first, and its terms.

    TGV's second variable is the field of slopes, and its second term their bending. Only `present` pixels have edges.
    """
    weight, spacing, ratio = regulariser
    domain = domain.on(device_of(image.start))
    differences = gradient(domain, spacing)
    has_edge = differences.defined(None if present is None else present[None])
    if ratio is None:
        return [image], [Term(Norm(weight), {0: differences}, has_edge, weight)]

    bending = symmetrised_gradient(domain, spacing)
    has_bend = bending.defined(has_edge)
    here = (0,) * len(spacing)
    negation = Stencil(domain, (Tap(axis, axis, here, -1) for axis in range(len(spacing))))
    # A plane is its own answer, so it starts with its own slopes. All else starts faster with none.
    slopes: Array = differences(image.start) * has_edge[:, None]
    if not np.allclose(bending(slopes) * has_bend[:, None], 0, atol=FLAT_WITHIN):
        slopes[:] = 0
    first_order = Term(Norm(weight), {0: differences, 1: negation}, has_edge, weight)
    second_order = Term(Norm(weight * ratio), {1: bending}, has_bend, weight * ratio / 2)
    return [image, Variable(slopes, image.travel / 2)], [first_order, second_order]
