"""The dual-decomposition core against brute force and a linear program."""

import functools
import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

from pdvision.decomposition import Forest, Pairs, Patterns, PnPotts, Tables, minimise
from pdvision.solvers.mrf.hypergraphs.cliques import pack
from pdvision.solvers.mrf.hypergraphs.monotone import Ascent

VARIABLES, LABELS = 7, 3
EVERY = np.array(list(itertools.product(range(LABELS), repeat=VARIABLES)))
KINDS = ["table", "hard table", "potts", "truncated", "matrix", "pn-potts", "patterns"]


def group_of(kind, nodes, random):
    """Cliques, and what each costs for each labelling of its variables, written out independently."""
    count, arity = nodes.shape
    labels = np.array(list(itertools.product(range(LABELS), repeat=arity)))
    weights, otherwise = random.random((count, 1)), 1 + random.random((count, 1))
    if "table" in kind:
        tables = random.standard_normal((count, *[LABELS] * arity))
        tables[(random.random(tables.shape) < 0.2) & (kind == "hard table")] = np.inf
        tables[(slice(None), *[0] * arity)] = 1
        return Tables(nodes, tables), tables.reshape(count, -1)
    if kind == "pn-potts":
        costs = random.random((count, LABELS))
        return PnPotts(nodes, costs, otherwise[:, 0]), np.where(np.ptp(labels, 1), otherwise, costs[:, labels[:, 0]])
    if kind == "patterns":
        patterns, costs = random.integers(LABELS, size=(4, arity)), random.random((count, 4)) - 1
        matches = (labels[:, None] == patterns).all(2)
        spelled_out = np.where(matches, costs[:, None], otherwise[:, None]).min(2)
        return Patterns(nodes, patterns, costs, otherwise[:, 0]), spelled_out
    if kind == "matrix":
        matrix = random.standard_normal((LABELS, LABELS))
        return Pairs(nodes, weights[:, 0], matrix=matrix), weights * matrix.ravel()
    truncation = 1 if kind == "potts" else 1.5
    return Pairs(nodes, weights[:, 0], truncation=truncation), weights * np.minimum(np.ptp(labels, 1), truncation)


def every_energy(unary, nodes, clique_costs):
    """For each row of EVERY."""
    entries = np.ravel_multi_index(np.moveaxis(EVERY[:, nodes], 2, 0), [LABELS] * nodes.shape[1])
    return unary[np.arange(VARIABLES), EVERY].sum(1) + clique_costs[np.arange(len(nodes)), entries].sum(1)


def arity_of(kind):
    return 2 if kind in ("potts", "truncated", "matrix") else 3


def random_unary(random):
    unary = random.standard_normal((VARIABLES, LABELS))
    unary[1, 2], unary[3, 1] = np.inf, 1e12
    return unary


def problem_on_a_tree(kind, seed):
    random = np.random.default_rng(seed)
    news = np.arange(1, VARIABLES).reshape(-1, arity_of(kind) - 1)
    nodes = random.permuted(random.permutation(VARIABLES)[np.c_[random.integers(news[:, 0]), news]], axis=1)
    unary = random_unary(random)
    group, clique_costs = group_of(kind, nodes, random)
    return unary, group, every_energy(unary, nodes, clique_costs)


