"""The regulariser alone, with the known pixels fixed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import blocks
from pdvision.solvers.primal_dual import Array, Domain, Interval, Problem, Variable
from pdvision.solvers.primal_dual.functions import lengths
from pdvision.solvers.restoration.holes import Holes, Mask
from pdvision.solvers.restoration.regularisers import Regulariser, gradient, regularising


def inpainting_problem(holes: Holes, start: Array, regulariser: Regulariser) -> Problem:
    """The known values lie from 0 to 1. Clipping to that range lowers TV, which makes every dual feasible."""
    is_tv, free = regulariser.ratio is None, holes.unknown[None]
    image = Variable(start.clip(0, 1), 0.03, Interval(0, 1), free) if is_tv else Variable(start, 0.015, free=free)
    variables, terms = regularising(regulariser, holes.domain, image)
    return Problem(variables, terms, (lambda primal, dual: dual) if is_tv else None)


def variation_outside(
    image: NDArray[Any], region: Mask, holes: Mask, absent: Mask | None, regulariser: Regulariser
) -> float:
    """What the whole image's TV has beyond that of the `region` around its holes. No filling changes it."""
    if region.all():
        return 0.0
    total, present = 0.0, ~holes if absent is None else ~(holes | absent)
    for part in blocks(image):
        rows = slice(part.start, part.stop + 1)
        domain, own = Domain(present[rows].shape), present[part].size
        steps, known = gradient(domain, regulariser.spacing), present[rows].reshape(1, -1)
        differences = (
            steps(np.where(known, domain.take(image[rows]), 0).astype(float)[None]) * steps.defined(known)[:, None]
        )
        near = differences * steps.defined(region[rows].reshape(1, -1))[:, None]
        total += float((lengths(differences) - lengths(near))[:own].sum())
    return regulariser.weight * total
