"""Chooses the iteration that suits a TGV problem, and runs it until the gap proves the tolerance."""

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import blocks
from pdvision.devices import CPU, Device, DeviceArray, Gpu
from pdvision.progress import Progress, silent
from pdvision.solvers import primal_dual
from pdvision.solvers.restoration.regularisers import DEFAULT_RATIO, FLAT_WITHIN, Regulariser
from pdvision.solvers.tgv.grid import ImageIteration
from pdvision.solvers.tgv.problem import tgv_problem

_SHORTEST_ROW = 8  # Shorter ones would leave the vectors mostly empty.


def _is_plane(image: NDArray[np.floating], present: NDArray[np.bool_] | None) -> bool:
    """Return whether the present pixels of an image have no second differences. A photo is told by its first rows."""
    for block in blocks(image):
        rows = slice(block.start, block.stop + 2)
        values = image[rows] if present is None else np.where(present[rows, :, None], image[rows], np.nan)
        for first_axis, second_axis in ((0, 0), (0, 1), (1, 1)):
            if (np.abs(np.diff(np.diff(values, axis=first_axis), axis=second_axis)) > FLAT_WITHIN).any():
                return False
    return True


def solve(
    image: DeviceArray,
    regulariser: Regulariser,
    present: DeviceArray | None = None,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    device: Device = CPU,
    progress: Progress = silent,
) -> primal_dual.Solution:
    """Smooth a (*space, channels) image in float64, whose range is about 1. Only `present` pixels have edges.

    `tolerance` is the gap's share of the energy. The solution's first array is the image, as (1, channels, pixels).
    """
    suits_the_kernels = not isinstance(device, Gpu) and image.ndim == 3 and image.shape[1] >= _SHORTEST_ROW
    # The general solver starts a plane at its own slopes, in float64, and so needs no iteration.
    if not suits_the_kernels or _is_plane(image, present):
        return primal_dual.solve(tgv_problem(image, regulariser, present), tolerance, max_iterations, device, progress)
    iteration = ImageIteration(image, regulariser, present, primal_dual.precision_for(tolerance), progress)
    return primal_dual.converge(iteration, tolerance, max_iterations, progress)


def compile_kernels() -> None:
    """Run every kernel on a small image, in both precisions."""
    primal_dual.compile_kernels()
    image = np.eye(_SHORTEST_ROW)[..., None]
    for dtype in (np.float32, np.float64):
        iteration = ImageIteration(image, Regulariser(1, (1, 1), DEFAULT_RATIO), None, dtype, silent)
        primal_dual.converge(iteration, None, 1, silent)
