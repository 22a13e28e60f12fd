"""The max-margin learner on problems small enough to enumerate."""

import itertools

import numpy as np
import pytest
import torch
from scipy.optimize import LinearConstraint, minimize

from pdvision.solvers.mrf.messages.chains import minimise_chains
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision_training.crf import Learner, Problem
from pdvision_training.crf.exemplars import Exemplars, PointSet
from pdvision_training.crf.slaves import decompose
from pdvision_training.crf_recipe import CrfRecipe
from support import neighbours

SPACE = (3, 3)
_, FIRST, SECOND = neighbours(SPACE)


def labellings(count, variables):
    return np.array(list(itertools.product(range(count), repeat=variables)))


class Cell:
    """A user's slave with a loop: the four edges around a square, by enumeration. Inner edges are shared by two."""

    def __init__(self, row, column, weights, matrix):
        self.nodes, self.matrix = np.arange(9).reshape(SPACE)[row : row + 2, column : column + 2].ravel(), matrix
        down, across = weights[0, row, column : column + 2], weights[1, row : row + 2, column]
        self.weights = torch.cat(
            [down * torch.tensor([1, 0.5, 1])[column:][:2], across * torch.tensor([1, 0.5, 1])[row:][:2]]
        )

    def energy(self, labels):
        return self.matrix[labels[..., [0, 1, 0, 2]], labels[..., [2, 3, 1, 3]]] @ self.weights

    def minimise(self, unary):
        every = labellings(unary.shape[1], 4)
        return every[(unary[range(4), every].sum(1) + self.energy(every).detach().numpy()).argmin()]


class Linear:
    """Costs w[0] * features + w[1] for label 0, and edges w[2] + w[3] * contrast times a fixed matrix."""

    def __init__(self, w, matrix, kind):
        self.w, self.matrix, self.kind = torch.tensor(w, requires_grad=True), torch.tensor(matrix), kind

    def potentials(self, sample):
        features, contrast, _ = map(torch.tensor, sample)
        costs = self.w[0] * features + self.w[1] * (torch.arange(len(features)) == 0)[:, None, None]
        return {"costs": costs, "edge_weights": self.w[2] + self.w[3] * contrast, "pairwise": self.matrix}

    def problem(self, sample):
        potentials = self.potentials(sample)
        if self.kind == "cells":
            slaves = [Cell(*corner, potentials["edge_weights"], self.matrix) for corner in np.ndindex(2, 2)]
        else:
            slaves = decompose(potentials, self.kind)
        return Problem.with_loss(potentials["costs"].flatten(1).T, slaves, sample[2].ravel())


def make_sample(count, random):
    truth = np.repeat(random.integers(count, size=(3, 1)), 3, 1)
    return (
        random.standard_normal((count, *SPACE)) - (np.arange(count)[:, None, None] == truth),
        random.random((2, *SPACE)),
        truth,
    )


def true_hinge(model, sample):
    costs, weights, matrix = (values.detach().numpy() for values in model.potentials(sample).values())
    every, truth = labellings(len(costs), 9), sample[2].ravel()
    edges = np.r_[weights[0, :-1].ravel(), weights[1, :, :-1].ravel()]
    energies = costs.reshape(-1, 9)[every, range(9)].sum(1) + matrix[every[:, FIRST], every[:, SECOND]] @ edges
    return energies[(every == truth).all(1)][0] - (energies - (every != truth).sum(1)).min()


def relaxed_losses(model, sample, steps=300):
    """At a fixed w, as the offsets move."""
    learner, losses = Learner(model, [sample]), []
    with torch.no_grad():
        for step in range(steps):
            losses.append(learner.loss().item())
            learner.step(0.5 * (1 - step / steps) ** 2)
    return np.array(losses)


def test_every_decomposition_bounds_the_hinge_and_chains_get_there_sooner(random):
    shortfall = {"single": 0, "chains": 0, "trees": 0}
    for _ in range(3):
        sample, losses = make_sample(3, random), {}
        for kind in shortfall:
            model = Linear([1.0, 0.2, 1.0, 1.0], 1 - np.eye(3), kind)
            losses[kind] = relaxed_losses(model, sample)
            assert losses[kind].min() >= true_hinge(model, sample) - 1e-5
            shortfall[kind] += (losses[kind] - losses[kind].min())[:50].sum()
        assert losses["chains"].min() == pytest.approx(losses["single"].min(), abs=0.01)
        assert losses["trees"].min() == pytest.approx(losses["single"].min(), abs=0.01)
    assert shortfall["chains"] < shortfall["single"]


def test_slaves_with_a_loop_can_be_tighter():
    # Only the top edges want different labels, so each upper square is frustrated.
    contrast = np.ones((2, *SPACE))
    contrast[1, 0] = -1
    sample, cells = (
        (np.zeros((2, *SPACE)), contrast, np.zeros(SPACE, int)),
        Linear([0.0, -1.0, 0.0, 3.0], 1 - np.eye(2), "cells"),
    )

    class Edges(Linear):
        def problem(self, sample):
            whole = cells.problem(sample)
            slaves = [
                Cell(*corner, cells.potentials(sample)["edge_weights"], cells.matrix)
                for corner in np.ndindex(2, 2)
                for _ in range(4)
            ]
            for index, slave in enumerate(slaves):
                slave.weights = slave.weights * (torch.arange(4) == index % 4)
            return whole._replace(slaves=slaves)

    with_loops, without = (
        relaxed_losses(cells, sample, 150).min(),
        relaxed_losses(Edges([0.0], [0], ""), sample, 150).min(),
    )
    assert true_hinge(cells, sample) - 1e-5 <= with_loops < without - 1


