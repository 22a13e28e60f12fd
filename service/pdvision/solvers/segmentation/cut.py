"""From the energy to each pixel's class."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import silent
from pdvision.solvers import mrf
from pdvision.solvers.segmentation.energy import Energy, build_energy
from pdvision.solvers.segmentation.objects import BACKGROUND
from pdvision.solvers.segmentation.paths import connected

T = TypeVar("T")


def _forbid_stray_parts(energy: Energy, labels: NDArray[Any]) -> bool:
    """Forbid its label to each part of an object that holds none of its anchors. Return whether there was any."""
    is_object = energy.classes[labels] != BACKGROUND
    is_anchor = np.take_along_axis(energy.anchors, labels[None], 0)[0]
    is_stray = is_object & ~connected(labels, is_anchor & is_object)
    if not is_stray.any():
        return False
    has_alternative = np.isfinite(energy.costs).sum(0) > 1
    rows, columns = np.nonzero(is_stray & has_alternative)
    energy.costs[labels[rows, columns], rows, columns] = np.inf
    return True


def _enlarged(classes: NDArray[Any], space: tuple[int, ...]) -> NDArray[Any]:
    """Return for each pixel of `space` the class in which its middle lies."""
    for axis, side in enumerate(space):
        classes = classes.take((2 * np.arange(side) + 1) * classes.shape[axis] // (2 * side), axis)
    return classes


def classify(
    energy: Energy, weight: float, space: tuple[int, ...], minimise: Callable[[mrf.Lattice], tuple[NDArray[Any], T]]
) -> tuple[NDArray[Any], T]:
    """Return each pixel's class at the size `space`, and the report of the last call of `minimise`.

    Parts of an object that neither its strokes nor its box touch go to another class.
    """

    def find_labels() -> tuple[NDArray[Any], T]:
        lattice = mrf.Lattice(energy.costs, (weight, weight), energy.edges, mrf.Pairwise.truncated_linear(1))
        labels, report = minimise(lattice)
        return labels.reshape(lattice.space), report

    labels, report = find_labels()
    if _forbid_stray_parts(energy, labels):
        labels, report = find_labels()
    return _enlarged(energy.classes[labels], space), report


def compile_kernels() -> None:
    """Compile the kernels of the paths, on a tiny photo."""
    strokes = np.diag(np.array([1, 0, 0, 2], np.uint8))
    energy = build_energy(np.eye(4)[..., None], strokes, None, lambda photo: photo, silent)
    classify(energy, 1, (4, 4), lambda lattice: (lattice.cheapest, None))
