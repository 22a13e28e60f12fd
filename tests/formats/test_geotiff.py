"""GDAL finds in our GeoTIFFs the holes, the scales and the metadata that it wrote into the input."""

import io
from contextlib import contextmanager

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.io import MemoryFile

from pdvision.formats import decode, encode
from pdvision.limits import Limits

PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
KNOWN = np.ones((40, 50), bool)
KNOWN[10:30, 12:35] = False


def by_gdal(bands, edit=lambda dataset: None, **options):
    count, height, width = bands.shape
    with MemoryFile() as file:
        with file.open("GTiff", width, height, count, dtype=bands.dtype, **PLACE, **options) as dataset:
            dataset.write(bands)
            edit(dataset)
        return file.read()


@contextmanager
def in_gdal(data):
    with MemoryFile(data) as file, file.open() as dataset:
        yield dataset


def read(data):
    return decode(data, Limits())


def random_bands(count, dtype):
    return np.random.default_rng(0).integers(1, 250, (count, *KNOWN.shape)).astype(dtype)


@pytest.mark.parametrize(("count", "dtype"), [(1, "float32"), (1, "int16"), (3, "uint8"), (6, "uint16")])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_a_mask_is_no_band_and_comes_back_as_a_mask(count, dtype, interleave):
    def edit(dataset):
        dataset.write_mask(KNOWN)
        dataset.build_overviews([2])

    bands = random_bands(count, dtype)
    raster = read(by_gdal(bands, edit, interleave=interleave))
    assert raster.alpha is None
    assert np.array_equal(raster.known, KNOWN)
    result = encode(raster, "tiff")
    with in_gdal(result) as back:
        assert np.array_equal(back.read(), bands)
        assert np.array_equal(back.dataset_mask() > 0, KNOWN)
        assert (back.crs, back.transform) == (PLACE["crs"], PLACE["transform"])
    assert np.array_equal(read(result).known, KNOWN)


def test_formats_without_masks_show_holes_as_transparency_or_nan():
    photo, heights = (
        read(by_gdal(random_bands(*kind), lambda dataset: dataset.write_mask(KNOWN)))
        for kind in ((3, "uint8"), (1, "float32"))
    )
    assert np.array_equal(np.array(Image.open(io.BytesIO(encode(photo, "png"))))[..., 3], 255 * KNOWN)
    assert np.array_equal(np.isnan(np.load(io.BytesIO(encode(heights, "npy")))), ~KNOWN)


@pytest.mark.parametrize("compress", ["lerc", "lerc_deflate", "lerc_zstd"])
@pytest.mark.parametrize("layout", [{"blockysize": 16}, {"tiled": True, "blockxsize": 16, "blockysize": 16}])
@pytest.mark.parametrize(("count", "interleave"), [(1, "band"), (3, "band"), (3, "pixel")])
def test_lerc_is_read_as_gdal_reads_it(compress, layout, count, interleave):
    bands = random_bands(count, "float32")
    bands[:, ~KNOWN] = np.nan
    bands[-1, 35:, :5] = np.nan
    data = by_gdal(bands, compress=compress, interleave=interleave, nodata=np.nan, **layout)
    with in_gdal(encode(read(data), "tiff")) as back:
        assert np.array_equal(back.read(), bands, equal_nan=True)
        assert np.array_equal(back.read_masks() == 0, np.isnan(bands))


def test_lerc_integers_and_their_alpha():
    bands = random_bands(4, "uint8")
    assert np.array_equal(read(by_gdal(bands[:1], compress="lerc")).values, bands[0])
    bands[3] = 255 * KNOWN
    raster = read(by_gdal(bands, compress="lerc", photometric="rgb", alpha="yes"))
    assert np.array_equal(raster.alpha, bands[3])
    assert np.array_equal(raster.values[KNOWN], bands[:3, KNOWN].T)


def test_a_palettes_nodata_index_is_a_hole():
    classes = (KNOWN * random_bands(1, "uint8") % 3 + KNOWN).astype(np.uint8)
    colours = {0: (0, 0, 0), 1: (255, 0, 0), 2: (0, 90, 0), 3: (0, 0, 0)}
    raster = read(by_gdal(classes, lambda dataset: dataset.write_colormap(1, colours), nodata=0, photometric="palette"))
    with in_gdal(encode(raster, "tiff")) as back:
        assert np.array_equal(back.dataset_mask() > 0, KNOWN)
        assert np.array_equal(back.read(2), 90 * (classes[0] == 2))


def described(dataset):
    dataset.scales, dataset.offsets, dataset.units = (0.5,), (100,), ("mètre",)
    dataset.set_band_description(1, "height & more")
    dataset.update_tags(SURVEY="2020")
    dataset.update_tags(1, STATISTICS_MAXIMUM="9000", STATISTICS_MEAN="12")


def test_band_metadata_come_back_without_statistics():
    with in_gdal(encode(read(by_gdal(random_bands(1, "int16"), described)), "tiff")) as back:
        assert (back.scales, back.offsets, back.units) == ((0.5,), (100,), ("mètre",))
        assert (back.descriptions, back.tags()["SURVEY"], back.tags(1)) == (("height & more",), "2020", {})


@pytest.mark.parametrize(("edit", "height"), [(lambda dataset: None, 427), (described, 313.5)])
def test_a_height_is_the_same_in_float32(edit, height, client):
    data = by_gdal(np.where(KNOWN, 427, -32768).astype(np.int16)[None], edit, nodata=-32768)
    answer = client.post("/v1/rof", files={"image": data}, data={"dtype": "float32"})
    with in_gdal(answer.content) as back:
        assert back.dtypes == ("float32",)
        assert back.read(1)[KNOWN] * back.scales[0] + back.offsets[0] == pytest.approx(height, abs=1e-3)
        assert np.array_equal(back.dataset_mask() > 0, KNOWN)
