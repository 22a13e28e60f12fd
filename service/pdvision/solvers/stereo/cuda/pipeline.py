"""The sweeps and the finish on a GPU: from the matcher's maps to the finished disparity, which stays there."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pdvision.devices import DeviceArray, Gpu, blocks_for
from pdvision.progress import Progress
from pdvision.solvers.networks import FeatureExtractor
from pdvision.solvers.stereo import finishing as rules
from pdvision.solvers.stereo.costs import FAINTNESS
from pdvision.solvers.stereo.cues import CUES, aligned
from pdvision.solvers.stereo.learned import Features, Smoothness, sweep_penalties
from pdvision.solvers.stereo.sweeps import LARGEST_PENALTY, LEVELS, in_levels

SWEEPS = Path(__file__).with_name("sweeps.cu")
FINISHING = Path(__file__).with_name("finishing.cu")
MOST_LABELS = 1024  # A lane keeps its share of them in registers.
_WARP = 32
_PIXELS_PER_BLOCK = 8  # of the kernel `decide`, which gives each a warp
_DESCRIPTOR = 16
_OTHER_MAPS = 24  # About how many floats a pixel takes in the finish and the sub-pixel step.


def _labels_per_lane(labels: int) -> int:
    """Return a power of two, since each count is compiled for itself."""
    return 1 << (blocks_for(labels, _WARP) - 1).bit_length()


def gpu_memory(pixels: int, labels: int) -> int:
    """Return about the most bytes that the sweeps and the finish take on a GPU, without the networks."""
    if labels > MOST_LABELS:
        return 0
    volumes = 2 * _WARP * _labels_per_lane(labels)
    return 4 * pixels * (volumes + 2 * _DESCRIPTOR + _OTHER_MAPS)


class Estimates(NamedTuple):
    """Both views' disparities, the left one's margin, and their descriptors at unit length."""

    left: DeviceArray
    margin: DeviceArray
    right: DeviceArray
    units: tuple[DeviceArray, ...] = ()


class _Sweeps:
    """The two volumes in which each view in turn is swept."""

    def __init__(self, space: tuple[int, ...], disparities: range, gpu: Gpu) -> None:
        self.height, self.width = space
        self.pixels = self.height * self.width
        self.disparities = disparities
        self.gpu = gpu
        per_lane = _labels_per_lane(len(disparities))
        self.kernels = gpu.kernels(SWEEPS, PER=per_lane)
        self.costs = gpu.empty((self.pixels, _WARP * per_lane))
        self.forward = gpu.empty(self.costs.shape)

    def unit_descriptors(self, view: Features) -> DeviceArray:
        descriptors = view["descriptors"]
        _, rows, pitch = descriptors.shape
        units = self.gpu.empty((self.pixels, _DESCRIPTOR))
        self.kernels.for_each("normalise", self.pixels, descriptors, rows, pitch, self.width, FAINTNESS, units)
        return units

    def correlate(self, own: DeviceArray, other: DeviceArray, direction: int, outside: float) -> None:
        labels = self.disparities.start, len(self.disparities), direction
        arguments = own, other, self.width, *labels, float(LEVELS), outside, self.costs
        self.kernels.for_each("correlate", self.costs.size, *arguments)

    def sweep(self, view: Features, smoothness: Smoothness) -> None:
        """Turn the costs into min-marginals: along the rows, and then along the columns."""
        penalties = in_levels(sweep_penalties(view, smoothness), view["scale"].item())
        for axis, chains in ((1, self.height), (0, self.width)):
            weights = view["edge_weights"][axis]
            geometry = weights.shape[1], self.height, self.width, axis == 0
            arguments = self.costs, self.forward, weights, *geometry, *penalties[axis], float(LARGEST_PENALTY)
            self.kernels.launch("sweep", (chains,), (_WARP,), *arguments)

    def decide(self, view: Features) -> tuple[DeviceArray, DeviceArray]:
        """Return the disparity and its margin."""
        disparity = self.gpu.empty((self.height, self.width))
        margin = self.gpu.empty(disparity.shape)
        sharpness = view["sharpness"].item() * view["scale"].item() / LEVELS
        arguments = self.costs, self.pixels, self.disparities.start, sharpness, disparity, margin
        blocks = blocks_for(self.pixels, _PIXELS_PER_BLOCK)
        self.kernels.launch("decide", (blocks,), (_WARP, _PIXELS_PER_BLOCK), *arguments)
        return disparity, margin


def swept(
    views: list[Features],
    space: tuple[int, ...],
    disparities: range,
    smoothness: Smoothness,
    gpu: Gpu,
    progress: Progress,
) -> Estimates:
    """Return both views' estimates, as `learned.swept` finds each on the CPU."""
    sweeps = _Sweeps(space, disparities, gpu)
    units = tuple(sweeps.unit_descriptors(view) for view in views)
    decisions = []
    for side, direction in enumerate((1, -1)):
        progress(side / 2)
        sweeps.correlate(units[side], units[1 - side], direction, views[side]["outside"].item())
        sweeps.sweep(views[side], smoothness)
        decisions.append(sweeps.decide(views[side]))
    (left, margin), (right, _) = decisions
    return Estimates(left, margin, right, units)


