"""TGV on an image on the CPU: one grid with its iterate, which starts from a coarser grid's."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.progress import Progress, silent
from pdvision.solvers.primal_dual import Domain
from pdvision.solvers.primal_dual.iteration import RELAXATION, Measurement
from pdvision.solvers.restoration.regularisers import Regulariser, gradient, symmetrised_gradient
from pdvision.solvers.simd import LANES, aligned_zeros, whole_vectors
from pdvision.solvers.tgv import kernels
from pdvision.solvers.tgv.kernels import FLOWS, MOMENTS, X
from pdvision.solvers.tgv.problem import SLOPE_TRAVEL, image_travel, repair_momenta, repair_rate
from pdvision.solvers.wavefronts import Wavefronts

_ZERO_ROWS = 2  # Between two planes. The certificate reads that far upwards.
_PAGE_VALUES, _SPARE_VECTORS = 1024, 5  # These keep the planes in different sets of the cache.
_UPDATES_PER_VALUE = 4  # What an iteration costs, in the units of `Wavefronts`.
_KINDS_OF_ROW = 3  # Without holes, only the last two rows have masks of their own.
_SHORTEST_SIDE_TO_HALVE = 32

# These were tuned on training photos, with and without noise.
_COARSE_ITERATIONS_AT_WEIGHT_1, _COARSE_EXPONENT = 200, 0.6
_FEWEST_COARSE_ITERATIONS = 20
_COARSER_GRID_EFFORT = 1.5  # A grid gets this many times the iterations of the next finer one.
_MOMENT_TRAVEL = 0.6  # of their weight
_TRAVEL_HALVES_AFTER = 500  # iterations
_LEAST_TRAVEL_SHARE = 0.25
# The gap falls about as the inverse cube of the iterations, so a check is timed to pass.
_FIRST_CHECK = 110
_GAP_EXPONENT = 3
_ITERATIONS_TO_SPARE = 1.07
_LEAST_GROWTH, _MOST_GROWTH = 1.15, 2

# For each plane from X to the last moment: what it gains on a grid of twice the size, and by how many half pixels its
# values lie below and right of the pixels' centres.
_PROLONGATION = (
    (1, 0, 0),
    *((0.5, 1, 0), (0.5, 0, 1)),
    *((2, 1, 0), (2, 0, 1)),
    *((4, 2, 0), (4, 0, 2), (4, 1, 1)),
)


def _doubled(values: NDArray[Any], axis: int, half_pixels: int) -> NDArray[Any]:
    """Interpolate linearly to twice the length, for values that lie so many half pixels past the pixels' centres."""
    values = np.moveaxis(values, axis, 0)
    # Only a value at a pixel's centre goes on past the border. The others are 0 there.
    before = values[:1] if half_pixels == 0 else np.zeros_like(values[:1])
    padded = np.concatenate([before, values, values[-1:]])
    result = np.empty_like(values, shape=(2 * len(values), *values.shape[1:]))
    for parity in (0, 1):
        position = (parity - 0.5 - half_pixels / 2) / 2  # from the coarse value's own
        neighbours = padded[:-2] if position < 0 else padded[2:]
        result[parity::2] = values + abs(position) * (neighbours - values)
    return np.moveaxis(result, 0, axis)


def _halved(image: NDArray[Any]) -> NDArray[Any]:
    """Return the means of blocks of 2 by 2 pixels. An odd side repeats its last pixel."""
    rows, columns, _ = image.shape
    even = np.pad(image, ((0, rows % 2), (0, columns % 2), (0, 0)), "edge")
    pairs = even[0::2] + even[1::2]
    return (pairs[:, 0::2] + pairs[:, 1::2]) / 4


