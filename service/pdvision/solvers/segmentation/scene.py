"""A photo at a small fixed size, and the cues to where an object is in it.

Every cue is a map. Their weighted sum is the log-odds of the object. The widths, offsets and scales inside a cue are
part of its definition, for which `weights.json` was fitted: whoever changes one must fit the weights again.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.segmentation.likeness import Likeness
from pdvision.solvers.segmentation.maps import (
    SUREST_GUESS,
    Cues,
    Map,
    Mask,
    blurred,
    fitted,
    log_odds_of,
    resized,
    steps_to_next,
)
from pdvision.solvers.segmentation.paths import barrier, geodesic

Backbone = Callable[[NDArray[np.float32]], NDArray[np.float32]]  # from an RGB photo to its patches' features
_PIXELS = 16_000
_PLAINLY_NEARER = 0.7  # By how much two logarithms of distances together favour the object.
# Chances of the object, in a first guess:
_SURE_OBJECT = 0.9
_SURE_BACKGROUND = 0.04
_LIKELY_BACKGROUND = 0.2
_CONTRARY = 1  # A stroke on the object contradicts log-odds below this.
_REACHES = (0.15, 0.5)  # Of a correcting stroke, along paths.


def stretched(image: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Return an image's channels as (channels, *shape), from 0 to 1."""
    low = float(image.min())
    span = float(image.max()) - low or 1
    precision = np.result_type(image.dtype, np.float32)
    planes = np.moveaxis(image, 2, 0)
    return np.stack([resized(np.subtract(plane, low, dtype=precision) / span, shape) for plane in planes])


