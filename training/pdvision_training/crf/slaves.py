"""Decompositions of a grid CRF: the core's slaves, with energies that torch can differentiate."""

import functools
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pdvision.solvers.mrf.hypergraphs.cliques import Cliques, Pairs, PnPotts
from pdvision.solvers.mrf.hypergraphs.forest import Forest, Slave
from pdvision.solvers.mrf.messages.chains import minimise_chains
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.mrf.potentials import WINDOW, window_nodes

Decomposition = Literal["single", "chains", "trees"]


def _array(tensor: Tensor) -> NDArray[Any]:
    return tensor.detach().cpu().numpy()


def _pair_energy(weights: Tensor, matrix: Tensor | None, first: NDArray[Any], second: NDArray[Any]) -> Tensor:
    """Sum the edges' costs for the labels at their two ends. Without a `matrix` the costs are Potts."""
    if matrix is None:
        return (weights * torch.from_numpy(first != second).to(weights)).sum()
    entries = torch.from_numpy(first.astype(np.int64) * len(matrix) + second).to(matrix.device)
    return weights.flatten() @ matrix.flatten().index_select(0, entries.flatten())


class _Chains:
    """All the columns of a grid or, given its transpose, all the rows."""

    def __init__(self, pixels: NDArray[Any], weights: Tensor, matrix: Tensor | None, pairwise: Pairwise) -> None:
        self.nodes = pixels.ravel()
        self.weights = weights
        self.matrix = matrix
        self.pairwise = pairwise

    def minimise(self, unary: NDArray[Any]) -> NDArray[np.integer]:
        return minimise_chains(unary.T.reshape(-1, *self.weights.shape), _array(self.weights), self.pairwise).ravel()

    def energy(self, labels: NDArray[np.integer]) -> Any:
        grid = labels.reshape(self.weights.shape)
        return _pair_energy(self.weights[:-1], self.matrix, grid[:-1], grid[1:])


@functools.lru_cache(maxsize=16)
def _arrangement(space: tuple[int, ...], kind: str) -> tuple[NDArray[Any], Forest]:
    """Return the cliques' pixels, and their split into slaves, which costs more to find than to minimise."""
    if kind == "windows":
        return window_nodes(space), Forest.single(PnPotts(window_nodes(space), [0], 0))
    pixels = np.arange(np.prod(space)).reshape(space)
    down = np.column_stack([pixels[:-1].ravel(), pixels[1:].ravel()])
    across = np.column_stack([pixels[:, :-1].ravel(), pixels[:, 1:].ravel()])
    edges = np.concatenate([down, across])
    split = Forest.single if kind == "single" else Forest.cover
    return edges, split(Pairs(edges))


class _OnForest:
    """Cliques that are split into trees, each of which is minimised exactly."""

    def __init__(self, forest: Forest, cliques: Cliques) -> None:
        self.forest = forest
        self.nodes = forest.nodes
        self.cliques = cliques

    def minimise(self, unary: NDArray[Any]) -> NDArray[np.integer]:
        return self.forest.with_costs(self.cliques).minimise(unary)


class _Edges(_OnForest):
    """A grid's edges, one by one or as trees."""

    def __init__(self, weights: Tensor, matrix: Tensor | None, kind: str) -> None:
        edges, forest = _arrangement(tuple(weights.shape[1:]), kind)
        self.weights = torch.cat([weights[0, :-1].flatten(), weights[1, :, :-1].flatten()])
        self.matrix = matrix
        super().__init__(forest, Pairs(edges, _array(self.weights), matrix=None if matrix is None else _array(matrix)))

    def energy(self, labels: NDArray[np.integer]) -> Any:
        return _pair_energy(self.weights, self.matrix, *labels[self.forest.slots].reshape(-1, 2).T)


class _Windows(_OnForest):
    """The Pn Potts windows, each of which earns a reward if all its labels agree."""

    def __init__(self, rewards: Tensor) -> None:
        windows, forest = _arrangement(tuple(rewards.shape[1:]), "windows")
        self.rewards = rewards[:, 1:-1, 1:-1].flatten(1).T
        super().__init__(forest, PnPotts(windows, -_array(self.rewards), 0))

    def energy(self, labels: NDArray[np.integer]) -> Any:
        taken = torch.from_numpy(labels[self.forest.slots].reshape(-1, WINDOW**2)).to(self.rewards.device, torch.int64)
        first = taken[:, :1]
        is_uniform = (taken == first).all(1)
        return -(self.rewards.gather(1, first)[:, 0] * is_uniform).sum()


def decompose(potentials: dict[str, Tensor], kind: Decomposition) -> list[Slave]:
    """Split a grid's potentials into slaves. `kind` splits the edges; each Pn Potts window is one slave."""
    weights, matrix = potentials["edge_weights"], potentials.get("pairwise")
    slaves: list[Slave] = []
    if kind == "chains":
        pixels = np.arange(weights[0].numel()).reshape(weights.shape[1:])
        pairwise = Pairwise.truncated_linear(1) if matrix is None else Pairwise.of_matrix(_array(matrix))
        slaves += [_Chains(pixels, weights[0], matrix, pairwise), _Chains(pixels.T, weights[1].T, matrix, pairwise)]
    else:
        slaves.append(_Edges(weights, matrix, kind))
    if "rewards" in potentials and min(weights.shape[1:]) >= WINDOW:
        slaves.append(_Windows(potentials["rewards"]))
    return slaves
