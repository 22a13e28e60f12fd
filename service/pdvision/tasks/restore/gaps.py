"""Which pixels of a frame `inpaint` fills, and which it leaves missing."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import find_objects, label, maximum_filter, minimum_filter

from pdvision.pipeline.planes import Index, Mask, Stack
from pdvision.solvers.restoration.holes import grown
from pdvision.units import unit_of

_EVEN_REACH = 8  # pixels. Where alpha is even this far around, the picture is translucent, and no eraser's edge.


class Gaps(NamedTuple):
    """The pixels of one frame that are not known."""

    holes: Mask  # to be filled
    absent: Mask | None  # They take no part, and stay as they are.
    stranded: int  # how many were asked for, but border on nothing known
    feather: Mask | None = None  # The holes that an eraser has left partly transparent.

    @classmethod
    def of(cls, stack: Stack, mask: Mask | None, index: Index) -> "Gaps":
        """Return a frame's gaps. Without a mask, its missing pixels and their feathered edges are the holes."""
        missing = stack.missing(index)
        if missing is None:
            return cls._all_asked_for(np.zeros(stack.space, bool) if mask is None else mask[index])
        if mask is not None:
            unknown = mask[index] | missing
            holes = _parts_touching(mask[index], ~unknown)
            return cls(holes, unknown & ~holes, int(np.count_nonzero(mask[index] & ~holes)))
        feather = feathered_edges(stack.alpha(index))
        if feather is None:
            return cls._all_asked_for(missing)
        return cls._all_asked_for(missing | feather)._replace(feather=feather & ~missing)

    @classmethod
    def _all_asked_for(cls, unknown: Mask) -> "Gaps":
        if unknown.all():
            return cls(~unknown, unknown, unknown.size)
        return cls(unknown, None, 0)

    @property
    def known(self) -> Mask:
        """The pixels that the holes are filled from."""
        return ~self.holes if self.absent is None else ~(self.holes | self.absent)

    def without(self, others: Mask) -> "Gaps":
        """Return the holes that remain beside these others and border on known pixels. All the rest is absent."""
        known = self.known
        holes = self.holes & ~others
        if holes.any():
            holes = _parts_touching(holes, known)
        return Gaps(holes, ~(known | holes), 0)


def feathered_edges(alpha: NDArray[Any] | None) -> Mask | None:
    """Return the partly transparent pixels that lead from transparent to opaque ones, or None if there are none."""
    if alpha is None:
        return None
    opaque = unit_of(alpha.dtype)
    partial = (alpha > 0) & (alpha < opaque)
    if not partial.any():
        return None
    (tight,) = find_objects(partial.view(np.uint8))
    box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in tight)
    nearby = alpha[box].astype(np.float32)
    side = 2 * _EVEN_REACH + 1
    is_even = partial[box] & (maximum_filter(nearby, side) == minimum_filter(nearby, side))
    slopes = partial[box] & ~grown(is_even, _EVEN_REACH)
    edges = np.zeros_like(partial)
    edges[box] = _parts_touching(slopes, nearby == 0) & _parts_touching(slopes, nearby >= opaque)
    return edges if edges.any() else None


def _parts_touching(mask: Mask, others: Mask) -> Mask:
    """Return the connected parts of the mask that lie next to any of the other pixels."""
    parts = label(mask)[0]
    return mask & np.isin(parts, np.unique(parts[grown(others, 1) & mask]))
