"""TIFF in its flavours (plain, GeoTIFF, ImageJ and OME), through tifffile and imagecodecs."""

from pdvision.formats.tiff.reading import decode
from pdvision.formats.tiff.writing import write

__all__ = ["decode", "write"]
