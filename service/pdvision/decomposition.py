"""MRF inference on any hypergraph by dual decomposition, with your own slaves if you like. This module is public."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pdvision.progress import silent
from pdvision.solvers.mrf.hypergraphs.cliques import Cliques, Pairs, Patterns, PnPotts, Tables, check_fit, pack
from pdvision.solvers.mrf.hypergraphs.forest import Forest, Slave
from pdvision.solvers.mrf.hypergraphs.monotone import ascend
from pdvision.solvers.mrf.hypergraphs.subgradient import projected_subgradient
from pdvision.solvers.mrf.search import Labelling

__all__ = ["Forest", "Labelling", "Pairs", "Patterns", "PnPotts", "Slave", "Tables", "minimise"]


def minimise(
    unary: ArrayLike,
    parts: Sequence[Cliques | Slave],
    *,
    scheme: Literal["auto", "monotone", "subgradient"] = "auto",
    tolerance: float | None = None,
    max_iterations: int | None = None,
) -> Labelling:
    """Minimise Σ unary[p, x_p] plus the energy of `parts`, which are groups of cliques or slaves.

    `auto` is the monotone scheme unless a slave is your own. `tolerance` is the wanted gap, as a share of
    the energy above the sum of each term's least cost; the default is 0.001. Bad input raises `ValueError`.
    """
    costs = np.array(unary, np.float64, order="C")
    if costs.ndim != 2 or not costs.size or not np.isfinite(costs.min(1)).all():
        raise ValueError("unary must be (variables, labels), without NaN, and with a finite least cost in each row.")
    if scheme not in ("auto", "monotone", "subgradient"):
        raise ValueError("scheme must be auto, monotone or subgradient.")
    is_tolerance_valid = tolerance is None or tolerance >= 0
    if not is_tolerance_valid or (max_iterations is not None and max_iterations < 1):
        raise ValueError("tolerance must be 0 or more, and max_iterations 1 or more.")
    loose = [part for part in parts if isinstance(part, Cliques)]
    slaves = [part for part in parts if not isinstance(part, Cliques)]
    groups = loose + [group for slave in slaves if isinstance(slave, Forest) for group in slave.cliques]
    check_fit(groups, costs)
    built_in = all(type(slave) is Forest for slave in slaves)
    if scheme == "monotone" and not built_in:
        raise ValueError("Your own slaves need scheme='subgradient'.")
    if scheme != "subgradient" and built_in:
        return ascend(costs, pack(groups), tolerance, max_iterations, silent)
    if loose:
        slaves.append(Forest.cover(*loose))
    return projected_subgradient(costs, slaves, tolerance, max_iterations, silent)