@functools.cache
def problem_with_cycles(kind, seed):
    random, arity = np.random.default_rng(seed), arity_of(kind)
    nodes = np.array([random.choice(VARIABLES, arity, replace=False) for _ in range(18 // arity)])
    unary = random_unary(random)
    group, clique_costs = group_of(kind, nodes, random)
    return unary, group, every_energy(unary, nodes, clique_costs), relaxed_minimum(unary, nodes, clique_costs)


def index_of(labels):
    return np.ravel_multi_index(labels, [LABELS] * VARIABLES)


@pytest.mark.parametrize("kind", KINDS)
def test_a_forest_is_minimised_exactly(kind):
    for seed in range(15):
        unary, group, energies = problem_on_a_tree(kind, seed)
        forest = Forest(group)
        labels = forest.minimise(unary[forest.nodes])
        assert energies[index_of(labels)] == pytest.approx(energies.min())
        assert forest.energy(labels) + unary[forest.nodes, labels].sum() == pytest.approx(energies.min())
        assert minimise(unary, [group], tolerance=0).energy == pytest.approx(energies.min())


def relaxed_minimum(unary, nodes, clique_costs):
    """The linear program that dual decomposition solves: each clique's distribution agrees with its variables'."""
    labellings = np.array(list(itertools.product(range(LABELS), repeat=nodes.shape[1])))
    costs = np.r_[unary.ravel(), clique_costs.ravel()]
    rows = [np.kron(np.eye(VARIABLES), np.ones(LABELS)) @ np.eye(unary.size, len(costs))]
    for (clique, place), node in np.ndenumerate(nodes):
        agreement = np.zeros((LABELS, len(costs)))
        agreement[:, node * LABELS :][:, :LABELS] = -np.eye(LABELS)
        agreement[labellings[:, place], unary.size + clique * len(labellings) + np.arange(len(labellings))] = 1
        rows.append(agreement)
    sums = np.r_[np.ones(VARIABLES), np.zeros(nodes.size * LABELS)]
    allowed = costs < 1e9
    return linprog(costs[allowed], A_eq=np.vstack(rows)[:, allowed], b_eq=sums).fun


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("scheme", "split"), [("monotone", Forest.single), ("subgradient", Forest.single), ("subgradient", Forest.cover)]
)
def test_bound_and_energy_bracket_the_optimum(kind, scheme, split):
    for seed in range(8):
        unary, group, energies, relaxed = problem_with_cycles(kind, seed)
        for limit in (1, 150):
            result = minimise(unary, [split(group)], scheme=scheme, tolerance=1e-7, max_iterations=limit)
            assert result.lower_bound <= relaxed + 1e-6 <= energies.min() + 2e-6
            assert result.energy == pytest.approx(energies[index_of(result.labels)])
            assert not result.converged or result.energy == pytest.approx(energies.min(), abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scheme", ["monotone", "subgradient"])
def test_the_optimum_is_found_where_the_linear_program_is_tight(kind, scheme):
    problems = (problem_with_cycles(kind, seed) for seed in itertools.count())
    tight = (found for found in problems if found[3] > found[2].min() - 1e-7)
    for unary, group, energies, _ in itertools.islice(tight, 4):
        result = minimise(unary, [group], scheme=scheme, tolerance=1e-7, max_iterations=2000)
        assert result.energy == pytest.approx(energies.min())


@pytest.mark.parametrize("seed", range(4))
def test_the_monotone_bound_never_falls(seed):
    groups = [problem_with_cycles(kind, seed + index)[1] for index, kind in enumerate(KINDS) if kind != "hard table"]
    ascent = Ascent(np.random.default_rng(seed).random((VARIABLES, LABELS)), pack(groups))
    bounds = [ascent.iterate(1) for _ in range(30)]
    assert np.diff(bounds).min() > -1e-9
    assert bounds[-1] > bounds[0]


def test_the_subgradient_reaches_the_linear_programs_bound(random):
    edges = np.array(list(itertools.combinations(range(5), 2)))
    unary, tables = random.random((VARIABLES, LABELS)), random.random((len(edges), 3, 3)) + 2 * np.eye(3)
    relaxed = relaxed_minimum(unary, edges, tables)
    result = minimise(unary, [Tables(edges, tables)], scheme="subgradient", tolerance=0, max_iterations=1000)
    assert not result.converged
    assert relaxed - 0.01 < result.lower_bound <= relaxed + 1e-9


class AtMostOne:
    """A user's slave: at most one of its variables may take label 1."""

    nodes = np.arange(VARIABLES)

    def minimise(self, unary):
        labels = np.where(unary[:, 0] <= unary[:, 2], 0, 2)
        gains = unary[self.nodes, labels] - unary[:, 1]
        labels[gains.argmax()] = 1 if gains.max() > 0 else labels[gains.argmax()]
        return labels

    def energy(self, labels):
        return 0.0 if (labels == 1).sum() <= 1 else np.inf


def test_a_users_own_slave(random):
    unary = random.random((VARIABLES, LABELS)) - [0, 1, 0]
    edges = np.c_[np.arange(6), np.arange(1, 7)]
    chain, clique_costs = group_of("potts", edges, random)
    optimum = every_energy(unary, edges, clique_costs)[(EVERY == 1).sum(1) <= 1].min()
    result = minimise(unary, [chain, AtMostOne()])
    assert result.lower_bound <= optimum == pytest.approx(result.energy)
    with pytest.raises(ValueError, match="subgradient"):
        minimise(unary, [AtMostOne()], scheme="monotone")


def test_cliques_of_unequal_size_and_variables_without_any():
    unary = [[0, 1], [2, 0], [0, 0.5], [1, 0], [3, 0], [1, 0]]
    for scheme in ("monotone", "subgradient"):
        result = minimise(unary, [PnPotts([[0, 1, 2], [3, 4]], [0, 0], 5)], scheme=scheme)
        assert (result.labels.tolist(), result.energy, result.converged) == ([1] * 6, 1.5, True)
        assert minimise(unary, [], scheme=scheme).energy == 0


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Pairs([[0, 0]]), "twice"),
        (lambda: Pairs([[0, -1]]), "0 or more"),
        (lambda: Pairs([[0, 9]]), "no unary"),
        (lambda: Pairs([[0, 1]], -1), "Weights"),
        (lambda: Pairs([[0, 1]], matrix=np.eye(4)), "more than"),
        (lambda: Tables([[0, 1]], np.zeros((1, 2, 3))), "lacks"),
        (lambda: Tables([[0, 1]], np.full((1, 3, 3), np.nan)), "NaN"),
        (lambda: PnPotts([[0, 1]], [0, 0, 2], 1), "otherwise"),
        (lambda: Patterns([[0, 1]], [[0, 3]], [0], 1), "more than"),
        (lambda: Forest(Pairs([[0, 1], [1, 2], [2, 0]])), "cycle"),
    ],
)
def test_bad_cliques_never_reach_the_kernels(make, complaint):
    with pytest.raises(ValueError, match=complaint):
        minimise(np.zeros((3, 3)), [make()])
