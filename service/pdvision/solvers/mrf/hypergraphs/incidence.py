"""Which slots each variable has."""

from typing import Any, NamedTuple

import numpy as np

from pdvision.solvers.mrf.hypergraphs.factors import Factors


class Incidence(NamedTuple):
    first: Any  # where each variable's entries of `slots` start, and the end
    slots: Any
    clique: Any  # of each slot

    @classmethod
    def of(cls, factors: Factors, variables: int) -> "Incidence":
        first = np.concatenate([[0], np.cumsum(np.bincount(factors.nodes, minlength=variables))])
        clique = np.repeat(np.arange(len(factors.kind)), np.diff(factors.first_slot))
        return cls(first, np.argsort(factors.nodes, kind="stable"), clique)
