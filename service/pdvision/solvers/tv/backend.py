"""What the solver asks of a device."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import DeviceArray

NEGLIGIBLE_WEIGHT = 1e-18  # Smaller ones would breed denormal numbers, which are slow.


class Grid(Protocol):
    """A problem whose image is scaled to [-1, 1], or a coarser copy of it, with its iterate."""

    axes: int
    size: int  # the number of values
    longest_side: int
    dtype: np.dtype[Any]
    most_iterations_at_once: int  # More could not be cancelled in time.
    serial: bool  # It has `relax` and `flatten`, which visit one edge after another.
    suits_lines: bool  # It has `solve_lines`.

    def statistics(self) -> tuple[float, float]:
        """Return the mean weight, and the mean step between neighbours."""

    def coarser(self) -> "Grid":
        """Return the same problem at half the size."""

    def start_at_image(self) -> None:
        """Make the image the primal iterate. The dual starts at 0."""

    def start_from(self, half: Any, primal: bool) -> None:
        """Take the dual iterate of a grid from `coarser` and, if `primal`, the other one too."""

    def iterate(self, steps: NDArray[np.float64]) -> None:
        """Take a primal-dual iteration for each row of sigma, the primal step and theta."""

    def relax(self, first: int, count: int) -> None:
        """Take `count` iterations of coordinate ascent on the dual, which follow on `first` earlier ones."""

    def solve_lines(self, first: int, count: int) -> None:
        """Take `count` rounds over all columns and all rows, which follow on `first` earlier ones."""

    def flatten(self, ripple: float) -> Any:
        """Return the primal iterate with its plateaus made exactly flat. A step below `ripple` lies within one."""

    def measure(self, primal: Any = None) -> tuple[float, float, float]:
        """Return in float64 the energy of the iterate or of `primal`, the dual value, and the sum of |div y|."""


class FinestGrid(Grid, Protocol):
    """The grid of the problem's own size. Arrays come and go in the problem's shape and values."""

    def set_primal(self, image: DeviceArray) -> None:
        """Make this image the primal iterate."""

    def in_float64(self) -> Self:
        """Return the same grid and iterate in float64."""

    def image(self, primal: Any = None) -> DeviceArray:
        """Return the iterate, or the result of `flatten`, on the grid's device."""

    def dual(self) -> NDArray[Any]:
        """Return the flows as (axes, *space, channels) on the host, in the grid's units."""
