"""Exact solvers for ROF, weighted ROF and TV-l1."""

from pdvision.solvers.tv.certificate import default_tolerance
from pdvision.solvers.tv.guide import guide_weights
from pdvision.solvers.tv.problem import Problem
from pdvision.solvers.tv.solver import (
    DEFAULT_ITERATIONS,
    Solution,
    compile_kernels,
    energy_of,
    gpu_memory,
    rough_dual,
    solve,
    suits_a_gpu,
)

__all__ = [
    "DEFAULT_ITERATIONS",
    "Problem",
    "Solution",
    "compile_kernels",
    "default_tolerance",
    "energy_of",
    "gpu_memory",
    "guide_weights",
    "rough_dual",
    "solve",
    "suits_a_gpu",
]
