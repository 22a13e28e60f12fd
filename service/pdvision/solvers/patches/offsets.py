"""Proposes offsets: the steps from a hole to the places that look most like patches of its surroundings."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import distance_transform_cdt

from pdvision.progress import Progress
from pdvision.solvers.patches.features import Features
from pdvision.solvers.patches.window import Box, Floats, Mask, Offsets, Window, blurred, bounding_box, lengths

# Lengths are in pixels of the coarsest level.
_RIM_WIDTH = 2.0  # of the Gaussian by which known pixels count less with their distance from the hole
_RIM_REACH = 5
_RIM_WEIGHT = 8.0  # for continuing the known pixels around the hole
_INSIDE_WEIGHT = 0.1  # for resembling the interpolated features inside it
_FOREIGN_WEIGHT = 0.5  # against copying what is unlike all of its surroundings
_FOREIGN_SEARCH_WEIGHT = 2.0  # The same in the search, which compares squared distances.
_PATCHES = ((1, 8), (2, 4), (4, 2))  # How many patches span the hole's longer side, and how many offsets each proposes.
_PATCH_RADIUS = 0.55  # of the distance between patches
_SMALLEST_PATCH = 7
_SPACING = 2  # Offsets that differ by no more than this are near copies of each other.
_UNKNOWN_COST = 4  # In the search, what a source that is not known costs, as a multiple of the features' variance.
_UNKNOWN_RIM_COST = 2  # The same in the graph cut, as a multiple of their standard deviation.
_TINY = np.float32(1e-8)  # In a flat picture it still makes known sources the cheaper ones.


@dataclass(frozen=True)
class Candidates:
    """Offsets, and what each costs at each pixel of the hole. The cost is infinite where there is no source."""

    offsets: Offsets
    costs: Floats  # (offsets, pixels)


class Matcher:
    """Compares a hole's rim and its expected inside with other places of the coarsest level."""

    def __init__(self, level: Window, features: Features) -> None:
        self._level = level
        self._features = features
        self._box = bounding_box(level.hole, _RIM_REACH)
        self._hole = level.hole[self._box]
        self._rim = blurred(self._hole.astype(np.float32), _RIM_WIDTH) * level.known[self._box]
        self._corner = np.array([side.start for side in self._box])

    def propose(self, progress: Progress) -> Offsets:
        """Return offsets that match well, among which each pixel of the hole has one that leads to a source."""
        search = _Search(self._level, self._features, self._box)
        found = []
        for patch, count in self._patches():
            progress(0)
            costs = search.costs(_RIM_WEIGHT * self._rim * patch, _INSIDE_WEIGHT * patch * self._hole)
            found += [search.offset_at(place) for place in _lowest_places(costs, count)]
        offsets = list(dict.fromkeys(found))
        return np.array(offsets + self._offsets_for_the_rest(offsets), np.intp)

    def priced(self, offsets: Offsets) -> Candidates:
        """Return the offsets with their costs: how badly each continues the rim, and fits the inside."""
        sharp, smooth = self._features.sharp, self._features.smooth
        known = self._level.known
        costs = np.empty((len(offsets), np.count_nonzero(self._hole)), np.float32)
        around = sharp[self._box][known[self._box]]
        unknown_cost = np.float32(_UNKNOWN_RIM_COST * np.sqrt(around.var(0).sum()) if len(around) else 0)
        for cost, offset in zip(costs, offsets, strict=True):
            moved = self._moved(offset)
            on_rim = np.where(known[moved], lengths(sharp[moved] - sharp[self._box]), unknown_cost)
            cost[:] = _RIM_WEIGHT * blurred(on_rim * known[self._box], _RIM_WIDTH)[self._hole]
            cost += _INSIDE_WEIGHT * lengths(smooth[moved] - smooth[self._box])[self._hole]
            cost += _FOREIGN_WEIGHT * self._features.foreignness[moved][self._hole]
            cost[~self._level.sources[moved][self._hole]] = np.inf
        return Candidates(offsets, costs)

    def _moved(self, offset: Offsets | tuple[int, int]) -> tuple[NDArray[np.intp], ...]:
        """Return the index of the box at an offset. What leaves the window stops on its frame, which is not known."""
        along = zip(self._box, offset, self._level.hole.shape, strict=True)
        return np.ix_(*((np.arange(side.start, side.stop) + step).clip(0, length - 1) for side, step, length in along))

    def _patches(self) -> Iterator[tuple[Floats, int]]:
        """Yield soft, overlapping patches on the hole, from large to small, and how many offsets each proposes."""
        longest = max(self._hole.shape)
        for divisions, count in _PATCHES:
            side = longest / divisions
            if divisions > 1 and side < _SMALLEST_PATCH:
                return
            for rows, columns in itertools.product(*(_bumps(length, side) for length in self._hole.shape)):
                patch = np.outer(rows, columns)
                if (patch * self._hole).max() > 0.5:
                    yield patch, count

    def _offsets_for_the_rest(self, offsets: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Return offsets for the pixels that these leave without a source, as in a hole that is most of the picture."""
        sources = self._level.sources
        rest = self._hole.copy()
        for offset in offsets:
            rest &= ~sources[self._moved(offset)]
        added = []
        while rest.any():
            row, column = _deepest(sources) - _deepest(rest) - self._corner
            added.append((row, column))
            rest &= ~sources[self._moved((row, column))]
        return added


class _Search:
    """Gives a patch's squared distance to every place in the window at once, by FFT."""

    def __init__(self, level: Window, features: Features, box: Box) -> None:
        # With this much room, what wraps around lands on pixels that are not known.
        self._window = level.hole.shape
        self._corner = [side.start for side in box]
        self._size = [side.stop - side.start for side in box]
        self._shape = [fft.next_fast_len(a + b // 2, real=True) for a, b in zip(self._window, self._size, strict=True)]
        # |a − b|² = |a|² − 2ab + |b|², where a is the patch. The first term is the same everywhere, and the others are
        # correlations.
        self._targets = []
        spectra = []
        for values in (features.sharp, features.smooth):
            planes = np.moveaxis(values - values[level.sources].mean(0), 2, 0)
            self._targets.append(planes[:, box[0], box[1]])
            planes = planes * level.sources
            squares = np.square(planes).sum(0)
            unknown_cost = _UNKNOWN_COST * squares[level.sources].mean() + _TINY
            spectra += [*(-2 * planes), np.where(level.sources, squares - unknown_cost, 0)]
        spectra[-1] += _FOREIGN_SEARCH_WEIGHT / _INSIDE_WEIGHT * np.square(features.foreignness)
        self._spectra = fft.rfft2(np.array(spectra), self._shape)

    def costs(self, rim_weights: Floats, inside_weights: Floats) -> Floats:
        """Return the cost, but for a constant, of putting the box's corner at each place."""
        sharp, smooth = self._targets
        templates = np.array([*(rim_weights * sharp), rim_weights, *(inside_weights * smooth), inside_weights])
        # The rows first: most of the padded ones are empty.
        spectra = fft.fft(fft.rfft(templates, self._shape[1]), self._shape[0], axis=1)
        return fft.irfft2((self._spectra * spectra.conj()).sum(0), self._shape)

    def offset_at(self, place: tuple[int, ...]) -> tuple[int, int]:
        """Return the offset that a place in `costs` stands for. The last places lie before the window's start."""
        row, column = (
            (at + size * 3 // 4) % length - size * 3 // 4 - corner
            for at, size, length, corner in zip(place, self._size, self._shape, self._corner, strict=True)
        )
        return row, column


def _bumps(length: int, side: float) -> Floats:
    """Return flat-topped bumps that lie about `side` apart along an axis."""
    count = max(round(length / side), 1)
    centres = (np.arange(count) + 0.5) * length / count
    distances = (np.arange(length) + 0.5 - centres[:, None]) / (_PATCH_RADIUS * side)
    return np.exp(-(distances**4)).astype(np.float32)


def _lowest_places(costs: Floats, count: int) -> Iterator[tuple[int, ...]]:
    """Yield the places of the lowest costs that are not next to each other. It overwrites the costs."""
    for _ in range(count):
        row, column = map(int, np.unravel_index(costs.argmin(), costs.shape))
        yield row, column
        costs[max(row - _SPACING, 0) : row + _SPACING + 1, max(column - _SPACING, 0) : column + _SPACING + 1] = np.inf


def _deepest(mask: Mask) -> NDArray[np.intp]:
    """Return the row and the column of the pixel that lies furthest inside the mask."""
    return np.array(np.unravel_index(distance_transform_cdt(mask).argmax(), mask.shape))
