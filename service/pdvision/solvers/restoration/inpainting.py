"""Inpainting as a convex problem: the regulariser alone, with the known pixels fixed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import blocks
from pdvision.devices import device_of
from pdvision.progress import Progress
from pdvision.solvers.primal_dual import Array, Domain, Interval, Problem, Variable
from pdvision.solvers.primal_dual.functions import lengths
from pdvision.solvers.restoration.holes import Holes, Mask
from pdvision.solvers.restoration.regularisers import Regulariser, gradient, regularising

# About how far the first filling lies from the answer.
_TV_TRAVEL = 0.03
_TGV_TRAVEL = 0.015


def _already_feasible(primal: list[Array], dual: list[Array], progress: Progress) -> list[Array]:
    return dual


def inpainting_problem(holes: Holes, start: Array, regulariser: Regulariser) -> Problem:
    """Return the problem of filling holes whose known values lie from 0 to 1, on the device where `start` lies.

    Clipping to that range lowers TV, so the problem may demand it, and every dual is then feasible. TGV has no bound.
    """
    free = device_of(start).upload(holes.unknown[None])
    if regulariser.ratio is not None:
        variables, terms = regularising(regulariser, holes.domain, Variable(start, _TGV_TRAVEL, free=free))
        return Problem(variables, terms)
    image = Variable(start.clip(0, 1), _TV_TRAVEL, Interval(0, 1), free)
    variables, terms = regularising(regulariser, holes.domain, image)
    return Problem(variables, terms, _already_feasible)


def variation_outside(
    image: NDArray[Any], region: Mask, holes: Mask, absent: Mask | None, regulariser: Regulariser
) -> float:
    """Return the whole image's TV less that of the `region` around its holes. No filling changes it."""
    if region.all():
        return 0.0
    present = ~holes if absent is None else ~(holes | absent)
    total = 0.0
    for block in blocks(image):
        rows = slice(block.start, block.stop + 1)  # The block's last differences need one more row.
        domain = Domain(present[rows].shape)
        differences = gradient(domain, regulariser.spacing)
        known = present[rows].reshape(1, -1)
        values = np.where(known, domain.take(image[rows]), 0).astype(float)[None]
        steps = differences(values) * differences.defined(known)[:, None]
        steps_in_region = steps * differences.defined(region[rows].reshape(1, -1))[:, None]
        outside = lengths(steps) - lengths(steps_in_region)
        total += float(outside[: present[block].size].sum())
    return regulariser.weight * total
