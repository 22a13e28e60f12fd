"""Minimises a `Lattice` by whatever is fastest for its kind."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.devices import CPU, Device
from pdvision.progress import Progress, silent
from pdvision.solvers.mrf.cuts.lifting import Lifting, flows_by_smoothing
from pdvision.solvers.mrf.hypergraphs.cliques import PnPotts, Tables, pack
from pdvision.solvers.mrf.hypergraphs.monotone import Ascent, ascend
from pdvision.solvers.mrf.lattice import Lattice
from pdvision.solvers.mrf.messages.strips import Strips
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.mrf.search import LEAST_FLOAT32_TOLERANCE, PRECISE_SHARE, Labelling, Search

_CHUNK_VALUES = 300_000_000  # A few tenths of a second between two calls of `progress`.
_EXACT_AT_ONCE = 4_000_000  # Up to this many costs, a linear problem's cut takes about as long as 0.1% by messages.
_COARSE_ITERATIONS = 40
_COARSEST_SIDE = 48
_LINEAR_ITERATIONS = 100  # before the cut takes over
_FIRST_EXPANSION = 60  # iterations


def _cut(lattice: Lattice, search: Search, flows: NDArray[Any], scale: float) -> None:
    """Runs to the minimum cut, whatever the tolerance: once the graph is built, the rest is the smaller part."""
    lifting = Lifting(lattice, flows, scale)
    while search.iterations < search.limit:
        search.progress(search.iterations / search.limit)
        search.iterations += 1
        if lifting.iterate():
            break
    labels = lifting.labelling()
    search.offer(labels, lattice.energy(labels))
    search.prove(lifting.bound())


def _expand(lattice: Lattice, search: Search) -> None:
    """For each label in turn, any pixels may switch to it: a cut, as a truncated linear cost is a metric."""
    for label in np.flatnonzero(np.bincount(search.labels)):
        search.progress(search.iterations / search.limit)
        kept = search.labels
        costs = np.stack([lattice.costs[kept, np.arange(len(kept))], lattice.costs[label]])
        to_label, edges = lattice.pairwise.between(kept, label), np.zeros_like(lattice.weights)
        for step, weights, edge in zip(lattice.steps, lattice.weights, edges, strict=True):
            stay, first, second = lattice.pairwise.between(kept[:-step], kept[step:]), to_label[:-step], to_label[step:]
            half = weights[:-step] / 2
            edge[:-step] = half * np.maximum(first + second - stay, 0)
            costs[0, :-step] += half * (stay + first - second)
            costs[0, step:] += half * (stay - first + second)
        move = Lattice(
            costs.reshape(2, *lattice.space),
            (1,) * len(edges),
            edges.reshape(-1, *lattice.space),
            Pairwise.truncated_linear(),
        )
        moved = np.where(solve(move, tolerance=0).labels.ravel(), np.int32(label), kept)
        search.offer(moved, lattice.energy(moved))


def _coarse_to_fine(lattice: Lattice, dtype: DTypeLike, energy: float, iterations: int, progress: Progress) -> Strips:
    half = None
    if max(lattice.space) >= _COARSEST_SIDE and min(lattice.space) > 1:
        half = _coarse_to_fine(lattice.halved(), dtype, energy, iterations * 3 // 2, progress)
        longest = max(_CHUNK_VALUES // half.state.size, 1)
        for done in range(0, iterations, longest):
            progress(0)
            half.iterate(min(longest, iterations - done))
    strips = Strips(lattice, dtype, energy)
    if half:
        strips.start_from(half)
    return strips


def _pass_messages(lattice: Lattice, search: Search, linear: bool) -> Strips:
    precise = search.tolerance < LEAST_FLOAT32_TOLERANCE and not linear
    coarse = min(_COARSE_ITERATIONS, search.limit)
    strips = _coarse_to_fine(lattice, np.float64 if precise else np.float32, search.energy, coarse, search.progress)
    may_expand, next_expansion = not linear and not lattice.pairwise.matrix.size, _FIRST_EXPANSION
    until = search.iterations + _LINEAR_ITERATIONS if linear else math.inf
    for count in search.rounds(10, max(_CHUNK_VALUES // lattice.costs.size, 3), until):
        search.prove(strips.iterate(count))
        labels = strips.labelling()
        search.offer(labels, lattice.energy(labels))
        # Expansions cost dozens of iterations, and a gap that is nearly closed seldom needs as many.
        nearly = search.energy - search.bound < 2 * search.tolerance * search.energy
        if may_expand and search.iterations >= next_expansion * (1.5 if nearly else 1) and not search.converged:
            _expand(lattice, search)
            next_expansion *= 3
    return strips


def _with_regions(lattice: Lattice) -> Ascent:
    regions = np.split(lattice.by_region, np.cumsum(lattice.region_sizes)[:-1])
    groups = [*lattice.pairs(), PnPotts(regions, np.zeros(len(lattice.costs)), lattice.region_weight)]
    return Ascent(np.ascontiguousarray(lattice.costs.T), pack(groups))


def _improve(lattice: Lattice, search: Search, device: Device) -> None:
    (labels, pixels), axes = lattice.costs.shape, len(lattice.space)
    linear = lattice.pairwise.is_linear(labels)
    if lattice.region_weight:
        _with_regions(lattice).run(search)
    elif linear and labels == 2:
        _cut(lattice, search, *flows_by_smoothing(lattice, device))
    elif linear and lattice.costs.size <= _EXACT_AT_ONCE:
        _cut(lattice, search, np.zeros((axes, labels - 1, pixels), np.float32), 1.0)
    else:
        strips = _pass_messages(lattice, search, linear)
        if linear and not search.converged and search.iterations < search.limit:
            flows = np.stack([np.diff(strips.messages(axis), axis=0) for axis in range(axes)])
            scale = strips.scale
            del strips
            _cut(lattice, search, flows, scale)


def solve(
    lattice: Lattice,
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    start: NDArray[np.int32] | None = None,
    device: Device = CPU,
    progress: Progress = silent,
) -> Labelling:
    """Caps the lattice's costs. `start` is a flat labelling that the result is no worse than.

    `device` finds the starting flow of a cut.
    """
    search = Search(*lattice.first_guess(), lattice.floor, tolerance, max_iterations, progress)
    if start is not None:
        search.offer(start, lattice.energy(start))
    while not search.converged and search.iterations < search.limit:
        ceiling = search.energy
        lattice.cap(ceiling)
        _improve(lattice, search, device)
        if search.energy > PRECISE_SHARE * ceiling:
            break
        search.bound = max(search.bound - 1e-13 * ceiling, 0)
    search.labels = search.labels.reshape(lattice.space)
    return search.result()


def _solve_small(labels: int, regions: NDArray[Any] | None = None) -> None:
    costs = np.random.default_rng(0).random((labels, 6, 6))
    solve(Lattice(costs, (0.3, 0.3), None, Pairwise.truncated_linear(1), regions, 1))


def compile_cliques() -> None:
    _solve_small(3, np.indices((6, 6))[0])
    unequal = Tables([[0, 1], [1, 2], [0, 2]], [[[np.inf, 0], [0, np.inf]]])
    ascend(np.zeros((3, 2)), pack([unequal]), None, None, silent)


def compile_messages() -> None:
    _solve_small(3)


def compile_cuts() -> None:
    _solve_small(2)


WARM_UPS = (compile_cliques, compile_messages, compile_cuts)
