"""From the matcher's maps on a GPU to the finished disparity. Only that comes back to the host."""

from pathlib import Path

import numpy as np

from pdvision.devices import DeviceArray, Gpu, blocks_for
from pdvision.progress import Progress
from pdvision.solvers.stereo import finishing as rules
from pdvision.solvers.stereo.costs import FAINTNESS
from pdvision.solvers.stereo.learned import Described, sweep_penalties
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


def _swept(
    views: list[Described], space: tuple[int, ...], disparities: range, weight: float, gpu: Gpu, progress: Progress
) -> list[list[DeviceArray]]:
    """Each view's disparity and margin."""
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
    return estimates


def _finish(left: DeviceArray, margin: DeviceArray, right: DeviceArray, scale: int, gpu: Gpu) -> rules.Finished:
    kernels, space, width = gpu.kernels(FINISHING), left.shape, left.shape[1]

    def run(name: str, *arguments: object) -> None:
        kernels.for_each(name, left.size, *arguments)

    confirmed, seen, occluded = (gpu.zeros(space, bool) for _ in range(3))
    parent, sizes = (gpu.zeros(space, np.int32) for _ in range(2))
    filled, scratch, disparity, cues, confidence = (gpu.empty(space) for _ in range(5))
    windows = rules.Windows.at(scale)
    run("cross_check", width, left, right, rules.AGREEMENT, confirmed, seen, parent)
    run("join_surfaces", width, left, confirmed, parent)
    run("count_surfaces", parent, windows.speckle, sizes)
    run("drop_speckles", parent, windows.speckle, sizes, confirmed)
    run("fill", width, left, confirmed, seen, filled)
    run("median", width, filled, False, scratch)
    run("median", width, scratch, True, filled)
    odds = rules.CONFIRMED, rules.SUPPORTED, rules.MARGIN, rules.LARGEST_MARGIN
    run("level", width, filled, windows.spacing, windows.bend, confirmed, margin, *odds, disparity, cues)
    run("row_sums", width, cues, windows.box, scratch)
    run("judge", width, cues, scratch, windows.box, rules.EVEN, confirmed, seen, confidence, occluded)
    return rules.Finished(*map(gpu.download, (disparity, confidence, occluded)))


def match(
    views: list[Described],
    space: tuple[int, ...],
    disparities: range,
    weight: float,
    scale: int,
    gpu: Gpu,
    progress: Progress,
) -> rules.Finished:
    (left, margin), (right, _) = _swept(views, space, disparities, weight, gpu, progress)
    return _finish(left, margin, right, scale, gpu)
