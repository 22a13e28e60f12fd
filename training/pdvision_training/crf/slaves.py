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
    if matrix is None:
        return (weights * torch.from_numpy(first != second).to(weights)).sum()
    entries = torch.from_numpy(first.astype(np.int64) * len(matrix) + second).to(matrix.device)
    return weights.flatten() @ matrix.flatten().index_select(0, entries.flatten())


class _Chains:
    """All the columns of a grid or, given its transpose, all the rows."""

    def __init__(self, pixels: NDArray[Any], weights: Tensor, matrix: Tensor | None, pairwise: Pairwise) -> None:
        self.nodes, self.weights, self.matrix, self.pairwise = pixels.ravel(), weights, matrix, pairwise

    def minimise(self, unary: NDArray[Any]) -> NDArray[np.integer]:
        return minimise_chains(unary.T.reshape(-1, *self.weights.shape), _array(self.weights), self.pairwise).ravel()

    def energy(self, labels: NDArray[np.integer]) -> Any:
        grid = labels.reshape(self.weights.shape)
        return _pair_energy(self.weights[:-1], self.matrix, grid[:-1], grid[1:])


@functools.lru_cache(maxsize=16)
def _arrangement(space: tuple[int, ...], kind: str) -> tuple[NDArray[Any], Forest]:
    """The cliques' pixels, and their split into slaves, which costs more to find than to minimise."""
    if kind == "windows":
        return window_nodes(space), Forest.single(PnPotts(window_nodes(space), [0], 0))
    pixels = np.arange(np.prod(space)).reshape(space)
    edges = np.r_[np.c_[pixels[:-1].ravel(), pixels[1:].ravel()], np.c_[pixels[:, :-1].ravel(), pixels[:, 1:].ravel()]]
    return edges, (Forest.single if kind == "single" else Forest.cover)(Pairs(edges))


class _OnForest:
    def __init__(self, forest: Forest, cliques: Cliques) -> None:
        self.forest, self.nodes, self.cliques = forest, forest.nodes, cliques

    def minimise(self, unary: NDArray[Any]) -> NDArray[np.integer]:
        return self.forest.with_costs(self.cliques).minimise(unary)


class _Edges(_OnForest):
    def __init__(self, weights: Tensor, matrix: Tensor | None, kind: str) -> None:
        edges, forest = _arrangement(tuple(weights.shape[1:]), kind)
        self.weights, self.matrix = torch.cat([weights[0, :-1].flatten(), weights[1, :, :-1].flatten()]), matrix
        super().__init__(forest, Pairs(edges, _array(self.weights), matrix=None if matrix is None else _array(matrix)))

    def energy(self, labels: NDArray[np.integer]) -> Any:
        return _pair_energy(self.weights, self.matrix, *labels[self.forest.slots].reshape(-1, 2).T)


class _Windows(_OnForest):
    def __init__(self, rewards: Tensor) -> None:
        windows, forest = _arrangement(tuple(rewards.shape[1:]), "windows")
        self.rewards = rewards[:, 1:-1, 1:-1].flatten(1).T
        super().__init__(forest, PnPotts(windows, -_array(self.rewards), 0))

    def energy(self, labels: NDArray[np.integer]) -> Any:
        taken = torch.from_numpy(labels[self.forest.slots].reshape(-1, WINDOW**2)).to(self.rewards.device, torch.int64)
        return -(self.rewards.gather(1, taken[:, :1])[:, 0] * (taken == taken[:, :1]).all(1)).sum()


def decompose(potentials: dict[str, Tensor], kind: Decomposition) -> list[Slave]:
    """`kind` splits the edges. Each Pn Potts window is a slave of its own."""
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
