"""BMP, through Pillow."""

import io

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from pdvision.formats import palettes
from pdvision.formats.metadata import Metadata
from pdvision.formats.metadata.resolution import Resolution
from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.limits import Limits

_INCHES_A_METRE = 39.3701  # As Pillow has it.


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    """Read a BMP file."""
    try:
        image = BmpImageFile(io.BytesIO(data))
    except (OSError, SyntaxError, ValueError):
        raise damaged("BMP") from None
    limits.check_shape(image.size, len(image.getbands()))
    try:
        pixels = np.atleast_3d(np.asarray(image.convert({"1": "L", "P": "RGB"}.get(image.mode, image.mode))))
    except (OSError, ValueError):
        raise damaged("BMP") from None
    if image.mode == "P":
        pixels = palettes.grey_if_colourless(pixels)
    across, down = (round(dots * _INCHES_A_METRE) for dots in image.info.get("dpi", (0, 0)))
    return Raster.of_picture(pixels, kind, metadata=Metadata(Resolution.of_pixels_a_metre(across, down)))
