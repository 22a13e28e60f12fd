"""`graph_cut` and `mrf` on grids, against brute force and SciPy's max-flow."""

import itertools
from concurrent.futures import Future

import numpy as np
import pytest
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow

import pdvision
from pdvision import threads
from pdvision.solvers.mrf import grids
from support import neighbours, opened, refusal, saved


def energy(labels, costs, edges, matrix, regions=None, region_weight=0):
    """`labels` is (labellings, pixels)."""
    axes, first, second = neighbours(costs.shape[1:])
    total = costs.reshape(len(costs), -1)[labels, np.arange(labels.shape[1])].sum(1)
    total = total + matrix[labels[:, first], labels[:, second]] @ edges.reshape(len(edges), -1)[axes, first]
    for region in np.unique(regions) if regions is not None else ():
        total += region_weight * (np.ptp(labels[:, regions.ravel() == region], 1) > 0)
    return total


def steps(count):
    return np.abs(np.arange(count)[:, None] - np.arange(count))


def noisy_costs(grey, count, random):
    return np.square(
        grey / 255 + 0.1 * random.standard_normal(grey.shape) - np.linspace(0.2, 0.7, count)[:, None, None]
    )


@pytest.mark.parametrize("space", [(3, 3), (1, 8), (8, 1), (2, 2, 2), (1, 1), (1, 4, 2)])
@pytest.mark.parametrize("kind", ["cut", "potts", "linear", "truncated-linear", "matrix", "regions"])
def test_brute_force_agrees(space, kind, random):
    count, optimal = 2 if kind == "cut" else 3, 0
    every = np.array(list(itertools.product(range(count), repeat=np.prod(space))))
    for trial in range(8):
        costs, edges = random.standard_normal((count, *space)), random.random((len(space), *space))
        if trial % 2:
            costs, edges = costs * 1e-3, edges * 1e-3
            costs[0].flat[0], costs[1].flat[-1], edges.flat[1] = np.inf, 1e12, 1e12
            costs[-1].flat[0] = 0
        regions = (
            {"regions": random.integers(3, size=space), "region_weight": edges.flat[0]} if kind == "regions" else {}
        )
        matrix = random.standard_normal((3, 3)) if kind == "matrix" else steps(count)
        matrix = matrix - matrix.min() if trial % 2 else matrix
        options = {"pairwise": {"matrix": matrix, "regions": "potts"}.get(kind, kind)} if kind != "cut" else {}
        if kind not in ("matrix", "linear"):
            matrix = np.minimum(matrix, 1.5 if kind == "truncated-linear" else 1)
        options |= {"truncation": 1.5} if kind == "truncated-linear" else {}
        optimum = energy(every, costs, edges, matrix, **regions).min()
        solve = pdvision.graph_cut if kind == "cut" else pdvision.mrf
        for stop in ({"max_iterations": 1}, {}, {"tolerance": 0, "max_iterations": 200}):
            result = solve(costs, edges, volume=len(space) == 3, **regions, **options, **stop)
            found = energy(result.labels.reshape(1, -1), costs, edges, matrix, **regions)[0]
            assert result.report.energy == pytest.approx(found, 1e-9)
            assert result.report.lower_bound <= optimum + 1e-12 * abs(optimum)
        assert result.report.converged or kind not in ("cut", "linear")
        assert not result.report.converged or found == pytest.approx(optimum, 1e-9)
        optimal += found == pytest.approx(optimum, 1e-9)
    assert optimal >= 7


@pytest.mark.parametrize("space", [(70, 90), (300, 7), (12, 20, 16)])
@pytest.mark.parametrize("strength", [3, 20, 200])
def test_a_cut_has_the_energy_of_scipys_maximum_flow(space, strength, random):
    costs = random.integers(50, size=(2, *space))
    costs[0] += 20 * (np.indices(space).sum(0) % 40 < 20)
    costs[1] += 10
    edges = random.integers(strength, size=(len(space), *space))
    axes, first, second = neighbours(space)
    pixels, between = np.arange(costs[0].size), edges.reshape(len(space), -1)[axes, first]
    source, sink = np.full_like(pixels, len(pixels)), np.full_like(pixels, len(pixels) + 1)
    arcs = np.r_[first, second, source, pixels], np.r_[second, first, pixels, sink]
    graph = coo_array((np.r_[between, between, costs.ravel()].astype(np.int32), arcs), (len(pixels) + 2,) * 2)
    result = pdvision.graph_cut(costs, edges, volume=len(space) == 3)
    found = energy(result.labels.reshape(1, -1), costs, edges, steps(2))[0]
    assert found == result.report.energy == maximum_flow(graph.tocsr(), len(pixels), len(pixels) + 1).flow_value
    assert result.report.converged


