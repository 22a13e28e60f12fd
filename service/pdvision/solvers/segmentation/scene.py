"""A photo at a small fixed size, and the cues to where an object is in it.

Every cue is a map. Their weighted sum is the log-odds of the object.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.segmentation.likeness import Likeness
from pdvision.solvers.segmentation.maps import Cues, Map, Mask, blurred, fitted, log_odds_of, resized
from pdvision.solvers.segmentation.paths import barrier, geodesic

Backbone = Callable[[NDArray[np.float32]], NDArray[np.float32]]  # from an RGB photo to its patches' features
_PIXELS = 16_000


def stretched(image: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Its channels, (channels, *shape), from 0 to 1."""
    low, span = float(image.min()), float(image.max()) - float(image.min()) or 1
    precision = np.result_type(image.dtype, np.float32)
    planes = np.moveaxis(image, 2, 0)
    return np.stack([resized(np.subtract(plane, low, dtype=precision) / span, shape) for plane in planes])


def opponent_colours(planes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Brightness and two colour differences."""
    first, second, rest = planes[0], planes[:2][-1], np.mean(planes[2:] if len(planes) > 2 else planes, 0)
    return np.stack([np.mean(planes, 0), 1.2 * (first - second), 0.9 * ((first + second) / 2 - rest)])


class _ColourModel:
    """A smoothed histogram over coordinates in [0, 1]: how much of a weight the pixels like each pixel have."""

    def __init__(self, coordinates: list[Map], bins: tuple[int, ...], width: float) -> None:
        cells = [
            np.minimum((values * count).astype(int), count - 1) for values, count in zip(coordinates, bins, strict=True)
        ]
        self.cells, self.bins, self.widths = np.ravel_multi_index(cells, bins), bins, [width] * len(bins)
        self.alike = self._mass(np.ones(self.cells.shape))

    def _mass(self, weights: Map) -> Map:
        histogram = np.bincount(self.cells.ravel(), weights.ravel(), math.prod(self.bins)).astype(np.float32)
        return blurred(histogram.reshape(self.bins), *self.widths).ravel()[self.cells]

    def share(self, weights: Map) -> Map:
        return self._mass(weights) / self.alike

    def preference(self, seeds: Mask) -> Map:
        """The logarithm of how much more often each pixel's colour is among the seeds than in the image."""
        return np.log(self.share(seeds) / max(seeds.mean(), 1e-9) + 0.1)


class Scene:
    def __init__(self, planes: NDArray[np.float32], backbone: Backbone) -> None:
        self.shape, colours = fitted(planes.shape[1:], _PIXELS), opponent_colours(planes)
        self.likeness = Likeness(backbone(np.dstack([planes[index % len(planes)] for index in range(3)])), self.shape)
        brightness, *differences = (resized(plane, self.shape) for plane in colours)
        hues = [difference / (brightness + 0.15) for difference in differences]  # Shadows keep their hue.
        slopes = sum(np.abs(np.diff(colours[0], axis=axis, append=colours[0].take([-1], axis))) for axis in (0, 1))
        texture = np.log(blurred(resized(np.asarray(slopes), self.shape), 1.5, 1.5) + 0.01) / 4
        self.sharp = np.dstack([brightness, hues[0] / 2, hues[1] / 2])
        self.soft = np.dstack([blurred(self.sharp, 1, 1), 0.7 * texture])
        self.pixel = 1 / math.sqrt(math.prod(self.shape))

        *colour, grain = ((values - values.min()) / (np.ptp(values) + 0.1) for values in (brightness, *hues, texture))
        place = list(np.indices(self.shape) / np.reshape(self.shape, (2, 1, 1)))
        self.fine, self.wide = _ColourModel(colour, (24, 32, 32), 0.85), _ColourModel(colour, (8, 11, 11), 0.9)
        self.textured = _ColourModel([*colour, grain], (8, 14, 14, 8), 0.8)
        self.local = _ColourModel(colour + place, (8, 12, 12, 8, 8), 0.6)
        self.border = np.ones(self.shape, bool)
        self.border[1:-1, 1:-1] = False

    def shrunk(self, mask: Mask) -> Mask:
        return resized(mask, self.shape) > 0

    def _from_seeds(self, name: str, seeds: Mask) -> Cues:
        return {
            f"fine colour of {name}": self.fine.preference(seeds),
            f"wide colour of {name}": self.wide.preference(seeds),
            f"texture of {name}": self.textured.preference(seeds),
            f"likeness to {name}": np.log(1.1 - self.likeness.nearest(seeds)),
            f"barrier from {name}": np.log(barrier(self.soft, seeds) + 0.1),
            f"path from {name}": np.log(geodesic(self.sharp, seeds, self.pixel / 4) + 0.1),
            f"soft path from {name}": np.log(geodesic(self.soft, seeds, self.pixel / 4) + 0.1),
        }

    def box_cues(self, box: Mask, outside: Mask) -> Cues:
        """With no stroke on the object, the place in its box has to stand in."""
        rows, columns = (np.cumsum(box.any(axis)) / box.any(axis).sum() for axis in (1, 0))
        down, across = np.meshgrid(np.abs(2 * rows - 1), np.abs(2 * columns - 1), indexing="ij")
        middle = box & (np.maximum(down, across) <= max(0.4, np.maximum(down, across)[box].min()))
        cues = self._from_seeds("background", outside) | self._from_seeds("middle", middle)
        cues |= self.likeness.shares("box", box) | self.likeness.walked("middle", middle, outside)
        cues |= self.likeness.shares("centre", box * np.maximum(1 - down**2 - across**2, 0))
        return cues | {
            "off centre": down**2 + across**2,
            "off both axes": down * across,
            "colour of box": self.fine.preference(box),
        }

    def stroke_cues(self, inside: Mask, outside: Mask) -> Cues:
        cues = self._from_seeds("object", inside) | self._from_seeds("background", outside)
        # The border is mostly background, except where the object plainly reaches it.
        reached = (
            sum(cues[f"{kind} from object"] - cues[f"{kind} from background"] for kind in ("barrier", "soft path"))
            < -0.7
        )
        border = np.where(reached, outside, outside | self.border)
        cues |= self._from_seeds("border", border) | self.likeness.walked("object", inside, outside)
        cues |= self.likeness.walked("object from border", inside, border)
        odds = sum(cues[f"{kind} of object"] - cues[f"{kind} of background"] for kind in ("fine colour", "texture"))
        odds = blurred(np.tanh(odds / 4), 0.8, 0.8)[..., None]
        for name, seeds in (("object", inside), ("background", outside)):
            cues[f"path through odds from {name}"] = np.log(geodesic(odds, seeds, 0.6 * self.pixel) + 0.3)
            cues[f"distance from {name}"] = np.log(geodesic(0 * odds, seeds, self.pixel) + 0.05)
        return cues

    def guess_cues(self, log_odds: Map, inside: Mask, outside: Mask) -> Cues:
        """A first guess covers far more of the object than strokes do, and so gives better colour models."""
        log_odds = np.clip(log_odds, -6, 6)
        share = np.where(inside == outside, 1 / (1 + np.exp(-log_odds)), inside).astype(np.float32)
        models = {"fine colour": self.fine, "texture": self.textured, "local colour": self.local}
        cues = {name: log_odds_of(model.share(share)) for name, model in models.items()}
        odds = blurred(np.tanh(sum(cues.values()) / 6), 0.7, 0.7)[..., None]
        settled = blurred(share, 2, 2)
        cues |= self.likeness.shares("guess", share)
        for name, seeds, sure in (
            ("object", inside, inside | (settled > 0.9)),
            ("background", outside | (self.border & (share < 0.2)), outside | (settled < 0.04)),
        ):
            cues[f"path through odds from {name}"] = np.log(geodesic(odds, seeds, 0.4 * self.pixel) + 0.2)
            cues[f"barrier in odds from {name}"] = np.log(barrier(odds, seeds) + 0.2)
            cues[f"path from sure {name}"] = np.log(geodesic(self.sharp, sure, 0.4 * self.pixel) + 0.05)
        return cues | {
            "guess": log_odds,
            "blurred guess": log_odds_of(blurred(share, 3, 3)),
            "size": log_odds_of(share.mean()) + 0 * share,
        }

    def stroke_reach(self, log_odds: Map, strokes: Mask) -> Cues:
        """How far strokes on the object should raise `log_odds`. No cue is negative or falls with more strokes."""
        log_odds, cues = np.clip(log_odds, -6, 6), {}
        for name, seeds in (("any", strokes), ("contrary", strokes & (log_odds < 1))):
            if not seeds.any():
                continue
            alike = np.exp((self.likeness.nearest(seeds) - 1) / 0.25)
            paths = {
                "colour": geodesic(self.sharp, seeds, self.pixel),
                "odds": geodesic(np.dstack([self.soft, np.tanh(log_odds / 2) / 2]), seeds, 2 * self.pixel),
                "barrier": barrier(self.soft, seeds) + geodesic(0 * self.sharp[..., :1], seeds, self.pixel),
            }
            for (kind, path), reach in itertools.product(paths.items(), (0.15, 0.5)):
                near = np.exp(-np.square(path / reach)) * (6 - log_odds) / 6
                cues[f"{kind} within {reach} of {name}"] = near
                cues[f"like, and {kind} within {reach} of {name}"] = near * alike
        return cues
