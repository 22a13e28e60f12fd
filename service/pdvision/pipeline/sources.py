"""Reads whatever a caller passes as an input: an array, a tensor, lists, a file's bytes or a path."""

import dataclasses
import json
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pdvision.errors import InputError
from pdvision.formats import Raster, decode, palettes
from pdvision.limits import Limits

# An input of labels keeps a picture's palette indices. A stack's limit on values is for each frame.
# A table may be CSV. A UAI file and a text are no rasters, and stay bytes.
Kind = Literal["array", "labels", "stack", "table", "uai", "text"]
TEXT_KINDS = ("uai", "text")
_MAY_BE_EMPTY = ("edges", "edge_weights")  # A graph may have no edges.
_MOST_CALIBRATION_VALUES = 16  # A larger array in a calibration, such as a rectification map, is of no use.


def _file_content(source: Any, limits: Limits) -> bytes | None:
    """Return the bytes of a path or of bytes, and None for anything else."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        limits.check_bytes(path.stat().st_size)
        return path.read_bytes()
    return bytes(source) if isinstance(source, bytes | bytearray) else None


def _is_tensor(source: Any) -> bool:
    """Recognise a torch tensor without importing torch: whoever has a tensor has imported it."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.Tensor)


def _from_tensor(tensor: Any) -> NDArray[Any]:
    """Return a tensor's values, from any device and whether or not it needs gradients."""
    try:
        tensor = tensor.detach().to_dense()
        if tensor.is_floating_point() and str(tensor.dtype) not in ("torch.float16", "torch.float64"):
            tensor = tensor.float()  # NumPy has no bfloat16 and no float8.
        return tensor.numpy(force=True)
    except (TypeError, RuntimeError):
        raise InputError("unsupported_type", "The tensor holds no plain values. Convert it to float32.") from None


def _from_list(source: list[Any] | tuple[Any, ...]) -> Raster:
    if source and _is_tensor(source[0]):
        source = [_from_tensor(item) if _is_tensor(item) else item for item in source]
    try:
        return Raster(np.array(source, np.float64), "list")
    except (ValueError, TypeError, OverflowError, RuntimeError):
        raise InputError("invalid_array", "The lists must hold numbers only, and rows of equal length.") from None


def _from_file(data: bytes, kind: Kind, limits: Limits) -> Raster:
    raster = decode(data, limits, table=kind == "table")
    if kind == "labels" and not raster.pages:
        return dataclasses.replace(raster, indices=palettes.read_indices(data, raster.origin))
    return raster


def _from_palette_image(image: Image.Image, kind: Kind) -> Raster:
    colours = palettes.grey_if_colourless(np.asarray(image.convert("RGB")))
    return Raster.of_picture(colours, "array", indices=np.asarray(image) if kind == "labels" else None)


def _from_masked_array(array: np.ma.MaskedArray[Any, Any]) -> Raster:
    if array.dtype.kind == "f":
        return Raster(array.filled(np.nan))
    return Raster(array.data, known=~np.ma.getmaskarray(array))


def _as_raster(source: Any, kind: Kind, limits: Limits) -> Raster:
    data = _file_content(source, limits)
    if data is not None:
        return _from_file(data, kind, limits)
    if isinstance(source, list | tuple):
        return _from_list(source)
    if isinstance(source, Image.Image) and source.mode == "P":
        return _from_palette_image(source, kind)
    if _is_tensor(source):
        return Raster(_from_tensor(source))
    if np.ma.is_masked(source):
        return _from_masked_array(source)
    return Raster(np.asarray(source))


def read_source(source: Any, field: str, kind: Kind, limits: Limits) -> Raster:
    """Read the input `field` as a raster of real numbers in this machine's byte order."""
    try:
        raster = _as_raster(source, kind, limits)
        values = raster.values
        if values.dtype.kind not in "biuf" or values.itemsize > 8:
            raise InputError("unsupported_type", "It must hold real numbers of at most 64 bits.")
        if values.size == 0 and field not in _MAY_BE_EMPTY:
            raise InputError("invalid_shape", "It is empty.")
        if kind == "stack":
            limits.check_stack(values.nbytes)
        else:
            limits.check_shape((), values.size)
    except InputError as error:
        raise error.about(field) from None
    return dataclasses.replace(raster, values=values.astype(values.dtype.newbyteorder("="), copy=False))


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) or _is_tensor(value):
        return value.tolist() if math.prod(value.shape) <= _MOST_CALIBRATION_VALUES else None
    return str(value)


def read_text(source: Any, field: str, kind: Kind, limits: Limits) -> bytes:
    """Read the input `field` as the bytes of a text file. A calibration may also be a mapping."""
    if kind == "text" and isinstance(source, Mapping):
        return json.dumps(dict(source), default=_as_json).encode()
    if isinstance(source, str) and ("\n" in source or (source.startswith("{") and source.endswith("}"))):
        raise InputError("unsupported_type", "A string is a path. Give a file's content as bytes.", field)
    try:
        data = _file_content(source, limits)
    except InputError as error:
        raise error.about(field) from None
    if data is None and kind == "text" and isinstance(source, list | tuple):
        raise InputError("unsupported_type", "It must be one file. Give a second one as second_calibration.", field)
    if data is None:
        raise InputError("unsupported_type", f"It must be a {'UAI' if kind == 'uai' else 'text'} file.", field)
    if not data:
        raise InputError("invalid_shape", "It is empty.", field)
    return data
