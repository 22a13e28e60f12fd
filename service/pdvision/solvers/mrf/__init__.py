"""Cuts and MRF labellings with a proven bound: on grids, and by dual decomposition on any hypergraph."""

from pdvision.solvers.mrf.grids import compile_kernels, solve
from pdvision.solvers.mrf.lattice import Lattice
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.mrf.search import Labelling

__all__ = ["Labelling", "Lattice", "Pairwise", "compile_kernels", "solve"]
