import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.restoration import denoise_nl_means

import pdvision
from conftest import SAMPLE
from pdvision.runtime.store import ModelStore
from pdvision.solvers.noise import estimate_sigma
from support import psnr, refusal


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
    assert estimate_sigma(framed[..., None]) == pytest.approx(0.1, 0.1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (3, 3, 3), (15, 40, 2), (16, 16, 4)])
def test_small_images_of_any_channel_count(shape, random):
    noisy = with_noise(np.zeros(shape), 0.1, random)
    result = pdvision.denoise(noisy).image
    assert result.shape == shape
    assert result.std() <= noisy.std()


@pytest.mark.parametrize("name", ["denoise-grey", "denoise-colour"])
def test_tiles_leave_no_seam(name, colour, random):
    model = ModelStore("cpu").models[name]
    noisy = with_noise(np.tile(colour[..., : model.card.colours] / 255, (3, 2, 1)), 0.2, random)
    noisy[:, 150:] *= 0.3
    whole = model.apply(noisy, (0.2,))
    model.tile_side = 2 * model.card.tile_margin + 100
    assert len(model.tiles(noisy.shape[:2])) >= 4
    assert np.abs(model.apply(noisy, (0.2,)) - whole).max() < 1 / 255


def test_sigma_in_the_wrong_units(grey):
    assert "255" in refusal(pdvision.denoise, grey, sigma=25).detail
    assert "units" in pdvision.denoise(grey / 255, sigma=25).report.warnings[0]
    assert np.array_equal(pdvision.denoise(grey, sigma=0).image, grey)


def test_a_colour_model_refuses_a_grey_image(grey):
    assert refusal(pdvision.denoise, grey, model="denoise-colour").code == "not_trained"
