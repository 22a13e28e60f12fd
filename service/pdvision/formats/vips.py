"""Reads PNG, JPEG, WebP and AVIF, and writes PNG, through libvips."""

import dataclasses
import re
import traceback
from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray

from pdvision.formats import exif
from pdvision.formats.raster import Origin, Raster, animation, damaged
from pdvision.limits import Limits

pyvips.cache_set_max(0)  # The cache would keep callers' images alive.

_STRIP_PIXELS, _STRIP_ROWS = 2**18, 256  # libvips takes quadratic time in a strip's rows.
_PROFILE = "icc-profile-data"
# libjpeg only warns of the damage that makes it fill the rest of a picture with grey.
_LOST_PIXELS = re.compile(
    "premature end|bad (huffman|arithmetic)|instead of RST|inconsistent progression", re.IGNORECASE
)
_IRREGULAR = "The JPEG file breaks its format's rules, but could be read. Look at the result for damage."


def _field(image: Any, name: str, default: Any) -> Any:
    return image.get(name) if image.get_typeof(name) else default


def _png_frames(data: bytes) -> int:
    """libvips sees an animated PNG's first frame alone."""
    at = 8
    while at < len(data) and data[at + 4 : at + 8] not in (b"IDAT", b"acTL"):
        at += 12 + int.from_bytes(data[at : at + 4])
    return int.from_bytes(data[at + 8 : at + 12]) if data[at + 4 : at + 8] == b"acTL" else 1


def _in_rgb(image: Any) -> Any:
    return image.colourspace("rgb16" if image.format in ("ushort", "short") else "srgb")


def as_rgb(values: NDArray[Any], space: str, profile: bytes | None) -> NDArray[Any]:
    """From a TIFF's (..., samples) in CMYK or Lab."""
    rows = np.ascontiguousarray(values).reshape(-1, *values.shape[-2:])
    if space == "lab":
        bits = 8 * rows.itemsize
        signed = rows[..., 1:3].view(f"int{bits}") / 2 ** (bits - 8)
        rows = np.concatenate([rows[..., :1] * (100 / (2**bits - 1)), signed], -1, dtype=np.float32)
    image = pyvips.Image.new_from_array(rows).copy(interpretation=space)
    if profile:
        image.set_type(pyvips.GValue.blob_type, _PROFILE, profile)
    image = image.colourspace("rgb16" if values.itemsize > 1 else "srgb")
    return image.numpy().reshape(*values.shape[:-1], -1).astype(values.dtype)


def _pixels(image: Any, limits: Limits) -> NDArray[Any]:
    """In strips, on this thread: libvips' own workers can finish before they hear that they should stop."""
    values = np.empty((image.height, image.width, image.bands), pyvips.vimage.FORMAT_TO_TYPESTR[image.format])
    region, rows = pyvips.Region.new(image), min(-(-_STRIP_PIXELS // image.width), _STRIP_ROWS)
    for top in range(0, image.height, rows):
        limits.go_on()
        strip = values[top : top + rows]
        strip.ravel()[:] = np.frombuffer(region.fetch(0, top, image.width, len(strip)), values.dtype)
    return values


def _loaded(data: bytes, kind: Origin, limits: Limits, fail_on: str) -> Raster:
    load = getattr(pyvips.Image, f"{'heif' if kind == 'avif' else kind}load_buffer")
    image = load(data, access="sequential", fail_on=fail_on)
    if _field(image, "n-pages", 1) > 1 or (kind == "png" and _png_frames(data) > 1):
        raise animation()
    limits.check_shape((image.height, image.width), image.bands)
    profile, (tags, orientation) = _field(image, _PROFILE, None), exif.uprighted(_field(image, "exif-data", None))
    if image.interpretation == "cmyk":
        image, profile = _in_rgb(image), None
    values = _pixels(image, limits)
    # An AVIF is turned by its own entries, which the decoder has followed.
    return Raster.of_picture(values, kind, profile, tags).upright(1 if kind == "avif" else orientation)


def _read(data: bytes, kind: Origin, limits: Limits, fail_on: str) -> Raster:
    try:
        return _loaded(data, kind, limits, fail_on)
    except BaseException as error:
        # Frees the decoder now. It may warn when freed, and if the collector does that during a warning, GLib aborts.
        traceback.clear_frames(error.__traceback__)
        raise


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    try:
        try:
            return _read(data, kind, limits, "warning" if kind == "jpeg" else "error")
        except pyvips.Error as error:
            if kind != "jpeg" or _LOST_PIXELS.search(str(error)):
                raise
            return dataclasses.replace(_read(data, kind, limits, "error"), warning=_IRREGULAR)
    except pyvips.Error:
        raise damaged(kind.upper()) from None


def encode_png(pixels: NDArray[Any], profile: bytes | None) -> bytes:
    """`pixels` is (height, width, channels)."""
    grey, colour = ("grey16", "rgb16") if pixels.dtype == np.uint16 else ("b-w", "srgb")
    image = pyvips.Image.new_from_array(np.ascontiguousarray(pixels))
    image = image.copy(interpretation=colour if pixels.shape[2] > 2 else grey)
    if profile:
        image.set_type(pyvips.GValue.blob_type, _PROFILE, profile)
    return image.pngsave_buffer(compression=1, filter="up", keep="icc" if profile else "none")
