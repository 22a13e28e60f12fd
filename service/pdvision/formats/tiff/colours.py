"""A TIFF's samples as grey, RGB or bands, whatever its colour space."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from pdvision.errors import InputError
from pdvision.formats import palettes, vips

INKS_AND_LAB: dict[int, str] = {PHOTOMETRIC.SEPARATED: "cmyk", PHOTOMETRIC.CIELAB: "lab"}
_AS_STORED = (
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.CFA,
    PHOTOMETRIC.LINEAR_RAW,
)
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG)  # Its decoder turns YCbCr into RGB.
_LEVELS = 256


def _eight_bit_table(page: TiffPage) -> NDArray[np.uint8]:
    """Return (entries, 3). The format asks for 16 bits, but some programs store 8."""
    table = np.asarray(page.colormap).T
    return (table >> 8 if table.max() >= _LEVELS else table).astype(np.uint8)


def _is_a_tint(table: NDArray[np.uint8]) -> bool:
    """Say whether the table runs evenly from black to one colour, as that of a fluorescence channel does."""
    if len(table) != _LEVELS or np.ptp(table[-1]) == 0:
        return False
    return bool(np.abs(table - np.linspace(0, table[-1], _LEVELS)).max() <= 1)


def holds_indices(file: TiffFile, page: TiffPage) -> bool:
    """Say whether the samples are indices into a palette. A microscope's table only colours its counts on a screen."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None or page.bitspersample > 8:
        return False
    if file.is_imagej or file.is_ome or file.is_lsm:
        return False
    return not _is_a_tint(_eight_bit_table(page))


def looked_up(values: NDArray[Any], page: TiffPage) -> NDArray[np.uint8]:
    """Replace the indices in (..., samples) by their colours. Extra samples stay behind them."""
    colours = palettes.grey_if_colourless(_eight_bit_table(page)[values[..., 0].astype(np.uint8)])
    return np.concatenate([colours, values[..., 1:]], -1, dtype=np.uint8, casting="unsafe")


def converted(values: NDArray[Any], page: TiffPage) -> NDArray[Any]:
    """Turn (..., samples) into grey, RGB or bands. Extra samples stay behind them."""
    space, bits = page.photometric, page.bitspersample
    if np.ndim(bits) == 0 and bits < 8:
        values = values.astype(np.uint8) * np.uint8(255 // (2**bits - 1))
    if space == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
        values[..., 0] = (2 ** max(bits, 8) - 1) - values[..., 0]
        return values
    if space in INKS_AND_LAB and values.dtype in (np.uint8, np.uint16):
        return vips.as_rgb(values, INKS_AND_LAB[space], page.iccprofile)
    if space in _AS_STORED or page.compression in _JPEG:
        return values.astype(np.float32) if values.dtype == np.float16 else values
    if space == PHOTOMETRIC.YCBCR and values.dtype == np.uint8:
        column = Image.frombytes("YCbCr", (1, values.size // 3), values.tobytes())
        return np.array(column.convert("RGB")).reshape(values.shape)
    raise InputError("unsupported_file", "Its colour space is not supported. Save it as grey or RGB.")


def unpremultiplied(values: NDArray[Any], alpha: NDArray[Any]) -> NDArray[Any]:
    """Divide colours that were stored multiplied by their alpha."""
    opaque = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    shares = alpha[..., None]
    colours = np.divide(values * float(opaque), shares, out=np.zeros(values.shape), where=shares > 0)
    if values.dtype.kind != "f":
        colours = colours.round().clip(0, opaque)
    return colours.astype(values.dtype)
