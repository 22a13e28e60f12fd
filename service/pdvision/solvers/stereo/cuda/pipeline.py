"""From the matcher's maps on a GPU to the finished disparity. Only that comes back to the host."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import DeviceArray, Gpu, blocks_for
from pdvision.progress import Progress
from pdvision.solvers.networks import Describer
from pdvision.solvers.stereo import finishing as rules
from pdvision.solvers.stereo.costs import FAINTNESS
from pdvision.solvers.stereo.cues import CUES, aligned
from pdvision.solvers.stereo.learned import Described, Factors, sweep_penalties
from pdvision.solvers.stereo.sweeps import LEVELS

SWEEPS, FINISHING = Path(__file__).with_name("sweeps.cu"), Path(__file__).with_name("finishing.cu")
MOST_LABELS = 1024  # A lane keeps its share of them in registers.
_DESCRIPTOR = 16


def _labels_per_lane(labels: int) -> int:
    """A power of two, since each count is compiled for itself."""
    return 1 << (blocks_for(labels, 32) - 1).bit_length()


def gpu_memory(pixels: int, labels: int) -> int:
    if labels > MOST_LABELS:
        return 0
    return pixels * (2 * 4 * 32 * _labels_per_lane(labels) + 2 * 4 * _DESCRIPTOR + 64)


class Estimates(NamedTuple):
    """Both views' disparities, the left one's margin, and their descriptors at unit length."""

    left: DeviceArray
    margin: DeviceArray
    right: DeviceArray
    units: tuple[DeviceArray, ...] = ()


def swept(
    views: list[Described], space: tuple[int, ...], disparities: range, weight: Factors, gpu: Gpu, progress: Progress
) -> Estimates:
    (height, width), pixels, per_lane = space, space[0] * space[1], _labels_per_lane(len(disparities))
    kernels, (rows, pitch) = gpu.kernels(SWEEPS, PER=per_lane), views[0]["descriptors"].shape[1:]
    units = [gpu.empty((pixels, _DESCRIPTOR)) for _ in views]
    for view, out in zip(views, units, strict=True):
        kernels.for_each("normalise", pixels, view["descriptors"], rows, pitch, width, FAINTNESS, out)
    costs, ahead = (gpu.empty((pixels, 32 * per_lane)) for _ in range(2))
    scale, outside, sharpness = (views[0][name].item() for name in ("scale", "outside", "sharpness"))
    (down_step, down), (across_step, across) = sweep_penalties(views[0], weight).tolist()
    levels, estimates = LEVELS / scale, []
    for side, view in enumerate(views):
        progress(side / 2)
        matching = (width, disparities.start, len(disparities), 1 - 2 * side, scale, outside)
        kernels.for_each("correlate", costs.size, units[side], units[1 - side], *matching, costs)
        for axis, chains, penalties in (
            (1, height, (across_step / across, across, levels)),
            (0, width, (down_step / down, levels * down, 0.0)),
        ):
            geometry = (pitch, height, width, axis == 0)
            kernels.launch("sweep", (chains,), (32,), costs, ahead, view["edge_weights"][axis], *geometry, *penalties)
        estimates.append([gpu.empty(space), gpu.empty(space)])
        numbers = (pixels, disparities.start, sharpness / levels)
        kernels.launch("decide", (blocks_for(pixels, 8),), (32, 8), costs, *numbers, *estimates[-1])
    return Estimates(estimates[0][0], estimates[0][1], estimates[1][0], tuple(units))


class _Filled(NamedTuple):
    """`odds` are the fixed rules' log odds, before they are averaged."""

    disparity: DeviceArray
    support: DeviceArray
    odds: DeviceArray
    confirmed: DeviceArray
    seen: DeviceArray


def _fill(estimates: Estimates, windows: rules.Windows, gpu: Gpu) -> _Filled:
    left, margin, right = estimates[:3]
    kernels, space, width = gpu.kernels(FINISHING), left.shape, left.shape[1]

    def run(name: str, *arguments: object) -> None:
        kernels.for_each(name, left.size, *arguments)

    confirmed, seen = (gpu.zeros(space, bool) for _ in range(2))
    parent, sizes = (gpu.zeros(space, np.int32) for _ in range(2))
    filled, support, disparity, odds = (gpu.empty(space) for _ in range(4))
    run("cross_check", width, left, right, rules.AGREEMENT, confirmed, seen, parent)
    run("join_surfaces", width, left, confirmed, parent)
    run("count_surfaces", parent, windows.speckle, sizes)
    run("drop_speckles", parent, windows.speckle, sizes, confirmed)
    run("fill", width, left, confirmed, seen, filled)
    run("median", width, filled, False, odds)
    run("median", width, odds, True, filled)
    factors = rules.CONFIRMED, rules.SUPPORTED, rules.MARGIN, rules.LARGEST_MARGIN
    run("level", width, filled, windows.spacing, windows.bend, confirmed, margin, *factors, disparity, support, odds)
    return _Filled(disparity, support, odds, confirmed, seen)


def _occluded(filled: _Filled, gpu: Gpu) -> NDArray[np.bool_]:
    return ~(gpu.download(filled.seen) | gpu.download(filled.confirmed))


def finish(estimates: Estimates, scale: int, gpu: Gpu) -> rules.Finished:
    kernels, windows, space = gpu.kernels(FINISHING), rules.Windows.at(scale), estimates.left.shape
    filled, sums, confidence = _fill(estimates, windows, gpu), gpu.empty(space), gpu.empty(space)
    kernels.for_each("row_sums", sums.size, space[1], filled.odds, windows.box, sums)
    kernels.for_each("judge", sums.size, space[1], filled.odds, sums, windows.box, rules.EVEN, confidence)
    return rules.Finished(gpu.download(filled.disparity), gpu.download(confidence), _occluded(filled, gpu))


def finish_by_network(model: Describer, view: Described, estimates: Estimates, scale: int, gpu: Gpu) -> rules.Finished:
    space, filled = estimates.left.shape, _fill(estimates, rules.Windows.at(1), gpu)
    padded = model.padded_space(aligned(space))
    cues = gpu.empty((len(CUES), *padded))
    maps = view["features"], view["edge_weights"], *view["features"].shape[1:]
    flags = filled.disparity, filled.support, filled.confirmed, filled.seen
    arguments = padded[1], *space, *maps, *estimates[:3], *estimates.units, *flags, cues
    gpu.kernels(FINISHING).for_each("gather_cues", padded[0] * padded[1], *arguments)
    said, kept = model.run_padded(cues, aligned(space), gpu), np.s_[: space[0], : space[1]]
    disparity, confidence = gpu.download(said["disparity"][0]), gpu.download(said["chances"][scale - 1])
    return rules.Finished(disparity[kept], confidence[kept], _occluded(filled, gpu))
