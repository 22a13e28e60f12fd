"""Max-flow's waves, the tiles of TRW-S, and how soon each labelling solver can be cancelled."""

import itertools

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow

from pdvision.progress import silent
from pdvision.solvers import mrf
from pdvision.solvers.clustering import cluster
from pdvision.solvers.mrf.cuts import maxflow
from pdvision.solvers.mrf.cuts.graph import GraphCut
from pdvision.solvers.mrf.cuts.lifting import Flows, LiftedCut
from pdvision.solvers.mrf.hypergraphs import monotone
from pdvision.solvers.mrf.messages import layout, potts
from pdvision.solvers.mrf.messages.grid import GridMessages
from support import neighbours

LINEAR, POTTS = mrf.Pairwise.truncated_linear(), mrf.Pairwise.truncated_linear(1)


def grid_edges(space):
    _, first, second = neighbours(space)
    return np.stack([first, second], 1).astype(np.uint32)


def scipys_minimum(costs, edges, weight):
    pixels = np.arange(costs[0].size)
    source, sink = np.full_like(pixels, len(pixels)), np.full_like(pixels, len(pixels) + 1)
    arcs = np.r_[edges[:, 0], edges[:, 1], source, pixels], np.r_[edges[:, 1], edges[:, 0], pixels, sink]
    capacities = np.r_[np.full(2 * len(edges), weight), costs.ravel()].astype(np.int32)
    graph = coo_array((capacities, arcs), (len(pixels) + 2,) * 2).tocsr()
    return maximum_flow(graph, len(pixels), len(pixels) + 1).flow_value


@pytest.mark.parametrize("space", [(50, 60), (12, 14, 16)])
@pytest.mark.parametrize("weight", [25, 40, 200])
def test_waves_keep_the_cut_exact(space, weight, random, monkeypatch):
    monkeypatch.setattr(maxflow, "_LEAST_STEPS", 1)
    monkeypatch.setattr(maxflow, "_STEPS_PER_NODE", 1)
    costs, edges = random.integers(100, size=(2, *space)), grid_edges(space)
    on_grid = mrf.solve(mrf.Lattice(costs, (weight,) * len(space), None, LINEAR), tolerance=0)
    listed = mrf.Graph(costs.reshape(2, -1), edges, np.full(len(edges), float(weight)), LINEAR).solve(0)
    assert max(on_grid.iterations, listed.iterations) > 1  # The waves come before the second.
    minimum = scipys_minimum(costs, edges, weight)
    for result in (on_grid, listed):
        assert result.energy == minimum
        assert result.lower_bound == pytest.approx(minimum, 1e-9)


def test_waves_gather_the_excess_that_smoothing_spreads_over_all_nodes(random):
    edges = grid_edges((100, 100))
    cut = GraphCut(random.random((2, 10_000)), edges, np.full(len(edges), 2.0), silent)
    total = cut.network.excess.sum()
    assert np.count_nonzero(cut.network.excess) == 10_000
    cut.send_waves(silent)
    assert np.count_nonzero(cut.network.excess) < 100
    assert cut.network.excess.sum() == pytest.approx(total)
    assert cut.network.residual.min() >= 0


def test_long_augmenting_paths_count_towards_the_next_chance_to_cancel():
    """One source at the end of a long corridor feeds many sinks, each by a path of its own."""
    corridor, sinks = 20_000, 1000
    costs = np.zeros((2, 1, corridor + sinks))
    costs[0, 0, 0], costs[1, 0, corridor:] = sinks, 1
    lattice = mrf.Lattice(costs, (sinks, sinks), None, LINEAR)
    cut, unfed = LiftedCut(lattice, Flows.none(lattice), silent), []

    def count_unfed(_):
        unfed.append(np.count_nonzero(cut.network.excess < 0))

    cut.iterate(count_unfed)
    count_unfed(0)
    assert 0 < -np.diff(unfed).min() <= maxflow._STEPS_PER_CHUNK / corridor + 1


