"""Coloured points as a binary PLY file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_HEADER = """ply
format binary_little_endian 1.0
element vertex {}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
end_header
"""


def encode_ply(points: NDArray[Any]) -> bytes:
    """Encode points whose rows are x, y, z, and a colour from 0 to 255."""
    vertices = np.empty(len(points), [("place", "<f4", 3), ("colour", "u1", 3)])
    vertices["place"] = points[:, :3]
    vertices["colour"] = points[:, 3:]
    return _HEADER.format(len(points)).encode() + vertices.tobytes()
