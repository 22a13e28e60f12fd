"""The units of weights, tolerances and noise levels."""

from typing import Any

import numpy as np


def unit_of(dtype: np.dtype[Any]) -> float:
    """The value that counts as 1: the maximum of an 8- or 16-bit integer type, and otherwise 1."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" and dtype.itemsize <= 2 else 1.0