def relaxed_optimum(samples, matrix, regularisation):
    """A quadratic program over w, an offset for each end of each edge and label, and one slack a clique."""
    count, edges = len(matrix), len(FIRST)
    per_sample = 2 * edges * count + edges + 9
    size = 4 + len(samples) * per_sample
    rows, floors, linear = [], [], np.zeros(size)
    for index, (features, contrast, truth) in enumerate(samples):
        unit = np.eye(size)
        own = unit[4 + index * per_sample :][:per_sample]
        offsets, slacks = own[: 2 * edges * count].reshape(2, edges, count, size), own[2 * edges * count :]
        unary = features.reshape(count, 9, 1) * unit[0] + (np.arange(count) == 0)[:, None, None] * unit[1]
        weights = unit[2] + np.r_[contrast[0, :-1].ravel(), contrast[1, :, :-1].ravel()][:, None] * unit[3]
        truth = truth.ravel()
        linear += (unary[truth, range(9)].sum(0) + matrix[truth[FIRST], truth[SECOND]] @ weights + slacks.sum(0)) / len(
            samples
        )
        for edge, a, b in np.ndindex(edges, count, count):
            rows.append(slacks[edge] + matrix[a, b] * weights[edge] + offsets[0, edge, a] + offsets[1, edge, b])
            floors.append(0)
        for node, label in np.ndindex(9, count):
            given = offsets[0, node == FIRST, label].sum(0) + offsets[1, node == SECOND, label].sum(0)
            rows.append(slacks[edges + node] + unary[label, node] - given)
            floors.append(label != truth[node])
    on_w = regularisation * (np.arange(size) < 4)
    constraints = LinearConstraint(np.r_[rows, np.eye(size)[2:4]], np.r_[floors, 0, 0])
    result = minimize(
        lambda x: linear @ x + on_w @ x**2 / 2,
        np.zeros(size),
        jac=lambda x: linear + on_w * x,
        constraints=constraints,
        method="SLSQP",
        options={"maxiter": 500},
    )
    assert result.success
    return result.fun, result.x[:4]


@pytest.mark.parametrize(("kind", "order"), [("chains", "batch"), ("single", "incremental"), ("chains", "stochastic")])
def test_training_reaches_the_optimum_of_the_quadratic_program(kind, order, random):
    samples, matrix, steps = [make_sample(2, random) for _ in range(2)], 1 - np.eye(2), 1500
    optimum, best_w = relaxed_optimum(samples, matrix, 1.0)
    model = Linear([0.0] * 4, matrix, kind)
    learner = Learner(model, samples)
    for step in range(steps):
        length = (1 - step / steps) ** 2
        chosen = {"batch": None, "incremental": [step % 2], "stochastic": [random.integers(2)]}[order]
        (gradient,) = torch.autograd.grad(learner.loss(chosen) + model.w.square().sum() / 2, model.w)
        with torch.no_grad():
            model.w -= 0.01 * length * gradient
            model.w[2:].clamp_(min=0)
        learner.step(0.1 * length)
    assert optimum - 1e-4 <= (learner.loss() + model.w.square().sum() / 2).item() <= optimum * 1.02
    assert model.w.detach().numpy() == pytest.approx(best_w, abs=0.15)


@pytest.mark.parametrize("kind", ["potts", "truncated", "matrix", "banded"])
def test_the_chain_kernel_agrees_with_brute_force(kind, random):
    steps = np.abs(np.arange(4)[:, None] - np.arange(4))
    matrix = {
        "potts": steps > 0,
        "truncated": np.minimum(steps, 2.5),
        "matrix": random.standard_normal((4, 4)),
        "banded": np.where(steps > 1, 1, random.random((4, 4))),
    }[kind] * 1.0
    costs, weights, every = random.random((4, 5, 21)), random.random((5, 21)), labellings(4, 5)
    energies = costs[every, range(5)].sum(1) + matrix[every[:, :-1], every[:, 1:]] @ weights[:-1]
    assert np.array_equal(minimise_chains(costs, weights, Pairwise.of_matrix(matrix)), every[energies.argmin(0)].T)


def test_the_clustering_slaves_are_exact_and_bound_its_hinge(random):
    points, truth = random.standard_normal((6, 2)), np.array([0, 0, 0, 1, 1, 2])
    model, sample = (
        Exemplars(CrfRecipe(task="cluster", network={"form": "one-weight"})),
        PointSet(torch.tensor(points).float(), torch.tensor(truth)),
    )
    unary, (each_point, counts), truth_energy = model.problem(sample)
    every, added = labellings(2, 6), 0.2 * random.standard_normal((36, 2))
    distances = each_point.distances.detach().numpy()
    nearest = np.where(every[:, None], distances, np.inf).min(2)
    best = (nearest + added.reshape(6, 6, 2)[:, range(6), every].sum(2).T).min(0).sum()
    labels = each_point.minimise(added)
    assert each_point.energy(labels).item() + added[range(36), labels].sum() == pytest.approx(best, abs=1e-5)
    miscounts = np.array([counts.energy(labels) for labels in every])
    assert np.array_equal(counts.minimise(added[:6]), every[(miscounts + added[range(6), every].sum(1)).argmin()])
    hinge = truth_energy.item() - (nearest.sum(1) + miscounts + every @ unary[:, 1].detach().numpy()).min()
    assert relaxed_losses(model, sample, 100).min() >= hinge - 1e-4 > 0
