"""From the energy to each pixel's class."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import silent
from pdvision.solvers import mrf
from pdvision.solvers.segmentation.energy import BACKGROUND, Energy, build_energy
from pdvision.solvers.segmentation.paths import connected

T = TypeVar("T")


def classify(
    energy: Energy, weight: float, space: tuple[int, ...], label: Callable[[mrf.Lattice], tuple[NDArray[Any], T]]
) -> tuple[NDArray[Any], T]:
    """At the size `space`, with what `label` says of its last run.

    Parts of an object that no stroke of it touches go to another class, if strokes say where it is.
    """

    def labelled() -> tuple[NDArray[Any], T]:
        lattice = mrf.Lattice(energy.costs, (weight, weight), energy.edges, mrf.Pairwise.truncated_linear(1))
        labels, account = label(lattice)
        return labels.reshape(lattice.space), account

    labels, account = labelled()
    objects = energy.classes[labels] != BACKGROUND
    adrift = objects & ~connected(labels, energy.stroked & objects)
    if adrift.any() and (objects & ~adrift).any():
        rows, columns = np.nonzero(adrift)
        alternatives = np.isfinite(energy.costs[:, rows, columns]).sum(0) > 1
        energy.costs[labels[rows, columns][alternatives], rows[alternatives], columns[alternatives]] = np.inf
        labels, account = labelled()
    classes = energy.classes[labels]
    for axis, side in enumerate(space):
        classes = classes.take((2 * np.arange(side) + 1) * classes.shape[axis] // (2 * side), axis)
    return classes, account


def compile_kernels() -> None:
    strokes = np.diag(np.array([1, 0, 0, 2], np.uint8))
    energy = build_energy(np.eye(4)[..., None], strokes, None, lambda photo: photo, silent)
    classify(energy, 1, (4, 4), lambda lattice: (lattice.cheapest, None))
