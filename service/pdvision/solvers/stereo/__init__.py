"""Matching costs, the CRF's sweeps, and the finishing that all stereo methods share."""

import numpy as np

from pdvision.solvers.stereo.checks import pair_warnings
from pdvision.solvers.stereo.cuda.pipeline import gpu_memory
from pdvision.solvers.stereo.cues import gathered_cues
from pdvision.solvers.stereo.finishing import Finished, fill
from pdvision.solvers.stereo.methods import Pair
from pdvision.solvers.stereo.ncc import correlation, gradient_weights
from pdvision.solvers.stereo.ranging import disparity_range
from pdvision.solvers.stereo.subpixel import with_measured_fractions
from pdvision.solvers.stereo.sweeps import sweep, sweep_memory
from pdvision.solvers.stereo.views import Estimate, halved, standardised_pair

__all__ = [
    "Finished",
    "Pair",
    "compile_kernels",
    "disparity_range",
    "gpu_memory",
    "halved",
    "pair_warnings",
    "standardised_pair",
    "sweep_memory",
    "with_measured_fractions",
]


def compile_kernels() -> None:
    view = np.random.default_rng(0).random((1, 40, 40), np.float32)
    labels = sweep(correlation(view, view, range(4)), gradient_weights(view), np.ones((2, 2), np.float32)).labels
    estimate, described = Estimate(labels, labels), {"descriptors": view, "edge_weights": view.repeat(2, 0)}
    gathered_cues(view, [described, described], estimate, estimate, fill(estimate, estimate))
    pair_warnings(view, view, range(4))
    with_measured_fractions((view, view), labels, labels < 0)