def test_linear_costs_equal_the_papers_lifting_to_weighted_rof(random):
    costs, edges = random.random((5, 8, 9)), 0.2 * random.random((2, 8, 9))
    # The offset makes a second crossing of a column too dear, which leaves one label a pixel.
    lifted = np.stack([np.concatenate([costs + 4, costs[:1]]), *(np.broadcast_to(along, (6, 8, 9)) for along in edges)])
    ends = np.zeros((6, 8, 9))
    ends[0], ends[-1] = -100, 100
    labels = (pdvision.wrof(ends, lifted, weight=1, volume=True, tolerance=1e-6).image[1:] < 0).sum(0)
    assert np.array_equal(pdvision.mrf(costs, edges, pairwise="linear").labels, labels)


def test_a_large_linear_problem_goes_by_messages_and_ends_exact(grey, random, monkeypatch):
    costs = noisy_costs(grey, 6, random)
    exact = pdvision.mrf(costs, weight=0.05, pairwise="linear").report
    monkeypatch.setattr(grids, "EXACT_AT_ONCE", 0)
    rough, tight = (
        pdvision.mrf(costs, weight=0.05, pairwise="linear", tolerance=wanted).report for wanted in (None, 0)
    )
    assert rough.lower_bound <= exact.energy <= rough.energy <= exact.energy * 1.001
    assert tight.converged
    assert tight.energy == pytest.approx(exact.energy, 1e-10)


@pytest.mark.parametrize("space", [(100, 150), (520, 12), (5, 300), (6, 70, 9)])
def test_the_grid_kernels_agree_with_the_general_core(space, grey, random):
    costs = noisy_costs(np.resize(grey, (np.prod(space[:-1]), space[-1])), 4, random).reshape(4, *space)
    options = {"weight": 0.01, "pairwise": steps(4) ** 2 + np.tri(4, k=-1), "volume": len(space) == 3}
    grid = pdvision.mrf(costs, **options).report
    general = pdvision.mrf(costs, regions=np.arange(costs[0].size).reshape(space), region_weight=1, **options).report
    assert grid.converged
    assert general.converged
    assert max(grid.lower_bound, general.lower_bound) <= min(grid.energy, general.energy)


def test_threads_do_not_change_the_labels(random, monkeypatch):
    costs = random.random((4, 600, 20))
    together = pdvision.mrf(costs, weight=0.2, max_iterations=20)
    monkeypatch.setattr(threads._pool, "submit", lambda *_: Future())
    alone = pdvision.mrf(costs, weight=0.2, max_iterations=20)
    assert np.array_equal(alone.labels, together.labels)
    assert alone.report.lower_bound == together.report.lower_bound


def test_an_expansion_move_finds_the_best_switch(random):
    costs, edges = random.random((3, 3, 3)), 0.5 * random.random((2, 3, 3))
    start, matrix = np.zeros(9, np.int32), np.minimum(steps(3), 1.5)
    start[random.permutation(9)[:4]] = [1, 1, 2, 2]
    lattice = grids.Lattice(costs, (1, 1), edges, grids.Pairwise.truncated_linear(1.5))
    search = grids.Search(start, lattice.energy(start), 0, None, None, lambda _: None)
    grids._expand(lattice, search)
    for label in range(3):
        moves = np.where(list(itertools.product([False, True], repeat=9)), label, start)
        start = moves[energy(moves, costs, edges, matrix).argmin()]
    assert np.array_equal(search.labels, start)


def test_a_relaxation_that_is_not_tight_is_told(random):
    unwanted = random.integers(3, size=(40, 40)) == np.arange(3)[:, None, None]
    report = pdvision.mrf(10.0 * unwanted).report
    assert report.converged is False
    assert report.iterations < 2000
    assert "stopped closing" in report.warnings[0]


def test_equal_costs_and_no_weight(random):
    report = pdvision.mrf(np.ones((4, 5, 6))).report
    assert (report.energy, report.lower_bound, report.converged) == (30, 30, True)
    costs = random.random((300, 5, 6))
    assert np.array_equal(pdvision.mrf(costs, weight=0).labels, costs.argmin(0))
    assert not pdvision.mrf(costs[:1]).labels.any()


