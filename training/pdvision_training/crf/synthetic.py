"""Made-up samples, as (features, truth)."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pdvision_training.crf_recipe import CrfRecipe

Pair = tuple[NDArray[Any], NDArray[Any]]
_PIXELS_A_SHAPE = 200
_SPREADING_TRIES = 50


def _painted(side: int, labels: int, random: np.random.Generator) -> NDArray[np.int64]:
    """Paint ellipses and rectangles at any angle over each other, each in one label."""
    truth = np.full((side, side), random.integers(labels))
    grid = np.indices((side, side))
    for _ in range(side**2 // _PIXELS_A_SHAPE):
        angle = random.uniform(0, np.pi)
        radii = random.uniform(3, 16, (2, 1, 1))
        middle = random.uniform(0, side, (2, 1, 1))
        label = random.integers(labels)
        norm = random.choice([2, np.inf])  # An ellipse, or a rectangle.
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        along = np.tensordot(turn, grid - middle, 1) / radii
        truth[np.linalg.norm(along, norm, 0) < 1] = label
    return truth


def _clusters(count: int, random: np.random.Generator) -> Pair:
    """Put one point in each of a few well separated round clusters, and spread the rest over them unevenly."""
    clusters = int(random.integers(2, 9))
    features = random.choice([2, 2, 3, 5, 10])
    centres = random.standard_normal((clusters, features))
    for _ in range(_SPREADING_TRIES):  # The most crowded centre moves, if it can find more room.
        gaps = np.linalg.norm(centres[:, None] - centres, axis=2)
        np.fill_diagonal(gaps, np.inf)
        crowded = gaps.min(1).argmin()
        place = random.standard_normal(features)
        room_there = np.linalg.norm(np.delete(centres, crowded, 0) - place, axis=1).min()
        if gaps.min() < min(room_there, 1):
            centres[crowded] = place
    shares = random.dirichlet([8] * clusters)
    truth = np.concatenate([np.arange(clusters), random.choice(clusters, max(count - clusters, 0), p=shares)])
    spread = gaps.min() / random.uniform(6, 14)
    return centres[truth] + spread * random.standard_normal((len(truth), features)), truth


def _blob_features(truth: NDArray[Any], labels: int, noise: float, random: np.random.Generator) -> NDArray[Any]:
    """For each label, make noisy evidence that the pixel has it, and that its whole window has it."""
    has_label = np.arange(labels)[:, None, None] == truth
    padded = np.pad(has_label, ((0, 0), (1, 1), (1, 1)), "edge")
    fills_window = sliding_window_view(padded, (3, 3), (1, 2)).all((3, 4))
    evidence = np.concatenate([has_label, fills_window])
    return evidence + noise * random.standard_normal(evidence.shape)


def made_up(recipe: CrfRecipe, random: np.random.Generator, side: int | None = None) -> Pair:
    """Make one sample of the recipe's kind. `side` is its width or its number of points, by default the crop's."""
    side = side or recipe.data.crop
    if recipe.data.synthetic == "clusters":
        return _clusters(side, random)
    labels, noise = recipe.network.labels, recipe.data.noise
    truth = _painted(side, labels, random)
    if recipe.data.synthetic == "blobs":
        return _blob_features(truth, labels, noise, random), truth
    noisy = np.rint(truth + noise * (labels - 1) * random.standard_normal(truth.shape))
    return np.clip(noisy / (labels - 1), 0, 1)[None], truth
