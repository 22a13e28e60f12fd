"""Files written by other libraries are read rightly, and ours are read rightly by them."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from pdvision import InputError, TooLargeError
from pdvision.formats import Raster, decode, encode
from pdvision.limits import Limits
from support import opened, refusal, saved


def read(data):
    return decode(data, Limits())


def tiff(values, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, values, **options)
    return stream.getvalue()


def by_opencv(extension, values, *options):
    return cv2.imencode(extension, values[..., ::-1] if values.ndim == 3 else values, options)[1].tobytes()


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP", "PPM", "NPY"])
def test_eight_bits(kind, grey, colour):
    for values in (grey, colour):
        assert np.array_equal(read(saved(values, kind)).values, values)


def test_webp_and_jpeg(colour):
    assert np.array_equal(read(saved(colour, "WEBP", lossless=True)).values, colour)
    for options in ({}, {"progressive": True}):
        data = saved(colour, "JPEG", **options)
        assert np.abs(read(data).values - opened(data).astype(int)).max() <= 2
    assert np.array_equal(read(data + b"a phone's trailer").values, read(data).values)


def test_cmyk_becomes_rgb():
    ink = Image.new("CMYK", (16, 16), (0, 255, 255, 0))
    red, green, blue = read(saved(ink, "JPEG")).values[0, 0]
    assert red > 200 > 70 > max(green, blue)


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 3)])
def test_sixteen_bits_stay_sixteen(shape, random):
    values = random.integers(65536, size=shape, dtype=np.uint16)
    files = [by_opencv(".png", values), by_opencv(".pnm", values), tiff(values), tiff(values, byteorder=">")]
    files += [by_opencv(".pnm", values, cv2.IMWRITE_PXM_BINARY, 0), tiff(values, bigtiff=True, compression="zlib")]
    if len(shape) == 3:
        files.append(tiff(np.moveaxis(values, 2, 0), photometric="rgb", planarconfig="separate"))
    for data in files:
        assert np.array_equal(read(data).values, values)
    for kind in ("png", "tiff"):
        back = cv2.imdecode(np.frombuffer(encode(Raster(values), kind), np.uint8), cv2.IMREAD_UNCHANGED)
        assert np.array_equal(back[..., ::-1] if back.ndim == 3 else back, values)


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 3)])
def test_floats(shape, random):
    values = 1000 * random.standard_normal(shape, np.float32)
    kind = {"photometric": "rgb" if len(shape) == 3 else "minisblack"}
    tiffs = [tiff(values, **kind), tiff(values.astype(float), compression="zlib", **kind)]
    for data in (by_opencv(".pfm", values), *tiffs, saved(np.asfortranarray(values), "NPY")):
        assert np.array_equal(read(data).values, values)
    assert np.array_equal(tifffile.imread(io.BytesIO(encode(Raster(values), "tiff"))), values)
    back = cv2.imdecode(np.frombuffer(encode(Raster(values), "pfm"), np.uint8), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(back[..., ::-1] if back.ndim == 3 else back, values)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "float32", "float64"])
def test_a_multi_page_tiff_is_a_volume(dtype, random):
    values = (100 * random.random((5, 6, 7))).astype(dtype)
    raster = read(tiff(values))
    assert raster.pages
    assert raster.values.dtype == dtype
    assert np.array_equal(raster.values, values)
    with tifffile.TiffFile(io.BytesIO(encode(raster, "tiff"))) as written:
        assert np.array_equal([page.asarray() for page in written.pages], values)


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_pages_of_channels_are_no_depth(flavour):
    assert read(tiff(np.zeros((5, 6, 7), np.uint16), metadata={"axes": "ZYX"}, **{flavour: True})).pages
    hyperstack = tiff(np.zeros((5, 2, 6, 7), np.uint16), metadata={"axes": "ZCYX"}, **{flavour: True})
    assert "channels" in refusal(read, hyperstack).detail


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_pictures_are_upright(orientation, kind, colour):
    exif = Image.Exif()
    exif[274] = orientation
    data = saved(colour, kind, exif=exif)
    upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert np.abs(read(data).values - upright.astype(int)).max() <= 2


def test_palettes_bitmaps_and_min_is_white(colour, grey):
    palette = Image.fromarray(colour).quantize(16)
    for kind in ("PNG", "BMP", "TIFF"):
        assert np.array_equal(read(saved(palette, kind)).values, palette.convert("RGB"))
    for kind in ("PNG", "BMP", "PPM", "TIFF"):
        assert np.array_equal(read(saved(grey > 100, kind)).values, 255 * (grey > 100))
    assert np.array_equal(read(tiff(grey, photometric="miniswhite")).values, 255 - grey)


def test_netpbm_as_typed():
    assert read(b"P2\r\n# a comment\r\n3 1\r\n10\r\n0 2\r\n10").values.tolist() == [[0, 51, 255]]
    assert read(b"P5\r\n2 1\r\n255\r\n\n\r").values.tolist() == [[10, 13]]


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_is_kept_apart_and_written_back(kind, channels, random):
    values = random.integers(256, size=(6, 5, channels), dtype=np.uint8)
    raster = read(saved(values, kind))
    assert np.array_equal(raster.alpha, values[..., -1])
    assert np.array_equal(opened(encode(raster, kind.lower())), values)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP", "BMP", "PPM", "NPY"])
def test_damage_is_refused_or_survived(kind, colour, random):
    data = saved(colour, kind)
    for length in (12, 40, len(data) // 2, len(data) - 50):
        assert refusal(read, data[:length]).code == "unreadable_file"
    small = np.frombuffer(saved(colour[:8, :8], kind), np.uint8)
    for _ in range(150):
        broken = small.copy()
        broken[random.integers(min(len(small), 200), size=3)] = random.integers(256, size=3)
        try:
            assert isinstance(decode(broken.tobytes(), Limits(max_pixels=10**6)).values, np.ndarray)
        except InputError:
            continue


def test_oversized_headers_are_refused_before_decoding():
    png = bytearray(saved(np.zeros((2, 2), np.uint8)))
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    bmp = bytearray(saved(np.zeros((2, 2), np.uint8), "BMP"))
    bmp[18:26] = struct.pack("<II", 60_000, 60_000)
    npy = saved(np.zeros((2, 2)), "NPY").replace(b"(2, 2), }        ", b"(60000, 60000), }")
    for data in (png, bmp, npy, b"P5 60000 60000 255 "):
        assert isinstance(refusal(read, bytes(data)), TooLargeError)


def test_the_limits_admit_what_users_bring():
    assert Limits().check_shape((6144, 8192), 4) is Limits().check_shape((512, 512, 512), 1) is None


def test_other_files_are_named_for_what_they_are():
    assert refusal(read, b"<html>").code == "unsupported_file"
    assert refusal(read, b"").detail == "The file is empty."
    assert "pickled" in refusal(read, saved(np.array([{}]), "NPY")).detail


@pytest.mark.parametrize(
    ("raster", "kind"),
    [
        (Raster(np.zeros((2, 2), np.float32)), "png"),
        (Raster(np.zeros((2, 2, 2), np.uint8), pages=True), "png"),
        (Raster(np.zeros((2, 2), np.int64)), "tiff"),
        (Raster(np.zeros((2, 2, 2), np.float32)), "pfm"),
    ],
)
def test_a_format_that_cannot_hold_the_result_is_refused(raster, kind):
    assert refusal(encode, raster, kind).code == "format_cannot_hold_result"
