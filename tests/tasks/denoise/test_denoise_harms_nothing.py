"""Inputs that a denoiser could make worse: clean graphics, mosaics, unrelated bands, bright spots and tones."""

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image
from scipy.ndimage import gaussian_filter

import pdvision
from pdvision.solvers.denoising.cells import add_cells, cell_means
from pdvision.solvers.denoising.guard import share_that_is_noise
from pdvision.solvers.denoising.mosaics import is_mosaic
from support import psnr, tiff


def error(result, truth):
    return np.sqrt(np.mean((np.asarray(result, float) - truth) ** 2))


@pytest.mark.parametrize("module", [1, 2, 5])
def test_a_qr_code_stays_as_it_is(module):
    code = cv2.QRCodeEncoder.create().encode("pdvision keeps clean pictures clean. " * 4)
    clean = np.kron(code, np.ones((module, module), np.uint8))
    assert error(pdvision.denoise(clean).image, clean) < 1


def small_print():
    page = np.full((200, 300), 245, np.uint8)
    for line, y in enumerate(range(9, 200, 9)):
        cv2.putText(page, "Pack my box with five dozen liquor jugs, 0123456789. "[line:] * 3, (1, y), 0, 0.3, 20, 1)
    return page


CLEAN = {
    "small print": small_print,
    "dithered": lambda: np.array(Image.fromarray(skimage.data.camera()[::2, ::2]).convert("1").convert("L")),
    "web palette": lambda: np.array(Image.fromarray(skimage.data.astronaut()[::2, ::2]).convert("P").convert("RGB")),
    "checks": lambda: np.uint8(255 * (np.indices((80, 90)).sum(0) % 2)),
    "grass": skimage.data.grass,
    "gravel": skimage.data.gravel,
}


@pytest.mark.parametrize("name", CLEAN)
def test_clean_graphics_and_textures_stay_within_40_db(name):
    clean = CLEAN[name]()
    assert error(pdvision.denoise(clean).image, clean) < 2.55


def test_the_guard_keeps_a_change_that_is_noise_and_no_other(grey, random):
    clean = grey[..., None] / 255
    noise = 0.05 * random.standard_normal(clean.shape)
    smooth = gaussian_filter(clean, (2, 2, 0))
    assert share_that_is_noise(clean, clean + noise, 0.05) == 1
    assert share_that_is_noise(clean, clean + noise, 0.02) == 0
    assert share_that_is_noise((clean + smooth) / 2, clean, 0.05) == 0


def test_a_noisy_scan_of_print_is_denoised(random):
    clean = gaussian_filter(small_print() / 255, 0.7)
    noisy = clean + 0.1 * random.standard_normal(clean.shape)
    assert psnr(pdvision.denoise(noisy).image, clean) > psnr(noisy, clean) + 2


def mosaic_of(colour, pattern):
    raw = np.empty(colour.shape[:2])
    sensitivity = {"R": 0.55, "G": 1, "B": 0.7}
    for (row, column), letter in zip(np.ndindex(2, 2), pattern, strict=True):
        raw[row::2, column::2] = sensitivity[letter] * colour[row::2, column::2, "RGB".index(letter)] / 255
    return raw


@pytest.mark.parametrize("pattern", ["RGGB", "GRBG"])
def test_a_mosaic_is_found_and_denoised_colour_by_colour(pattern, colour, random):
    clean = mosaic_of(colour[:96, :127], pattern)
    noisy = np.float32(clean + 0.03 * random.standard_normal(clean.shape))
    result = pdvision.denoise(noisy).image
    assert error(result, clean) < 0.9 * error(noisy, clean)
    assert result[1::2, ::2] == pytest.approx(pdvision.denoise(noisy[1::2, ::2]).image, abs=1e-4)


def test_a_mosaic_that_does_not_show_is_known_by_its_tag(grey, random):
    noisy = np.float32(grey / 255 + 0.05 * random.standard_normal(grey.shape))
    tags = [(33421, "H", 2, (2, 2), True), (33422, "B", 4, (0, 1, 1, 2), True)]
    reds = pytest.approx(pdvision.denoise(noisy[::2, ::2]).image, abs=1e-4)
    assert pdvision.denoise(noisy).image[::2, ::2] != reds
    assert pdvision.denoise(tiff(noisy, photometric="cfa", extratags=tags)).image[::2, ::2] == reds


def test_stripes_and_noise_are_no_mosaic(grey, random):
    noisy = grey + 20 * random.standard_normal(grey.shape)
    for pattern in (0, 30 * (np.arange(grey.shape[1]) % 2)):
        assert not is_mosaic([((noisy + pattern)[..., None], None)])


