"""Cues from a backbone's patch features: which parts of a photo are the same kind of thing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.segmentation.maps import Cues, Map, Mask, log_odds_of, resized

_WIDTHS = (0.07, 0.2)  # of the kernels, in one minus the cosine
_ABSORPTION = 3.0  # How firmly a seed holds its label against its neighbours' pull.


class Likeness:
    """Takes and gives maps of `shape`. `features` is (rows, columns, features)."""

    def __init__(self, features: NDArray[np.float32], shape: tuple[int, ...]) -> None:
        self.grid, self.shape = features.shape[:2], shape
        vectors = features.reshape(-1, features.shape[2])
        vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
        self.cosines = vectors @ vectors.T
        kernels = [np.exp((self.cosines - 1) / width) for width in _WIDTHS]
        for kernel in kernels:
            np.fill_diagonal(kernel, 1e-6)  # A patch is no witness for itself.
        self.walks = [kernel / kernel.sum(1, keepdims=True) for kernel in kernels]

    def _patches(self, values: Map) -> NDArray[Any]:
        return resized(values, self.grid).ravel()

    def _map(self, values: NDArray[Any]) -> Map:
        return resized(values.reshape(self.grid), self.shape)

    def nearest(self, seeds: Mask) -> Map:
        """The largest cosine with a patch that holds a seed."""
        shares = self._patches(seeds)
        return self._map(self.cosines[:, shares >= shares.max() / 2 if shares.max() < 0.5 else shares > 0.04].max(1))

    def shares(self, name: str, weights: Map) -> Cues:
        """The mean weight of the patches like each one, as log-odds."""
        patches = self._patches(weights)
        return {
            f"{name} among the like, {width}": log_odds_of(self._map(walk @ patches))
            for width, walk in zip(_WIDTHS, self.walks, strict=True)
        }

    def walked(self, name: str, inside: Mask, outside: Mask) -> Cues:
        """The chance that a random walk between like patches meets `inside` first, and a kernel regression."""
        first, second = (np.minimum(4 * self._patches(seeds), 1) for seeds in (inside, outside))
        held = _ABSORPTION * (first + second) + np.float32(1e-4)
        system = np.diag(1 + held) - self.walks[0]
        chance = np.linalg.solve(system, _ABSORPTION * first + np.float32(5e-5)).clip(0, 1)
        marked = np.flatnonzero(first + second)
        kernel = np.exp((self.cosines[:, marked] - 1) / 0.5)
        targets = (first - second)[marked] / (first + second)[marked]
        fitted = kernel @ np.linalg.solve(kernel[marked] + 0.1 * np.eye(len(marked), dtype=np.float32), targets)
        return {f"walk to {name}": log_odds_of(self._map(chance)), f"regression on {name}": self._map(fitted)}
