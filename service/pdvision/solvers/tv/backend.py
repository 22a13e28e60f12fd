"""What the solver asks of a device."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

NEGLIGIBLE_WEIGHT = 1e-18  # Smaller ones would breed denormal numbers, which are slow.


class Grid(Protocol):
    """A problem whose image is scaled to [-1, 1], or a coarser copy of it, with its iterate."""

    axes: int
    size: int  # the number of values
    longest_side: int
    dtype: np.dtype[Any]
    updates_per_chunk: int  # A few tenths of a second's worth.
    serial: bool  # It has `relax` and `flatten`, which visit one edge after another.

    def statistics(self) -> tuple[float, float]:
        """The mean weight, and the mean step between neighbours."""

    def coarser(self) -> "Grid": ...

    def start_at_image(self) -> None: ...

    def start_from(self, half: Any, primal: bool) -> None:
        """`half` is from `coarser`."""

    def iterate(self, steps: NDArray[np.float64]) -> None:
        """A primal-dual iteration for each row: sigma, the primal step and theta."""

    def relax(self, first: int, count: int) -> None:
        """`count` iterations of coordinate ascent on the dual, which follow on `first`."""

    def flatten(self) -> Any:
        """The primal iterate with its plateaus made exactly flat."""

    def measure(self, primal: Any = None) -> tuple[float, float, float]:
        """In float64: the energy of the iterate or of `primal`, the dual value, and the sum of |div y|."""


class FinestGrid(Grid, Protocol):
    """Arrays come and go as the problem has them."""

    def set_primal(self, image: NDArray[Any]) -> None: ...

    def in_float64(self) -> Self: ...

    def image(self, primal: Any = None) -> NDArray[np.floating]: ...

    def dual(self) -> NDArray[Any]:
        """(axes, *space, channels), in the grid's units."""
