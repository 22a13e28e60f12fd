"""TIFF. libvips reads every kind but those of 64 bits a sample, which numpy users save all the time."""

import io
import logging
import re

import numpy as np
import tifffile

from pdvision.errors import InputError
from pdvision.formats import vips
from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.limits import Limits

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # Damage reaches the caller as an error.

_COUNTS = re.compile(r'\b(channels|slices|frames|Size[CZT])="?(\d{1,9})')


def _refuse_hyperstack(page: tifffile.TiffPage) -> None:
    """ImageJ and OME store channels and times as pages too. Read as depth, they would be smoothed into each other."""
    counts = {name: int(count) for name, count in _COUNTS.findall(page.description)}
    channels, slices, frames = (
        counts.get(name, counts.get(ome, 1))
        for name, ome in (("channels", "SizeC"), ("slices", "SizeZ"), ("frames", "SizeT"))
    )
    if channels > page.samplesperpixel or min(slices, frames) > 1:
        raise InputError("unsupported_file", "Its pages mix channels or times with depth. Save each one as a file.")


def _read_wide(file: tifffile.TiffFile, limits: Limits) -> Raster:
    first, pages = file.pages.first, len(file.pages)
    limits.check_shape((pages, first.imagelength, first.imagewidth)[pages == 1 :], first.samplesperpixel)
    if any(page.shape != first.shape or page.dtype != first.dtype for page in file.pages):
        raise vips.uneven_pages()
    values = np.stack([page.asarray() for page in file.pages])
    values = np.moveaxis(values, 1, -1) if first.axes.startswith("S") else values
    values = values.reshape(pages, first.imagelength, first.imagewidth, first.samplesperpixel)
    has_alpha = first.samplesperpixel in (2, 4) and any(first.extrasamples)
    return Raster.of_pages(values, "tiff", int(first.tags.valueof("Orientation", 1)), has_alpha)


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            _refuse_hyperstack(file.pages.first)
            if file.pages.first.bitspersample == 64:
                return _read_wide(file, limits)
    except InputError:
        raise
    except Exception:  # tifffile raises whatever a damaged tag leads to.
        raise damaged("TIFF") from None
    return vips.decode(data, kind, limits)
