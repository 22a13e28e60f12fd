"""Made-up samples, as (features, truth)."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pdvision_training.crf_recipe import CrfRecipe

Pair = tuple[NDArray[Any], NDArray[Any]]


def _painted(side: int, labels: int, shapes: int, random: np.random.Generator) -> NDArray[np.int64]:
    """Ellipses and rectangles at any angle, each of one label, over each other."""
    truth, grid = np.full((side, side), random.integers(labels)), np.indices((side, side))
    for _ in range(shapes):
        angle, radii = random.uniform(0, np.pi), random.uniform(3, 16, (2, 1, 1))
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        along = np.tensordot(turn, grid - random.uniform(0, side, (2, 1, 1)), 1) / radii
        truth[np.linalg.norm(along, random.choice([2, np.inf]), 0) < 1] = random.integers(labels)
    return truth


def _clusters(count: int, random: np.random.Generator) -> Pair:
    """One point in each of a few well separated round clusters, and the rest spread over them unevenly."""
    clusters, features = int(random.integers(2, 9)), random.choice([2, 2, 3, 5, 10])
    centres = random.standard_normal((clusters, features))
    for _ in range(50):  # The most crowded centre moves, if it can find more room.
        room = np.linalg.norm(centres[:, None] - centres, axis=2) + 1e9 * np.eye(clusters)
        place, crowded = random.standard_normal(features), room.min(1).argmin()
        if room.min() < min(np.linalg.norm(np.delete(centres, crowded, 0) - place, axis=1).min(), 1):
            centres[crowded] = place
    truth = np.r_[
        np.arange(clusters), random.choice(clusters, max(count - clusters, 0), p=random.dirichlet([8] * clusters))
    ]
    return centres[truth] + room.min() / random.uniform(6, 14) * random.standard_normal((len(truth), features)), truth


def made_up(recipe: CrfRecipe, random: np.random.Generator, side: int | None = None) -> Pair:
    side, labels, noise = side or recipe.data.crop, recipe.network.labels, recipe.data.noise
    if recipe.data.synthetic == "clusters":
        return _clusters(side, random)
    truth = _painted(side, labels, side**2 // 200, random)
    if recipe.data.synthetic == "blobs":
        # For each label, noisy evidence that the pixel has it, and that the whole window around the pixel has it.
        has = np.arange(labels)[:, None, None] == truth
        fills = sliding_window_view(np.pad(has, ((0, 0), (1, 1), (1, 1)), "edge"), (3, 3), (1, 2)).all((3, 4))
        return np.r_[has, fills] + noise * random.standard_normal((2 * labels, side, side)), truth
    noisy = np.rint(truth + noise * (labels - 1) * random.standard_normal(truth.shape))
    return np.clip(noisy / (labels - 1), 0, 1)[None], truth
