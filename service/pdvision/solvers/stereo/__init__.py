"""Matching costs, the CRF's sweeps, and the finishing that all stereo methods share."""

import numpy as np

from pdvision.solvers.stereo.checks import PairCheck
from pdvision.solvers.stereo.cuda.pipeline import gpu_memory
from pdvision.solvers.stereo.cues import gathered_cues
from pdvision.solvers.stereo.finishing import Finished, fill
from pdvision.solvers.stereo.methods import Match, Pair
from pdvision.solvers.stereo.ncc import correlation, gradient_weights
from pdvision.solvers.stereo.patches import patch_matches
from pdvision.solvers.stereo.ranging import disparity_range
from pdvision.solvers.stereo.sweeps import sweep, sweep_memory
from pdvision.solvers.stereo.views import Estimate, halved, standardised_pair

__all__ = [
    "Finished",
    "Match",
    "Pair",
    "PairCheck",
    "compile_kernels",
    "disparity_range",
    "gpu_memory",
    "halved",
    "standardised_pair",
    "sweep_memory",
]


def compile_kernels() -> None:
    """Compile the CPU's kernels, on a small pair."""
    view = np.random.default_rng(0).random((1, 40, 40), np.float32)
    labels = sweep(correlation(view, view, range(4)), gradient_weights(view), np.ones((2, 2), np.float32)).labels
    estimate = Estimate(labels, labels)
    features = {"descriptors": view, "edge_weights": view.repeat(2, 0)}
    gathered_cues(view, [features, features], estimate, estimate, fill(estimate, estimate))
    patch_matches(view[0], view[0])
