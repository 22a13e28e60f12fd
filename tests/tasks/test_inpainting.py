"""`inpaint` as users call it."""

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import pdvision
from conftest import ROOT
from pdvision.cli import main
from support import opened, psnr, refusal, saved, tiff

ROWS, COLUMNS = np.indices((96, 128))
SCRATCH = cv2.line(np.zeros(ROWS.shape, np.uint8), (10, 0), (40, 95), 1, 2) > 0
METHODS = pytest.mark.parametrize("method", ["solver", "network"])


@pytest.fixture
def photo():
    return opened((ROOT / "samples/cat.jpg").read_bytes())[70:166, 130:258]


@METHODS
@pytest.mark.parametrize("channels", [0, slice(None)])
def test_a_scratch_is_filled_and_nothing_else_changes(method, channels, photo):
    truth = photo[..., channels]
    damaged = truth.copy()
    damaged[SCRATCH] = 255
    result = pdvision.inpaint(damaged, SCRATCH, method=method)
    assert np.array_equal(result.image[~SCRATCH], truth[~SCRATCH])
    assert psnr(result.image, truth) > psnr(cv2.inpaint(damaged, np.uint8(SCRATCH), 3, cv2.INPAINT_TELEA), truth)
    assert np.array_equal(pdvision.inpaint(truth, SCRATCH, method=method).image, result.image)


@pytest.mark.parametrize("regulariser", [None, "tgv"])
@pytest.mark.parametrize("holes", ["wide", "sparse"])
def test_terrain_keeps_its_slope_its_marks_and_its_digits(regulariser, holes, random):
    terrain = 4000 + 0.7 * ROWS - 0.3 * COLUMNS + 1e-9 * random.random(ROWS.shape)
    missing = np.hypot(ROWS - 50, COLUMNS - 60) < 25 if holes == "wide" else random.random(ROWS.shape) < 0.95
    result = pdvision.inpaint(np.where(missing, -9999, terrain), nodata=-9999, regulariser=regulariser).image
    assert np.array_equal(result[~missing], terrain[~missing])
    assert np.abs(result - terrain)[missing].mean() < 0.5


@METHODS
def test_missing_pixels_outside_the_mask_stay_and_take_no_part(method):
    image = np.where(COLUMNS < 25, -9999, 500).astype(np.int16)
    result = pdvision.inpaint(image, SCRATCH & (ROWS > 35), nodata=-9999, method=method).image
    assert np.array_equal(result, np.where(SCRATCH & (ROWS > 35), 500, image))


def test_masks_however_they_are_saved(photo):
    white, clear = np.uint8(255 * SCRATCH), np.zeros((*SCRATCH.shape, 3), np.uint8)
    expected = pdvision.inpaint(photo, SCRATCH, method="solver").image
    layers = [np.dstack([clear, white]), np.dstack([clear + 255, white]), np.dstack([white, clear[..., 1:]])]
    erased = saved(np.dstack([photo, 255 - white]))
    for mask in (
        erased,
        saved(white, "WEBP", quality=90),
        saved(white),
        saved(SCRATCH),
        saved(white, "JPEG", quality=90),
        tiff(white / 255),
        SCRATCH.tolist(),
        *layers,
        *map(saved, layers),
    ):
        assert np.array_equal(pdvision.inpaint(photo, mask, method="solver").image, expected)


def test_an_empty_or_inverted_mask_is_pointed_out(photo):
    result = pdvision.inpaint(photo, 0 * SCRATCH, dtype="float32")
    assert np.allclose(result.image, photo / 255)
    assert "no pixel" in result.report.warnings[0]
    assert "inverted" in pdvision.inpaint(photo, ~SCRATCH, max_iterations=1).report.warnings[0]


def test_a_stack_shares_one_mask_and_a_volume_fills_across_its_slices(photo):
    frames = np.moveaxis(photo, 2, 0)
    result = pdvision.inpaint(frames, SCRATCH, axes="TYX", method="solver").image
    assert np.array_equal(result[1], pdvision.inpaint(frames[1], SCRATCH, method="solver").image)
    volume = np.stack([frames[0, :20, :20] / 255] * 5)
    lost = volume * np.array([1, 1, np.nan, 1, 1])[:, None, None]
    result = pdvision.inpaint(lost, volume=True, spacing=(0.2, 1, 1))
    assert result.report.method == "solver"
    assert np.abs(result.image - volume).mean() < 0.01


def test_the_command_line_takes_the_second_file(photo, tmp_path):
    for name, values in (("photo", photo), ("mask", SCRATCH)):
        (tmp_path / f"{name}.png").write_bytes(saved(values))
    assert (
        main(
            [
                "inpaint",
                str(tmp_path / "photo.png"),
                "--mask",
                str(tmp_path / "mask.png"),
                "-o",
                str(tmp_path / "out.png"),
            ]
        )
        == 0
    )
    assert np.array_equal(opened((tmp_path / "out.png").read_bytes()), pdvision.inpaint(photo, SCRATCH).image)


