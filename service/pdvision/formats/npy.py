"""numpy's `.npy`, without pickles."""

import io
import math
import threading
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from pdvision.errors import InputError
from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.limits import Limits

# Held while numpy reads a header. It uses `ast`, which raises SystemError in Python 3.11 if two threads overlap in it.
HEADER_LOCK = threading.Lock()


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    """Return a view of `data`, since `numpy.load` would allocate whatever the header claims."""
    stream = io.BytesIO(data)
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        with HEADER_LOCK:
            shape, fortran_order, dtype = read_header(stream)
    except (ValueError, TypeError, SyntaxError, TokenError):
        raise damaged(".npy") from None
    if dtype.kind not in "biuf":
        raise InputError("unsupported_type", "The .npy file must hold real numbers; pickled objects are never read.")
    limits.check_stack(math.prod(shape) * dtype.itemsize)
    try:
        values = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
        return Raster(values.reshape(shape, order="F" if fortran_order else "C"), kind)
    except (ValueError, OverflowError):
        raise damaged(".npy") from None
