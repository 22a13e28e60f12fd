"""Whatever a caller passes as an input, as a `Raster` of real numbers."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from pdvision.errors import InputError
from pdvision.formats import Raster, decode, palettes
from pdvision.limits import Limits

# An input of labels keeps a picture's palette indices. A stack's limit on values is for each frame.
# A table may be CSV. A UAI file and a text stay bytes.
Kind = Literal["array", "labels", "stack", "table", "uai", "text"]


def _from_list(source: Any) -> Raster:
    try:
        return Raster(np.array(source, np.float64), "list")
    except (ValueError, TypeError, OverflowError):
        raise InputError("invalid_array", "The lists must hold numbers only, and rows of equal length.") from None


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _read(source: Any, kind: Kind, limits: Limits) -> Raster:
    if kind == "text" and isinstance(source, Mapping):
        source = json.dumps(dict(source), default=_as_json).encode()
    if kind in ("uai", "text") and isinstance(source, str) and ("\n" in source or source[:1] + source[-1:] == "{}"):
        raise InputError("unsupported_type", "A string is a path. Give a file's content as bytes.")
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        limits.check_bytes(path.stat().st_size)
        source = path.read_bytes()
    if kind in ("uai", "text"):
        if not isinstance(source, bytes | bytearray):
            raise InputError("unsupported_type", f"It must be a {'UAI' if kind == 'uai' else 'text'} file.")
        return Raster(np.frombuffer(source, np.uint8), "bytes")
    if isinstance(source, bytes | bytearray):
        raster = decode(bytes(source), limits, table=kind == "table")
        wants_indices = kind == "labels" and not raster.pages
        return dataclasses.replace(
            raster, indices=palettes.read_indices(bytes(source), raster.origin) if wants_indices else None
        )
    if isinstance(source, list | tuple):
        return _from_list(source)
    if isinstance(source, Image.Image) and source.mode == "P":
        return Raster(np.asarray(source.convert("RGB")), indices=np.asarray(source) if kind == "labels" else None)
    if np.ma.is_masked(source):
        raise InputError("invalid_array", "It has masked values. Fill them first, with NaN if they are missing.")
    return Raster(np.asarray(source))


def read_source(source: Any, field: str, kind: Kind, limits: Limits) -> Raster:
    """`source` is an array, nested lists, a file's bytes or a path."""
    try:
        raster = _read(source, kind, limits)
        values = raster.values
        if values.dtype.kind not in "biuf" or values.itemsize > 8:
            raise InputError("unsupported_type", "It must hold real numbers of at most 64 bits.")
        if values.size == 0 and field not in ("edges", "edge_weights"):
            raise InputError("invalid_shape", "It is empty.")
        if kind == "stack":
            limits.check_stack(values.nbytes)
        else:
            limits.check_shape((), values.size)
    except InputError as error:
        raise error.about(field) from None
    return dataclasses.replace(raster, values=values.astype(values.dtype.newbyteorder("="), copy=False))
