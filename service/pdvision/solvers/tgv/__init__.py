"""Smoothing by total generalised variation (Bredies, Kunisch and Pock 2010), with a proof.

It minimises ½ |x − f|² + weight · (|∇x − v| + ratio · |Ev|) over the image x and its slopes v, where E is the
symmetrised gradient. The duals of the two norms are the flow p and the moment q.

The slopes are free, so a dual gives a bound only if p = Eᵀq. The iterate's q makes that p too long at a few pixels, and
to scale all of it down would cost most of the bound. So a few steps first repair q where it is needed.
"""

from pdvision.solvers.tgv.solver import compile_kernels, solve

__all__ = ["compile_kernels", "solve"]
