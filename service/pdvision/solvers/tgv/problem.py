"""TGV as a problem for the general primal-dual solver, which takes volumes and runs on any device."""

from dataclasses import replace

import numpy as np

from pdvision.devices import DeviceArray, namespace_of
from pdvision.progress import Progress
from pdvision.solvers.primal_dual import Array, Domain, Problem, SquaredDistance, Variable
from pdvision.solvers.primal_dual.functions import lengths
from pdvision.solvers.restoration.regularisers import Regulariser, regularising

# About how far the slopes and the image have to move, as tuned on training photos.
SLOPE_TRAVEL = 0.012
_LONGEST_TRAVEL = 0.009
_TRAVEL_PER_WEIGHT = 4  # No pixel moves further.
_REPAIR_STEPS = 12


def image_travel(regulariser: Regulariser) -> float:
    """Return about how far the image has to move, which sets the sizes of the steps."""
    return min(_LONGEST_TRAVEL, _TRAVEL_PER_WEIGHT * regulariser.weight)


def repair_momenta() -> list[float]:
    """Return the momentum after each step of the repair, which is an accelerated projected gradient descent."""
    return [step / (step + 3) for step in range(1, _REPAIR_STEPS + 1)]


def repair_rate(spacing: tuple[float, ...]) -> float:
    """Return the repair's step size: the inverse of a bound on |E|²."""
    return 1 / sum(4 / distance**2 for distance in spacing)


def _shortened(vectors: Array, limit: float) -> Array:
    return vectors * (limit / namespace_of(vectors).maximum(lengths(vectors), limit))


def tgv_problem(image: DeviceArray, regulariser: Regulariser, present: DeviceArray | None) -> Problem:
    """Return the problem of a (*space, channels) image. Only `present` pixels have edges."""
    assert regulariser.ratio is not None
    weight, second_weight = regulariser.weight, regulariser.weight * regulariser.ratio
    domain = Domain(image.shape[:-1])
    data = namespace_of(image).ascontiguousarray(domain.take(image))[None]
    variable = Variable(data, image_travel(regulariser), SquaredDistance(data))
    variables, terms = regularising(regulariser, domain, variable, None if present is None else present.ravel())
    variables[1] = replace(variables[1], travel=SLOPE_TRAVEL)
    bending = terms[1].operators[1]
    rates = terms[1].counts[:, None] * np.float32(repair_rate(regulariser.spacing))

    def feasible(primal: list[Array], dual: list[Array], progress: Progress) -> list[Array]:
        """Return the flow and the moment, after steps that lower the sum of the flow's squared excess lengths."""
        moment = extrapolated = dual[1]
        for momentum in repair_momenta():
            progress(0)
            flow = bending.adjoint(extrapolated)
            excess = flow - _shortened(flow, weight)
            repaired = _shortened(extrapolated - rates * bending(excess), second_weight)
            extrapolated = repaired + momentum * (repaired - moment)
            moment = repaired
        return [bending.adjoint(moment), moment]

    return Problem(variables, terms, feasible)
