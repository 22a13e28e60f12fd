"""Fills wide holes with texture that is copied from the same picture, after He and Sun (2012).

`pieces` finds the wide holes. For each piece, `offsets` proposes places to copy from, and `seams` chooses one for each
pixel by graph cuts. `choosing` runs these two from coarse to fine, on the `features` of a `window`. `blending`
then copies the pixels and evens out their tone.
"""

from pdvision.solvers.patches.blending import blended, interpolated
from pdvision.solvers.patches.choosing import Choice, choose_sources, piece_memory
from pdvision.solvers.patches.pieces import Piece, pieces_of, wide_parts
from pdvision.solvers.patches.window import Window

__all__ = [
    "Choice",
    "Piece",
    "Window",
    "blended",
    "choose_sources",
    "interpolated",
    "piece_memory",
    "pieces_of",
    "wide_parts",
]
