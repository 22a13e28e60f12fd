"""Frames and slices help each other, and leave no ghosts."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, shift

import pdvision
from support import psnr, refusal

SIGMA = 0.1


@pytest.fixture
def scene(grey):
    return grey[:96, :128] / np.float32(255)


def with_noise(clean, random):
    return np.float32(clean + SIGMA * random.standard_normal(clean.shape))


def alone_and_together(noisy, axes="TYX", **options):
    return [pdvision.denoise(noisy, axes=axes, neighbours=count, **options).image for count in (0, 3)]


def test_a_panning_clip_gains_from_its_neighbours(grey, random):
    clean = np.stack([shift(grey / 255, (0.7 * step, -1.6 * step))[10:106, 10:138] for step in range(5)])
    alone, together = alone_and_together(with_noise(clean, random))
    assert psnr(together[2], clean[2]) > psnr(alone[2], clean[2]) + 2
    assert psnr(together[0], clean[0]) > psnr(alone[0], clean[0]) + 1


def test_a_volume_beats_its_single_slices_and_a_blur_in_depth(random):
    clean = 0.25 + 0.5 * gaussian_filter(1.0 * (gaussian_filter(random.normal(size=(7, 80, 80)), 4) > 0), 1)
    noisy = with_noise(clean, random)
    alone, together = alone_and_together(noisy, "ZYX")
    blur = max(psnr(gaussian_filter(noisy, width), clean) for width in (0.7, 1, 1.3))
    assert psnr(together, clean) > max(psnr(alone, clean) + 1, blur)


def test_colour_clips_gain_too(colour, random):
    clean = np.stack([colour[:64, step : step + 80] / 255 for step in range(4)])
    alone, together = alone_and_together(with_noise(clean, random), "TYXS")
    assert psnr(together, clean) > psnr(alone, clean) + 1


def test_another_scene_leaves_no_ghost(scene, random):
    clean = np.stack([scene[::-1], scene[::-1], scene, scene[:, ::-1], scene[:, ::-1]])
    alone, together = alone_and_together(with_noise(clean, random))
    assert psnr(together[2], scene) > psnr(alone[2], scene) - 0.1


def test_a_flash_stays_in_its_frame(scene, random):
    clean = np.stack([scene] * 5)
    clean[2, 40:48, 40:48] += 2.5 * SIGMA
    alone, together = (
        (result - scene)[:, 41:47, 41:47].mean((1, 2)) for result in alone_and_together(with_noise(clean, random))
    )
    assert together[2] > 0.9 * alone[2]
    assert np.abs(together[[1, 3]]).max() < 0.3 * SIGMA


def test_repeated_frames_are_denoised_as_fully_as_one(scene, random):
    alone, together = alone_and_together(np.stack([with_noise(scene, random)] * 4))
    assert psnr(together, scene) == pytest.approx(psnr(alone, scene), abs=0.1)


def test_each_frame_of_a_bleaching_series_is_at_least_as_good_as_alone(scene, random):
    peaks = np.geomspace(4000, 10, 5)
    counts = np.float32(random.poisson(peaks[:, None, None] * scene))
    together = pdvision.denoise(counts, axes="TYX").image
    for frame, result, peak in zip(counts, together, peaks, strict=True):
        assert psnr(result / peak, scene) > psnr(pdvision.denoise(frame).image / peak, scene) - 0.1
        assert result.mean() == pytest.approx(frame.mean(), 0.005)


def test_a_neighbours_hole_does_not_show(scene, random):
    noisy = with_noise(np.stack([scene] * 3), random)
    noisy[[0, 2], 30:60, 30:60] = np.nan
    alone, together = alone_and_together(noisy)
    hole = np.s_[32:58, 32:58]
    assert psnr(together[1][hole], scene[hole]) > psnr(alone[1][hole], scene[hole]) - 0.3
    assert np.array_equal(np.isnan(together), np.isnan(noisy))


def test_with_time_and_depth_the_longer_axis_gives_the_neighbours(scene, random):
    slices = with_noise(np.stack([scene[:48, :48]] * 4), random)
    both = pdvision.denoise(np.stack([slices, slices[::-1]]), axes="TZYX", sigma=SIGMA).image
    in_depth = pdvision.denoise(slices, axes="ZYX", sigma=SIGMA).image
    assert both[0] == pytest.approx(in_depth, abs=1e-4)


@pytest.mark.parametrize("shape", [(3, 1, 1), (2, 5, 300), (2, 32, 900), (3, 33, 32)])
def test_small_and_thin_frames(shape, random):
    noisy = with_noise(np.zeros(shape), random)
    assert pdvision.denoise(noisy, axes="TYX", sigma=SIGMA).image.std() <= noisy.std()


def test_too_many_neighbours_are_refused(scene):
    assert refusal(pdvision.denoise, scene, neighbours=100).field == "neighbours"
