"""HEIC, through pi-heif: the build of libheif without a GPL encoder."""

import numpy as np
import pi_heif

from pdvision.formats.metadata import Metadata, exif, xmp
from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.limits import Limits

_FAULTS = (ValueError, EOFError, SyntaxError, RuntimeError, OSError)


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    """Read the primary image, which libheif turns upright. More than 8 bits become 16."""
    try:
        file = pi_heif.open_heif(data, convert_hdr_to_8bit=False)
    except _FAULTS:
        raise damaged("HEIC") from None
    limits.check_shape(file.size, 4 if file.has_alpha else 3)
    try:
        values = np.atleast_3d(np.array(file))
    except _FAULTS:
        raise damaged("HEIC") from None
    tags = exif.read(file.info.get("exif"))
    metadata = Metadata(tags.resolution, tags.data, xmp.still_true(file.info.get("xmp")))
    return Raster.of_picture(values, kind, colour_profile=file.info.get("icc_profile"), metadata=metadata)
