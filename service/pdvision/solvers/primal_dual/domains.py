"""The pixels that a problem lives on: a whole grid, or some of them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Offset = tuple[int, ...]


class Domain:
    """`places` are rising indices into the flattened grid. Without them it is the whole grid."""

    def __init__(self, space: tuple[int, ...], places: NDArray[np.intp] | None = None) -> None:
        self.space, self.places = space, places
        self.size = math.prod(space) if places is None else len(places)
        self._neighbours: dict[int, NDArray[np.int32]] = {}

    def shift(self, offset: Offset) -> int:
        return sum(step * math.prod(self.space[axis + 1 :]) for axis, step in enumerate(offset))

    def neighbours(self, shift: int) -> NDArray[np.int32]:
        """For each place, the number of the one that lies `shift` further in the flattened grid, or -1."""
        assert self.places is not None
        if shift not in self._neighbours:
            found = np.minimum(np.searchsorted(self.places, self.places + shift), self.size - 1)
            self._neighbours[shift] = np.where(self.places[found] == self.places + shift, found, -1).astype(np.int32)
        return self._neighbours[shift]

    def reaches(self, offset: Offset, among: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
        """Which pixels have another at that offset. `among` leaves only some to count."""
        if self.places is None:
            result = np.zeros(self.space, bool)
            here, there = (
                tuple(
                    slice(max(-sign * step, 0), max(side - max(sign * step, 0), 0))
                    for step, side in zip(offset, self.space, strict=True)
                )
                for sign in (1, -1)
            )
            result[here] = True if among is None else among.reshape(self.space)[there]
            return result.ravel()
        found = self.neighbours(self.shift(offset))
        result = found >= 0 if among is None else (found >= 0) & among[found]
        for axis in np.flatnonzero(offset):
            moved = self.places // math.prod(self.space[axis + 1 :]) % self.space[axis] + offset[axis]
            result &= (moved >= 0) & (moved < self.space[axis])
        return result

    def take(self, values: NDArray[Any]) -> NDArray[Any]:
        """From (*space, …) to (…, pixels)."""
        rest = values.shape[len(self.space) :]
        taken = values.reshape(-1, *rest) if self.places is None else values[np.unravel_index(self.places, self.space)]
        return np.moveaxis(taken, 0, -1)
