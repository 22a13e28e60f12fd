import shutil

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.restoration import denoise_nl_means

import pdvision
from conftest import SAMPLE
from pdvision.runtime.store import SHIPPED
from pdvision.solvers.noise import estimate_sigma
from support import opened, psnr, refusal, saved


def with_noise(clean, sigma, random):
    return clean + sigma * random.standard_normal(clean.shape)


@pytest.mark.parametrize("sigma", [0.04, 0.1, 0.25])
def test_it_beats_non_local_means_with_or_without_sigma(sigma, grey, random):
    clean = grey / 255
    noisy = with_noise(clean, sigma, random)
    given, blind = pdvision.denoise(noisy, sigma=sigma), pdvision.denoise(noisy)
    assert psnr(given.image, clean) > psnr(denoise_nl_means(noisy, 5, 6, 0.8 * sigma, sigma=sigma), clean) + 0.5
    assert psnr(blind.image, clean) > psnr(given.image, clean) - 0.3
    assert blind.report.sigma == pytest.approx(sigma, 0.15)
    assert (given.report.model, given.report.sigma, given.report.warnings) == ("denoise-grey", sigma, [])


def test_colours_gain_from_each_other(colour, random):
    clean = colour / 255
    noisy = with_noise(clean, 0.1, random)
    together, apart = (pdvision.denoise(noisy, sigma=0.1, model=model).image for model in (None, "denoise-grey"))
    assert psnr(together, clean) > psnr(apart, clean) + 1


def test_a_grey_picture_saved_as_rgb_stays_grey(grey, random):
    noisy = with_noise(grey / 255, 0.1, random)
    assert np.array_equal(
        pdvision.denoise(np.dstack([noisy] * 3)).image, np.dstack([pdvision.denoise(noisy).image] * 3)
    )


@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [(2000, 1000, "uint16"), (500, 60_000, "uint16"), (1e-9, 0, "float32"), (1e7, -1e12, "float64")],
)
def test_faint_and_scaled_data_work_as_well(scale, offset, dtype, grey, random):
    clean = grey / 255
    noisy = with_noise(clean, 0.08, random)
    values = noisy * scale + offset
    result = pdvision.denoise((np.rint(values) if dtype == "uint16" else values).astype(dtype))
    assert result.image.dtype == dtype
    textbook = psnr(pdvision.denoise(noisy).image, clean)
    assert psnr((result.image.astype(float) - offset) / scale, clean) == pytest.approx(textbook, abs=0.05)


def test_clipped_noise_leaves_shadows_dark_and_highlights_bright(random):
    clean = np.repeat([[8.0, 128, 247]], 60, 1).repeat(120, 0)
    noisy = np.clip(with_noise(clean, 40, random), 0, 255).round().astype(np.uint8)
    assert noisy[:, :55].mean() > 19
    result = pdvision.denoise(noisy)
    assert result.report.sigma * 255 == pytest.approx(40, 0.1)
    assert [result.image[:, start : start + 50].mean() for start in (5, 65, 125)] == pytest.approx([8, 128, 247], abs=4)


def test_correlated_noise_is_seen_and_removed(colour, random):
    clean = np.kron(gaussian_filter(colour / 255, (1, 1, 0)), np.ones((2, 2, 1)))
    clean = gaussian_filter(clean, (1, 1, 0))
    noisy = clean + gaussian_filter(0.08 * random.standard_normal(clean.shape), (0.9, 0.9, 0))
    assert psnr(pdvision.denoise(noisy).image, clean) > psnr(noisy, clean) + 4


def test_clean_images_come_back_nearly_unchanged():
    assert psnr(pdvision.denoise(SAMPLE).image, pdvision.rof(SAMPLE, weight=0).image, 255) > 40
    drawing = np.kron(np.eye(4, dtype=np.uint8) * 200, np.ones((25, 25), np.uint8))
    assert np.array_equal(pdvision.denoise(drawing).image, drawing)


def test_a_frame_does_not_hide_the_noise(grey, random):
    framed = np.pad(with_noise(grey / 255, 0.1, random), 60, constant_values=0.5)
    assert estimate_sigma([(framed[..., None], None)]) == pytest.approx(0.1, 0.1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (3, 3, 3), (15, 40, 2), (16, 16, 4)])
def test_small_images_of_any_channel_count(shape, random):
    noisy = with_noise(np.zeros(shape), 0.1, random)
    result = pdvision.denoise(noisy).image
    assert result.shape == shape
    assert result.std() <= noisy.std()


