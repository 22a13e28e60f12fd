"""No bound is false, at any range or offset. The truth is a closed form, or brute force in exact sums."""

import itertools
import math

import numpy as np
import pytest

import pdvision
from pdvision.decomposition import Pairs, PnPotts, Tables, minimise
from pdvision.solvers import tv
from pdvision.solvers.clustering import cluster
from solvers.test_tv_solver import exact_rof
from support import neighbours, refusal

SCALES = [1e-30, 1e-12, 1, 1e9, 1e20, 1e38]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scale", SCALES)
def test_rof_holds_its_bound_at_any_range_offset_and_weight(scale, dtype, device, random):
    for offset, weight in itertools.product([0, -2 if scale > 1e30 else 1e3], [1e-20, 1e-7, 0.1]):
        f = (scale * (offset + random.random((3, 4)))).astype(dtype)
        low, data = float(f.min()), f.astype(float)
        change = scale * (exact_rof((data - low) / scale, np.full((2, 3, 4), weight)) - (data - low) / scale)
        result = pdvision.rof(f, weight=weight * scale, tolerance=1e-5 * scale)
        rounding = np.spacing(np.abs(f).max()) + 1e-14 * scale  # Of the result's own type, and of the truth.
        assert result.report.converged
        assert (
            np.sqrt(np.mean(((result.image - data - change) / scale) ** 2)) * scale
            <= result.report.error_bound + rounding
        )
        assert result.report.lower_bound <= tv.Problem(f[..., None], (weight * scale,) * 2).energy(
            (data + change)[..., None]
        )


@pytest.mark.parametrize("huge", [1e4, 1e7, 1e12, 1e18, 3.4e38])
def test_one_huge_value_gets_a_true_bound_and_leaves_the_others(huge, device):
    found = tv.solve(tv.Problem(np.array([[[0.1], [1.1], [huge]]]), (0.25, 0.25)), device=device)
    error = found.image.ravel() - [0.35, 1.1, huge] + [0, 0, 0.25]
    assert 0 < np.sqrt(np.mean(error**2)) <= found.error_bound
    assert np.abs(error).max() <= 0.5
    assert found.lower_bound <= 0.25 * (huge - 0.6) + 0.0625


def test_a_value_that_drowns_the_others_is_refused_and_a_weight_that_is_drowned_is_told(grey):
    heights = 200 + grey[:20, :20].astype(np.float32)
    for task in (pdvision.rof, pdvision.tv_l1, pdvision.denoise):
        heights[0, 0] = 1e20
        assert "nodata" in refusal(task, heights).detail
        heights[0, 0] = np.finfo(np.float32).min  # No measurement has this value.
        assert np.array_equal(task(heights).image, task(heights, nodata=-3.4e38).image)
    result = pdvision.rof([[0, 1e18]], weight=0.25, tolerance=0.01)
    assert (result.report.converged, result.image.tolist()) == (False, [[0, 1e18]])
    assert "too few digits" in result.report.warnings[0]


def test_an_offset_that_coarsens_float32_is_told(random):
    assert "before rounding" in pdvision.rof(np.float32(1e6 + random.random((5, 5)))).report.warnings[0]


@pytest.mark.parametrize("apart", [1, 1e6, 1e12, 1e20, 1e38])
def test_tv_l1_claims_no_energy_that_rounding_made(apart, device):
    """Two halves with no edge between them. One has a spike of 1, which costs 1 to remove."""
    f, edges = np.array([[0, 0, 1, 0, 0, apart, apart]])[..., None], np.ones((2, 1, 7))
    edges[1, 0, 4] = 0
    problem = tv.Problem(f, (0.8, 0.8), edges, l1=True)
    found = tv.solve(problem, max_iterations=300, device=device)
    assert found.lower_bound <= 1
    assert found.energy == pytest.approx(problem.energy(found.image), 1e-3)
    assert found.converged or apart > 1
    assert not found.converged or found.energy <= 1.002


def assert_brackets(found, energy, every, tolerance=1e-3):
    """`energy` gives a labelling's terms. Beside a large offset, float64 holds the result to its last digits only."""
    energies = sorted(math.fsum(energy(labels)) for labels in every)
    own, slack = math.fsum(energy(np.ravel(found.labels))), 1e-14 * abs(energies[0])
    report = getattr(found, "report", found)
    assert report.lower_bound <= energies[0] + slack
    assert report.energy == pytest.approx(own, 1e-11, 0)
    assert not report.converged or own - energies[0] <= tolerance * abs(own) + slack