def opponent_colours(planes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the brightness and two colour differences, of any number of channels."""
    first = planes[0]
    second = planes[1] if len(planes) > 1 else first
    rest = np.mean(planes[2:] if len(planes) > 2 else planes, 0)
    return np.stack([np.mean(planes, 0), 1.2 * (first - second), 0.9 * ((first + second) / 2 - rest)])


def _from_0_to_1(values: Map) -> Map:
    return (values - values.min()) / (np.ptp(values) + 0.1)


class _ColourModel:
    """A smoothed histogram over coordinates in [0, 1]: how much of a weight the pixels like each pixel have."""

    def __init__(self, coordinates: list[Map], bins: tuple[int, ...], width: float) -> None:
        by_axis = [
            np.minimum((values * count).astype(int), count - 1) for values, count in zip(coordinates, bins, strict=True)
        ]
        self.cells = np.ravel_multi_index(by_axis, bins)
        self.bins = bins
        self.widths = [width] * len(bins)
        self.alike = self._mass(np.ones(self.cells.shape))

    def _mass(self, weights: Map) -> Map:
        histogram = np.bincount(self.cells.ravel(), weights.ravel(), math.prod(self.bins)).astype(np.float32)
        return blurred(histogram.reshape(self.bins), *self.widths).ravel()[self.cells]

    def share(self, weights: Map) -> Map:
        """Return the mean weight of the pixels like each pixel."""
        return self._mass(weights) / self.alike

    def preference(self, seeds: Map) -> Map:
        """Return the logarithm of how much more often each pixel's colour is among the seeds than in the image."""
        return np.log(self.share(seeds) / max(seeds.mean(), 1e-9) + 0.1)


class Scene:
    """A small copy of a photo, with the colour models and the maps along which paths run."""

    def __init__(self, planes: NDArray[np.float32], backbone: Backbone) -> None:
        self.shape = fitted(planes.shape[1:], _PIXELS)
        self.pixel = 1 / math.sqrt(math.prod(self.shape))  # Its side, as a share of the photo's.
        self.border = np.ones(self.shape, bool)
        self.border[1:-1, 1:-1] = False
        rgb = np.dstack([planes[index % len(planes)] for index in range(3)])
        self.likeness = Likeness(backbone(rgb), self.shape)

        colours = opponent_colours(planes)
        brightness, *differences = (resized(plane, self.shape) for plane in colours)
        hues = [difference / (brightness + 0.15) for difference in differences]  # Shadows keep their hue.
        slopes = np.abs(steps_to_next(colours[0], 0)) + np.abs(steps_to_next(colours[0], 1))
        texture = np.log(blurred(resized(slopes, self.shape), 1.5, 1.5) + 0.01) / 4
        self.sharp = np.dstack([brightness, hues[0] / 2, hues[1] / 2])
        self.soft = np.dstack([blurred(self.sharp, 1, 1), 0.7 * texture])

        colour = [_from_0_to_1(values) for values in (brightness, *hues)]
        place = list(np.indices(self.shape) / np.reshape(self.shape, (2, 1, 1)))
        self.fine = _ColourModel(colour, bins=(24, 32, 32), width=0.85)
        self.wide = _ColourModel(colour, bins=(8, 11, 11), width=0.9)
        self.textured = _ColourModel([*colour, _from_0_to_1(texture)], bins=(8, 14, 14, 8), width=0.8)
        self.local = _ColourModel([*colour, *place], bins=(8, 12, 12, 8, 8), width=0.6)

    def shrunk(self, mask: Mask) -> Mask:
        """Return which of the small copy's pixels hold any of the mask."""
        return resized(mask, self.shape) > 0

    def _distance(self, seeds: Mask) -> Map:
        """Return the plain distance from the seeds, as a share of the photo's side."""
        return geodesic(np.zeros((*self.shape, 1)), seeds, self.pixel)

    def resemblance(self, name: str, seeds: Mask) -> Cues:
        """Return three cues to how much each pixel resembles the seeds, however far from them it is."""
        return {
            f"texture of {name}": self.textured.preference(seeds),
            f"likeness to {name}": np.log(1.1 - self.likeness.nearest(seeds)),
            f"barrier from {name}": np.log(barrier(self.soft, seeds) + 0.1),
        }

    def _from_seeds(self, name: str, seeds: Mask) -> Cues:
        return self.resemblance(name, seeds) | {
            f"fine colour of {name}": self.fine.preference(seeds),
            f"wide colour of {name}": self.wide.preference(seeds),
            f"path from {name}": np.log(geodesic(self.sharp, seeds, self.pixel / 4) + 0.1),
            f"soft path from {name}": np.log(geodesic(self.soft, seeds, self.pixel / 4) + 0.1),
        }

    def stroke_cues(self, inside: Mask, outside: Mask) -> Cues:
        """Return the cues for a first guess, from strokes on the object and beside it."""
        cues = self._from_seeds("object", inside) | self._from_seeds("background", outside)
        # The border is mostly background, except where the object plainly reaches it.
        lead = sum(cues[f"{kind} from background"] - cues[f"{kind} from object"] for kind in ("barrier", "soft path"))
        border = np.where(lead > _PLAINLY_NEARER, outside, outside | self.border)
        cues |= self._from_seeds("border", border) | self.likeness.between_seeds("object", inside, outside)
        cues |= self.likeness.between_seeds("object from border", inside, border)
        odds = sum(cues[f"{kind} of object"] - cues[f"{kind} of background"] for kind in ("fine colour", "texture"))
        odds = blurred(np.tanh(odds / 4), 0.8, 0.8)[..., None]
        for name, seeds in (("object", inside), ("background", outside)):
            cues[f"path through odds from {name}"] = np.log(geodesic(odds, seeds, 0.6 * self.pixel) + 0.3)
            cues[f"distance from {name}"] = np.log(self._distance(seeds) + 0.05)
        return cues

    def guess_cues(self, log_odds: Map, inside: Mask, outside: Mask) -> Cues:
        """Return the cues for a second guess. The first covers more than strokes do, and gives better colour models."""
        log_odds = np.clip(log_odds, -SUREST_GUESS, SUREST_GUESS)
        share = np.where(inside == outside, 1 / (1 + np.exp(-log_odds)), inside).astype(np.float32)
        models = {"fine colour": self.fine, "texture": self.textured, "local colour": self.local}
        cues = {name: log_odds_of(model.share(share)) for name, model in models.items()}
        odds = blurred(np.tanh(sum(cues.values()) / 6), 0.7, 0.7)[..., None]
        settled = blurred(share, 2, 2)
        cues |= self.likeness.shares("guess", share)
        for name, seeds, sure in (
            ("object", inside, inside | (settled > _SURE_OBJECT)),
            (
                "background",
                outside | (self.border & (share < _LIKELY_BACKGROUND)),
                outside | (settled < _SURE_BACKGROUND),
            ),
        ):
            cues[f"path through odds from {name}"] = np.log(geodesic(odds, seeds, 0.4 * self.pixel) + 0.2)
            cues[f"barrier in odds from {name}"] = np.log(barrier(odds, seeds) + 0.2)
            cues[f"path from sure {name}"] = np.log(geodesic(self.sharp, sure, 0.4 * self.pixel) + 0.05)
        return cues | {
            "guess": log_odds,
            "blurred guess": log_odds_of(blurred(share, 3, 3)),
            "size": np.full_like(share, log_odds_of(share.mean())),
        }

    def stroke_reach(self, log_odds: Map, strokes: Mask) -> Cues:
        """Return cues to how far strokes on the object should raise `log_odds`. None is negative or falls with more."""
        log_odds = np.clip(log_odds, -SUREST_GUESS, SUREST_GUESS)
        cues = {}
        for name, seeds in (("any", strokes), ("contrary", strokes & (log_odds < _CONTRARY))):
            if not seeds.any():
                continue
            alike = np.exp((self.likeness.nearest(seeds) - 1) / 0.25)
            paths = {
                "colour": geodesic(self.sharp, seeds, self.pixel),
                "odds": geodesic(np.dstack([self.soft, np.tanh(log_odds / 2) / 2]), seeds, 2 * self.pixel),
                "barrier": barrier(self.soft, seeds) + self._distance(seeds),
            }
            for (kind, path), reach in itertools.product(paths.items(), _REACHES):
                near = np.exp(-np.square(path / reach)) * (SUREST_GUESS - log_odds) / SUREST_GUESS
                cues[f"{kind} within {reach} of {name}"] = near
                cues[f"like, and {kind} within {reach} of {name}"] = near * alike
        return cues
