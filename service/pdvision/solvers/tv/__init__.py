"""Exact solvers for ROF, weighted ROF and TV-l1."""

from pdvision.solvers.tv.guide import guide_weights
from pdvision.solvers.tv.problem import Problem
from pdvision.solvers.tv.solver import DEFAULT_ITERATIONS, Solution, compile_kernels, energy_of, rough_dual, solve

__all__ = [
    "DEFAULT_ITERATIONS",
    "Problem",
    "Solution",
    "compile_kernels",
    "energy_of",
    "guide_weights",
    "rough_dual",
    "solve",
]