def _fill(estimates: Estimates, windows: rules.Windows, gpu: Gpu) -> tuple[rules.Filled, DeviceArray]:
    """Return what `finishing.fill` does, and the fixed rules' log odds before they are averaged."""
    left, margin, right, _ = estimates
    kernels = gpu.kernels(FINISHING)
    space = left.shape
    width = space[1]

    def run(name: str, *arguments: object) -> None:
        kernels.for_each(name, left.size, *arguments)

    confirmed, seen = (gpu.zeros(space, bool) for _ in range(2))
    parent, sizes = (gpu.zeros(space, np.int32) for _ in range(2))
    filled, medians, disparity, support, odds = (gpu.empty(space) for _ in range(5))
    run("cross_check", width, left, right, rules.AGREEMENT, confirmed, seen, parent)
    run("join_surfaces", width, left, confirmed, parent)
    run("count_surfaces", parent, windows.speckle, sizes)
    run("drop_speckles", parent, windows.speckle, sizes, confirmed)
    run("fill", width, left, confirmed, seen, filled)
    run("median", width, filled, False, medians)
    run("median", width, medians, True, filled)
    factors = rules.CONFIRMED_ODDS, rules.SUPPORT_ODDS, rules.MARGIN_ODDS, rules.LARGEST_MARGIN
    run("level", width, filled, windows.spacing, windows.bend, confirmed, margin, *factors, disparity, support, odds)
    return rules.Filled(disparity, support, confirmed, seen), odds


def finish(estimates: Estimates, scale: int, gpu: Gpu) -> rules.Finished:
    """Return what `finishing.finish` does."""
    kernels = gpu.kernels(FINISHING)
    windows = rules.Windows.at(scale)
    filled, odds = _fill(estimates, windows, gpu)
    width = odds.shape[1]
    sums, confidence = gpu.empty(odds.shape), gpu.empty(odds.shape)
    kernels.for_each("row_sums", odds.size, width, odds, windows.box, sums)
    kernels.for_each("judge", odds.size, width, odds, sums, windows.box, rules.EVEN_ODDS, confidence)
    return rules.Finished(filled.disparity, confidence, filled.occluded)


def finish_by_network(
    finisher: FeatureExtractor, left_view: Features, estimates: Estimates, scale: int, gpu: Gpu
) -> rules.Finished:
    """Return the finishing network's answer."""
    space = estimates.left.shape
    filled, _ = _fill(estimates, rules.Windows.at(1), gpu)
    padded_height, padded_width = finisher.padded_space(aligned(space))
    cues = gpu.empty((len(CUES), padded_height, padded_width))
    view = left_view["features"]
    of_view = view, left_view["edge_weights"], *view.shape[1:]
    of_sweeps = estimates.left, estimates.margin, estimates.right, *estimates.units
    arguments = padded_width, *space, *of_view, *of_sweeps, *filled, cues
    gpu.kernels(FINISHING).for_each("gather_cues", padded_height * padded_width, *arguments)
    return rules.Finished.from_network(finisher.run_padded(cues, aligned(space), gpu), scale, filled.occluded)
