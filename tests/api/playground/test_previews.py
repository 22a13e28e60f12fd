"""The routes that serve the playground, without a browser."""

import base64
import email
import io
import json

import httpx
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from support import opened, saved, tiff

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture(scope="module")
def server(url):
    with httpx.Client(base_url=url, timeout=None) as server:
        yield server


def parts_of(response):
    assert response.is_success, response.text
    message = email.message_from_bytes(
        f"Content-Type: {response.headers['content-type']}\n\n".encode() + response.content
    )
    parts = {}
    for part in message.get_payload():
        parts.setdefault(part.get_filename(), []).append(part.get_payload(decode=True))
    return parts


def preview(server, content, **options):
    parts = parts_of(server.post("/playground/preview", files={"file": content}, data=options))
    return json.loads(parts["description"][0]), parts["plane"]


@pytest.mark.parametrize("kind", ["WEBP", "AVIF", "TIFF", "BMP"])
def test_a_foggy_photo_is_shown_as_it_is(kind, server, colour):
    content = saved(170 + colour // 6, kind)
    description, [plane] = preview(server, content)
    assert np.abs(opened(plane).astype(int) - opened(content)).mean() < 1
    assert description["stretches"] == [[]]


@pytest.mark.parametrize("layout", ["CYX", "YXS"])
def test_a_faint_channel_gets_its_own_range(layout, server, grey):
    channels = np.stack([40 * grey.astype(np.uint16), grey], 0 if layout == "CYX" else -1)
    description, planes = preview(server, saved(channels, "NPY"), axes=layout)
    assert np.array_equal(opened(planes[0]), opened(planes[1]))
    assert description["stretches"][1] == [[grey.min(), grey.max()]]


@pytest.mark.parametrize("marker", [-9999, -3.4e38, np.inf, np.nan])
def test_holes_are_transparent_and_leave_the_range_alone(marker, server, grey):
    heights = 500 + grey.astype(np.float32)
    heights[10:30, 10:30] = marker
    description, [plane] = preview(server, tiff(heights))
    assert np.array_equal(opened(plane)[..., 1] == 0, np.pad(np.ones((20, 20), bool), [(10, 70), (10, 120)]))
    assert 500 <= description["stretches"][0][0][0] < description["stretches"][0][0][1] <= 755


def test_a_fourth_band_that_is_tagged_as_alpha_does_not_blank_the_picture(server, colour):
    twelve_bits = 16 * np.dstack([colour, colour[..., 0]]).astype(np.uint16) + 1
    description, [plane] = preview(server, tiff(twelve_bits, photometric="rgb"))
    assert opened(plane).shape == colour.shape
    assert "marks its last band as transparency" in description["advice"][0]


def test_a_tiffs_colour_profile_reaches_the_screen(server, colour):
    _, [plane] = preview(server, tiff(colour, iccprofile=PROFILE))
    assert Image.open(io.BytesIO(plane)).info["icc_profile"] == PROFILE


def test_a_preview_opens_no_path(server, tmp_path, grey):
    (tmp_path / "photo.png").write_bytes(saved(grey))
    response = server.post("/playground/preview", files={"file": (None, str(tmp_path / "photo.png"))})
    assert (response.status_code, response.json()["code"]) == (422, "missing_field")


def _request(case, colour, grey):
    """The task, its files and options, and the outputs to convert."""
    exif = Image.Exif()
    exif[271] = "a camera"
    photo = saved(colour[:40, :60], "JPEG", exif=exif, icc_profile=PROFILE, dpi=(300, 300))
    stack = np.stack([grey[:20, :30], grey[20:40, :30]], -1).astype(np.uint16)[None].repeat(3, 0)
    bands = np.dstack([grey[:12, :12]] * 5)
    views = {"left": saved(grey[:48, :80]), "right": saved(grey[:48, 5:85])}
    rig = {"focal_length": 100, "baseline": 0.1, "max_disparity": 15}
    cut = {"box": "10,5,40,30"}
    return {
        "photo": ("rof", {"image": photo}, {}, ["image"]),
        "stack": (
            "rof",
            {"image": tiff(np.moveaxis(stack, -1, 1), ome=True, metadata={"axes": "TCYX"})},
            {},
            ["image"],
        ),
        "array": ("rof", {"image": saved(stack, "NPY")}, {"axes": "TYXC", "nodata": 127}, ["image"]),
        "transposed": ("rof", {"image": tiff(stack[..., 0], photometric="minisblack")}, {"axes": "YXT"}, ["image"]),
        "noise": ("denoise", {"image": photo}, {"sigma": 0.05}, ["noise"]),
        "kernel": ("deblur", {"image": saved(grey[:24, :24])}, {"blur": 1, "regulariser": "tv"}, ["psf"]),
        "kernels": ("deblur", {"image": saved(bands, "NPY")}, {"axes": "YXS", "blur": 1, "regulariser": "tv"}, ["psf"]),
        "cut": ("segment", {"image": photo}, cut, ["cutout", "overlay", "labels", "matte"]),
        "stereo": ("stereo", views, rig, ["disparity", "confidence", "occluded", "depth", "preview"]),
    }[case]


def _content(data):
    """Without what may differ: a TIFF's identifiers, and whether a PNG says that its pixels are square."""
    if data.startswith(b"\x89PNG"):
        picture = Image.open(io.BytesIO(data))
        metadata = picture.info.get("dpi"), picture.info.get("icc_profile"), dict(picture.getexif())
        return picture.tobytes(), picture.mode, picture.getpalette(), metadata
    if not data.startswith(b"II"):
        return data
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        values = file.asarray()
        return values.tobytes(), values.dtype, values.shape, file.series[0].axes, sorted(file.pages[0].tags.keys())


@pytest.mark.parametrize(
    "case", ["photo", "stack", "array", "transposed", "noise", "kernel", "kernels", "cut", "stereo"]
)
def test_a_converted_result_is_the_file_that_the_task_would_give(case, server, colour, grey):
    task, files, options, outputs = _request(case, colour, grey)

    def run(names, **delivery):
        data = options | delivery | {"output": ",".join(names)}
        response = server.post(f"/v1/{task}", files=files, data=data, headers={"Accept": "application/json"})
        return {name: base64.b64decode(text) for name, text in response.json()["outputs"].items()}

    reading = {name: value for name, value in options.items() if name in ("axes", "nodata")}
    reading["axes"] = preview(server, next(iter(files.values())), **reading)[0]["axes"]
    kept = run(outputs)
    formats = {name: preview(server, kept[name], output_name=name, **reading)[0]["formats"] for name in outputs}
    assert all(len(offered) > 1 for offered in formats.values())
    for kind in {kind for offered in formats.values() for kind in offered[1:]}:
        for name, direct in run([name for name in outputs if kind in formats[name][1:]], format=kind).items():
            data = reading | {"output_name": name, "format": kind}
            [converted] = parts_of(server.post("/playground/convert", files={"file": kept[name]}, data=data))["file"]
            assert _content(converted) == _content(direct), (name, kind)