def test_the_network_cuts_nearly_as_well_and_obeys_infinite_costs(grey, random):
    costs = noisy_costs(grey, 2, random)
    costs[0, 50, 50], costs[1, 20:30, 100] = np.inf, np.inf
    exact, network = (pdvision.graph_cut(costs, weight=0.05, method=method) for method in ("solver", "network"))
    assert (network.report.model, network.report.converged) == ("wrof", None)
    assert exact.report.energy <= network.report.energy < 1.02 * exact.report.energy
    assert (network.labels == exact.labels).mean() > 0.95
    finished = pdvision.graph_cut(costs, weight=0.05, method="network", tolerance=0).report
    assert (finished.method, finished.energy) == ("network", pytest.approx(exact.report.energy))


def test_regions_as_ids_colours_or_a_palette(random):
    costs, ids = (
        random.random((3, 6, 8)),
        np.kron(np.arange(12, dtype=np.uint8).reshape(3, 4), np.ones((2, 2), np.uint8)),
    )
    expected = np.kron(costs.reshape(3, 3, 2, 4, 2).sum((2, 4)).argmin(0), np.ones((2, 2)))
    palette = Image.fromarray(ids)
    palette.putpalette([0, 0, 0] * 12)
    for regions in (ids, saved(random.integers(256, size=(12, 3), dtype=np.uint8)[ids]), saved(palette)):
        assert np.array_equal(pdvision.mrf(costs, regions=regions, region_weight=1e12, weight=0).labels, expected)


def test_over_http(client):
    costs = [[[0, "inf", 0.4]], [[1, 0, 0.5]]]
    assert client.post("/v1/graph-cut", json={"costs": costs, "weight": 0.5}).json()["outputs"] == {
        "labels": [[0, 1, 1]]
    }
    for matrix in ("[[0, 9], [0, 0]]", "0,9,0,0"):
        answer = client.post(
            "/v1/mrf", files={"costs": saved(np.array(costs, float), "NPY")}, data={"pairwise": matrix}
        )
        assert opened(answer.content).tolist() == [[1, 1, 0]]


COSTS = np.zeros((2, 3, 4))


@pytest.mark.parametrize(
    ("task", "fields", "code", "field"),
    [
        ("graph_cut", {"costs": np.zeros((3, 4, 2))}, "invalid_shape", "costs"),
        ("graph_cut", {"costs": np.zeros((2, 2, 2, 2))}, "invalid_shape", "costs"),
        ("graph_cut", {"costs": saved(np.zeros((2, 2, 3), np.uint8))}, "invalid_shape", "costs"),
        ("graph_cut", {"costs": COSTS + np.inf}, "infeasible", "costs"),
        ("graph_cut", {"costs": COSTS + np.nan}, "not_finite", "costs"),
        ("graph_cut", {"costs": COSTS - np.inf}, "not_finite", "costs"),
        ("graph_cut", {"edge_weights": COSTS - 1}, "negative_weight", "edge_weights"),
        ("graph_cut", {"costs": COSTS[:, None], "volume": True, "method": "network"}, "not_trained", "volume"),
        ("mrf", {"costs": None}, "missing_field", "costs"),
        ("mrf", {"pairwise": "quadratic"}, "invalid_option", "pairwise"),
        ("mrf", {"pairwise": [[0, np.inf], [1, 0]]}, "invalid_option", "pairwise"),
        ("mrf", {"pairwise": np.eye(3)}, "shape_mismatch", "pairwise"),
        ("mrf", {"pairwise": "truncated-linear"}, "missing_field", "truncation"),
        ("mrf", {"truncation": 2}, "conflicting_options", "truncation"),
        ("mrf", {"regions": COSTS[0]}, "missing_field", "region_weight"),
        ("mrf", {"regions": COSTS[0].T, "region_weight": 1}, "shape_mismatch", "regions"),
        ("mrf", {"graph": b"MARKOV 1 2 0"}, "conflicting_options", "costs"),
    ],
)
def test_bad_input_is_refused_by_name(task, fields, code, field):
    error = refusal(getattr(pdvision, task), **{"costs": COSTS} | fields)
    assert (error.code, error.field) == (code, field)
