"""BMP, through Pillow."""

import io

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.limits import Limits


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    try:
        image = BmpImageFile(io.BytesIO(data))
    except (OSError, SyntaxError, ValueError):
        raise damaged("BMP") from None
    limits.check_shape(image.size, len(image.getbands()))
    try:
        values = np.asarray(image.convert({"1": "L", "P": "RGB"}.get(image.mode, image.mode)))
    except (OSError, ValueError):
        raise damaged("BMP") from None
    return Raster(values[..., :3], kind, values[..., 3]) if image.mode == "RGBA" else Raster(values, kind)
