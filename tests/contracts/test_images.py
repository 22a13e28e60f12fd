"""What every task promises of its images, on their types, ranges, holes, light and metadata."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from contracts.cases import ALL, IMAGE_TO_IMAGE, ON_PICTURES, SPACE, outputs, photo, picture_inputs, prepared, request
from contracts.cases import task_of as task
from pdvision.formats import default_format, encode
from support import saved

HOLE = np.hypot(*(np.indices(SPACE) - [[[30]], [[26]]])) < 9
GPS, MODEL = 0x8825, 272


def answer(case, picture):
    """Return the task's first output in the picture's own units, unrounded."""
    if case not in IMAGE_TO_IMAGE:
        return outputs(case, request(case, picture))[task(case).outputs[0]]
    unit = np.iinfo(picture.dtype).max if picture.dtype.kind == "u" else 1
    return unit * outputs(case, request(case, picture) | {"dtype": "float32"})["image"].astype(float)


def assert_alike(case, found, expected):
    if case in IMAGE_TO_IMAGE:
        assert np.sqrt(np.mean((found - expected) ** 2)) < 0.3  # Levels of 255. The 8-bit networks amplify rounding.
    else:
        assert np.mean(np.abs(found.astype(float) - expected) < 0.1) > 0.99


@pytest.mark.parametrize("case", ON_PICTURES)
def test_one_picture_gives_one_result_in_every_type(case):
    picture = photo()
    expected = answer(case, picture)
    assert np.ptp(expected) > 0
    assert case not in IMAGE_TO_IMAGE or np.abs(expected - picture).max() > 3
    for gain, dtype in ((257, np.uint16), (1 / 255, np.float32)):
        found = answer(case, (picture * float(gain)).astype(dtype))
        assert_alike(case, found / gain if case in IMAGE_TO_IMAGE else found, expected)


# A CRF's labels stand for the levels that it was trained on.
@pytest.mark.parametrize("case", [case for case in ON_PICTURES if case != "crf"])
def test_the_defaults_suit_any_range(case):
    picture = photo()
    expected = answer(case, picture)
    for gain, dtype in ((16, np.uint16), (1e-6, np.float32), (1, np.float64)):
        found = answer(case, (picture * float(gain)).astype(dtype))
        if case in IMAGE_TO_IMAGE:
            assert_alike(case, found / gain, expected)
        else:
            assert np.mean(np.abs(found.astype(float) - expected) < 0.1) > 0.95


@pytest.mark.parametrize(("case", "name"), [(case, name) for case in ON_PICTURES for name in picture_inputs(case)])
def test_what_lies_under_a_missing_pixel_changes_nothing(case, name):
    fields = request(case)

    def over(colour):
        return np.where(HOLE[..., None], np.uint8(colour), fields[name])

    transparent = saved(np.dstack([over(0), np.uint8(255 * ~HOLE)]))
    masked = np.ma.masked_array(over(255), np.dstack([HOLE] * 3))
    first, second = (outputs(case, fields | {name: source}) for source in (transparent, masked))
    for output in first:
        comes_back = output == "image" and name == "image"
        shown = ~HOLE if comes_back else ...
        np.testing.assert_array_equal(first[output][shown], second[output][shown], output)
        if comes_back:
            assert (first[output][HOLE] == 0).all()
            assert (second[output][HOLE] == 255).all()


# TV-l1 gives medians, and the median of few photons is 0.
@pytest.mark.parametrize("case", [case for case in IMAGE_TO_IMAGE if case != "tv-l1"])
@pytest.mark.parametrize("offset", [0, 100])
def test_rounding_keeps_each_regions_light(case, offset):
    means = np.where(np.arange(SPACE[1]) < 32, 0.3, 2.6) * np.ones((SPACE[0], 1))
    fields = request(case, offset + np.random.default_rng(0).poisson(means).astype(np.uint16))
    exact = 65535 * outputs(case, fields | {"dtype": "float32"})["image"].astype(float).clip(0)
    rounded = outputs(case, fields)["image"]
    assert np.abs(rounded - exact).max() < 1.01
    for region in (np.s_[:, :32], np.s_[:, 32:]):
        assert rounded[region].mean() - offset == pytest.approx(exact[region].mean() - offset, rel=0.05)


def photo_file_with(thumbnail, picture):
    """Return a JPEG whose EXIF has a camera's model, a location and a thumbnail."""
    exif = Image.Exif()
    exif[MODEL] = "Camera 7"
    exif.get_ifd(GPS)[1] = "N"
    tiff = bytearray(exif.tobytes().removeprefix(b"Exif\0\0"))
    order = ">" if tiff.startswith(b"MM") else "<"
    (entries,) = struct.unpack_from(f"{order}H", tiff, 8)
    struct.pack_into(f"{order}I", tiff, 10 + 12 * entries, len(tiff))  # The link to a second directory.
    tiff += struct.pack(f"{order}HHHIIHHIII", 2, 513, 4, 1, len(tiff) + 30, 514, 4, 1, len(thumbnail), 0)
    return saved(picture, "JPEG", exif=b"Exif\0\0" + tiff + thumbnail, comment=b"a remark")


@pytest.mark.parametrize("case", ON_PICTURES)
def test_an_output_holds_no_metadata_beyond_the_list(case):
    """Only the photo itself keeps its camera's tags, a cut-out loses the location, and nothing keeps a preview."""
    fields, thumbnail = request(case), saved(photo()[::4, ::4], "JPEG")
    fields |= {name: photo_file_with(thumbnail, fields[name]) for name in picture_inputs(case)}
    for name, raster in prepared(case, fields).run().outputs.items():
        kind = default_format(raster)
        file = encode(raster, kind)
        assert thumbnail not in file
        assert (b"Camera 7" in file) == (name in ("image", "noise", "cutout")), name
        if kind == "png":
            assert bool(Image.open(io.BytesIO(file)).getexif().get_ifd(GPS)) == (name == "image"), name


@pytest.mark.parametrize("case", ALL)
def test_outputs_are_as_planned_and_inputs_stay_as_they_were(case):
    fields = request(case)
    arrays = {name: value.copy() for name, value in fields.items() if isinstance(value, np.ndarray)}
    job = prepared(case, fields)
    found = job.run().outputs
    assert found.keys() == job.expected.keys()
    for name, raster in found.items():
        planned = job.expected[name].values
        assert (raster.values.dtype, raster.values.shape[1:]) == (planned.dtype, planned.shape[1:])
        assert len(raster.values) <= len(planned)
    for name, values in arrays.items():
        assert np.array_equal(fields[name], values)
