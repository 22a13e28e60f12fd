"""Splits frames that no network should see as they are, denoises the parts, and joins the results.

The splits are tried in this order: equal channels count as one; a Bayer mosaic becomes four planes; channels other than
three go one by one; very bright spots are set apart; three channels go one by one if they are no RGB.

Every function here yields an answer for each frame, in order. Its `progress` is that of the frame at hand.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from pdvision.arrays import BLOCK_SIDE
from pdvision.devices import DeviceArray, namespace_of
from pdvision.progress import Progress, part_of
from pdvision.solvers.denoising.blocks import MaskedImage, spread_blocks
from pdvision.solvers.denoising.mosaics import cells_as_channels, channels_as_cells, is_mosaic
from pdvision.tasks.denoise.denoisers import as_floats
from pdvision.tasks.denoise.frames import FrameReader
from pdvision.tasks.denoise.judging import can_judge, judge_noise
from pdvision.tasks.denoise.request import Request
from pdvision.tasks.denoise.series import denoised_series

DenoisedFrames = Iterator[DeviceArray]
_UNRELATED = 0.5  # The chance from which three channels are denoised apart.
_UNLIKE_SCALES = 12  # So they are if their standard deviations differ by this factor.
_BLOCKS_FOR_THE_RANGE = 200
_USUAL_SHARE = 0.94  # The middle share of the values, which spans the usual range.
_FAR = 6  # How many usual ranges beyond that range an outlier lies.
_DOMINATES = 3  # Outliers count if they raise the standard deviation by this factor.


def denoised_frames(frames: FrameReader, request: Request, progress: Progress) -> DenoisedFrames:
    """Yield the answer for each frame. A single channel in an answer stands for all of them."""
    if frames.channels > 1 and _takes_one_channel(request) and frames.is_grey():
        frames = frames.channel(0)
    if _is_mosaic(frames, request):
        colours = _channels_apart(frames.changed(cells_as_channels), request, progress)
        return (channels_as_cells(channels, frames.space) for channels in colours)
    if frames.channels == request.white_model(frames.channels).card.colours:
        return _split_outliers_if_any(frames, request, progress)
    return _channels_apart(frames, request, progress)


def _takes_one_channel(request: Request) -> bool:
    return request.white_model(colours=1).card.colours == 1


def _is_mosaic(frames: FrameReader, request: Request) -> bool:
    if frames.channels > 1 or request.has_own_model(colours=1) or not can_judge(frames):
        return False
    return request.is_tagged_as_mosaic or is_mosaic(frames.sample)


def _channels_apart(frames: FrameReader, request: Request, progress: Progress) -> DenoisedFrames:
    count = frames.channels
    channels = [
        _split_outliers_if_any(frames.channel(index), request, part_of(progress, index, count))
        for index in range(count)
    ]
    for planes in zip(*channels, strict=True):
        yield namespace_of(planes[0]).concatenate(planes, 2)


def _split_outliers_if_any(frames: FrameReader, request: Request, progress: Progress) -> DenoisedFrames:
    limits = _outlier_limits(frames)
    if limits:
        return _outliers_apart(frames, limits, request, progress)
    return _split_channels_if_unrelated(frames, request, progress)


def _split_channels_if_unrelated(frames: FrameReader, request: Request, progress: Progress) -> DenoisedFrames:
    """Denoise grey frames, or three channels unless their pixels show that they are no RGB."""
    if frames.channels == 1 or request.has_own_model(colours=3) or not can_judge(frames):
        return denoised_series(frames, request, progress)
    if _have_unlike_scales(frames):
        return _channels_apart(frames, request, progress)
    noise = judge_noise(frames, request)
    if noise.unrelated > _UNRELATED:
        return _channels_apart(frames, request, progress)
    return denoised_series(frames, request, progress, noise)


def _have_unlike_scales(frames: FrameReader) -> bool:
    """Return whether one channel varies so much more than another that it would hide that one's noise."""
    blocks = spread_blocks(frames.sample, _BLOCKS_FOR_THE_RANGE, BLOCK_SIDE)
    deviations = blocks.astype(np.float64).std((0, 2, 3))
    return bool(deviations.max() > _UNLIKE_SCALES * deviations.min())


def _outlier_limits(frames: FrameReader) -> tuple[float, float] | None:
    """Return the values beyond which a few pixels lie so far that they hide the noise of all others."""
    if not can_judge(frames):
        return None
    values = spread_blocks(frames.sample, _BLOCKS_FOR_THE_RANGE, BLOCK_SIDE).astype(np.float64)
    xp = namespace_of(values)
    low, high = (float(xp.quantile(values, 0.5 + side * _USUAL_SHARE / 2)) for side in (-1, 1))
    limits = low - _FAR * (high - low), high + _FAR * (high - low)
    usual_std = float(values.clip(*limits).std())
    return limits if high > low and frames.moments[1] > _DOMINATES * usual_std else None


def _outliers_apart(
    frames: FrameReader, limits: tuple[float, float], request: Request, progress: Progress
) -> DenoisedFrames:
    """Denoise the frames with their outliers clipped, and take the outliers from the frames denoised as they are."""

    def clipped(plane: MaskedImage) -> MaskedImage:
        return as_floats(plane[0]).clip(*limits), plane[1]

    usual = _split_channels_if_unrelated(frames.changed(clipped), request, part_of(progress, 0, 2))
    unreported = dataclasses.replace(request, findings=[], warnings=set())
    whole = _split_channels_if_unrelated(frames, unreported, part_of(progress, 1, 2))
    middle = sum(limits) / 2
    reach = limits[1] - middle
    for number, (of_usual, of_whole) in enumerate(zip(usual, whole, strict=True)):
        plane = frames.read(number)[0]
        distance = abs(plane - middle)
        # Shot noise grows with the root of the light. A larger change is the network's error, at such a contrast.
        most_noise = (reach / _FAR * distance) ** 0.5
        of_whole = plane + (of_whole - plane).clip(-most_noise, most_noise)
        is_hot_pixel = abs(of_usual - middle) < reach / 2  # The denoiser has removed it.
        yield namespace_of(of_usual).where((distance > reach) & ~is_hot_pixel, of_whole, of_usual)
