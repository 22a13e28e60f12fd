"""Microscopes' and cameras' TIFFs: their axes, display tables, thumbnails, mosaics and OME metadata."""

import io
from dataclasses import replace

import numpy as np
import ome_types
import pytest
import tifffile
from PIL import Image

from pdvision.formats import Raster, decode, encode
from pdvision.limits import Limits
from support import refusal, saved, tiff

RAMP = np.arange(256, dtype=np.uint16) * 257


def read(data):
    return decode(data, Limits())


def written(raster):
    return tifffile.TiffFile(io.BytesIO(encode(raster, "tiff")))


def counts(*shape):
    return np.random.default_rng(0).integers(4096, size=shape, dtype=np.uint16)


@pytest.mark.parametrize("is_ome", [False, True])
@pytest.mark.parametrize(
    ("axes", "read_as", "shape"),
    [
        ("RYX", "NYX", (2,)),
        ("AZYX", "NZYX", (2, 3)),
        ("EYX", "CYX", (2,)),
        ("ZEYX", "ZCYX", (2, 3)),
        ("CEYX", "CNYX", (2, 3)),
        ("RZAYX", "NZYX", (8, 3)),
    ],
)
def test_axes_that_are_no_depth_are_separate_images_and_come_back(axes, read_as, shape, is_ome):
    values = counts(*(2, 3, 4)[: len(axes) - 2], 5, 6)
    raster = read(tiff(values, ome=is_ome, photometric="minisblack", metadata={"axes": axes}))
    assert (raster.axes, raster.values.shape) == (read_as, (*shape, 5, 6))
    if axes == "RZAYX":
        assert np.array_equal(raster.values[4 + 2], values[1, :, 2])
    back = written(raster).series[0]
    assert back.axes == axes
    assert np.array_equal(back.asarray(), values)


def test_the_images_of_an_ome_file_are_separate_and_keep_their_names():
    wells = counts(3, 2, 8, 9)
    with tifffile.TiffWriter(file := io.BytesIO(), ome=True) as writer:
        for name, well in zip("ABC", wells, strict=True):
            writer.write(well, metadata={"axes": "ZYX", "Name": name})
    raster = read(file.getvalue())
    assert raster.axes == "NZYX"
    back = written(raster)
    assert np.array_equal([series.asarray() for series in back.series], wells)
    assert [image.name for image in ome_types.from_xml(back.ome_metadata).images] == list("ABC")


def test_unrelated_images_of_an_array_stay_unrelated_in_a_tiff():
    raster = Raster(counts(3, 8, 9), "npy", axes="NYX", pages=True)
    assert read(encode(raster, "tiff")).axes == "NYX"


def test_ome_types_finds_the_same_metadata():
    planes = {"DeltaT": [0, 0.1, 2.5, 2.6], "ExposureTime": [0.04] * 4, "PositionX": [1.5] * 4}
    planes["PositionXUnit"] = ["µm"] * 4
    entries = {"axes": "TCYX", "Description": "Brønd <3>", "AcquisitionDate": "2020-01-02T03:04:05", "Plane": planes}
    entries |= {"Channel": {"Name": ["DAPI", "GFP"]}, "PhysicalSizeX": 0.1, "SignificantBits": 12}
    entries |= {"MapAnnotation": {"mean": "2047"}}
    data = tiff(counts(2, 2, 8, 9), ome=True, metadata=entries)
    (given,) = ome_types.from_tiff(io.BytesIO(data)).images
    result = ome_types.from_xml(written(read(data)).ome_metadata)
    (back,) = result.images
    assert (back.description, back.acquisition_date) == ("Brønd <3>", given.acquisition_date)
    assert [plane.delta_t for plane in back.pixels.planes] == planes["DeltaT"]
    assert (back.pixels.planes, back.pixels.channels) == (given.pixels.planes, given.pixels.channels)
    assert (back.pixels.physical_size_x, back.pixels.significant_bits) == (0.1, 12)
    assert not result.structured_annotations


def test_ome_metadata_follow_another_type_and_other_axes():
    entries = {"axes": "ZYX", "Description": "a well", "SignificantBits": 12, "Plane": {"PositionZ": [1, 2]}}
    data = tiff(counts(2, 8, 9), ome=True, metadata=entries)

    def images(**changes):
        return ome_types.from_xml(written(replace(read(data), **changes)).ome_metadata).images

    (floats,) = images(values=np.zeros((2, 8, 9), np.float32))
    assert (floats.pixels.type.value, floats.pixels.significant_bits, len(floats.pixels.planes)) == ("float", None, 2)
    (frames,) = images(axes="TYX")
    assert (frames.pixels.size_t, frames.description, frames.pixels.planes) == (2, "a well", [])
    assert [image.pixels.size_z for image in images(axes="NYX")] == [1, 1]


