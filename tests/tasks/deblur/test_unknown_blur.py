"""`deblur` with the image alone, and with a `blur` that the image contradicts."""

import re

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.signal import convolve, correlate
from skimage import data

import pdvision
from pdvision.cli import main
from support import opened, psnr, saved

PHOTO = data.astronaut()[40:168, 150:278]
GREY = PHOTO[..., 1] / 255


def recorded(image, seed=0):
    noisy = image + np.random.default_rng(seed).normal(0, 0.004, image.shape)
    return np.uint8(np.rint(255 * noisy.clip(0, 1)))


def softened(image, width):
    return recorded(gaussian_filter(image, width, axes=(0, 1)))


def estimate(image, **options):
    """Return the result after one iteration of the solver, which is enough to read the estimate."""
    return pdvision.deblur(image, max_iterations=1, **options)


def test_a_soft_photo_gets_sharper_and_its_kernel_gives_the_same_result():
    blurred = softened(GREY, 1.4)
    result = pdvision.deblur(blurred)
    assert result.report.blur == pytest.approx(1.4, abs=0.25)
    assert psnr(result.image / 255, GREY) > psnr(blurred / 255, GREY) + 2.5
    assert result.report.warnings == []
    assert result.psf.sum() == pytest.approx(1, abs=1e-5)
    again = pdvision.deblur(blurred, result.psf, weight=result.report.weight)
    assert np.abs(again.image / 255 - result.image / 255).mean() < 0.002


def test_a_defocused_colour_jpeg_gets_a_disc():
    disc = 1.0 * (np.hypot(*np.ogrid[-4:5, -4:5]) < 3.9)
    scene = PHOTO / 255
    file = saved(recorded(cv2.filter2D(scene, -1, disc / disc.sum())), "JPEG", quality=92)
    result = pdvision.deblur(file)
    centre = len(result.psf) // 2
    assert result.psf[centre, centre + 2] > 0.8 * result.psf[centre, centre]  # A Gaussian would have 0.6.
    assert psnr(result.image / 255, scene) > psnr(opened(file) / 255, scene) + 1.5


def test_a_shake_is_found_the_right_way_round_and_undone():
    trace = cv2.polylines(np.zeros((13, 13)), [np.array([[1, 2], [7, 4], [9, 8], [6, 11]])], False, 1.0)
    trace /= trace.sum()
    scene = data.camera()[60:252, 150:342] / 255
    truth, blurred = scene[6:-6, 6:-6], recorded(convolve(scene, trace, "valid"))
    result = pdvision.deblur(blurred)
    likeness, turned = (correlate(result.psf, kernel).max() for kernel in (trace, np.flip(trace)))
    assert likeness > 1.3 * turned

    def at_best_shift(image):
        errors = cv2.matchTemplate(np.float32(image / 255), np.float32(truth[10:-10, 10:-10]), cv2.TM_SQDIFF)
        return -10 * np.log10(errors.min())

    assert at_best_shift(result.image) > at_best_shift(blurred) + 3


@pytest.mark.parametrize("kind", ["sharp", "jpeg", "sharp subject", "small subject in a large frame"])
def test_what_is_sharp_anywhere_is_left_as_it_is(kind):
    scene = data.camera() / 255 if "large" in kind else GREY
    if "subject" in kind:
        subject = np.s_[130:190, 230:300] if "large" in kind else np.s_[40:100, 30:100]
        soft = gaussian_filter(scene, 3)
        soft[subject] = scene[subject]
        scene = soft
    image = opened(saved(recorded(scene), "JPEG", quality=80)) if kind == "jpeg" else recorded(scene)
    result = pdvision.deblur(image)
    assert np.array_equal(result.image, image)
    assert (result.report.blur, result.psf.max()) == (0, 1)
    assert "left as it is" in result.report.warnings[0]


