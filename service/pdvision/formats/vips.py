"""PNG, JPEG, TIFF and WebP, through libvips."""

from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats.raster import Origin, Raster, damaged
from pdvision.limits import Limits

pyvips.cache_set_max(0)  # The cache would keep callers' images alive.

_PROFILE = "icc-profile-data"


def _field(image: Any, name: str, default: Any) -> Any:
    return image.get(name) if image.get_typeof(name) else default


def uneven_pages() -> InputError:
    return InputError("unsupported_file", "The TIFF's pages differ in size or type, so they are no volume. Send one.")


def _open(data: bytes, kind: Origin, limits: Limits) -> tuple[Any, int]:
    load = getattr(pyvips.Image, f"{kind}load_buffer")
    # libjpeg only warns of the damage that makes it fill the rest of a picture with grey.
    options = {"access": "sequential", "fail_on": "warning" if kind == "jpeg" else "error"}
    image = load(data, **options)
    pages = _field(image, "n-pages", 1)
    if pages > 1 and kind != "tiff":
        raise InputError("unsupported_file", "It is an animation. Send one frame, or a multi-page TIFF as a volume.")
    limits.check_shape((pages, image.height, image.width)[pages == 1 :], image.bands)
    if pages > 1:
        try:
            image = load(data, n=-1, **options)
        except pyvips.Error:
            raise uneven_pages() from None
    return image, pages


def decode(data: bytes, kind: Origin, limits: Limits) -> Raster:
    try:
        image, pages = _open(data, kind, limits)
        profile = _field(image, _PROFILE, None)
        if image.interpretation in ("cmyk", "lab", "labq", "labs"):
            deep = image.format in ("ushort", "short")
            image, profile = image.colourspace("rgb16" if deep else "srgb"), None
        values = image.numpy().reshape(pages, -1, image.width, image.bands)
    except pyvips.Error:
        raise damaged(kind.upper()) from None

    has_alpha = image.bands in (2, 4) and image.hasalpha()
    return Raster.of_pages(values, kind, _field(image, "orientation", 1), has_alpha, profile)


def encode(pixels: NDArray[Any], kind: str, profile: bytes | None) -> bytes:
    """`pixels` is (pages, height, width, channels)."""
    _, height, width, channels = pixels.shape
    image = pyvips.Image.new_from_array(np.ascontiguousarray(pixels).reshape(-1, width, channels))
    deep = pixels.dtype == np.uint16
    grey, colour = ("grey16", "rgb16") if deep else ("b-w", "srgb")
    image = image.copy(interpretation=colour if channels > 2 else grey)
    if profile:
        image.set_type(pyvips.GValue.blob_type, _PROFILE, profile)
    keep = "icc" if profile else "none"
    if kind == "png":
        return image.pngsave_buffer(compression=1, filter="up", keep=keep)
    return image.tiffsave_buffer(page_height=height, bigtiff=pixels.nbytes > 2**31, keep=keep)
