"""Cuts and MRF labellings with a proven bound: on grids, and by dual decomposition on any hypergraph."""

from pdvision.solvers.mrf import graphs, grids
from pdvision.solvers.mrf.graphs import Graph
from pdvision.solvers.mrf.grids import solve
from pdvision.solvers.mrf.lattice import Lattice
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.mrf.search import Labelling

WARM_UPS = (*grids.WARM_UPS, graphs.compile_kernels)
__all__ = ["WARM_UPS", "Graph", "Labelling", "Lattice", "Pairwise", "solve"]
