"""Reads PNG, JPEG, WebP and AVIF, and writes PNG, through libvips."""

import dataclasses
import math
import re
import struct
import traceback
from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import palettes, png
from pdvision.formats.metadata import Metadata, exif, xmp
from pdvision.formats.metadata.resolution import CENTIMETRE, INCH, Resolution
from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.limits import Limits

pyvips.cache_set_max(0)  # The cache would keep callers' images alive.

_STRIP_PIXELS = 2**18
_STRIP_ROWS = 256  # libvips takes quadratic time in a strip's rows.
_PROFILE = "icc-profile-data"
_JFIF_HEADER = re.compile(rb"\xff\xd8\xff\xe0..JFIF\0..(.{5})", re.DOTALL)
_JFIF_UNITS = {1: INCH, 2: CENTIMETRE}
# libjpeg only warns of the damage that makes it fill the rest of a picture with grey.
_LOST_PIXELS = re.compile("(?i)premature end|bad (huffman|arithmetic)|instead of RST|inconsistent progression")
_IRREGULAR = "The JPEG file breaks its format's rules, but could be read. Look at the result for damage."


def _field(image: Any, name: str, default: Any = None) -> Any:
    return image.get(name) if image.get_typeof(name) else default


def as_rgb(values: NDArray[Any], space: str, profile: bytes | None) -> NDArray[Any]:
    """Convert a TIFF's (..., samples) from CMYK or Lab."""
    rows = np.ascontiguousarray(values).reshape(-1, *values.shape[-2:])
    if space == "lab":
        bits = 8 * rows.itemsize
        lightness = rows[..., :1] * (100 / (2**bits - 1))
        chroma = rows[..., 1:3].view(f"int{bits}") / 2 ** (bits - 8)
        rows = np.concatenate([lightness, chroma], -1, dtype=np.float32)
    image = pyvips.Image.new_from_array(rows).copy(interpretation=space)
    if profile:
        image.set_type(pyvips.GValue.blob_type, _PROFILE, profile)
    image = image.colourspace("rgb16" if values.itemsize > 1 else "srgb")
    return image.numpy().reshape(*values.shape[:-1], -1).astype(values.dtype)


def _pixels(image: Any, limits: Limits) -> NDArray[Any]:
    """Decode in strips, on this thread: libvips' own workers can finish before they hear that they should stop."""
    values = np.empty((image.height, image.width, image.bands), pyvips.vimage.FORMAT_TO_TYPESTR[image.format])
    region = pyvips.Region.new(image)
    rows = min(math.ceil(_STRIP_PIXELS / image.width), _STRIP_ROWS)
    for top in range(0, image.height, rows):
        limits.go_on()
        strip = values[top : top + rows]
        strip.ravel()[:] = np.frombuffer(region.fetch(0, top, image.width, len(strip)), values.dtype)
    return values


def _resolution(data: bytes, kind: Origin) -> Resolution | None:
    """Return the resolution in a PNG's or a JPEG's own header. libvips would make one up where there is none."""
    if kind == "png":
        return png.read_resolution(data)
    header = _JFIF_HEADER.match(data)
    if not header:
        return None
    unit, across, down = struct.unpack(">BHH", header[1])
    return Resolution.checked(across, down, _JFIF_UNITS[unit]) if unit in _JFIF_UNITS else None


def _load(data: bytes, kind: Origin, limits: Limits, fail_on: str) -> Raster:
    loader = "heifload_buffer" if kind == "avif" else f"{kind}load_buffer"
    image = getattr(pyvips.Image, loader)(data, access="sequential", fail_on=fail_on)
    if _field(image, "n-pages", 1) > 1 or (kind == "png" and png.count_frames(data) > 1):
        raise InputError("unsupported_file", "It is an animation. Send one frame, or the frames as a TIFF stack.")
    limits.check_shape((image.height, image.width), image.bands)

    profile = _field(image, _PROFILE)
    tags = exif.read(_field(image, "exif-data"))
    resolution = _resolution(data, kind) or tags.resolution
    metadata = Metadata(resolution, tags.data, xmp.still_true(_field(image, "xmp-data")))
    if image.interpretation == "cmyk":
        image = image.colourspace("rgb16" if image.format in ("ushort", "short") else "srgb")
        profile = None
    pixels = _pixels(image, limits)
    if kind == "png" and png.has_palette(data) and not profile:  # An RGB profile fits no grey picture.
        pixels = palettes.grey_if_colourless(pixels)
    raster = Raster.of_picture(pixels, kind, colour_profile=profile, metadata=metadata)
    # An AVIF is turned by its own entries, which the decoder has followed.
    return raster if kind == "avif" else raster.upright(tags.orientation)


def _read(data: bytes, kind: Origin, limits: Limits, fail_on: str) -> Raster:
    try:
        return _load(data, kind, limits, fail_on)
    except BaseException as error:
        # Frees the decoder now. It may warn when freed, and if the collector does that during a warning, GLib aborts.
        traceback.clear_frames(error.__traceback__)
        raise


def _read_jpeg(data: bytes, limits: Limits) -> Raster:
    """Read strictly and, if that fails for a fault that loses no pixel, again with a warning."""
    try:
        return _read(data, "jpeg", limits, fail_on="warning")
    except pyvips.Error as error:
        if _LOST_PIXELS.search(str(error)):
            raise
    return dataclasses.replace(_read(data, "jpeg", limits, fail_on="error"), warning=_IRREGULAR)


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    """Read a PNG, JPEG, WebP or AVIF file."""
    try:
        return _read_jpeg(data, limits) if kind == "jpeg" else _read(data, kind, limits, fail_on="error")
    except pyvips.Error:
        raise damaged(kind.upper()) from None


def encode_png(pixels: NDArray[Any], profile: bytes | None) -> bytes:
    """Encode (height, width, channels) of 8 or 16 bits."""
    grey, colour = ("grey16", "rgb16") if pixels.dtype == np.uint16 else ("b-w", "srgb")
    image = pyvips.Image.new_from_array(np.ascontiguousarray(pixels))
    image = image.copy(interpretation=colour if pixels.shape[2] > 2 else grey)
    if profile:
        image.set_type(pyvips.GValue.blob_type, _PROFILE, profile)
    return image.pngsave_buffer(compression=1, filter="up", keep="icc" if profile else "none")