@pytest.mark.parametrize("image", [np.eye(9), np.full((40, 40), 7.0), np.where(np.eye(40), np.nan, GREY[:40, :40])])
def test_an_image_that_shows_nothing_of_its_blur_is_left_with_the_reason(image):
    result = pdvision.deblur(image)
    assert np.array_equal(result.image, image, equal_nan=True)
    assert "cannot be estimated" in result.report.warnings[0]


def test_a_clipped_lamp_is_no_sharp_part():
    scene = 0.8 * GREY
    scene[40, 40] = 60
    assert estimate(softened(scene, 1.5)).report.blur == pytest.approx(1.5, abs=0.3)


def test_a_wide_blur_in_a_large_image_is_measured():
    assert estimate(softened(data.camera()[:400, :400] / 255, 6)).report.blur == pytest.approx(6, rel=0.2)


def test_the_estimate_is_the_same_in_any_type_and_beside_missing_pixels():
    blurred = softened(GREY, 1.2)
    expected = estimate(blurred).report.blur
    for image in (blurred * np.uint16(16), blurred * 1e-9, blurred + 1e9, np.dstack([blurred] * 3)):
        assert estimate(image).report.blur == pytest.approx(expected, rel=0.01)
    with_hole = np.int16(blurred)
    with_hole[50:60, 50:60] = -1
    assert estimate(with_hole, nodata=-1).report.blur == pytest.approx(expected, rel=0.1)


def test_unrelated_images_get_their_own_kernels_and_a_stack_its_sharpest():
    images = np.stack([softened(GREY, width) for width in (1.2, 2.2, 0)])
    batch = estimate(images, batch=True)
    for image, kernel in zip(images, batch.psf, strict=True):
        assert np.allclose(kernel, estimate(image).psf, atol=1e-6)
    assert np.array_equal(batch.image[2], images[2])
    assert estimate(images[:2], axes="ZYX").report.blur == pytest.approx(1.2, abs=0.3)
    volume = estimate(images[:2], volume=True)
    assert volume.psf.shape[0] == 1
    assert "depth" in volume.report.warnings[0]


@pytest.mark.parametrize(("given", "word"), [(2.2, "sharper"), (0.5, "softer")])
def test_a_contradicted_blur_gets_a_warning_with_the_estimate(given, word):
    blurred = softened(GREY, 1.4)
    warning = estimate(blurred, blur=given).report.warnings[0]
    assert f"{word} than this blur" in warning
    assert float(re.search(r"blur=([\d.]+\d)", warning)[1]) == pytest.approx(1.4, abs=0.3)
    assert "than this blur" not in estimate(blurred, blur=1.4).report.warnings[0]


def test_the_kernel_as_a_png_can_be_given_back(tmp_path):
    photo, kernel = tmp_path / "photo.png", tmp_path / "psf.png"
    photo.write_bytes(saved(softened(GREY, 1.4)))
    assert main(["deblur", str(photo), "--max-iterations", "1", "--output", "psf", "-o", str(kernel)]) == 0
    assert opened(kernel.read_bytes()).max() > 65000
    assert np.allclose(estimate(photo, psf=kernel).report.blur, estimate(photo).report.blur, atol=0.01)


def test_the_default_weight_allows_for_a_shake_that_differs_over_the_frame():
    def line(slope):
        trace = cv2.line(np.zeros((104, 104)), (8, 52 - slope), (96, 52 + slope), 1.0, 8)
        return cv2.resize(trace, (13, 13), interpolation=cv2.INTER_AREA) * 64 / trace.sum()

    towards_right = np.linspace(0, 1, GREY.shape[1])
    shaken = cv2.filter2D(GREY, -1, line(10)) * (1 - towards_right) + cv2.filter2D(GREY, -1, line(26)) * towards_right
    image = np.uint8(np.rint(255 * shaken))
    default = pdvision.deblur(image, line(18))
    trusting = pdvision.deblur(image, line(18), weight=default.report.weight / 8)
    assert psnr(default.image / 255, GREY) > psnr(trusting.image / 255, GREY) + 0.5
