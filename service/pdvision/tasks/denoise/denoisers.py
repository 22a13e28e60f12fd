"""Which denoiser a channel of a stack gets, and what that is told."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import BLOCK_SIDE, blocks, moments
from pdvision.devices import Device
from pdvision.pipeline.planes import Frame, Index, Stack
from pdvision.progress import Progress
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.solvers.denoising import restore_means, scale_change, unclipped
from pdvision.solvers.noise import Plane, estimate_sigma, judge_noise

_PLANES_JUDGED = 8
_PERHAPS_WHITE, _SURELY_WHITE, _SAME_LEVEL = 0.2, 0.85, (0.94, 1.15)  # Chosen on the validation photos.


def is_grey(stack: Stack) -> bool:
    """A grey picture saved as RGB counts: its channels share one noise, which no colour model expects."""
    planes = (stack.frame(index).values for index in stack.indices())
    return stack.values.shape[-1] == 1 or all(
        (plane[part, :, 1:] == plane[part, :, :1]).all() for plane in planes for part in blocks(plane)
    )


@dataclass(frozen=True)
class Series:
    """The planes that share one noise: of one channel of a stack, and of some of its colours."""

    stack: Stack
    indices: list[Index]
    colours: slice

    def frame(self, index: Index) -> Frame:
        return self.stack.frame(index, colours=self.colours)

    def sample(self) -> list[Plane]:
        frames = map(self.frame, self.indices[:: -(-len(self.indices) // _PLANES_JUDGED)])
        return [(frame.values, frame.missing) for frame in frames]

    def statistics(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The mean and standard deviation of all known values, and their extremes."""
        known = (self.frame(index).known_values for index in self.indices)
        rows = [(part.size, *moments(part), float(part.min()), float(part.max())) for part in known if part.size]
        sizes, means, stds, lows, highs = np.array(rows or [(1, 0, 0, 0, 0)], float).T
        mean = np.average(means, weights=sizes) if len(rows) > 1 else means[0]
        return (mean, np.sqrt(np.average(stds**2 + (means - mean) ** 2, weights=sizes))), (lows.min(), highs.max())


@dataclass(frozen=True)
class Choice:
    """`sigma` is in the image's own values. `share` of the model's change counts: less as noise becomes doubtful."""

    model: Model
    sigma: float
    share: float = 1


def choose(series: Series, white: Model, blind: Model | None, store: ModelStore) -> Choice:
    """For noise of unknown level. With one model given twice, that one is taken whatever the noise."""
    sample = series.sample()
    if blind is None or min(series.stack.space) < BLOCK_SIDE:
        return Choice(white, estimate_sigma(sample))
    noise = judge_noise(sample, store.find_features("noise-level", "noise-level").run)
    if blind is white:
        return Choice(blind, noise.level)
    # Weighing by the chance of noise gives the least squared error. Near certainty counts as such.
    share = float(np.clip((0.85 - noise.clean) / 0.7, 0, 1))
    if noise.white > _PERHAPS_WHITE:
        # Only of white noise does the flattest blocks' highest band have the whole image's level.
        sigma, (least, most) = estimate_sigma(sample, quietest=noise.level / 3), _SAME_LEVEL
        if noise.white > _SURELY_WHITE or least * noise.level < sigma < most * noise.level:
            return Choice(white, sigma, share)
    return Choice(blind, noise.level, share)


class Denoiser:
    """All planes of a series are normalised alike, so that nothing flickers."""

    def __init__(self, series: Series, choice: Choice, strength: float) -> None:
        self._model, self._factor = choice.model, strength * choice.share
        (mean, std), self._extremes = series.statistics()
        self._moments = (mean, std) if len(series.indices) > 1 or series.stack.has_holes else None
        # Past the image's own deviation a larger sigma could mean nothing more, and no network has seen one.
        self.sigma = float(min(choice.sigma, 1.5 * std))

    def __call__(self, plane: NDArray[Any], device: Device, progress: Progress) -> NDArray[np.floating]:
        if not self.sigma or not self._factor:
            return plane.astype(np.result_type(plane.dtype, np.float32))
        card = self._model.card
        has_seen_clipping = card.blind or card.learned_from_pairs
        source = plane if has_seen_clipping else unclipped(plane, self.sigma, self._extremes)
        result = self._model.apply(source, (self.sigma,), moments=self._moments, device=device, progress=progress)
        if not card.learned_from_pairs:
            if card.blind:
                restore_means(np.clip(result, *self._extremes, out=result), plane, self.sigma)
            np.clip(result, *self._extremes, out=result)
        scale_change(result, plane, self._factor)
        return result
