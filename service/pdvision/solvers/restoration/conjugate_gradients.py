"""Preconditioned conjugate gradients, for a linear system whose matrix is symmetric and positive definite."""

import math
from collections.abc import Callable

import numpy as np

from pdvision.solvers.primal_dual import Array

_SOLVED_BELOW = 1e-14  # The mean squared residual that float32 leaves.
_TINY = 1e-30


def conjugate_gradients(
    apply: Callable[[Array], Array],
    x: Array,
    residual: Array,
    steps: int,
    precondition: Callable[[Array], Array] | None = None,
) -> Array:
    """Move `x` towards the solution of apply(x) = b, in place, and return it. `residual` is b − apply(x)."""
    direction = np.zeros_like(x)
    last_square = math.inf
    for step in range(steps):
        scaled = residual if precondition is None else precondition(residual)
        square = float(np.vdot(residual, scaled))
        if square < _TINY or (step > 0 and square < _SOLVED_BELOW * x.size):
            break
        direction = scaled + square / last_square * direction
        last_square = square
        applied = apply(direction)
        length = square / max(float(np.vdot(direction, applied)), _TINY)
        x += length * direction
        residual -= length * applied
    return x
