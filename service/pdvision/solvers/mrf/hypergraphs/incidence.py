"""Which slots of which cliques each variable fills."""

from typing import Any, NamedTuple

import numpy as np

from pdvision.solvers.jit import inlined
from pdvision.solvers.mrf.hypergraphs.factors import Factors


class Incidence(NamedTuple):
    """The slots of `Factors`, sorted by their variable."""

    first: Any  # where each variable's entries of `slots` start, and the end
    slots: Any
    clique: Any  # of each slot

    @classmethod
    def of(cls, factors: Factors, variables: int) -> "Incidence":
        """Return the incidence of those factors on so many variables."""
        first = np.concatenate([[0], np.cumsum(np.bincount(factors.nodes, minlength=variables))])
        clique = np.repeat(np.arange(len(factors.kind)), np.diff(factors.first_slot))
        return cls(first, np.argsort(factors.nodes, kind="stable"), clique)


@inlined
def places_of(incidence: Incidence, node: int) -> range:
    """Return where in `incidence.slots` a variable's slots are."""
    return range(incidence.first[node], incidence.first[node + 1])
