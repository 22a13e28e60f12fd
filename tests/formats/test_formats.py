"""Files written by other libraries are read rightly, and ours are read rightly by them."""

import gc
import io
import struct
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor, wait

import cv2
import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageOps

import pdvision
from conftest import ROOT
from pdvision import InputError, TooLargeError
from pdvision.formats import Raster, decode, encode
from pdvision.limits import Limits
from support import opened, psnr, refusal, saved, tiff


def read(data):
    return decode(data, Limits())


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


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_packed_bits(bits, random):
    values = random.integers(2**bits, size=(6, 9), dtype=np.uint16)
    packed = np.packbits((values[..., None] >> np.arange(bits)[::-1] & 1).reshape(6, -1).astype(bool), 1)
    with tifffile.TiffFile(stream := io.BytesIO(tiff(packed)), mode="r+") as file:
        file.pages.first.tags["ImageWidth"].overwrite(9)
        file.pages.first.tags["BitsPerSample"].overwrite(bits)
        file.pages.first.tags["ImageDescription"].overwrite("")
    assert np.array_equal(read(stream.getvalue()).values, values)


def test_overviews_are_left_out_and_pages_written_one_by_one_are_depth(grey):
    with tifffile.TiffWriter(pyramid := io.BytesIO()) as file:
        for step in (1, 2, 4):
            file.write(grey[::step, ::step], tile=(16, 16), subfiletype=int(step > 1), metadata=None)
    assert np.array_equal(read(pyramid.getvalue()).values, grey)
    with tifffile.TiffWriter(pages := io.BytesIO()) as file:
        for page in (grey, 255 - grey):
            file.write(page)
    assert np.array_equal(read(pages.getvalue()).values, [grey, 255 - grey])


def test_a_stack_in_one_directory_keeps_its_slices(random):
    stack = random.integers(255, size=(5, 16, 16), dtype=np.uint8)
    assert np.array_equal(read(tiff(stack, imagej=True, truncate=True, metadata={"axes": "ZYX"})).values, stack)


@pytest.mark.parametrize(
    "kind", [{"metadata": None}, {}, {"imagej": True}, {"ome": True}, {"imagej": True, "truncate": True}]
)
def test_a_stack_that_was_cut_short_is_refused(kind, random):
    data = tiff(random.integers(255, size=(5, 30, 30), dtype=np.uint8), **kind)
    for length in (1500, 3000, 4400):
        assert refusal(read, data[:length]).code == "unreadable_file"


@pytest.mark.parametrize("compression", ["zlib", "zstd", "lzma"])
def test_a_broken_tile_is_refused(compression, grey):
    data = bytearray(tiff(grey, tile=(16, 16), compression=compression))
    start = tifffile.TiffFile(io.BytesIO(data)).pages[0].dataoffsets[5]
    data[start : start + 40] = bytes(40)
    assert refusal(read, bytes(data)).code == "unreadable_file"


@pytest.mark.parametrize(("bands", "photometric"), [(4, "rgb"), (2, "minisblack"), (7, "minisblack")])
@pytest.mark.parametrize("planar", [False, True])
def test_further_bands_are_data(bands, photometric, planar, random):
    values = random.integers(255, size=(bands, 20, 20) if planar else (20, 20, bands), dtype=np.uint8)
    extra = ["unspecified"] * (bands - (3 if photometric == "rgb" else 1))
    data = tiff(values, photometric=photometric, extrasamples=extra, planarconfig="separate" if planar else "contig")
    assert pdvision.rof(data, weight=0.5).image.std((0, 1)).max() < values.std() / 2
    with tifffile.TiffFile(io.BytesIO(encode(read(data), "tiff"))) as back:
        assert np.array_equal(back.asarray(), values)
        assert (back.pages.first.photometric.name.lower(), set(back.pages.first.extrasamples)) == (photometric, {0})


def test_tiffs_in_other_colour_spaces(colour):
    picture = Image.fromarray(colour)
    assert psnr(read(saved(picture, "TIFF", compression="jpeg", quality=95)).values, colour, 255) > 35
    assert psnr(read(tiff(colour, compression="jpeg")).values, colour, 255) > 33
    assert psnr(read(saved(picture.convert("YCbCr"), "TIFF")).values, colour, 255) > 40
    assert psnr(read(saved(picture.convert("LAB"), "TIFF")).values, colour, 255) > 30
    red, green, blue = read(saved(Image.new("CMYK", (16, 16), (0, 255, 255, 0)), "TIFF")).values[0, 0]
    assert red > 200 > 70 > max(green, blue)
    halves = tiff(np.full((2, 2, 4), (10, 50, 100, 102), np.uint8), extrasamples=["assocalpha"])
    assert read(halves).with_alpha()[0, 0].tolist() == [25, 125, 250, 102]


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_an_animation_is_refused(kind, grey):
    data = saved(grey, kind, save_all=True, append_images=[Image.fromarray(255 - grey)])
    assert "animation" in refusal(read, data).detail


