"""The dual-decomposition core against brute force and a linear program."""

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
    """Cliques, and their energy for each row of EVERY, written out independently."""
    count, arity = nodes.shape
    labels, each = EVERY[:, nodes], np.arange(count)
    weights, otherwise = random.random(count), 1 + random.random(count)
    if "table" in kind:
        tables = random.standard_normal((count, *[LABELS] * arity))
        tables[(random.random(tables.shape) < 0.2) & (kind == "hard table")] = np.inf
        tables[(slice(None), *[0] * arity)] = 1
        return Tables(nodes, tables), tables[each, *np.moveaxis(labels, 2, 0)].sum(1)
    if kind == "pn-potts":
        costs = random.random((count, LABELS))
        return PnPotts(nodes, costs, otherwise), np.where(
            np.ptp(labels, 2), otherwise, costs[each, labels[..., 0]]
        ).sum(1)
    if kind == "patterns":
        patterns, costs = random.integers(LABELS, size=(4, arity)), random.random((count, 4)) - 1
        matches = (labels[:, :, None] == patterns).all(3)
        return Patterns(nodes, patterns, costs, otherwise), np.where(matches, costs, otherwise[:, None]).min(2).sum(1)
    if kind == "matrix":
        matrix = random.standard_normal((LABELS, LABELS))
        return Pairs(nodes, weights, matrix=matrix), matrix[labels[..., 0], labels[..., 1]] @ weights
    truncation = 1 if kind == "potts" else 1.5
    return Pairs(nodes, weights, truncation=truncation), np.minimum(np.ptp(labels, 2), truncation) @ weights


def problem(kind, seed, acyclic):
    random = np.random.default_rng(seed)
    arity = 2 if kind in ("potts", "truncated", "matrix") else 3
    if acyclic:
        news = np.arange(1, VARIABLES).reshape(-1, arity - 1)
        nodes = random.permuted(random.permutation(VARIABLES)[np.c_[random.integers(news[:, 0]), news]], axis=1)
    else:
        nodes = np.array([random.choice(VARIABLES, arity, replace=False) for _ in range(18 // arity)])
    unary = random.standard_normal((VARIABLES, LABELS))
    unary[1, 2], unary[3, 1] = np.inf, 1e12
    group, energies = group_of(kind, nodes, random)
    return unary, group, energies + unary[np.arange(VARIABLES), EVERY].sum(1)


def index_of(labels):
    return np.ravel_multi_index(labels, [LABELS] * VARIABLES)


@pytest.mark.parametrize("kind", KINDS)
def test_a_forest_is_minimised_exactly(kind):
    for seed in range(15):
        unary, group, energies = problem(kind, seed, acyclic=True)
        forest = Forest(group)
        labels = forest.minimise(unary[forest.nodes])
        assert energies[index_of(labels)] == pytest.approx(energies.min())
        assert forest.energy(labels) + unary[forest.nodes, labels].sum() == pytest.approx(energies.min())
        assert minimise(unary, [group], tolerance=0).energy == pytest.approx(energies.min())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("scheme", "split"), [("monotone", Forest.single), ("subgradient", Forest.single), ("subgradient", Forest.cover)]
)
def test_bound_and_energy_bracket_the_optimum(kind, scheme, split):
    optimal = 0
    for seed in range(8):
        unary, group, energies = problem(kind, seed, acyclic=False)
        for limit in (1, 150):
            result = minimise(unary, [split(group)], scheme=scheme, tolerance=1e-7, max_iterations=limit)
            assert result.lower_bound <= energies.min() + 1e-9
            assert result.energy == pytest.approx(energies[index_of(result.labels)])
        assert not result.converged or result.energy == pytest.approx(energies.min(), abs=1e-5)
        optimal += result.energy == pytest.approx(energies.min())
    assert optimal >= 4


@pytest.mark.parametrize("seed", range(4))
def test_the_monotone_bound_never_falls(seed):
    groups = [problem(kind, seed + index, False)[1] for index, kind in enumerate(KINDS) if kind != "hard table"]
    ascent = Ascent(np.random.default_rng(seed).random((VARIABLES, LABELS)), pack(groups))
    bounds = [ascent.iterate(1) for _ in range(30)]
    assert np.diff(bounds).min() > -1e-9
    assert bounds[-1] > bounds[0]


def test_the_subgradient_reaches_the_linear_programs_bound(random):
    edges = np.array(list(itertools.combinations(range(5), 2)))
    unary, tables = random.random((5, 3)), random.random((len(edges), 3, 3)) + 2 * np.eye(3)
    rows = [np.kron(np.eye(5), np.ones(3)) @ np.eye(15, 15 + tables.size)]
    for (edge, pair), side in itertools.product(enumerate(edges), (0, 1)):
        row = np.zeros((3, 15 + tables.size))
        row[:, 15 + 9 * edge :][:, :9] = np.kron(*[np.eye(3), np.ones(3)][:: 1 - 2 * side])
        row[:, 3 * pair[side] :][:, :3] = -np.eye(3)
        rows.append(row)
    relaxed = linprog(
        np.r_[unary.ravel(), tables.ravel()], A_eq=np.vstack(rows), b_eq=np.r_[np.ones(5), np.zeros(60)]
    ).fun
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
    chain, energies = group_of("potts", np.c_[np.arange(6), np.arange(1, 7)], random)
    optimum = (energies + unary[np.arange(VARIABLES), EVERY].sum(1))[(EVERY == 1).sum(1) <= 1].min()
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