def test_a_pass_over_a_graph_can_be_cancelled_in_its_middle(random, monkeypatch):
    edges, costs = grid_edges((12, 12)), random.random((4, 144))
    for pairwise, module, chunk in ((POTTS, potts, "_VALUES_PER_CHUNK"), (LINEAR, monotone, "_COSTS_PER_CHUNK")):
        graph, calls = mrf.Graph(costs, edges, np.full(len(edges), 0.3), pairwise), []
        whole = graph.solve(0, 5)
        monkeypatch.setattr(module, chunk, 300)
        chunked = graph.solve(0, 5, progress=calls.append)
        assert len(calls) > 10 * 2 * chunked.iterations
        assert np.array_equal(chunked.labels, whole.labels)
        assert chunked.lower_bound == pytest.approx(whole.lower_bound, 1e-12)


class CancelledError(Exception):
    pass


def cancel_at(call):
    calls = itertools.count()

    def progress(_):
        if next(calls) == call:
            raise CancelledError

    return progress


@pytest.mark.parametrize("kind", ["cut", "linear", "potts", "regions", "cluster"])
def test_each_iteration_can_be_cancelled(kind, random):
    costs, points = random.random((2 if kind == "cut" else 4, 20, 20)), random.random((60, 2))
    regions = np.indices((20, 20))[0] if kind == "regions" else None

    def solve(progress):
        if kind == "cluster":
            return cluster(points, 0.1, 0, 30, progress)
        lattice = mrf.Lattice(costs, (0.5, 0.5), None, LINEAR if kind == "linear" else POTTS, regions, 1)
        return mrf.solve(lattice, tolerance=0, max_iterations=70, progress=progress)

    calls = []
    assert solve(calls.append).iterations < len(calls)
    for call in (0, len(calls) // 2, len(calls) - 1):
        with pytest.raises(CancelledError):
            solve(cancel_at(call))


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(layout, "_TILE_VALUES", 1)
    monkeypatch.setattr(layout, "_LEAST_TILE_SIDE", 3)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("shape", [(2, 1), (7, 20), (6, 3, 10)])
def test_a_schedule_visits_each_node_once_in_the_order_that_it_states(shape):
    schedule, nodes = layout.Schedule(shape, 4), np.arange(np.prod(shape)).reshape(shape)
    batches = [(phase, batch) for phase, in_phase in enumerate(schedule.phases) for batch in in_phase]
    visits = np.concatenate([batch for _, batch in batches])
    assert sorted(visits) == list(nodes.ravel())
    time = np.argsort(visits)
    phase_of = np.concatenate([np.full(len(batch), phase) for phase, batch in batches])[time]
    batch_of = np.concatenate([np.full(len(batch), number) for number, (_, batch) in enumerate(batches)])[time]
    for link in range(2 * len(shape)):
        neighbour = np.roll(nodes, -1 if link % 2 else 1, link // 2).ravel()
        linked = schedule.orders[:, link] != 0
        assert np.array_equal(schedule.orders[linked, link], np.sign(time[neighbour] - time)[linked])
        assert ((phase_of != phase_of[neighbour]) | (batch_of == batch_of[neighbour]))[linked].all()


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("space", [(110, 20), (9, 130), (100, 7, 8)])
def test_messages_in_tiles_reach_the_minimum_cut(space, random):
    """With two labels the relaxation is tight, so the bound must rise to the cut's energy and no further."""
    costs = random.integers(100, size=(2, *space))
    minimum = scipys_minimum(costs, grid_edges(space), 10)
    lattice = mrf.Lattice(costs, (10,) * len(space), None, POTTS)
    messages = GridMessages(lattice, np.float32, lattice.first_guess()[1], silent)
    assert minimum - 0.5 < lattice.floor + messages.iterate(150) <= minimum

    # The same messages, as flows, leave a cut nearly nothing to do.
    flows = np.stack([np.diff(messages.messages(axis), axis=0) for axis in range(len(space))])
    from_flows, from_nothing = (
        minimum - lattice.floor - LiftedCut(lattice, start, silent).bound()
        for start in (Flows(flows, messages.scale), Flows.none(lattice))
    )
    assert 0 <= from_flows < from_nothing / 5