def test_what_borders_on_nothing_known_is_left_and_infinity_is_a_gap():
    depth = np.stack([np.where(SCRATCH, np.inf, 5.0), np.full(SCRATCH.shape, np.inf)])
    result = pdvision.inpaint(depth, axes="TYX")
    assert np.allclose(result.image[0], 5)
    assert np.isinf(result.image[1]).all()
    assert "nothing known" in result.report.warnings[0]
    coast = np.where(COLUMNS < 60, np.nan, 5.0)
    assert np.array_equal(pdvision.inpaint(coast, SCRATCH | (COLUMNS == 90)).image, coast, equal_nan=True)


def test_transparent_colours_stay_out_and_an_erased_part_is_filled_and_shown():
    alpha = np.uint8(255 * (COLUMNS < 35))
    result = pdvision.inpaint(saved(np.dstack([alpha // 5, alpha])), SCRATCH).image
    assert (result[alpha > 0] == [51, 255]).all()
    assert not result[..., 1][alpha == 0].any()
    filled = pdvision.inpaint(saved(np.dstack([alpha // 5, alpha // 2]))).image
    assert np.array_equal(filled, np.where(alpha[..., None], [51, 127], [51, 255]))


@pytest.mark.parametrize("method", ["solver", "network", "patches"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1, 4), (2, 2, 3), (20, 20, 2)])
@pytest.mark.parametrize("flat", [False, True])
def test_tiny_and_flat_images(method, shape, flat, random):
    image = np.full(shape, 7.0) if flat else random.random(shape)
    mask = np.eye(*shape[:2]) * (shape[:2] != (1, 1))
    assert np.abs(pdvision.inpaint(image, mask, method=method).image - image).max() < (1e-2 if flat else 1)


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"mask": np.ones((8, 8))}, "mask", "covers everything"),
        ({"mask": np.ones((8, 7))}, "mask", "shape"),
        ({}, "mask", "nodata"),
        ({"mask": np.eye(8), "method": "patches", "regulariser": "tv"}, "regulariser", "patches"),
        ({"mask": np.eye(8), "method": "patches", "model": "denoise-grey"}, "model", "patches"),
        ({"mask": np.eye(8), "method": "network", "regulariser": "tv"}, "regulariser", "solver"),
    ],
)
def test_bad_input_is_refused_with_its_cause(fields, field, cause):
    error = refusal(pdvision.inpaint, np.eye(8) - 0.5, **fields)
    assert error.field == field
    assert cause in error.detail


def soft_eraser(sigma=2):
    """Return the alpha of a picture with a feathered hole."""
    return 255 - gaussian_filter(255.0 * (np.hypot(ROWS - 48, COLUMNS - 64) < 16), sigma).round().astype(np.uint8)


@pytest.mark.parametrize("options", [{}, {"method": "solver"}, {"dtype": "float32"}])
def test_a_feathered_eraser_leaves_no_ring(options):
    alpha, wall = soft_eraser(), np.full((*ROWS.shape, 3), 100, np.uint8)
    marked = np.where(alpha[..., None] < 128, np.uint8([250, 0, 0]), wall)  # What was erased shows in the soft edge.
    result = pdvision.inpaint(saved(np.dstack([marked, alpha])), **options).image * (255 if "dtype" in options else 1)
    opacity = alpha[..., None] / 255
    assert (result[..., 3] == 255).all()
    assert np.abs(result[..., :3] - (opacity * marked + (1 - opacity) * wall)).max() <= 1


def test_a_translucent_part_beside_an_erased_one_stays_translucent(photo):
    alpha = np.where(COLUMNS > 76, np.minimum(soft_eraser(), 90), soft_eraser())
    result = pdvision.inpaint(saved(np.dstack([photo, alpha])), method="solver").image
    assert np.array_equal(result[:, 90:], np.dstack([photo, alpha])[:, 90:])
    assert (result[:, :76, 3] == 255).all()


def test_a_mask_that_was_erased_softly_covers_its_whole_edge(photo):
    alpha = soft_eraser()
    result = pdvision.inpaint(photo, saved(np.dstack([photo, alpha])), method="solver")
    assert np.array_equal(result.image, pdvision.inpaint(photo, alpha < 255, method="solver").image)
    assert result.report.warnings == []


@pytest.mark.parametrize("colour", [0, 255])
def test_a_sheet_with_a_transparent_hole_fills_the_hole_and_says_so(colour, photo):
    sheet = np.dstack([np.full_like(photo, colour), np.uint8(255 * ~SCRATCH)])
    for mask in (sheet, saved(sheet)):
        result = pdvision.inpaint(photo, mask, method="solver")
        assert np.array_equal(result.image, pdvision.inpaint(photo, SCRATCH, method="solver").image)
        assert "either part" in result.report.warnings[0]