@pytest.mark.parametrize("peaks", [(20, 20, 20), (5, 2000, 100)])
def test_three_unrelated_bands_each_get_their_own_result(peaks, random):
    fields = [gaussian_filter(random.random((128, 128)), width) for width in (2, 3, 5)]
    light = np.dstack([peak * (field - field.min()) / np.ptp(field) for peak, field in zip(peaks, fields, strict=True)])
    counts = np.float32(random.poisson(light))
    together = pdvision.denoise(counts).image
    for band in range(3):
        assert together[..., band] == pytest.approx(pdvision.denoise(counts[..., band]).image, abs=1e-3 * peaks[band])


@pytest.mark.parametrize(("side", "value"), [(3, 1e6), (16, 300), (8, -500)])
def test_a_very_bright_or_dark_spot_stays_and_hides_no_noise(side, value, grey, random):
    clean = grey / 255
    noisy = np.float32(clean + 0.05 * random.standard_normal(clean.shape))
    spotted = noisy.copy()
    spotted[10 : 10 + side, 10 : 10 + side] = value
    result = pdvision.denoise(spotted).image
    assert result[10 : 10 + side, 10 : 10 + side] == pytest.approx(value, 0.02)
    assert psnr(result[40:], clean[40:]) > psnr(pdvision.denoise(noisy).image[40:], clean[40:]) - 0.7


def developed(linear):
    """Made otherwise than in training: by OpenCV's demosaicing, and a plain power."""
    colours = cv2.cvtColor(np.uint16(16000 * linear.clip(0, 1)), cv2.COLOR_BayerRGGB2RGB) / 16000
    balanced = colours / [0.55, 1, 0.7]
    saturated = 1.6 * balanced - 0.6 * balanced.mean(2, keepdims=True)
    return np.uint8(np.rint(255 * saturated.clip(0, 1) ** (1 / 2.3)))


def test_the_tone_of_a_very_noisy_photo_comes_closer_to_the_truth(colour, random):
    enlarged = cv2.resize(colour, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)[:192, :192]
    raw = mosaic_of(255 * 0.3 * (enlarged / 255) ** 2.3, "RGGB")
    clean = developed(raw)
    noisy = developed(random.poisson(120 * raw) / 120 + 0.008 * random.standard_normal(raw.shape))
    result = pdvision.denoise(noisy)
    assert "noise-tone" in result.report.model
    shift_before, shift_after = (np.abs(np.mean(1.0 * image - clean, (0, 1))).mean() for image in (noisy, result.image))
    assert shift_before > 3
    assert shift_after < shift_before
    assert error(result.image, clean) < error(pdvision.denoise(noisy, model="denoise-blind-colour").image, clean)


@pytest.mark.parametrize("kind", ["counts", "linear", "stains"])
def test_other_colour_images_keep_their_means(kind, colour, random):
    light = (colour / 255) ** 2.2
    if kind == "stains":
        light = np.dstack([light[::-1, :, 0], light[:, ::-1, 1], light[..., 2]])
    counts = random.poisson(12 * light)
    noisy = np.uint8(np.minimum(12 * counts, 255)) if kind != "counts" else np.uint16(counts)
    if kind == "linear":
        raw = random.poisson(40 * mosaic_of(255 * light, "RGGB"))
        noisy = cv2.cvtColor(np.uint16(1000 * raw), cv2.COLOR_BayerRGGB2RGB)
    result = pdvision.denoise(noisy)
    assert result.image.std() < noisy.std()
    assert result.image.mean((0, 1)) == pytest.approx(noisy.mean((0, 1)), 0.01)


def test_a_flat_background_under_correlated_noise_gets_no_streaks(random):
    noise = gaussian_filter(random.standard_normal((160, 160)), 0.8)
    light = 20 + 100 * gaussian_filter(1.0 * (np.hypot(*np.indices(noise.shape) - 30) < 25), 2)
    noisy = np.float32(light + np.sqrt(light) * noise / noise.std())
    background = np.s_[80:, 80:]
    assert pdvision.denoise(noisy).image[background].std() < gaussian_filter(noisy, 4)[background].std()


@pytest.mark.parametrize("shape", [(3, 2, 1), (9, 14, 3), (700, 103, 3)])
def test_cells_hold_the_means_and_give_a_ramp_back(shape):
    rows, columns, channels = np.indices(shape)
    ramp = np.float32(2 * rows - columns + 10 * channels)
    cells = cell_means(ramp, 4, lambda strip: [ramp[strip]])
    last_row, last_column = (max(side // 4 - 1, 0) * 4 for side in shape[:2])
    assert cells[-1, -1] == pytest.approx(ramp[last_row:, last_column:].mean((0, 1)))
    back = np.zeros_like(ramp)
    add_cells(back, cells, 4)
    assert back[2:-4, 2:-4] == pytest.approx(ramp[2:-4, 2:-4], abs=1e-3)
