import base64
import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

import pdvision
from pdvision.cli import main
from pdvision.solvers.segmentation import energy, matte
from pdvision.solvers.segmentation.paths import barrier, geodesic
from support import opened, refusal, saved

ROWS, COLUMNS = np.indices((90, 120))
DISC, SQUARE = np.hypot(ROWS - 45, COLUMNS - 40) < 22, (abs(ROWS - 50) < 14) & (abs(COLUMNS - 95) < 14)
LINES = {1: [(5, 80), (110, 86)], 2: [(30, 38), (50, 52)], 3: [(88, 44), (101, 55)]}
INKS = {1: (0, 0, 255), 2: (255, 0, 0), 3: (255, 200, 0)}


@pytest.fixture
def photo(random):
    colours = np.array([[60, 130, 70], [200, 90, 60], [70, 80, 200]])[DISC + 2 * SQUARE]
    return np.clip(colours + 15 * random.standard_normal(colours.shape), 0, 255).astype(np.uint8)


def drawn(classes=(1, 2), width=3, kind=cv2.LINE_8):
    strokes = np.zeros(DISC.shape, np.uint8)
    for value in classes:
        cv2.line(strokes, *LINES[value], value, width, kind)
    return strokes


def drawing(paper, width, opacity=255):
    """Anti-aliased, as a paint program draws."""
    layer = Image.new("RGBA", (480, 360))
    for value, points in LINES.items():
        ImageDraw.Draw(layer).line([(4 * x, 4 * y) for x, y in points], (*INKS[value], opacity), 4 * width)
    layer = layer.resize((120, 90), Image.Resampling.BOX)
    return Image.alpha_composite(Image.new("RGBA", layer.size, paper), layer).convert("RGB") if paper else layer