def test_sigma_in_the_wrong_units(grey):
    assert "255" in refusal(pdvision.denoise, grey, sigma=25).detail
    assert "units" in pdvision.denoise(grey / 255, sigma=25).report.warnings[0]
    assert np.array_equal(pdvision.denoise(grey, sigma=0).image, grey)


def test_a_colour_model_refuses_a_grey_image(grey):
    assert refusal(pdvision.denoise, grey, model="denoise-colour").code == "not_trained"


def spots(random, side=160):
    return gaussian_filter((random.random((side, side)) < 0.002) * 1.0, 3) * 50 + 0.02


def real_noise(kind, photo, random):
    """Made otherwise than in training: by OpenCV, Pillow and numpy."""
    if kind == "photons":
        return random.poisson(30 * (clean := spots(random))) / 30, clean
    if kind == "enlarged":
        small = photo[:60, :70]
        return [
            cv2.resize(x, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
            for x in (with_noise(small, 0.08, random), small)
        ]
    noisy = np.uint8(255 * with_noise(photo, 0.05, random).clip(0, 1))
    return opened(saved(noisy, "JPEG", quality=60)) / 255, photo


@pytest.mark.parametrize("kind", ["photons", "enlarged", "jpeg"])
def test_on_real_noise_it_beats_the_best_blur(kind, grey, random):
    noisy, clean = real_noise(kind, grey / 255, random)
    result = pdvision.denoise(noisy)
    blur = max(psnr(gaussian_filter(noisy, width), clean) for width in (0.5, 0.8, 1.2, 2, 3, 4))
    assert psnr(result.image, clean) > blur + 0.3
    assert result.report.model == "denoise-blind-grey"
    assert result.report.sigma == pytest.approx((noisy - clean).std(), 0.3)


@pytest.mark.parametrize("counts", [0.5, 5, 50])
def test_photons_keep_each_regions_mean_and_nothing_is_invented(counts, random):
    flux = np.repeat([[counts, 2 * counts]], 128, 1).repeat(128, 0)
    noisy = random.poisson(flux).astype(np.float32)
    result = pdvision.denoise(noisy).image
    for half in (np.s_[:, :112], np.s_[:, 144:]):
        assert result[half].mean() == pytest.approx(noisy[half].mean(), 0.02)
        assert result[half].std() < 0.12 * noisy[half].std()
        assert np.abs(result - flux)[half].max() < noisy[half].std()


def test_hot_pixels_go(random):
    clean = spots(random)
    noisy = with_noise(clean, 0.02, random)
    noisy[10::40, 17::40] = 8
    assert np.abs(pdvision.denoise(noisy).image - clean).max() < 0.5


def test_a_letterbox_changes_nothing(grey, random):
    noisy = with_noise(grey / 255, 0.06, random)
    boxed = with_noise(np.pad(noisy, ((40, 40), (0, 0)), constant_values=0.06), 0.002, random)
    assert (
        psnr(pdvision.denoise(boxed).image[40:-40], grey / 255) > psnr(pdvision.denoise(noisy).image, grey / 255) - 0.5
    )


def test_strength_scales_the_noise_that_is_removed_and_shown(colour, random):
    noisy = np.uint8(with_noise(colour, 12, random).clip(0, 255))
    whole, half, none = (pdvision.denoise(noisy, strength=share, dtype="float32") for share in (1, 0.5, 0))
    assert whole.noise.std() > 0.03
    assert half.noise == pytest.approx(whole.noise / 2, abs=1e-6)
    assert half.image + half.noise == pytest.approx(noisy / 255, abs=1e-6)
    assert (half.noise.dtype, half.report.sigma, none.noise.any()) == (np.float32, whole.report.sigma, False)


def test_a_stack_does_not_flicker_and_its_channels_keep_apart(random):
    """The frames differ in one corner only, so their far corner must come out alike."""
    frames = np.stack([random.poisson(20 * spots(random, 192))] * 2).astype(np.uint16)
    frames[1, :40, :40] += 60
    alone = pdvision.denoise(frames, axes="TYX", dtype="float32").image * 65535
    assert np.abs(alone[0] - alone[1])[150:, 150:].max() < 0.02
    both = pdvision.denoise(np.stack([frames, 500 * frames], 1), axes="TCYX", dtype="float32").image * 65535
    assert np.array_equal(both[:, 0], alone)
    assert psnr(both[:, 1] / 500, alone, alone.max()) > 50


def test_a_users_model_in_a_shipped_ones_place_serves_any_noise(tmp_path, random):
    shutil.copytree(SHIPPED / "denoise-grey", tmp_path / "denoise-grey")
    assert pdvision.denoise(random.poisson(2, (40, 40)), models=tmp_path).report.model == "denoise-grey"
