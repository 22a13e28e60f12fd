"""One solver for min G(x) + F(Kx), on any device.

Every array is (components, channels, pixels), where the pixels are those of one `Domain`.
"""

from pdvision.solvers.primal_dual.cpu import HOST
from pdvision.solvers.primal_dual.domains import Domain
from pdvision.solvers.primal_dual.functions import Function, Interval, Norm, Poisson, SquaredDistance
from pdvision.solvers.primal_dual.operators import Operator, Stencil, Tap, convolution
from pdvision.solvers.primal_dual.problem import Array, Problem, Term, Variable
from pdvision.solvers.primal_dual.solver import Solution, compile_kernels, converge, precision_for, solve

__all__ = [
    "HOST",
    "Array",
    "Domain",
    "Function",
    "Interval",
    "Norm",
    "Operator",
    "Poisson",
    "Problem",
    "Solution",
    "SquaredDistance",
    "Stencil",
    "Tap",
    "Term",
    "Variable",
    "compile_kernels",
    "converge",
    "convolution",
    "precision_for",
    "solve",
]