def test_the_voxel_size_is_in_micrometres_only_where_its_unit_is_known():
    def sides(**options):
        return read(tiff(counts(2, 8, 9), **options)).voxel_size_um

    fiji = {"axes": "ZYX", "unit": "\\u00B5m", "spacing": 0.5}
    assert sides(imagej=True, resolution=(8, 8), metadata=fiji) == {"X": 0.125, "Y": 0.125, "Z": 0.5}
    assert sides(ome=True, metadata={"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}) == {"X": 0.25}
    assert sides(resolution=(72, 72)) == {}


@pytest.mark.parametrize("name", ["thumbnail", "Image 2"])
def test_a_pyramids_thumbnail_is_left_out(name):
    planes = counts(2, 64, 64)
    with tifffile.TiffWriter(file := io.BytesIO(), ome=True) as writer:
        writer.write(planes, subifds=1, metadata={"axes": "CYX"})
        writer.write(planes[:, ::2, ::2], subfiletype=1)
        writer.write(np.zeros((20, 30, 3), np.uint8), metadata={"Name": name})
    raster = read(file.getvalue())
    assert np.array_equal(raster.values, planes)
    assert (raster.warning is None) == (name == "thumbnail")
    assert len(ome_types.from_xml(written(raster).ome_metadata).images) == 1


def test_pages_of_another_size_are_no_thumbnails(grey):
    data = saved(grey, "TIFF", save_all=True, append_images=[Image.fromarray(grey[:70, :90])])
    assert "differ in size" in refusal(read, data).detail


def test_a_display_table_leaves_counts_as_they_are(grey):
    values = counts(8, 9)
    short = io.BytesIO(tiff(values, metadata=None, extratags=[(320, "H", 768, np.tile(RAMP, 3), True)]))
    with tifffile.TiffFile(short) as file:
        file.pages.first.tags["PhotometricInterpretation"].overwrite(3)
    assert np.array_equal(written(read(short.getvalue())).asarray(), values)

    green = np.stack([0 * RAMP, RAMP, 0 * RAMP])
    for given, table in ((values, green.repeat(256, 1)), (grey, green)):
        back = written(read(tiff(given, colormap=table))).pages.first
        assert np.array_equal(back.asarray(), given)
        assert np.array_equal(back.colormap, table)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_imagejs_display_table_comes_back(dtype):
    values, table = counts(2, 8, 9).astype(dtype), np.stack([RAMP, RAMP[::-1], 0 * RAMP])
    back = written(read(tiff(values, imagej=True, colormap=table, metadata={"axes": "ZYX"})))
    assert np.array_equal(back.asarray(), values)
    assert np.array_equal(back.pages.first.colormap, table)


def test_imagejs_entries_may_have_any_letters():
    data = tiff(counts(8, 9), imagej=True, metadata={"lxnge": "2 Xm"}).replace(b"lxnge=2 X", b"l\xe4nge=2 \xb5")
    assert written(read(data)).imagej_metadata[r"l\u00e4nge"] == r"2 \u00B5m"


def test_a_stacks_mask_comes_back():
    values = counts(3, 8, 9)
    back = read(encode(Raster(values, "tiff", known=values > 999, axes="TYX", pages=True), "tiff"))
    assert back.axes == "TYX"
    assert np.array_equal(back.known, values > 999)


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF"])
def test_a_palette_of_greys_is_grey(kind, grey):
    picture = Image.fromarray(grey).convert("RGB").quantize(20)
    assert np.array_equal(read(saved(picture, kind)).values, picture.convert("L"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mosaics_pattern_is_that_of_the_upright_values(orientation):
    mosaic = np.tile(np.uint16([[1, 0], [2, 1]]), (4, 4))[:7]  # Each value is its colour's number: GRBG.
    tags = [(33421, "H", 2, (2, 2), True), (33422, "B", 4, b"\1\0\2\1", True), (274, "H", 1, orientation, True)]
    raster = read(tiff(mosaic, photometric="cfa", extratags=tags))
    assert raster.cfa == "".join("RGB"[colour] for colour in raster.values[:2, :2].flat)
    assert read(encode(raster, "tiff")).cfa == raster.cfa


def test_a_dng_is_read_behind_its_thumbnail():
    tags = [(33421, "H", 2, (2, 2), True), (33422, "B", 4, b"\0\1\1\2", True), (50829, "I", 4, (0, 1, 40, 49), True)]
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(np.zeros((8, 10, 3), np.uint8), subfiletype=1, subifds=1, metadata=None)
        writer.write(counts(40, 50), photometric="cfa", extratags=tags, metadata=None)
    raster = read(file.getvalue())
    assert np.array_equal(raster.values, counts(40, 50))
    assert raster.cfa == "GRBG"
