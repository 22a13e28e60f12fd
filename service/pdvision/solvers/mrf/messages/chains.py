"""Many chains of one length, minimised exactly by Viterbi's algorithm, with a chain in each lane of a vector."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.mrf.messages.lanes import add_edge, cheapest, distance_transform
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.simd import LANES, aligned_zeros, load, minimum, splat, store, whole_vectors

_SCRATCH_PLACES = 2  # After the chain's beliefs, for `distance_transform`.


@inlined
def _pass_forwards(costs: Any, weights: Any, pairwise: Pairwise, chain: int, beliefs: Any) -> None:
    """Find what each label costs at each place, with the best labels before it."""
    count, length, chains = costs.shape
    size = count * LANES
    scratch = message = length * size
    least = ceiling = splat(0, costs)
    for place in range(length):
        lowest = splat(np.inf, costs)
        for label in range(count):
            belief = load(costs, (label * length + place) * chains + chain)
            if place:
                belief = belief + (minimum(load(beliefs, message + label * LANES), ceiling) - least)
            store(beliefs, place * size + label * LANES, belief)
            store(beliefs, scratch + label * LANES, belief)
            lowest = minimum(lowest, belief)
        weight = load(weights, place * chains + chain)
        message, least, ceiling = distance_transform(beliefs, scratch, count, lowest, pairwise, 1, weight)


@kernel
def _viterbi(costs: Any, weights: Any, pairwise: Pairwise, beliefs: Any, labels: Any) -> None:
    count, length, chains = costs.shape
    for chain in range(0, chains, LANES):
        _pass_forwards(costs, weights, pairwise, chain, beliefs)
        for place in range(length - 1, -1, -1):
            start = place * count * LANES
            at = place * chains + chain
            if place + 1 < length:
                add_edge(beliefs, start, count, pairwise, 1, load(weights, at), load(labels, at + chains))
            store(labels, at, cheapest(beliefs, start, count))


def minimise_chains(costs: NDArray[Any], weights: NDArray[Any], pairwise: Pairwise) -> NDArray[np.int32]:
    """Return the best labels (length, chains) for `costs` (labels, length, chains).

    `weights[i, c]` weighs the edge from place i of chain c to the next.
    """
    count, length, chains = costs.shape
    spare = whole_vectors(chains) - chains
    if spare:
        costs = np.pad(costs, ((0, 0), (0, 0), (0, spare)))
        weights = np.pad(weights, ((0, 0), (0, spare)))
    costs = np.ascontiguousarray(costs, np.float32)
    weights = np.ascontiguousarray(weights, np.float32)
    labels = np.empty_like(weights)
    beliefs = aligned_zeros((length + _SCRATCH_PLACES) * count * LANES, np.float32)
    _viterbi(costs, weights, pairwise, beliefs, labels)
    return labels[:, :chains].astype(np.int32)
