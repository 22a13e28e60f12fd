"""Minimises a `Lattice` by whatever is fastest for its kind."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.devices import CPU, Device
from pdvision.progress import Progress, silent
from pdvision.solvers.mrf.cuts.expansion import expansion_move
from pdvision.solvers.mrf.cuts.lifting import Flows, LiftedCut
from pdvision.solvers.mrf.hypergraphs.cliques import PnPotts, Tables, pack
from pdvision.solvers.mrf.hypergraphs.monotone import Ascent, ascend
from pdvision.solvers.mrf.lattice import Lattice
from pdvision.solvers.mrf.messages.grid import GridMessages
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.mrf.search import LEAST_FLOAT32_TOLERANCE, Labelling, Search

EXACT_AT_ONCE = 4_000_000  # Up to this many costs, a linear problem's cut takes about as long as 0.1% by messages.
_COARSEST_SIDE = 48
# In iterations of TRW-S:
_COARSE_ITERATIONS = 40  # at half the size, and half as many again at each smaller one
_SHORTEST_ROUND = 10
LINEAR_ITERATIONS = 100  # before the cut takes over
_FIRST_EXPANSION = 60  # and then after three times as many, and so on


def _cut(lattice: Lattice, search: Search, flows: Flows) -> None:
    LiftedCut(lattice, flows, search.progress).solve(search, lattice.energy)


def _expand(lattice: Lattice, search: Search) -> None:
    """Take the best expansion move for each label that is in use."""
    for label in np.flatnonzero(np.bincount(search.labels)).tolist():
        search.report_progress()
        move = expansion_move(lattice, search.labels, label)
        switches = solve(move, tolerance=0, progress=lambda _: search.report_progress()).labels.ravel()
        moved = np.where(switches, np.int32(label), search.labels)
        search.offer(moved, lattice.energy(moved))


def _coarse_to_fine(lattice: Lattice, dtype: DTypeLike, iterations: int, search: Search) -> GridMessages:
    """Return messages that start from those of the same problem at half the size."""
    search.report_progress()
    if max(lattice.space) < _COARSEST_SIDE or min(lattice.space) == 1:
        return GridMessages(lattice, dtype, search.energy, search.progress)
    coarse = _coarse_to_fine(lattice.halved(), dtype, iterations * 3 // 2, search)
    coarse.iterate(iterations)
    messages = GridMessages(lattice, dtype, search.energy, search.progress)
    messages.start_from(coarse)
    return messages


def _is_time_to_expand(search: Search, next_expansion: int) -> bool:
    """Expansions cost dozens of iterations. A gap that is nearly closed seldom needs as many, so it waits longer."""
    if search.converged:
        return False
    if search.gap < 2 * search.tolerance * search.energy:
        return search.iterations >= 1.5 * next_expansion
    return search.iterations >= next_expansion


def _pass_messages(lattice: Lattice, search: Search, is_linear: bool) -> GridMessages:
    """Run TRW-S. For a linear cost it stops early, since a cut can finish exactly."""
    dtype = np.float64 if search.tolerance < LEAST_FLOAT32_TOLERANCE and not is_linear else np.float32
    messages = _coarse_to_fine(lattice, dtype, min(_COARSE_ITERATIONS, search.limit), search)
    may_expand = not is_linear and not lattice.pairwise.matrix.size
    next_expansion = _FIRST_EXPANSION
    until = search.iterations + LINEAR_ITERATIONS if is_linear else math.inf
    for count in search.rounds(_SHORTEST_ROUND, until=until):
        search.prove(messages.iterate(count))
        labels = messages.labelling()
        search.offer(labels, lattice.energy(labels))
        if may_expand and _is_time_to_expand(search, next_expansion):
            _expand(lattice, search)
            next_expansion *= 3
    return messages


def _solve_large_linear(lattice: Lattice, search: Search) -> None:
    """Pass messages and, if they do not prove the tolerance, cut from the flow that they stand for."""
    messages = _pass_messages(lattice, search, is_linear=True)
    if search.is_finished:
        return
    by_axis = [np.diff(messages.messages(axis), axis=0) for axis in range(len(lattice.space))]
    flows = Flows(np.stack(by_axis), messages.scale)
    del messages, by_axis  # The cut needs their memory.
    _cut(lattice, search, flows)


def _solve_with_regions(lattice: Lattice, search: Search) -> None:
    regions = np.split(lattice.by_region, np.cumsum(lattice.region_sizes)[:-1])
    groups = [*lattice.pairs(), PnPotts(regions, np.zeros(len(lattice.costs)), lattice.region_weight)]
    Ascent(np.ascontiguousarray(lattice.costs.T), pack(groups), search.progress).run(search)


def _improve(lattice: Lattice, search: Search, device: Device) -> None:
    labels = len(lattice.costs)
    if lattice.region_weight:
        _solve_with_regions(lattice, search)
    elif not lattice.pairwise.is_linear(labels):
        _pass_messages(lattice, search, is_linear=False)
    elif labels == 2:
        _cut(lattice, search, Flows.by_smoothing(lattice, device, search.progress))
    elif lattice.costs.size <= EXACT_AT_ONCE:
        _cut(lattice, search, Flows.none(lattice))
    else:
        _solve_large_linear(lattice, search)


def solve(
    lattice: Lattice,
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    start: NDArray[np.int32] | None = None,
    device: Device = CPU,
    progress: Progress = silent,
) -> Labelling:
    """Return a labelling of the lattice with a lower bound. This caps the lattice's costs in place.

    `start` is a flat labelling that the result is no worse than. `device` finds the starting flow of a cut.
    """
    labels, energy = lattice.first_guess()
    search = Search(labels, energy, lattice.floor, tolerance, max_iterations, progress)
    if start is not None:
        search.offer(start, lattice.energy(start))
    for cap in search.caps():
        search.report_progress()
        lattice.cap(cap)
        _improve(lattice, search, device)
    search.labels = search.labels.reshape(lattice.space)
    return search.result()


def _solve_small(labels: int, regions: NDArray[Any] | None = None, side: int = 6) -> None:
    for dtype in (np.float32, np.float64):
        costs = np.random.default_rng(0).random((labels, side, side), dtype)
        solve(Lattice(costs, (0.6, 0.6), None, Pairwise.truncated_linear(1), regions, 1))


def compile_cliques() -> None:
    """Compile the kernels of hypergraphs, and of their hard constraints."""
    _solve_small(3, np.indices((6, 6))[0])
    unequal = Tables([[0, 1], [1, 2], [0, 2]], [[[np.inf, 0], [0, np.inf]]])
    ascend(np.zeros((3, 2)), pack([unequal]), None, None, silent)


def compile_messages() -> None:
    """Compile the kernels of TRW-S."""
    _solve_small(3, side=_COARSEST_SIDE)


def compile_cuts() -> None:
    """Compile the kernels of max-flow, with the waves that only a hard problem reaches."""
    _solve_small(2)
    lattice = Lattice(np.zeros((2, 2, 2)), (1, 1), None, Pairwise.truncated_linear())
    LiftedCut(lattice, Flows.none(lattice), silent).send_waves(silent)


WARM_UPS = (compile_cliques, compile_messages, compile_cuts)
