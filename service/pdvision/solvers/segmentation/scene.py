"""A photo at a small fixed size, and the cues to where an object is in it.

Every cue is a map. Their weighted sum is the log-odds of the object.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pdvision.solvers.segmentation.paths import barrier, geodesic

Map = NDArray[Any]
Mask = NDArray[np.bool_]
Cues = dict[str, Map]
_PIXELS = 16_000


def resized(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """A map's means when it shrinks, and interpolated when it grows."""
    method = Image.Resampling.BOX if math.prod(shape) < values.size else Image.Resampling.BILINEAR
    return np.array(Image.fromarray(values.astype(np.float32)).resize((shape[1], shape[0]), method))


def fitted(space: tuple[int, ...], pixels: int) -> tuple[int, ...]:
    """The size shrunk to about that many pixels."""
    factor = min(math.sqrt(pixels / math.prod(space)), 1)
    return tuple(min(max(round(side * factor), 1), pixels) for side in space)


def opponent_colours(image: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Brightness and two colour differences, (3, *shape), of an image stretched to [0, 1]."""
    low, span = float(image.min()), float(image.max()) - float(image.min()) or 1
    precision = np.result_type(image.dtype, np.float32)
    planes = [resized(np.subtract(plane, low, dtype=precision) / span, shape) for plane in np.moveaxis(image, 2, 0)]
    first, second, rest = planes[0], planes[:2][-1], np.mean(planes[2:] or planes, 0)
    return np.stack([np.mean(planes, 0), 1.2 * (first - second), 0.9 * ((first + second) / 2 - rest)])


def _blurred(values: Map, *widths: float) -> Map:
    for axis, width in enumerate(widths):
        taps = np.exp(-0.5 * (np.arange(-int(3 * width), int(3 * width) + 1) / width) ** 2).astype(np.float32)
        along = np.moveaxis(values, axis, 0)
        padded = np.pad(along, [(len(taps) // 2,) * 2] + [(0, 0)] * (values.ndim - 1), "symmetric")
        smooth = sum(tap * padded[shift : shift + len(along)] for shift, tap in enumerate(taps / taps.sum()))
        values = np.moveaxis(np.asarray(smooth), 0, axis)
    return values


def _log_odds(share: Map) -> Map:
    return np.log((share + 0.02) / (1.02 - share))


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
        return _blurred(histogram.reshape(self.bins), *self.widths).ravel()[self.cells]

    def share(self, weights: Map) -> Map:
        return self._mass(weights) / self.alike

    def preference(self, seeds: Mask) -> Map:
        """The logarithm of how much more often each pixel's colour is among the seeds than in the image."""
        return np.log(self.share(seeds) / max(seeds.mean(), 1e-9) + 0.1)


class Scene:
    def __init__(self, colours: NDArray[np.float32]) -> None:
        self.shape = fitted(colours.shape[1:], _PIXELS)
        brightness, *differences = (resized(plane, self.shape) for plane in colours)
        hues = [difference / (brightness + 0.15) for difference in differences]  # Shadows keep their hue.
        slopes = sum(np.abs(np.diff(colours[0], axis=axis, append=colours[0].take([-1], axis))) for axis in (0, 1))
        texture = np.log(_blurred(resized(np.asarray(slopes), self.shape), 1.5, 1.5) + 0.01) / 4
        self.sharp = np.dstack([brightness, hues[0] / 2, hues[1] / 2])
        self.soft = np.dstack([_blurred(self.sharp, 1, 1), 0.7 * texture])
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
            f"barrier from {name}": np.log(barrier(self.soft, seeds) + 0.1),
            f"path from {name}": np.log(geodesic(self.sharp, seeds, self.pixel / 4) + 0.1),
            f"soft path from {name}": np.log(geodesic(self.soft, seeds, self.pixel / 4) + 0.1),
        }

    def box_cues(self, box: Mask, outside: Mask) -> Cues:
        """With no stroke on the object, the place in its box has to stand in."""
        rows, columns = (np.cumsum(box.any(axis)) / box.any(axis).sum() for axis in (1, 0))
        down, across = np.meshgrid(np.abs(2 * rows - 1), np.abs(2 * columns - 1), indexing="ij")
        cues = self._from_seeds("background", outside) | self._from_seeds(
            "middle", box & (np.maximum(down, across) <= max(0.4, np.maximum(down, across)[box].min()))
        )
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
        cues |= self._from_seeds("border", np.where(reached, outside, outside | self.border))
        odds = sum(cues[f"{kind} of object"] - cues[f"{kind} of background"] for kind in ("fine colour", "texture"))
        odds = _blurred(np.tanh(odds / 4), 0.8, 0.8)[..., None]
        for name, seeds in (("object", inside), ("background", outside)):
            cues[f"path through odds from {name}"] = np.log(geodesic(odds, seeds, 0.6 * self.pixel) + 0.3)
            cues[f"distance from {name}"] = np.log(geodesic(0 * odds, seeds, self.pixel) + 0.05)
        return cues

    def guess_cues(self, log_odds: Map, inside: Mask, outside: Mask) -> Cues:
        """A first guess covers far more of the object than strokes do, and so gives better colour models."""
        log_odds = np.clip(log_odds, -6, 6)
        share = np.where(inside == outside, 1 / (1 + np.exp(-log_odds)), inside).astype(np.float32)
        models = {"fine colour": self.fine, "texture": self.textured, "local colour": self.local}
        cues = {name: _log_odds(model.share(share)) for name, model in models.items()}
        odds = _blurred(np.tanh(sum(cues.values()) / 6), 0.7, 0.7)[..., None]
        settled = _blurred(share, 2, 2)
        for name, seeds, sure in (
            ("object", inside, inside | (settled > 0.9)),
            ("background", outside | (self.border & (share < 0.2)), outside | (settled < 0.04)),
        ):
            cues[f"path through odds from {name}"] = np.log(geodesic(odds, seeds, 0.4 * self.pixel) + 0.2)
            cues[f"barrier in odds from {name}"] = np.log(barrier(odds, seeds) + 0.2)
            cues[f"path from sure {name}"] = np.log(geodesic(self.sharp, sure, 0.4 * self.pixel) + 0.05)
        return cues | {
            "guess": log_odds,
            "blurred guess": _log_odds(_blurred(share, 3, 3)),
            "size": _log_odds(share.mean()) + 0 * share,
        }
