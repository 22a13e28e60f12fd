"""Wide holes, into which `inpaint` copies texture."""

import cv2
import numpy as np
import pytest
from scipy.ndimage import binary_erosion, gaussian_filter, laplace
from skimage import data

import pdvision
from conftest import ROOT
from support import refusal, saved, tiff

ROWS, COLUMNS = np.indices((160, 160))
HOLE = np.hypot(ROWS - 80, COLUMNS - 80) < 30
SCRATCH = cv2.line(np.zeros(ROWS.shape, np.uint8), (5, 20), (150, 5), 1, 2) > 0
GRASS, GRAVEL = data.grass()[:160, :160], data.gravel()[:160, :160]


def detail(image, hole=HOLE):
    return laplace(np.float64(image), axes=(0, 1))[binary_erosion(hole, iterations=2)].std()


def terrain(random):
    """Return heights from 0 to 1, with hills of every size."""
    heights = sum(size**1.8 * gaussian_filter(random.normal(size=ROWS.shape), size) for size in (1, 2, 4, 8, 16, 32))
    return (heights - heights.min()) / np.ptp(heights)


@pytest.mark.parametrize(
    "truth",
    [GRASS, GRAVEL / 255, np.uint16(GRASS) * 16, np.float32(GRAVEL), np.uint8(GRASS[..., None] * [0.6, 1, 0.3])],
    ids=["8 bits", "floats", "12 bits", "floats to 255", "colour"],
)
def test_a_wide_hole_gets_the_detail_and_the_tone_of_its_surroundings(truth):
    result = pdvision.inpaint(truth, HOLE)
    assert (result.report.method, result.report.model, result.report.warnings) == ("patches", None, [])
    assert np.array_equal(result.image[~HOLE], truth[~HOLE])
    assert 0.8 < detail(result.image) / detail(truth) < 1.2
    assert result.image[HOLE].mean(0) == pytest.approx(truth[HOLE].mean(0), rel=0.1)
    covered = truth.copy()
    covered[HOLE] = 0
    assert np.array_equal(pdvision.inpaint(covered, HOLE).image, result.image)


@pytest.mark.parametrize(
    "hole",
    [HOLE, (ROWS < 40) & (COLUMNS < 50), abs(ROWS - 80) < 9, np.hypot(ROWS - 80, COLUMNS - 80) < 12],
    ids=["middle", "corner", "band", "small"],
)
def test_a_repeating_pattern_under_uneven_light_is_restored(hole, random):
    tile = gaussian_filter(random.random((21, 17, 3)), (1.5, 1.5, 0), mode="wrap")
    light = 0.1 * np.sin((ROWS + COLUMNS) / 200)
    truth = tile[ROWS % 21, COLUMNS % 17] + light[..., None]
    result = pdvision.inpaint(truth, hole).image
    assert np.abs(result - truth)[hole].mean() < 0.3 * tile.std()


def test_a_hole_that_is_blended_from_coarse_to_fine_keeps_its_gradient(random):
    rows, columns = np.indices((300, 300))
    hole = np.hypot(rows - 150, columns - 150) < 70
    sky = np.dstack([50 + rows / 3, 80 + columns / 4, 220 - rows / 5])
    result = pdvision.inpaint(np.uint8(sky + random.normal(0.5, 2, sky.shape)), hole).image
    assert np.abs(gaussian_filter(result - sky, (5, 5, 0)))[hole].max() < 1.5
    assert (result - sky)[hole].std() == pytest.approx(2, rel=0.15)


