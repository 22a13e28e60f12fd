"""Many chains of one length, minimised exactly, with a chain in each lane of a vector."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import kernel
from pdvision.solvers.mrf.messages.lanes import add_edge, cheapest, distance_transform
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.simd import LANES, aligned_zeros, load, minimum, splat, store, whole_vectors


@kernel
def _viterbi(costs: Any, weights: Any, pairwise: Pairwise, beliefs: Any, labels: Any) -> None:
    count, length, width = costs.shape
    block = count * LANES
    for lane in range(0, width, LANES):
        sent, least, ceiling = length * block, splat(0, costs), splat(0, costs)
        for place in range(length):
            lowest = splat(np.inf, costs)
            for label in range(count):
                belief = load(costs, (label * length + place) * width + lane)
                if place:
                    belief = belief + (minimum(load(beliefs, sent + label * LANES), ceiling) - least)
                store(beliefs, place * block + label * LANES, belief)
                store(beliefs, length * block + label * LANES, belief)
                lowest = minimum(lowest, belief)
            weight = load(weights, place * width + lane)
            sent, least, ceiling = distance_transform(beliefs, length * block, count, lowest, pairwise, 1, weight)
        for place in range(length - 1, -1, -1):
            if place + 1 < length:
                at = place * width + lane
                add_edge(beliefs, place * block, count, pairwise, 1, load(weights, at), load(labels, at + width))
            store(labels, place * width + lane, cheapest(beliefs, place * block, count))


def minimise_chains(costs: NDArray[Any], weights: NDArray[Any], pairwise: Pairwise) -> NDArray[np.int32]:
    """`costs` is (labels, length, chains). `weights[i, c]` weighs the edge from place i to the next."""
    count, length, chains = costs.shape
    if spare := whole_vectors(chains) - chains:
        costs, weights = np.pad(costs, ((0, 0), (0, 0), (0, spare))), np.pad(weights, ((0, 0), (0, spare)))
    costs, weights = (np.ascontiguousarray(values, np.float32) for values in (costs, weights))
    labels, beliefs = np.empty_like(weights), aligned_zeros((length + 2) * count * LANES, np.float32)
    _viterbi(costs, weights, pairwise, beliefs, labels)
    return labels[:, :chains].astype(np.int32)
