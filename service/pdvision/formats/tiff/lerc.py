"""Pages in LERC compression, whose strips and tiles each have a mask that tifffile ignores."""

import itertools
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from tifffile import TiffPage, TiffPageSeries

from pdvision.limits import Limits


def _segment(data: bytes, shape: tuple[int, int, int], dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Decode a strip or a tile of at most this (height, width, samples), and say which of its samples are known."""
    height, width, samples = shape
    # The buffer bounds what a header can make the decoder allocate.
    buffer: Any = bytearray(height * width * samples * dtype.itemsize)
    values, masks = imagecodecs.lerc_decode(data, masks=True, out=buffer)
    if masks is not None and masks.ndim == 3:  # Bands with different holes lie one after another.
        return np.moveaxis(values, 0, -1), np.moveaxis(masks, 0, -1)
    values = values.reshape(len(values), width, -1)
    known = np.ones(values.shape[:2], bool) if masks is None else masks
    if values.shape[-1] == samples - 1:  # An alpha band of only 0 and 255 is stored as the mask.
        return np.dstack([values, known * np.uint8(255)]), np.ones((1, 1, 1), bool)
    return values, known[..., None]


def _page(page: Any, first: TiffPage, data: bytes, limits: Limits) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    planes, _, height, width, samples = first.shaped
    rows, columns = (first.tilelength, first.tilewidth) if first.is_tiled else (first.rowsperstrip, width)
    values = np.full((planes, height, width, samples), first.nodata, first.dtype)
    known = np.ones(values.shape, bool)
    corners = itertools.product(range(planes), range(0, height, rows), range(0, width, columns))
    for (plane, top, left), start, size in zip(corners, page.dataoffsets, page.databytecounts, strict=True):
        limits.go_on()
        if size == 0:  # A sparse file leaves out the tiles that hold only its no-data value.
            continue
        decoded = _segment(data[start : start + size], (rows, columns, samples), values.dtype)
        for whole, part in zip((values, known), decoded, strict=True):
            whole[plane, top : top + rows, left : left + columns] = part[: height - top, : width - left]
    return values, known


def read(series: TiffPageSeries, data: bytes, limits: Limits) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Return a series' values and which are known. Holes in floats become NaN instead, as they do in GDAL."""
    pages = [_page(page, series.keyframe, data, limits) for page in series.pages]
    values, known = (np.stack(parts).reshape(series.shape) for parts in zip(*pages, strict=True))
    if values.dtype.kind != "f":
        return values, known
    values[~known] = np.nan
    return values, None
