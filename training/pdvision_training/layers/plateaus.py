"""Finds the plateaus of an anisotropic ROF solution exactly, by minimum cuts (Hochbaum, 2001).

Each region of the image is tried as one plateau at its mean. The pixels' excess over that mean flows along the edges,
each of which carries at most its weight. If all excess finds room, the region is a plateau. Otherwise the minimum cut
parts the pixels that end above the mean from the others, and each part is tried again with the flow that it has.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import allocating
from pdvision.solvers.mrf.cuts.network import SINK, SOURCE, Network
from pdvision.solvers.mrf.cuts.trees import Trees, grow_and_augment, plant
from pdvision.solvers.mrf.cuts.waves import send_wave

_STEPS_PER_NODE = 4  # Of the search trees, before the first waves.
_WAVE_PAIRS = 4


class Plateaus(NamedTuple):
    """The shape of a solution. Its values follow from this and from the problem."""

    labels: NDArray[np.int64]  # (*space): the flat index of one pixel of each pixel's plateau
    slopes: NDArray[np.int8]  # (axes, *space): the sign of the step to the next pixel


@allocating
def _centre_regions(network: Network, is_seed: Any, labels: Any, levels: Any) -> None:
    """Label each region that holds a seed, and move the mean of its excess to its level. The others are finished."""
    is_reached = np.zeros(len(labels), np.bool_)
    members = np.empty(len(labels), np.int64)
    for seed in np.flatnonzero(is_seed):
        if is_reached[seed]:
            continue
        is_reached[seed] = True
        members[0] = seed
        size = 1
        visited = 0
        total = 0.0
        while visited < size:
            node = members[visited]
            visited += 1
            total += network.excess[node]
            for arc in range(len(network.steps)):
                other = node + network.steps[arc]
                if not is_reached[other] and network.residual[arc, node] + network.residual[arc ^ 1, other] > 0:
                    is_reached[other] = True
                    members[size] = other
                    size += 1
        for node in members[:size]:
            labels[node] = seed
            levels[node] += total / size
            network.excess[node] -= total / size
    for node in range(len(labels)):
        if not is_reached[node]:
            network.excess[node] = 0  # What is left is rounding.


@allocating
def _remove_cut(network: Network, sides: Any, slopes: Any) -> Any:
    """Take the edges that leave the source's side out of the network, and return which pixels they joined."""
    is_beside_cut = np.zeros(len(sides), np.bool_)
    for node in range(len(sides)):
        if sides[node] != SOURCE:
            continue
        for arc in range(len(network.steps)):
            other = node + network.steps[arc]
            if sides[other] != SOURCE and network.residual[arc ^ 1, other] > 0:
                network.residual[arc ^ 1, other] = 0
                slopes[arc // 2, min(node, other)] = -1 if node < other else 1
                is_beside_cut[node] = is_beside_cut[other] = True
    return is_beside_cut


def _maximise_flow(network: Network, trees: Trees) -> None:
    steps = _STEPS_PER_NODE * len(network.excess)
    plant(network, trees)
    while not grow_and_augment(network, trees, steps):
        for side in (SOURCE, SINK) * _WAVE_PAIRS:
            send_wave(network, side, trees.orphans, trees.queue, lambda _: None)
        plant(network, trees)
        steps *= 2


def find_plateaus(image: NDArray[np.float64], weights: NDArray[np.float64]) -> Plateaus:
    """Return the plateaus for one channel. `weights` is (axes, *space), and 0 on the edges that leave the image."""
    strides = [math.prod(image.shape[axis + 1 :]) for axis in range(image.ndim)]
    margin = strides[0]  # A grid network needs so many unconnected nodes at each end.
    pixels = slice(margin, margin + image.size)
    network = Network.of_grid(image.size + 2 * margin, np.outer(strides, (1, -1)).ravel())
    network.excess[pixels] = image.ravel()
    for axis, stride in enumerate(strides):
        network.residual[2 * axis, pixels] = weights[axis].ravel()
        network.residual[2 * axis + 1, stride:] = network.residual[2 * axis, :-stride]

    trees = Trees.for_network(network)
    labels = np.zeros(len(network.excess), np.int64)
    levels = np.zeros(len(labels))
    slopes = np.zeros((image.ndim, len(labels)), np.int8)
    is_seed = np.zeros(len(labels), bool)
    is_seed[pixels] = True
    while is_seed.any():
        _centre_regions(network, is_seed, labels, levels)
        _maximise_flow(network, trees)
        is_seed = _remove_cut(network, trees.side, slopes)

    # No cut crosses an edge without weight, but the gradient of that weight needs its slope too.
    solution = levels[pixels].reshape(image.shape)
    steps = np.stack([np.diff(solution, axis=axis, append=solution.take([-1], axis)) for axis in range(image.ndim)])
    all_slopes = np.where(weights > 0, slopes[:, pixels].reshape(weights.shape), np.sign(steps))
    return Plateaus(labels[pixels].reshape(image.shape) - margin, all_slopes.astype(np.int8))
