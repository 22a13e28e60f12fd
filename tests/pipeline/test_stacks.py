"""Stacks, calibration and missing pixels, from the file through the task to the file."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image

import pdvision
from pdvision.pipeline.task import Context
from pdvision.runtime.store import ModelStore
from pdvision.tasks import TASKS
from solvers.test_tv_solver import exact_rof
from support import psnr, refusal, saved, tiff

GEO = [
    (33550, "d", 3, (30.0, 30.0, 0.0), True),
    (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0), True),
    (34737, "s", 0, "UTM 33N|", True),
]


def through(client, data, task="rof", **fields):
    answer = client.post(f"/v1/{task}", files={"image": data}, data=fields)
    assert answer.status_code == 200, answer.text
    return tifffile.TiffFile(io.BytesIO(answer.content))


@pytest.mark.parametrize("seed", range(60))
def test_any_tiff_comes_back_whole(seed, client):
    random = np.random.default_rng(seed)
    flavour = random.choice(["imagej", "ome", "plain"])
    outer = [
        axis for axis in ("TZC" if flavour == "imagej" else random.permutation(list("TZC"))) if random.random() < 0.6
    ]
    dtypes = ["uint8", "uint16", "float32"] + ["int16", "int32", "uint32", "float64"] * int(flavour != "imagej")
    dtype = random.choice(dtypes)
    axes = "".join(outer) + "YX" + "S" * int(dtype == "uint8" and random.random() < 0.5)
    shape = [3 if axis == "S" else random.integers(17, 40) if axis in "YX" else random.integers(2, 7) for axis in axes]
    values = (250 * random.random(shape)).astype(dtype)
    names = [f"dye {index}" for index in range(shape[axes.index("C")] if "C" in axes else 1)]
    entries = {
        "imagej": {"spacing": 0.4, "unit": "um", "finterval": 2.5},
        "ome": {
            "PhysicalSizeX": 0.1,
            "PhysicalSizeZ": 400,
            "PhysicalSizeZUnit": "nm",
            "TimeIncrement": 2.5,
            "Channel": {"Name": names},
        },
        "plain": {},
    }[flavour]
    options = {
        "compression": random.choice([None, "zlib", "lzw", "zstd", "lzma", "packbits"]),
        "byteorder": random.choice(["<", ">"]),
    }
    options |= {"tile": (16, 16)} if flavour != "imagej" and random.random() < 0.5 else {}
    options |= {"photometric": "rgb" if "S" in axes else "minisblack", "resolution": (8, 4), flavour: True}
    options.pop("plain", None)
    given = tifffile.TiffFile(io.BytesIO(data := tiff(values, metadata={"axes": axes, **entries}, **options)))
    back = through(client, data, weight=0)

    assert (back.series[0].axes, back.series[0].kind) == (axes, given.series[0].kind)
    assert back.asarray().dtype == dtype
    assert np.array_equal(back.asarray(), values)
    assert back.pages.first.resolution == (8, 4)
    assert back.pages.first.resolutionunit == given.pages.first.resolutionunit
    assert back.imagej_metadata == given.imagej_metadata
    if flavour == "ome":
        ours, theirs = (tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"] for file in (back, given))
        assert [ours[key] for key in entries] == [theirs[key] for key in entries]


def test_imagej_keeps_its_labels_and_colours(client, random):
    entries = {
        "axes": "CYX",
        "Labels": ["DAPI", "GFP"],
        "LUTs": list(random.integers(256, size=(2, 3, 256), dtype=np.uint8)),
        "mode": "composite",
    }
    back = through(
        client, tiff(random.integers(900, size=(2, 20, 20), dtype=np.uint16), imagej=True, metadata=entries), "denoise"
    )
    assert (back.imagej_metadata["Labels"], back.imagej_metadata["mode"]) == (["DAPI", "GFP"], "composite")
    assert np.array_equal(back.imagej_metadata["LUTs"], entries["LUTs"])


def test_a_geotiff_keeps_its_place_and_holes_also_in_other_outputs(client, grey):
    heights = 200 + grey[:40, :40].astype(np.float32)
    heights[:10, :10] = -9999
    data = tiff(heights, extratags=[*GEO, (42113, "s", 0, "-9999", True)])
    page = through(client, data, weight=2).pages.first
    assert [page.tags[code].value for code, *_ in GEO] == [value for *_, value, _ in GEO]
    assert page.nodata == -9999
    assert np.array_equal(page.asarray() == -9999, heights == -9999)
    labels = through(client, tiff(grey, extratags=GEO), "segment", box="20,20,60,50").pages.first
    assert labels.tags[33922].value == GEO[1][3]


def test_no_size_is_made_up(client, grey):
    assert through(client, tiff(grey)).pages.first.resolutionunit == tifffile.RESUNIT.NONE


@pytest.mark.parametrize("axes", ["TZCYX", "CZYXT", "ZYXTC"])
def test_depth_is_smoothed_and_times_and_channels_are_not(axes, random):
    stack = random.random((2, 3, 5, 4, 6))
    order = ["TZCYX".index(axis) for axis in axes]
    result = pdvision.rof(stack.transpose(order), axes=axes, weight=0.1, tolerance=1e-6)
    for time, channel in np.ndindex(2, 5):
        exact = exact_rof(stack[time, :, channel], np.full((3, 3, 4, 6), 0.1))
        assert result.image.transpose(np.argsort(order))[time, :, channel] == pytest.approx(exact, abs=2e-5)
    parts = [
        pdvision.rof(stack[time, :, channel], weight=0.1, volume=True).report.energy
        for time, channel in np.ndindex(2, 5)
    ]
    assert result.report.energy == pytest.approx(sum(parts), 1e-3)
    assert result.report.error_bound <= 1e-6


def test_a_stack_from_an_array_is_written_with_its_axes(client, random):
    stack = random.random((3, 8, 9), np.float32)
    assert through(client, saved(stack, "NPY"), axes="tyx", format="tiff").series[0].axes == "TYX"


def test_a_guide_serves_every_frame_or_each_its_own(random):
    stack = random.random((2, 6, 7))
    for guide, guides in ((stack[0], stack[[0, 0]]), (stack, stack)):
        expected = [
            pdvision.wrof(frame, guide=own, weight=1, contrast=0.5).image
            for frame, own in zip(stack, guides, strict=True)
        ]
        assert np.array_equal(pdvision.wrof(stack, guide=guide, axes="TYX", weight=1, contrast=0.5).image, expected)


def test_the_files_voxel_size_is_taken_unless_a_spacing_is_given(random):
    volume = random.random((4, 5, 6), np.float32)
    imagej = tiff(volume, imagej=True, resolution=(8, 8), metadata={"axes": "ZYX", "spacing": 0.5, "unit": "um"})
    sizes = {"PhysicalSizeX": 125, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.125, "PhysicalSizeZ": 0.5}
    ome = tiff(volume, ome=True, photometric="minisblack", metadata={"axes": "ZYX", **sizes})
    expected = pdvision.rof(volume, volume=True, spacing=(4, 1, 1)).image
    for data in (imagej, ome):
        for spacing in ("file", None):
            result = pdvision.rof(data, spacing=spacing)
            assert (result.image.tolist(), result.report.warnings) == (expected.tolist(), [])
        assert np.array_equal(pdvision.rof(data, spacing=(1, 1, 1)).image, pdvision.rof(volume, volume=True).image)
    assert refusal(pdvision.rof, volume, volume=True, spacing="file").field == "spacing"


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"axes": "TYXC"}, "axes"),
        ({"axes": "TTX"}, "axes"),
        ({"axes": "ABC"}, "axes"),
        ({"axes": "TYX", "volume": True}, "image"),
        ({}, "image"),
    ],
)
def test_axes_that_do_not_fit_are_refused(options, field):
    assert refusal(pdvision.rof, np.zeros((5, 6, 7)), **options).field == field


def test_a_tiff_of_two_unnamed_axes_asks_for_them():
    data = tiff(np.zeros((2, 5, 6, 7), np.uint8))
    assert refusal(pdvision.rof, data).field == "axes"
    assert pdvision.rof(data, axes="CZYX").image.shape == (2, 5, 6, 7)


@pytest.mark.parametrize(
    ("marker", "nodata"), [(np.nan, None), (-9999, -9999), (np.finfo("f").min, -3.4e38), (np.inf, "inf")]
)
def test_missing_pixels_take_no_part_and_the_bound_holds_for_the_rest(marker, nodata, device, random):
    f, missing = random.random((7, 9), np.float32), random.random((7, 9)) < 0.5
    edges = 0.2 * np.stack([~missing & ~np.roll(missing, -1, axis) for axis in (0, 1)])
    holed = np.where(missing, marker, f).astype(np.float32)
    for stop in ({"max_iterations": 2}, {}):
        result = pdvision.rof(holed, weight=0.2, nodata=nodata, **stop)
        assert np.array_equal(result.image[missing], holed[missing], equal_nan=True)
        assert (
            np.sqrt(np.mean((result.image - exact_rof(f.astype(float), edges))[~missing] ** 2))
            <= result.report.error_bound
        )
    assert result.report.error_bound <= 1e-3 * np.ptp(f[~missing])


@pytest.mark.parametrize(
    ("task", "options"), [("rof", {"method": "network"}), ("tv_l1", {}), ("denoise", {}), ("denoise", {"sigma": 0.1})]
)
def test_a_hole_leaves_the_rest_as_a_crop_would(task, options, grey, random):
    noisy = grey / 255 + 0.1 * random.standard_normal(grey.shape)
    holed = np.where(np.arange(150) < 96, noisy, -9999)
    ours, cropped = (
        getattr(pdvision, task)(values, nodata=-9999, **options).image for values in (holed, noisy[:, :96])
    )
    assert (ours[:, 96:] == -9999).all()
    assert psnr(ours[:, :96], cropped) > 38


def test_an_untagged_marker_and_an_empty_image_are_told(grey):
    heights = np.where(grey > 150, -9999, 200.0 + grey)
    untagged, tagged, as_value = (pdvision.rof(heights, nodata=nodata) for nodata in (None, -9999, np.nan))
    assert np.array_equal(untagged.image, tagged.image)
    assert "nodata" in untagged.report.warnings[0]
    assert tagged.report.warnings == []
    assert as_value.image.min() > -9999
    assert "missing" in refusal(pdvision.rof, np.full((3, 3), np.nan)).detail
    frames = np.stack([np.full((3, 3), np.nan), np.eye(3)])
    for task in (pdvision.rof, pdvision.denoise):
        assert np.isnan(task(frames, axes="TYX").image).sum((1, 2)).tolist() == [9, 0]


def test_memory_does_not_grow_with_the_frames():
    few, many = (np.zeros((count, 64, 64), np.uint8) for count in (20, 200))
    for name in ("rof", "denoise"):
        context = Context(ModelStore(), outputs=["image"])
        small, large = (TASKS[name].prepare({"image": stack, "axes": "TYX"}, context).memory for stack in (few, many))
        assert large - small == 2 * (many.nbytes - few.nbytes)


@pytest.mark.parametrize("kind", ["jpeg", "webp", "png", "tiff"])
@pytest.mark.parametrize("source", ["JPEG", "WEBP", "PNG"])
def test_a_photo_keeps_its_exif_and_is_upright(kind, source, client, colour):
    exif = Image.Exif()
    exif[272], exif[274] = "Model 1", 6
    exif.get_ifd(0x8769)[34855] = 3200
    data = saved(colour, source, exif=exif, quality=100)
    back = Image.open(
        io.BytesIO(client.post("/v1/rof", files={"image": data}, data={"format": kind, "weight": 0}).content)
    )
    assert (back.format.lower(), back.getexif()[272], back.getexif().get(274, 1)) == (kind, "Model 1", 1)
    assert kind == "tiff" or back.getexif().get_ifd(0x8769)[34855] == 3200
    assert psnr(np.array(back), np.rot90(colour, -1), 255) > 35


def test_quality_counts_and_labels_are_never_lossy(client, colour):
    def answer(task, **fields):
        return client.post(f"/v1/{task}", files={"image": saved(colour)}, data={"format": "jpeg", **fields})

    assert len(answer("rof", jpeg_quality=30).content) < len(answer("rof").content) / 2
    assert answer("segment", box="9,9,50,50").json()["code"] == "format_cannot_hold_result"


def test_a_blank_json_field_is_the_default(client):
    image = {"image": [[0, 1], [0, 1]]}
    blank = client.post(
        "/v1/wrof", json=image | {"guide": image["image"], "edge_weights": "", "weight": " ", "format": ""}
    )
    assert blank.json()["outputs"] == client.post("/v1/wrof", json=image | {"guide": image["image"]}).json()["outputs"]


def test_odd_metadata_is_written_back_or_left_out(client):
    volume = np.zeros((3, 6, 7), np.uint16)
    entries = {"axes": "ZYX", "unit": "Xm", "spacing": 2, "max": 4095}
    micrometres = tiff(volume, imagej=True, metadata=entries).replace(b"=Xm", b"=\xb5m")
    assert through(client, micrometres).imagej_metadata["unit"] == r"\u00B5m"
    assert "max" not in through(client, micrometres, dtype="float32").imagej_metadata
    assert through(client, tiff(volume, ome=True, photometric="minisblack"), axes="TYX").series[0].axes == "TYX"
    colours = tiff(np.zeros((2, 6, 7, 3), np.uint8), imagej=True, metadata={"axes": "ZYXS", "unit": "um", "spacing": 2})
    assert 'PhysicalSizeZ="2.0"' in through(client, colours, dtype="float32").ome_metadata
    signed = tiff(volume[0], extratags=[(315, "s", 0, "© Jörg".encode(), True)])
    assert through(client, signed).pages.first.tags["Artist"].value == "© Jörg"


def test_alpha_beside_many_bands_stays(client, random):
    bands = random.integers(256, size=(8, 9, 6), dtype=np.uint8)
    options = {"photometric": "minisblack", "planarconfig": "contig", "extrasamples": [0, 0, 0, 0, 2]}
    back = through(client, tiff(bands, **options)).pages.first
    assert (back.extrasamples, back.asarray()[..., 5].tolist()) == ((0, 0, 0, 0, 2), bands[..., 5].tolist())


def test_no_known_pixel_is_rounded_onto_nodata():
    shore = (-1) ** np.indices((8, 8)).sum(0).astype(np.int16)
    shore[0, 0] = 0
    assert np.argwhere(pdvision.rof(shore, weight=0.001, nodata=0).image == 0).tolist() == [[0, 0]]


@pytest.mark.parametrize(("shape", "read_as"), [((1, 8, 9), (8, 9)), ((1, 1, 8, 9), (8, 9)), ((1, 5, 8, 9), (5, 8, 9))])
def test_unnamed_axes_of_length_one_are_dropped(shape, read_as):
    assert pdvision.rof(tiff(np.zeros(shape, np.uint8))).image.shape == read_as
