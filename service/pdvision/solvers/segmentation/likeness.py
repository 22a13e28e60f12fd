"""Cues from a backbone's patch features: which parts of a photo are the same kind of thing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.segmentation.maps import Cues, Map, Mask, log_odds_of, resized

_WIDTHS = (0.07, 0.2)  # of the kernels, in one minus the cosine
_ABSORPTION = 3.0  # How firmly a seed holds its label against its neighbours' pull.
_LEAK = np.float32(1e-4)  # The chance that a walk ends anywhere, undecided. It keeps the system regular.
_LEAST_SEED_SHARE = 0.04  # Of a patch, for it to hold a seed.
_FULL_SEED_SHARE = 0.25  # From this share on, a patch counts fully as a seed.
_REGRESSION_WIDTH = 0.5
_RIDGE = 0.1


class Likeness:
    """How alike the parts of a photo are. `features` is (rows, columns, features), and all maps are of `shape`."""

    def __init__(self, features: NDArray[np.float32], shape: tuple[int, ...]) -> None:
        self.grid = features.shape[:2]
        self.shape = shape
        vectors = features.reshape(-1, features.shape[2])
        self.vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
        self.cosines = self.vectors @ self.vectors.T
        self.transitions = [self._transitions(width) for width in _WIDTHS]

    def _transitions(self, width: float) -> NDArray[np.float32]:
        """Return the chances of a step from each patch to each other, which favour like ones."""
        kernel = np.exp((self.cosines - 1) / width)
        np.fill_diagonal(kernel, 1e-6)  # A patch is no witness for itself.
        return kernel / kernel.sum(1, keepdims=True)

    def _patches(self, values: Map) -> NDArray[Any]:
        return resized(values, self.grid).ravel()

    def _map(self, values: NDArray[Any]) -> Map:
        return resized(values.reshape(self.grid), self.shape)

    def linear_score(self, weights: NDArray[np.float32]) -> Map:
        """Return the weighted sum of each patch's features. The last of the weights is a constant."""
        return self._map(self.vectors @ weights[:-1] + weights[-1])

    def nearest(self, seeds: Mask) -> Map:
        """Return the largest cosine with a patch that holds a seed."""
        shares = self._patches(seeds)
        is_thin = shares.max() < 0.5
        holds_seed = shares >= shares.max() / 2 if is_thin else shares > _LEAST_SEED_SHARE
        return self._map(self.cosines[:, holds_seed].max(1))

    def shares(self, name: str, weights: Map) -> Cues:
        """Return the mean weight of the patches like each one, as log-odds."""
        patches = self._patches(weights)
        return {
            f"{name} among the like, {width}": log_odds_of(self._map(transitions @ patches))
            for width, transitions in zip(_WIDTHS, self.transitions, strict=True)
        }

    def _walk(self, inside: NDArray[Any], outside: NDArray[Any]) -> NDArray[Any]:
        """Return the chance that a random walk between like patches ends on `inside`."""
        absorption = _ABSORPTION * (inside + outside) + _LEAK
        system = np.diag(1 + absorption) - self.transitions[0]
        return np.linalg.solve(system, _ABSORPTION * inside + _LEAK / 2).clip(0, 1)

    def _regression(self, inside: NDArray[Any], outside: NDArray[Any]) -> NDArray[Any]:
        """Return a kernel ridge regression on the seeds, from 1 for `inside` to -1 for `outside`."""
        marked = np.flatnonzero(inside + outside)
        kernel = np.exp((self.cosines[:, marked] - 1) / _REGRESSION_WIDTH)
        targets = (inside - outside)[marked] / (inside + outside)[marked]
        return kernel @ np.linalg.solve(kernel[marked] + _RIDGE * np.eye(len(marked), dtype=np.float32), targets)

    def between_seeds(self, name: str, inside: Mask, outside: Mask) -> Cues:
        """Return two cues to whether a patch is more like the seeds `inside` than those `outside`."""
        seeds = [np.minimum(self._patches(mask) / _FULL_SEED_SHARE, 1) for mask in (inside, outside)]
        return {
            f"walk to {name}": log_odds_of(self._map(self._walk(*seeds))),
            f"regression on {name}": self._map(self._regression(*seeds)),
        }
