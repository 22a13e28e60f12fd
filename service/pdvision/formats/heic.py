"""HEIC, through pi-heif: the build of libheif without a GPL encoder."""

import numpy as np
import pi_heif

from pdvision.formats import exif
from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.limits import Limits

_FAULTS = (ValueError, EOFError, SyntaxError, RuntimeError, OSError)


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    """The primary image, which libheif turns upright. More than 8 bits become 16."""
    try:
        file = pi_heif.open_heif(data, convert_hdr_to_8bit=False)
    except _FAULTS:
        raise damaged("HEIC") from None
    limits.check_shape(file.size, 3 + file.has_alpha)
    try:
        values = np.atleast_3d(np.array(file))
    except _FAULTS:
        raise damaged("HEIC") from None
    return Raster.of_picture(values, kind, file.info.get("icc_profile"), exif.uprighted(file.info.get("exif"))[0])
