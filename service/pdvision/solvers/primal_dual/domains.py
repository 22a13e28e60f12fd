"""The pixels that a problem lives on: a whole grid, or some of them."""

import math

import numpy as np

from pdvision.devices import CPU, Device, DeviceArray

Offset = tuple[int, ...]


class Domain:
    """The pixels at `places`, which are rising indices into the flattened grid. Without them, the whole grid.

    The masks and indices that it returns lie on its `device`.
    """

    def __init__(self, space: tuple[int, ...], places: DeviceArray | None = None, device: Device = CPU) -> None:
        self.space = space
        self.places = None if places is None else device.upload(places)
        self.xp = device.xp
        self.size = math.prod(space) if places is None else len(places)
        self._neighbours: dict[int, DeviceArray] = {}

    def on(self, device: Device) -> "Domain":
        """Return the same pixels for arrays on that device."""
        return self if device.xp is self.xp else Domain(self.space, self.places, device)

    def _stride(self, axis: int) -> int:
        return math.prod(self.space[axis + 1 :])

    def shift(self, offset: Offset) -> int:
        """Return how far an offset leads in the flattened grid."""
        return sum(step * self._stride(axis) for axis, step in enumerate(offset))

    def neighbours(self, shift: int) -> DeviceArray:
        """Return for each place the number of the one that lies `shift` further in the flattened grid, or -1."""
        assert self.places is not None
        if shift not in self._neighbours:
            wanted = self.places + shift
            found = self.xp.minimum(self.xp.searchsorted(self.places, wanted), self.size - 1)
            self._neighbours[shift] = self.xp.where(self.places[found] == wanted, found, -1).astype(np.int32)
        return self._neighbours[shift]

    def _box_with_neighbours(self, offset: Offset) -> tuple[slice, ...]:
        """Return the part of the grid from which that offset leads to another pixel of the grid."""
        steps_and_sides = zip(offset, self.space, strict=True)
        return tuple(slice(max(-step, 0), max(side - max(step, 0), 0)) for step, side in steps_and_sides)

    def reaches(self, offset: Offset, among: DeviceArray | None = None) -> DeviceArray:
        """Return which pixels have another at that offset. With `among`, the other must be one of those."""
        if self.places is None:
            here = self._box_with_neighbours(offset)
            there = self._box_with_neighbours(tuple(-step for step in offset))
            result = self.xp.zeros(self.space, bool)
            result[here] = True if among is None else among.reshape(self.space)[there]
            return result.ravel()
        found = self.neighbours(self.shift(offset))
        result = found >= 0
        if among is not None:
            result &= among[found]
        for axis, step in enumerate(offset):
            if step:  # In the flattened grid, a step over a border lands on another line.
                moved = self.places // self._stride(axis) % self.space[axis] + step
                result &= (moved >= 0) & (moved < self.space[axis])
        return result

    def take(self, values: DeviceArray) -> DeviceArray:
        """Return the domain's pixels of a (*space, …) array, as (…, pixels)."""
        if self.places is None:
            taken = values.reshape(-1, *values.shape[len(self.space) :])
        else:
            taken = values[np.unravel_index(self.places, self.space)]
        return np.moveaxis(taken, 0, -1)
