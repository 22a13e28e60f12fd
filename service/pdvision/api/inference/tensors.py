"""Tensors as the protocol writes them: in JSON, or as little-endian bytes in row-major order."""

import base64
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.api.bodies import input_source
from pdvision.api.inference.messages import InputTensor
from pdvision.errors import InputError

FILE = "BYTES"
_DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
}
_DATATYPES = {dtype: datatype for datatype, dtype in _DTYPES.items()}
_LENGTH_BYTES = 4  # Each element of a binary BYTES tensor starts with its length.
Tensor = NDArray[Any] | bytes  # Numbers, or one file.


def _read_file(tensor: InputTensor, binary: memoryview | None) -> bytes:
    if math.prod(tensor.shape) != 1:
        detail = "A BYTES tensor holds one file, in the shape [1]. Send several files to /v1/<task>/batch."
        raise InputError("invalid_shape", detail)
    if binary is not None:
        length = int.from_bytes(binary[:_LENGTH_BYTES], "little")
        if len(binary) != _LENGTH_BYTES + length:
            raise InputError(
                "malformed_request", "A binary BYTES tensor is the file's length in 4 bytes, then the file."
            )
        return bytes(binary[_LENGTH_BYTES:])
    element: Any = tensor.data
    while isinstance(element, list) and len(element) == 1:
        element = element[0]
    if not isinstance(element, str):
        raise InputError("invalid_array", "In JSON, the data of a BYTES tensor is one string: the file in base64.")
    return input_source(element, tensor.name) or b""


def _read_binary(binary: memoryview, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    if len(binary) != count * dtype.itemsize:
        detail = f"Its binary_data_size of {len(binary):,} bytes does not fit its shape and datatype."
        raise InputError("shape_mismatch", detail)
    if dtype.kind == "b":
        return np.frombuffer(binary, np.uint8) != 0
    return np.frombuffer(binary, dtype).copy()  # After JSON of any length, the bytes are not aligned.


def _read_listed(tensor: InputTensor, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    try:
        with np.errstate(over="raise"):
            values = np.array(tensor.data, dtype)
        fits = dtype.kind == "f" or np.array_equal(values, np.array(tensor.data, np.float64))
    except (ValueError, TypeError, OverflowError, FloatingPointError):
        fits = False
    if not fits:
        detail = f"Its data must be numbers that {tensor.datatype} can hold, in one list or in rows of equal length."
        raise InputError("invalid_array", detail)
    if values.shape not in ((count,), tuple(tensor.shape)):
        raise InputError(
            "shape_mismatch", f"Its data has the shape {list(values.shape)}, which does not fit its shape."
        )
    return values


def read_tensor(tensor: InputTensor, binary: memoryview | None) -> Tensor:
    """Return an input's array, or its file. `binary` is its part of the bytes after the JSON object, if it has one."""
    if (binary is None) == (tensor.data is None):
        raise InputError("malformed_request", "It needs either data or the parameter binary_data_size.")
    if tensor.datatype == FILE:
        return _read_file(tensor, binary)
    if tensor.datatype not in _DTYPES:
        raise InputError("unsupported_type", f"Its datatype must be {', '.join(_DTYPES)} or {FILE}.")
    dtype = _DTYPES[tensor.datatype]
    count = math.prod(tensor.shape)
    values = _read_listed(tensor, dtype, count) if binary is None else _read_binary(binary, dtype, count)
    try:
        return values.reshape(tensor.shape)
    except ValueError:  # An empty tensor's other axes may be longer than any array's.
        raise InputError("invalid_shape", "It is empty.") from None


def describe(tensor: Tensor) -> dict[str, Any]:
    """Return a tensor's `datatype` and `shape`."""
    if isinstance(tensor, bytes):
        return {"datatype": FILE, "shape": [1]}
    return {"datatype": _DATATYPES[tensor.dtype], "shape": list(tensor.shape)}


def as_binary(tensor: Tensor) -> bytes:
    """Return a tensor as the bytes that follow the JSON object."""
    if isinstance(tensor, bytes):
        return len(tensor).to_bytes(_LENGTH_BYTES, "little") + tensor
    return tensor.tobytes()


def as_list(tensor: Tensor) -> list[Any]:
    """Return a tensor as its `data` in JSON."""
    if isinstance(tensor, bytes):
        return [base64.b64encode(tensor).decode()]
    return tensor.ravel().tolist()
