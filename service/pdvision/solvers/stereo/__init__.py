"""Matching costs, the CRF's sweeps, and the finishing that all stereo methods share."""

import numpy as np

from pdvision.solvers.stereo.checks import pair_warnings
from pdvision.solvers.stereo.cuda.pipeline import gpu_memory
from pdvision.solvers.stereo.finishing import Finished, finish
from pdvision.solvers.stereo.methods import Pair
from pdvision.solvers.stereo.ncc import correlation, gradient_weights
from pdvision.solvers.stereo.sweeps import sweep
from pdvision.solvers.stereo.views import Estimate, standardised_pair

__all__ = ["Finished", "Pair", "compile_kernels", "gpu_memory", "pair_warnings", "standardised_pair"]


def compile_kernels() -> None:
    view = np.random.default_rng(0).random((1, 40, 40), np.float32)
    labels = sweep(correlation(view, view, range(4)), gradient_weights(view), np.ones((2, 2), np.float32)).labels
    finish(Estimate(labels), Estimate(labels))
    pair_warnings(view, view, range(4))
