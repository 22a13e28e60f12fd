"""Cuts and MRF labellings with a proven bound: on grids, and by dual decomposition on any hypergraph."""

from pdvision.solvers.mrf.grids import WARM_UPS, solve
from pdvision.solvers.mrf.lattice import Lattice
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.mrf.search import Labelling

__all__ = ["WARM_UPS", "Labelling", "Lattice", "Pairwise", "solve"]