def test_an_edge_between_two_textures_goes_on():
    truth = np.where(ROWS < 75, GRAVEL // 4 + 170, GRASS // 2)
    result = pdvision.inpaint(truth, HOLE).image
    assert np.mean((result > 150)[HOLE] == (ROWS < 75)[HOLE]) > 0.99


def test_an_object_on_the_rim_does_not_tint_the_hole():
    lawn = np.uint8(GRASS[..., None] * [0.1, 0.3, 0.1] + 40)
    with_ball = np.where(np.hypot(ROWS - 80, COLUMNS - 47)[..., None] < 8, np.uint8([255, 0, 0]), lawn)
    middle = np.hypot(ROWS - 80, COLUMNS - 80) < 14
    assert pdvision.inpaint(with_ball, HOLE).image[middle, 0].mean() == pytest.approx(lawn[middle, 0].mean(), abs=4)


def test_a_wall_is_not_tinted_by_the_lawn_that_it_stands_on():
    rows, columns = np.indices((400, 600))
    ball = np.hypot(rows - 217, columns - 478) < 88
    result = pdvision.inpaint(ROOT / "samples/left.jpg", ball).image
    redness = gaussian_filter(np.float64(result[..., 0]) - result[..., 1], 4)
    wall = ball & (rows < 210) & (columns > 440)
    assert redness[wall].min() > 0.5 * redness[:100].mean()


def test_scratches_keep_the_network_beside_a_wide_hole():
    alone = pdvision.inpaint(GRASS, SCRATCH)
    assert np.array_equal(alone.image, pdvision.inpaint(GRASS, SCRATCH, method="network").image)
    both = pdvision.inpaint(GRASS, SCRATCH | HOLE)
    assert (alone.report.method, both.report.method, both.report.model) == ("network", "patches", "denoise-grey")
    assert np.abs(np.int16(both.image) - alone.image)[SCRATCH].mean() < 1
    assert detail(both.image) > 0.8 * detail(GRASS)


def test_rasters_of_heights_and_depths_stay_smooth(random):
    heights, hole = terrain(random)[50:110, 50:110], np.pad(np.ones((20, 20), bool), 20)
    rough = np.float32(heights + random.normal(0, 0.05, heights.shape))
    place = [(33550, "d", 3, (30, 30, 0), True), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0), True)]
    requests = {
        "smooth": (heights, hole),
        "a height map": (saved(np.uint16(65535 * heights)), hole),
        "disparities": (np.uint8(ROWS + 60 * (COLUMNS > 45))[:60, :60], hole),
        "metres": (900 * rough, hole),
        "with its own gaps": (np.where(hole, np.nan, rough),),
        "on a map": (tiff(rough, extratags=place), hole),
        "vectors": (np.dstack([rough, rough]), hole),
    }
    assert [name for name, request in requests.items() if pdvision.inpaint(*request).report.method != "network"] == []


def test_patches_fill_any_hole_on_request_and_copy_no_missing_pixel():
    heights = np.where(COLUMNS > 120, -9999, 1000 + np.int16(GRAVEL))
    result = pdvision.inpaint(heights, HOLE | (SCRATCH & (COLUMNS < 100)), nodata=-9999, method="patches")
    assert (result.report.method, result.report.model) == ("patches", None)
    assert np.array_equal(result.image < 1000, COLUMNS > 120)
    assert detail(result.image) > 0.8 * detail(GRAVEL)
    assert "plane" in refusal(pdvision.inpaint, np.ones((3, 9, 9)), np.eye(9), volume=True, method="patches").detail


def test_sparse_samples_have_no_texture_to_copy(random):
    missing = (random.random(ROWS.shape) < 0.9)[:60, :60]
    missing[20:40, 20:40] = True
    assert pdvision.inpaint(GRASS[:60, :60], missing).report.method == "network"
    assert "filled smoothly" in pdvision.inpaint(GRASS[:60, :60], missing, method="patches").report.warnings[-1]


def test_a_clip_does_not_flicker_until_its_scene_changes(random):
    clip = np.stack([GRASS, GRASS, data.brick()[:160, :160]]) / 255 + random.normal(0, 0.02, (3, *ROWS.shape))
    result = pdvision.inpaint(clip, HOLE, axes="TYX").image
    assert (result[1] - result[0])[HOLE].std() < 1.3 * (clip[1] - clip[0]).std()
    assert np.array_equal(result[2], pdvision.inpaint(clip[2], HOLE).image)


def test_channels_stay_aligned_and_unrelated_images_stay_apart():
    other = GRASS // 2 + GRAVEL // 2
    channels = pdvision.inpaint(np.stack([GRASS, GRAVEL, other]), HOLE, axes="CYX").image[:, HOLE]
    assert np.corrcoef(channels[:2].mean(0), channels[2])[0, 1] > 0.95
    items = pdvision.inpaint(np.stack([GRASS, other]), HOLE, axes="NYX").image
    assert np.array_equal(items[1], pdvision.inpaint(other, HOLE).image)