class ImageIteration:
    """The `Iteration` of a (rows, columns, channels) image in float64. Only `present` pixels have edges."""

    def __init__(
        self,
        image: NDArray[Any],
        regulariser: Regulariser,
        present: NDArray[np.bool_] | None,
        dtype: DTypeLike,
        progress: Progress,
    ) -> None:
        assert regulariser.ratio is not None
        self._image = image
        self._regulariser = regulariser
        self._ratio = regulariser.ratio
        rows, _, channels = image.shape
        width = whole_vectors(image.shape[1])
        origin = _ZERO_ROWS * channels * width + LANES
        pages = math.ceil((origin + rows * channels * width) / _PAGE_VALUES)
        plane = pages * _PAGE_VALUES + _SPARE_VECTORS * LANES
        rates = 1 / regulariser.spacing[0], 1 / regulariser.spacing[1]
        weights = float(regulariser.weight), float(regulariser.weight * self._ratio)
        self._layout = kernels.Layout(rows, channels, width, plane, origin, *rates, *weights)
        self._state = aligned_zeros(kernels.ALL_PLANES * plane + origin, dtype)
        self._precise_image = aligned_zeros(plane, np.float64)
        self._masks, self._kinds_of_rows = self._find_masks(present)
        self._view(0, self._precise_image)[:] = image.swapaxes(1, 2)
        for index in (kernels.IMAGE, X, kernels.X_BAR):
            progress(0)
            self._planes(index, 1)[:] = self._precise_image

    def _planes(self, first: int, count: int) -> NDArray[Any]:
        return self._state[first * self._layout.plane : (first + count) * self._layout.plane]

    def _view(self, index: int, state: NDArray[Any] | None = None) -> NDArray[Any]:
        """Return a plane as (row, channel, column)."""
        rows, channels, width, plane, origin = self._layout[:5]
        start = index * plane + origin
        values = (self._state if state is None else state)[start : start + rows * channels * width]
        return values.reshape(rows, channels, width)[..., : self._image.shape[1]]

    def _find_masks(self, present: NDArray[np.bool_] | None) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """Return the masks (kind of row, mask, lane), and the kind of each row."""
        rows, columns, _ = self._image.shape
        kinds = min(rows, _KINDS_OF_ROW) if present is None else rows
        domain, spacing = Domain((kinds, columns)), self._regulariser.spacing
        has_edge = gradient(domain, spacing).defined(None if present is None else present.reshape(1, -1))
        has_bend = symmetrised_gradient(domain, spacing).defined(has_edge)[[0, 2, 1]]  # with the mixed one last
        masks = aligned_zeros(kinds * kernels.MASKS * self._layout.width, self._state.dtype)
        masks = masks.reshape(kinds, kernels.MASKS, -1)
        masks[..., :columns] = np.concatenate([has_edge, has_bend]).reshape(-1, kinds, columns).swapaxes(0, 1)
        return masks, np.maximum(np.arange(kinds - rows, kinds), 0)

    def _bound(self, kernel: Any) -> partial[None]:
        """Return a kernel with the grid as its first arguments."""
        masks_starts = self._kinds_of_rows * self._masks[0].size
        return partial(kernel, self._state, self._masks.ravel(), masks_starts, self._layout)

    def _wavefronts(self, progress: Progress) -> Wavefronts:
        state_bytes = self._planes(0, kernels.ITERATION_PLANES).nbytes
        return Wavefronts(self._layout.rows, _UPDATES_PER_VALUE * self._image.size, state_bytes, progress)

    def _start_coarsely(self, iterations: float, progress: Progress) -> None:
        """Start from so many iterations at half the size."""
        rows, columns, _ = self._image.shape
        if min(rows, columns) < _SHORTEST_SIDE_TO_HALVE or iterations < _FEWEST_COARSE_ITERATIONS:
            return
        weight, spacing, _ = self._regulariser
        half_regulariser = Regulariser(weight / 2, spacing, self._ratio / 2)
        half = ImageIteration(_halved(self._image), half_regulariser, None, self._state.dtype, progress)
        half._start_coarsely(iterations * _COARSER_GRID_EFFORT, progress)
        half._iterate(0, int(iterations), progress)
        for index, (gain, below, right) in enumerate(_PROLONGATION, X):
            progress(0)
            wider = _doubled(gain * half._view(index), 2, right)[..., :columns]
            self._view(index)[:] = _doubled(wider, 0, below)[:rows]
        for mask in range(kernels.MASKS):
            self._view(FLOWS + mask)[:] *= self._masks[self._kinds_of_rows, mask, None, :columns]
        self._planes(kernels.X_BAR, 3)[:] = self._planes(X, 3)

    def _steps(self, first: int, count: int) -> NDArray[np.float64]:
        """Return the diagonal steps of Pock and Chambolle, from about how far each field has to travel."""
        down, across = self._layout.rate_down, self._layout.rate_across
        numbers = np.arange(first, first + count)
        shortening = np.maximum(1 / (1 + numbers / _TRAVEL_HALVES_AFTER), _LEAST_TRAVEL_SHARE)
        image = shortening * image_travel(self._regulariser)
        slopes = shortening * SLOPE_TRAVEL
        flows = self._layout.weight
        moments = _MOMENT_TRAVEL * self._layout.second_weight
        # The largest sums of a row's magnitudes in ∇, E and their adjoints.
        gradient_sum, divergence_sum = 2 * max(down, across), 2 * (down + across)
        bending_sum = max(gradient_sum, math.sqrt(0.5) * divergence_sum)
        shear_sum = gradient_sum + math.sqrt(2) * min(down, across)
        image_step = image / (flows * divergence_sum)
        relaxation = np.full(count, RELAXATION)
        relaxation[-1] = 1  # An over-relaxed iterate has overshot, and a higher energy.
        columns = (
            image_step / (1 + image_step),
            slopes / (flows + moments * shear_sum),
            flows / (image * gradient_sum + slopes),
            moments / (slopes * bending_sum),
            relaxation,
        )
        return np.stack(columns, axis=1)

    def _iterate(self, first: int, count: int, progress: Progress) -> None:
        self._wavefronts(progress).run(self._bound(kernels.iterate), self._steps(first, count))

    def _repair(self, progress: Progress) -> None:
        """Leave a copy of the moments whose flow is hardly longer than the weight."""
        for copy in (kernels.REPAIRED, kernels.REPAIRED_BAR):
            progress(0)
            self._planes(copy, 3)[:] = self._planes(MOMENTS, 3)
        rate = repair_rate(self._regulariser.spacing)
        steps = [(0.0, 0.0)]  # It finds the first excess.
        steps += [(rate, momentum) for momentum in repair_momenta()]
        self._wavefronts(progress).run(self._bound(kernels.repair), np.array(steps))

    def _measure(self, progress: Progress) -> Measurement:
        sums = np.empty((self._layout.rows, 4))
        self._wavefronts(progress).in_bands(partial(self._bound(kernels.measure), self._precise_image, sums))
        energy, products, squares = sums[:, :3].sum(0).tolist()
        shrink = 1 / math.sqrt(max(sums[:, 3].max(), 1))
        image = self._view(X).swapaxes(0, 1).reshape(1, self._layout.channels, -1).astype(np.float64)
        return Measurement([image], energy, -shrink * (products + shrink * squares / 2))

    def start(self) -> Measurement:
        return self._measure(silent)._replace(lower_bound=0.0)

    def iterations_to_next_check(self, done: int, excess: float) -> int:
        if done == 0:
            return _FIRST_CHECK
        growth = min(max(_ITERATIONS_TO_SPARE * excess ** (1 / _GAP_EXPONENT), _LEAST_GROWTH), _MOST_GROWTH)
        return math.ceil(done * (growth - 1))

    def advance(self, first: int, count: int, progress: Progress) -> None:
        if first == 0:
            iterations = _COARSE_ITERATIONS_AT_WEIGHT_1 * min(self._layout.weight, 1) ** _COARSE_EXPONENT
            self._start_coarsely(min(iterations, 2 * count), progress)  # A low cap shortens the coarse start too.
        self._iterate(first, count, progress)

    def measure(self, progress: Progress) -> Measurement:
        self._repair(progress)
        return self._measure(progress)
