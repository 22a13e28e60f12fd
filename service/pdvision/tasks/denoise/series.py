"""Denoises the frames of a series: each by the denoiser of the frames that are like it, and with its neighbours."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pdvision.devices import DeviceArray, namespace_of
from pdvision.progress import Progress
from pdvision.solvers.denoising.blocks import MaskedImage
from pdvision.solvers.denoising.estimator import Noise
from pdvision.tasks.denoise.denoisers import Denoiser
from pdvision.tasks.denoise.frames import FrameReader
from pdvision.tasks.denoise.judging import choose
from pdvision.tasks.denoise.neighbours import Window
from pdvision.tasks.denoise.request import Request

_ROWS_MEASURED = 128
# Frames share a denoiser while their measures stay within these ratios.
_LIKE_ROUGHNESS, _LIKE_CONTRAST = 1.12, 2.5


class Look(NamedTuple):
    """Two cheap measures of a frame. Its roughness follows its noise."""

    roughness: float
    contrast: float

    def is_like(self, other: "Look") -> bool:
        ratios = _LIKE_ROUGHNESS, _LIKE_CONTRAST
        return all(max(pair) <= ratio * min(pair) for *pair, ratio in zip(self, other, ratios, strict=True))


def _look_of(plane: MaskedImage) -> Look:
    values, missing = plane
    xp = namespace_of(values)
    step = max(len(values) // _ROWS_MEASURED, 1)
    upper = values[:-1:step].astype(np.float64)
    detail = xp.diff(values[1::step] - upper, axis=1)
    if missing is not None:
        detail = detail[~missing[1::step, 1:]]
        upper = upper[~missing[:-1:step]]
    if not detail.size or not upper.size:
        return Look(0, 0)
    return Look(float(xp.abs(detail).mean()), float(xp.quantile(upper, 0.9) - xp.quantile(upper, 0.1)))


def _like_frames(frames: FrameReader, progress: Progress) -> list[list[int]]:
    """Return the frames' numbers in groups that share one noise. A series that bleaches has several."""
    if frames.count == 1:
        return [[0]]
    groups: dict[Look, list[int]] = {}
    for number in range(frames.count):
        progress(0)
        look = _look_of(frames.read(number))
        first_like = next((other for other in reversed(groups) if look.is_like(other)), look)
        groups.setdefault(first_like, []).append(number)
    return list(groups.values())


def _denoiser_of_each(frames: FrameReader, request: Request, progress: Progress, noise: Noise | None) -> list[Denoiser]:
    groups = _like_frames(frames, progress)
    by_number: dict[int, Denoiser] = {}
    for numbers in groups:
        progress(0)
        group = frames.subset(numbers)
        denoiser = Denoiser(group, choose(group, request, noise if len(groups) == 1 else None), request)
        by_number |= dict.fromkeys(numbers, denoiser)
    return [by_number[number] for number in range(frames.count)]


def denoised_series(
    frames: FrameReader, request: Request, progress: Progress, noise: Noise | None = None
) -> Iterator[DeviceArray]:
    """Yield the answer for each frame. The frames are grey or RGB, and `noise` is their judgement if one was made."""
    denoisers = _denoiser_of_each(frames, request, progress, noise)
    window = Window(frames, denoisers, request, progress)
    for number, denoiser in enumerate(denoisers):
        if denoiser.is_idle or not window.neighbours_of(number):
            yield denoiser(frames.read(number)[0], progress)
        else:
            yield window.denoised(number)
