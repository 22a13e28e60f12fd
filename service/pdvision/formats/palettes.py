"""Palette pictures, through Pillow: libvips knows their colours only."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from pdvision.formats.raster import Origin, damaged

_READERS: dict[str, type[Image.Image]] = {"png": PngImageFile, "bmp": BmpImageFile, "tiff": TiffImageFile}


def grey_if_colourless(pixels: NDArray[Any]) -> NDArray[Any]:
    """Reduce a palette picture's (..., RGB or RGBA) to one channel and its alpha, if every pixel is grey."""
    red, green, blue = (pixels[..., channel] for channel in range(3))
    if np.array_equal(red, green) and np.array_equal(green, blue):
        return np.ascontiguousarray(pixels[..., 2:])
    return pixels


def read_indices(data: bytes, kind: Origin) -> NDArray[np.uint8] | None:
    """Return a picture's palette indices, if it has any. The file was decoded before, so it is within the limits."""
    if kind not in _READERS:
        return None
    try:
        image = _READERS[kind](io.BytesIO(data))  # type: ignore[call-arg]
    except (OSError, SyntaxError, ValueError):
        return None  # A kind of TIFF that Pillow does not know.
    try:
        return np.asarray(ImageOps.exif_transpose(image)) if image.mode == "P" else None
    except (OSError, SyntaxError, ValueError):
        raise damaged(kind.upper()) from None


def encode_png(indices: NDArray[np.uint8], palette: NDArray[Any]) -> bytes:
    """Encode labels as a PNG that shows them in the palette's colours."""
    image = Image.fromarray(indices)
    stream = io.BytesIO()
    image.putpalette(palette.astype(np.uint8).tobytes())
    image.save(stream, "PNG", compress_level=1)
    return stream.getvalue()