def test_a_jpeg_with_stray_bytes_is_read_with_a_warning(colour):
    data = saved(colour, "JPEG")
    stray = data.replace(b"\xff\xda", b"junk\xff\xda", 1)
    result = pdvision.rof(stray, weight=0)
    assert np.array_equal(result.image, read(data).values)
    assert "JPEG" in result.report.warnings[0]
    for damaged in (stray[: len(stray) // 2], data[: len(data) // 2] + b"\xff\xd9"):
        assert refusal(read, damaged).code == "unreadable_file"


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "AVIF"])
def test_a_refusal_keeps_no_decoder_alive(kind, colour):
    """Freed later by the garbage collector, a damaged JPEG's decoder can abort the process."""

    def alive():
        return sum(issubclass(type(each), pyvips.GObject) for each in gc.get_objects())

    data, before = saved(colour, kind), alive()
    error = refusal(read, data[: len(data) // 2])
    assert alive() <= before
    assert error.code == "unreadable_file"


def test_avif_and_heic_are_upright(colour):
    exif = Image.Exif()
    exif[272], exif[274] = "Model 1", 6
    for data in (saved(colour[:64, :96], "AVIF", quality=95, exif=exif), (ROOT / "samples/cat.heic").read_bytes()):
        raster = read(data)
        assert psnr(raster.values, np.rot90(colour[:64, :96], -1), 255) > 35
        assert b"Model 1" in raster.metadata.exif
        assert refusal(read, data[: len(data) // 2]).code == "unreadable_file"


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n3,4e1",
        "BMI,Länge\n1.5,-2\n3,40",
        "\ufeffx,y\r\n1.5,-2\r\n3,40\r\n,\r\n",
        'sep=;\nMy points;\n"x";"y"\n1,5;-2\n3;40',
        ",x,y\n0,1.5,-2\n1,3,40\n",
        ",0,1\n0,1.5,-2\n1,3,40\n",
        "x,y\r1.5,\N{MINUS SIGN}2\r3,40\r",
        'name,x,day,y\nsetosa,1.5,2020-01-02,-2\n"a; b",3,2020-01-03,40',
        "# numpy\n1.5  -2\n 3 40\n",
        'x\ty\t\n"1.5"\t-2\t\n\n3\t 40\t',
    ],
)
def test_points_in_csv_as_people_save_them(text):
    assert decode(text.encode(), Limits(), table=True).values.tolist() == [[1.5, -2], [3, 40]]


def test_a_column_of_text_is_named_in_a_warning():
    (warning,) = pdvision.cluster(b"0,a,0\n0,a,1\n9,b,9").report.warnings
    assert "left out: 2." in warning


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"x,y\n1,2\n3,\n", "column 2 of line 3"),
        (b"a,1,2\n5,3,4", "column 1 of line 1"),
        (b"a,1,2\nb,3,4\nTotal,4,6", "line 3 seems to sum up"),
        (b"1,2 kg\n3,4 kg", "column 2 of line 1"),
        (b"1,#N/A\n3,#N/A", "column 2 of line 1"),
        (b"1,234;5\n2;3", "decimals or thousands"),
        (b"x,y\n#DIV/0!,2\n3,4", "column 1 of line 2"),
        (b"x,y\n", "no row of numbers"),
        ("1,2\n3,4".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_csv_that_cannot_be_read_says_why(data, cause):
    assert cause in refusal(pdvision.cluster, data).detail


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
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
        (Raster(np.zeros((2, 2), np.uint16)), "jpeg"),
        (Raster(np.zeros((2, 2, 2), np.float32)), "pfm"),
    ],
)
def test_a_format_that_cannot_hold_the_result_is_refused(raster, kind):
    assert refusal(encode, raster, kind).code == "format_cannot_hold_result"


def test_a_npy_file_is_read_while_another_thread_reads_one():
    data = encode(Raster(np.eye(2), "npy"), "npy")
    reader = threading.current_thread()
    others = []

    def let_another_thread_read(phase, _):
        """Runs at each collection of garbage, which is where a thread may be interrupted within `ast`."""
        if phase == "start" and threading.current_thread() is reader and sys._getframe(1).f_code.co_name == "parse":
            others.append(pool.submit(read, data))
            wait(others[-1:], timeout=0.01)

    thresholds = gc.get_threshold()
    with ThreadPoolExecutor(1) as pool:
        gc.callbacks.append(let_another_thread_read)
        gc.set_threshold(1, 10**6)
        try:
            raster = read(data)
        finally:
            gc.set_threshold(*thresholds)
            gc.callbacks.remove(let_another_thread_read)
    for each in (raster, *(other.result() for other in others)):
        assert np.array_equal(each.values, np.eye(2))