def overlap(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


def inside(box, shape):
    x, y, width, height = box
    mask = np.zeros(shape, bool)
    mask[y : y + height, x : x + width] = True
    return mask


@pytest.mark.parametrize("method", ["solver", "network"])
def test_strokes_cut_an_object_out(method, photo):
    result = pdvision.segment(photo, drawn(), method=method)
    assert overlap(result.labels == 1, DISC) > 0.95
    assert result.report.method == method
    assert np.array_equal(result.cutout, np.dstack([photo * result.labels[..., None], 255 * result.labels]))
    assert result.overlay[DISC, 0].mean() > photo[DISC, 0].mean() > 2 * result.overlay[~DISC, 0].mean()


def test_several_objects(photo):
    labels = pdvision.segment(photo, drawn((1, 2, 3))).labels
    assert min(overlap(labels == 1, DISC), overlap(labels == 2, SQUARE)) > 0.95


@pytest.mark.parametrize("classes", [(), (1,), (2,), (1, 2)])
def test_a_box_with_or_without_strokes(classes, photo):
    labels = pdvision.segment(photo, drawn(classes) if classes else None, box=(12, 15, 58, 60)).labels
    assert overlap(labels == 1, DISC) > 0.95


def test_a_box_around_everything(photo):
    assert overlap(pdvision.segment(photo[:, :75], box=(-5, -5, 900, 900)).labels == 1, DISC[:, :75]) > 0.9


@pytest.mark.parametrize(
    "box",
    [(20, 25, 40, 40), (2, 2, 76, 86), (0, 0, 66, 90), (18, 23, 45, 25)],
    ids=["tight", "loose", "against the frame", "upper half"],
)
def test_a_rough_box_gives_the_part_of_the_object_inside_it(box, photo):
    assert overlap(pdvision.segment(photo, box=box).labels == 1, DISC & inside(box, DISC.shape)) > 0.95


@pytest.mark.parametrize("box", [(22, 2, 158, 254), (26, 4, 146, 246), (45, 4, 110, 170)])
def test_a_portrait_keeps_its_body(box):
    portrait = data.astronaut()[::2, ::2]
    face, chest, shuttle = np.s_[50:75, 100:125], np.s_[140:170, 55:85], np.s_[10:60, 150:175]
    labels = pdvision.segment(portrait, box=box).labels
    assert min(labels[face].mean(), labels[chest].mean()) > 0.95
    assert labels[shuttle].mean() < 0.05


def test_a_box_takes_one_coin_among_others():
    labels = pdvision.segment(data.coins()[90:230, :190], box=(78, 12, 50, 48)).labels
    rows, columns = np.indices(labels.shape)
    assert overlap(labels == 1, np.hypot(rows - 35.5, columns - 102.5) < 19) > 0.85


@pytest.mark.parametrize(
    ("box", "first_is_stroked"),
    [((12, 15, 58, 60), False), ((12, 15, 58, 60), True), ((12, 15, 75, 60), False), ((12, 15, 104, 60), False)],
    ids=["outside", "both stroked", "partly inside", "inside"],
)
def test_a_box_and_a_stroke_on_a_second_object_keep_both(box, first_is_stroked, photo):
    labels = pdvision.segment(photo, drawn((2, 3) if first_is_stroked else (3,)), box=box).labels
    assert min(overlap(labels == 1, DISC), overlap(labels == 2, SQUARE)) > 0.95


def test_a_stroke_of_the_boxs_own_class_adds_an_object_outside_it(photo):
    labels = pdvision.segment(photo, drawn((3,)) // 3 * 2, box=(12, 15, 58, 60)).labels
    assert overlap(labels == 1, DISC | SQUARE) > 0.95


def test_a_stroke_on_the_boxed_object_gives_it_its_label(photo):
    labels = pdvision.segment(photo, drawn((2,)) // 2 * 5, box=(12, 15, 58, 60)).labels
    assert set(labels.ravel()) == {0, 4}
    assert overlap(labels == 4, DISC) > 0.95


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("side", [4, 30, 200])
def test_one_pixel_strokes_on_an_object_that_fills_half_the_frame(channels, side, random):
    truth = np.indices((side, side))[1] < side // 2
    image = (
        0.3 + truth[..., None] * np.linspace(0.4, 0.1, channels) + 0.03 * random.standard_normal((side, side, channels))
    )
    strokes = np.zeros((side, side), int)
    strokes[side // 2, side // 5], strokes[side // 3, -1] = 2, 1
    assert overlap(pdvision.segment(image, strokes).labels == 1, truth) > 0.97


@pytest.mark.parametrize("most_pixels", [10**6, 2000])
def test_strokes_are_hard_constraints_at_any_working_size(most_pixels, photo, random, monkeypatch):
    monkeypatch.setattr(energy, "_MOST_PIXELS", most_pixels)
    strokes = drawn()
    strokes[random.integers(90, size=40), random.integers(120, size=40)] = random.integers(1, 4, 40)
    labels = pdvision.segment(photo, strokes, weight=50).labels
    assert np.array_equal(labels[strokes > 0], strokes[strokes > 0] - 1)


def test_the_images_type_does_not_matter(photo):
    plain = pdvision.segment(photo, drawn()).labels
    for image in (photo / 255, photo.astype(np.uint16) * 4 + 30_000):
        assert (pdvision.segment(image, drawn()).labels != plain).sum() < 5


def with_palette(indices, colours, **options):
    image = Image.fromarray(indices)
    image.putpalette(np.ravel(colours).tolist())
    return saved(image, **options)


@pytest.mark.parametrize(
    "scribbles",
    [
        saved(drawn()),
        saved(drawn().astype(np.uint16)),
        saved(np.dstack([drawn()] * 3)),
        saved(np.dstack([drawn() + 9 * (drawn() == 0), 255 * (drawn() > 0)]).astype(np.uint8)),
        saved(np.where(drawn() == 2, 255, drawn()).astype(np.uint8)),
        with_palette(drawn(), [(255, 255, 255), (0, 0, 255), (255, 0, 0)]),
        with_palette(drawn(), [(9, 9, 9), (0, 0, 255), (255, 0, 0)], transparency=0),
        with_palette(np.array([0, 2, 1], np.uint8)[drawn()], [(0, 0, 0), (2, 2, 2), (1, 1, 1)]),
        drawn().tolist(),
    ],
    ids=range(9),
)
def test_values_however_they_are_saved(scribbles, photo):
    assert np.array_equal(pdvision.segment(photo, scribbles).labels, pdvision.segment(photo, drawn()).labels)


@pytest.mark.parametrize("width", [1, 5])
def test_anti_aliased_values(width, photo):
    result = pdvision.segment(photo, drawn((1, 2, 3), width + 1, cv2.LINE_AA))
    assert min(overlap(result.labels == 1, DISC), overlap(result.labels == 2, SQUARE)) > 0.95
    assert "anti-aliased" in result.report.warnings[0]
    white = cv2.line(np.zeros(DISC.shape, np.uint8), *LINES[2], 255, width, cv2.LINE_AA)
    assert overlap(pdvision.segment(photo, white, box=(12, 15, 58, 60)).labels == 1, DISC) > 0.95


@pytest.mark.parametrize("width", [1, 6])
@pytest.mark.parametrize("kind", ["layer", "translucent", "black", "white", "palette"])
def test_colour_drawings(kind, width, photo):
    picture = drawing(
        {"black": "black", "white": "white", "palette": "white"}.get(kind), width, 100 if kind == "translucent" else 255
    )
    result = pdvision.segment(
        photo, saved(picture.quantize(64) if kind == "palette" else picture), background="#0000ff"
    )
    colours = np.array([list(bytes.fromhex(colour[1:])) for colour in result.report.objects])
    assert colours.shape == (2, 3)
    red = np.linalg.norm(colours - INKS[2], axis=1).argmin()
    assert min(overlap(result.labels == 1 + red, DISC), overlap(result.labels == 2 - red, SQUARE)) > 0.95


def test_a_drawing_saved_as_jpeg(photo):
    result = pdvision.segment(photo, saved(drawing("white", 6), "JPEG", quality=90), background="#0000ff")
    assert len(result.report.objects) == 2
    assert overlap(result.labels > 0, DISC | SQUARE) > 0.95


def test_strokes_lie_on_the_upright_photo(photo):
    exif = Image.Exif()
    exif[274] = 6
    sideways = saved(np.rot90(photo), "JPEG", exif=exif, quality=95)
    assert overlap(pdvision.segment(sideways, drawn()).labels == 1, DISC) > 0.9
    assert "upright" in refusal(pdvision.segment, sideways, drawn().T).detail


def test_over_http_the_bytes_repeat_and_the_palette_shows_the_labels(client, photo):
    files = {"image": saved(photo), "scribbles": saved(drawn((1, 2, 3)))}
    first, second = (client.post("/v1/segment", files=files).content for _ in range(2))
    assert first == second
    assert np.array_equal(opened(first), pdvision.segment(photo, drawn((1, 2, 3))).labels)
    assert len(Image.open(io.BytesIO(first)).convert("RGB").getcolors()) == 3
    answer = client.post(
        "/v1/segment", files=files, data={"output": "overlay,cutout"}, headers={"Accept": "application/json"}
    )
    shapes = {name: opened(base64.b64decode(data)).shape for name, data in answer.json()["outputs"].items()}
    assert shapes == {"overlay": (90, 120, 3), "cutout": (90, 120, 4)}


def test_the_command_line_writes_a_cutout(photo, tmp_path):
    (tmp_path / "photo.png").write_bytes(saved(photo))
    arguments = [
        str(tmp_path / "photo.png"),
        "--box",
        "12,15,58,60",
        "--output",
        "cutout",
        "-o",
        str(tmp_path / "out.png"),
    ]
    assert main(["segment", *arguments]) == 0
    assert overlap(opened((tmp_path / "out.png").read_bytes())[..., 3] == 255, DISC) > 0.95


def test_paths_have_their_closed_forms():
    profile = np.array([[0.0, 0.3, 0.1, 0.6, 0.6]])[..., None]
    seeds = np.array([[True, False, False, False, False]])
    assert geodesic(profile, seeds, 0)[0] == pytest.approx([0, 0.3, 0.5, 1, 1])
    assert barrier(profile, seeds)[0] == pytest.approx([0, 0.3, 0.3, 0.6, 0.6])


@pytest.mark.parametrize(
    ("fields", "code", "field"),
    [
        ({}, "missing_field", "scribbles"),
        ({"scribbles": drawn((2,))}, "invalid_strokes", "scribbles"),
        ({"scribbles": drawn(())}, "invalid_strokes", "scribbles"),
        ({"scribbles": drawn() / 3}, "invalid_strokes", "scribbles"),
        ({"scribbles": drawn()[1:]}, "shape_mismatch", "scribbles"),
        ({"scribbles": saved(drawn(), "JPEG")}, "invalid_strokes", "scribbles"),
        ({"scribbles": saved(drawing(None, 4))}, "invalid_strokes", "background"),
        ({"scribbles": saved(drawing(None, 4)), "background": "#00ffff"}, "invalid_strokes", "background"),
        ({"scribbles": drawn(), "background": "blue"}, "invalid_option", "background"),
        ({"scribbles": drawn((1, 2, 3)), "method": "network"}, "not_trained", "method"),
        ({"scribbles": drawn((3,)), "box": (12, 15, 58, 60), "method": "network"}, "not_trained", "method"),
        ({"box": (200, 0, 10, 10)}, "invalid_option", "box"),
        ({"box": (20, 20, -10, 10)}, "invalid_option", "box"),
        ({"box": (1, 2, 3)}, "invalid_option", "box"),
    ],
)
def test_bad_input_is_refused_by_name(fields, code, field, photo):
    error = refusal(pdvision.segment, photo, **fields)
    assert (error.code, error.field) == (code, field)


def test_strokes_flattened_onto_the_photo_are_refused(colour):
    flattened = Image.alpha_composite(Image.fromarray(colour[:90, :120]).convert("RGBA"), drawing(None, 4))
    assert (
        "without the photo"
        in refusal(pdvision.segment, colour[:90, :120], saved(flattened), background="#0000ff").detail
    )


def test_a_trimap_is_read_as_one(photo):
    trimap = np.uint8(255 * DISC + 128 * (~DISC & (np.hypot(ROWS - 45, COLUMNS - 40) < 30)))
    result, strokes = pdvision.segment(photo, trimap), np.choose(trimap // 127, [1, 0, 2])
    assert np.array_equal(result.labels, pdvision.segment(photo, strokes).labels)
    assert "trimap" in result.report.warnings[0]
    assert pdvision.segment(photo, drawn()).report.warnings == []


@pytest.mark.parametrize("value", [1, 2])
def test_a_stroke_added_to_a_box_only_adds_to_its_own_class(value, colour, random):
    image, box = colour, (30, 20, 90, 70)
    alone = pdvision.segment(image, box=box).labels == value - 1
    for _ in range(3):
        strokes = cv2.circle(np.zeros(image.shape[:2], np.uint8), random.integers(35, 85, 2).tolist(), 2, value, -1)
        assert (pdvision.segment(image, strokes, box=box).labels == value - 1)[alone | (strokes > 0)].all()


def test_the_matte_recovers_a_soft_edge(client, random):
    alpha = np.clip((24 - np.hypot(ROWS - 45, COLUMNS - 40)) / 4, 0, 1)
    mixed = alpha[..., None] * [200, 90, 60] + (1 - alpha[..., None]) * [60, 130, 70]
    photo = np.uint8(mixed + random.normal(0, 2, mixed.shape))
    result, rim = pdvision.segment(photo, drawn(), soft=True), (alpha > 0) & (alpha < 1)
    assert np.abs(result.matte - alpha)[rim].mean() < 0.08 < 0.2 < np.abs(result.labels - alpha)[rim].mean()
    assert np.abs(result.matte - alpha)[~rim].max() < 0.1
    assert np.abs(result.cutout[..., 3] - 255 * result.matte).max() <= 0.5
    files = {"image": saved(photo), "scribbles": saved(drawn())}
    stored = opened(client.post("/v1/segment", files=files, data={"output": "matte", "format": "png"}).content)
    assert np.array_equal(stored, np.rint(result.matte * 65535))


def test_the_matte_opens_no_holes_where_the_object_has_the_backgrounds_colour(random):
    spots = DISC & (random.random(DISC.shape) < 0.15)
    image = np.where((DISC & ~spots)[..., None], [200, 90, 60], [60, 130, 70])
    opacity = matte(image, DISC)
    assert np.array_equal(opacity > 0.5, DISC)
    assert opacity[np.hypot(ROWS - 45, COLUMNS - 40) < 18].min() == 1
    assert opacity[spots].mean() > 0.9


def test_a_box_in_shares_and_a_colour_by_name_are_pointed_out():
    image = np.pad(np.ones((20, 20)), 20)
    assert "in pixels" in pdvision.segment(image, box=(0.1, 0.1, 0.8, 0.8)).report.warnings[0]
    assert "#0000ff" in refusal(pdvision.segment, image, box=(9, 9, 40, 40), background="blue").detail


def test_a_hot_pixel_does_not_black_out_the_overlay():
    image = np.uint16(np.pad(np.full((20, 20), 4000), 20) + 20 * np.arange(60))
    image[0, 0] = 65535
    overlay = pdvision.segment(image, box=(15, 15, 30, 30)).overlay
    assert overlay[5, 55, 0] > overlay[5, 5, 0] + 20