def extreme(costs, kind, scale, random):
    some = random.random(costs.shape) < 0.25
    some[..., 0] = False
    return {
        "range": costs * scale,
        "offset": costs + scale,
        "some": np.where(some, scale, costs),
        "forbidden": np.where(some, np.inf, costs * scale),
    }[kind]


KINDS = ["range", "offset", "some", "forbidden"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [*SCALES[:-1], 1e29])
@pytest.mark.parametrize(("labels", "pairwise"), [(2, "potts"), (3, "potts"), (3, "linear")])
def test_grid_labellings_bracket_the_optimum(kind, scale, labels, pairwise, random):
    costs = extreme(random.random((6, labels)), kind, scale, random)
    weight, (_, first, second) = 0.3 * (scale if kind in ("range", "forbidden") else 1), neighbours((2, 3))

    def energy(x):
        x = np.array(x, int)
        return [*costs[range(6), x], *weight * np.abs(x[first] - x[second]).clip(0, 1 if pairwise == "potts" else 9)]

    found = pdvision.mrf(costs.T.reshape(labels, 2, 3), weight=weight, pairwise=pairwise)
    assert_brackets(found, energy, itertools.product(range(labels), repeat=6))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("scheme", ["monotone", "subgradient"])
def test_hypergraphs_bracket_the_optimum(kind, scale, scheme, random):
    pairs, factor = (
        np.array([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 0)]),
        scale if kind in ("range", "forbidden") else 1,
    )
    for _ in range(3):
        unary, tables = (extreme(random.random(shape), kind, scale, random) for shape in ((5, 3), (6, 3, 3)))
        parts = [
            Tables(pairs, tables),
            Pairs([(1, 3)], [0.2 * factor]),
            PnPotts([[1, 2, 4]], np.zeros(3), 0.3 * factor),
        ]

        def energy(x, unary=unary, tables=tables):
            x = np.array(x)
            mixed = 0.2 * (x[1] != x[3]) + 0.3 * (len({*x[[1, 2, 4]]}) > 1)
            return [*unary[range(5), x], *tables[range(6), x[pairs[:, 0]], x[pairs[:, 1]]], mixed * factor]

        found = minimise(unary, parts, scheme=scheme, max_iterations=200)
        assert_brackets(found, energy, itertools.product(range(3), repeat=5))
        assert found.energy <= 1.3 * min(sum(energy(x)) for x in itertools.product(range(3), repeat=5))


@pytest.mark.parametrize("huge", [1e12, 1e20, 1e38])
@pytest.mark.parametrize("scheme", ["monotone", "subgradient"])
def test_a_first_labelling_with_a_huge_cost_leaves_no_false_bound(huge, scheme, random):
    pairs = np.array([(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 0), (1, 3)])
    for _ in range(25):
        unary = np.where(random.random((5, 3)) < 0.2, huge, random.random((5, 3)))
        tables = random.choice([0, huge, np.inf], (7, 3, 3), p=[0.55, 0.38, 0.07]) + random.random((7, 3, 3))

        def energy(x, unary=unary, tables=tables):
            return [*unary[range(5), x], *tables[range(7), *np.array(x)[pairs.T]]]

        found = minimise(unary, [Tables(pairs, tables)], scheme=scheme, max_iterations=60)
        assert_brackets(found, energy, itertools.product(range(3), repeat=5))


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("offset", [0, 1e6])
def test_clustering_brackets_the_optimum(scale, offset, random):
    points = scale * (offset + random.random((7, 2)))
    distances, penalty = np.square(points[:, None] - points).sum(2), 0.2 * scale**2
    subsets = (list(subset) for size in range(1, 8) for subset in itertools.combinations(range(7), size))
    optimum = min(distances[subset].min(0).sum() + penalty * len(subset) for subset in subsets)
    found = cluster(points, penalty)
    assert 0.9 * optimum < found.lower_bound <= optimum
    assert found.energy == pytest.approx(
        distances[range(7), found.labels].sum() + penalty * len({*found.labels}), 1e-6, 0
    )
