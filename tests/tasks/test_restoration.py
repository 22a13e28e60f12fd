"""`tgv` and `deblur` as users call them."""

import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.signal import convolve
from skimage.restoration import wiener

import pdvision
from conftest import ROOT
from support import opened, psnr, refusal, saved, tiff

ROWS, COLUMNS = np.indices((96, 128))
SCRATCH = cv2.line(np.zeros(ROWS.shape, np.uint8), (10, 0), (40, 95), 1, 2) > 0
SHAKE = np.array([[1, 0, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 1, 0, 0], [0, 0, 1, 0, 0], [0, 0, 1, 2, 3]]) / 11
METHODS = pytest.mark.parametrize("method", ["solver", "network"])


@pytest.fixture
def photo():
    return opened((ROOT / "samples/cat.jpg").read_bytes())[70:166, 130:258]


def test_tgv_keeps_the_ramps_that_rof_turns_into_stairs(random):
    roofs = np.abs(COLUMNS - 60) / 100 + ROWS / 150 + 0.3 * (ROWS > 50)
    noisy = roofs + random.normal(0, 0.05, roofs.shape)
    best = max(psnr(pdvision.rof(noisy, weight=weight).image, roofs) for weight in (0.04, 0.06, 0.1))
    result = pdvision.tgv(noisy, weight=0.07)
    assert psnr(result.image, roofs) > best + 1.5
    assert result.report.converged


@METHODS
@pytest.mark.parametrize("channels", [[0], [0, 1, 2]])
def test_deblurring_beats_wiener_up_to_the_borders(method, channels, photo, random):
    scene = photo[..., channels] / 255
    truth, blurred = scene[2:-2, 2:-2], convolve(scene, SHAKE[..., None], "valid")
    blurred += random.normal(0, 0.01, blurred.shape)
    result = pdvision.deblur(blurred, SHAKE, method=method)
    padded = np.pad(blurred, ((16, 16), (16, 16), (0, 0)), "symmetric").transpose(2, 0, 1)
    theirs = [
        np.dstack([wiener(plane, SHAKE, balance) for plane in padded])[16:-16, 16:-16] for balance in (0.01, 0.03, 0.1)
    ]
    assert psnr(result.image, truth) > max(psnr(each, truth) for each in theirs)
    rim = np.pad(np.zeros(np.subtract(truth.shape[:2], 6), bool), 3, constant_values=True)
    assert psnr(result.image[rim], truth[rim]) > psnr(blurred[rim], truth[rim]) + 1
    assert result.report.sigma == pytest.approx(0.01, rel=0.3)
    again = pdvision.deblur(blurred, SHAKE, method=method, weight=result.report.weight)
    assert np.abs(again.image - result.image).max() < 0.01


@METHODS
def test_photon_counts_stay_counts_in_any_type(method, random):
    spots = 3 + 200.0 * (np.hypot(ROWS % 32 - 16, COLUMNS % 32 - 16) < 4)
    counts = random.poisson(gaussian_filter(spots, 2))
    result = pdvision.deblur(counts.astype(float), blur=2, noise="poisson", method=method).image
    assert result.min() >= 0
    assert result.sum() == pytest.approx(counts.sum(), rel=0.03)
    assert psnr(result, spots) > psnr(counts, spots) + 3
    stored = pdvision.deblur(counts.astype(np.uint16), blur=2, noise="poisson", method=method).image
    assert np.abs(stored - result).mean() < 0.4


def test_a_volume_is_deblurred_along_each_axis(random):
    cube = np.pad(np.ones((6, 10, 10)), 6)
    blurred = gaussian_filter(cube, (2, 1, 1)) + random.normal(0, 0.01, cube.shape)
    assert psnr(pdvision.deblur(blurred, blur=(2, 1, 1), volume=True).image, cube) > psnr(blurred, cube) + 10


def test_psfs_however_they_are_saved(photo):
    def deblurred(psf):
        return pdvision.deblur(photo[:30, :30, 0] / 255, psf, max_iterations=20).image

    grey = np.uint8(np.rint(SHAKE * 550))
    for psf in (
        saved(grey),
        saved(np.dstack([grey] * 3)),
        tiff(SHAKE),
        np.pad(SHAKE, 9),
        np.pad(SHAKE, (1, 0)),
        SHAKE.tolist(),
    ):
        assert np.allclose(deblurred(psf), deblurred(SHAKE), atol=1e-5)


@METHODS
def test_missing_pixels_do_not_ring(method):
    edge = gaussian_filter(1.0 * (COLUMNS > 80), 1.5)
    result = pdvision.deblur(np.where(SCRATCH, -9999, edge), blur=1.5, nodata=-9999, method=method).image
    assert (result[SCRATCH] == -9999).all()
    assert np.abs(result[~SCRATCH & (COLUMNS < 60)]).max() < 0.02


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1, 4), (2, 2, 3), (20, 20, 2)])
@pytest.mark.parametrize("flat", [False, True])
def test_tiny_and_flat_images(shape, flat, random):
    image = np.full(shape, 7.0) if flat else random.random(shape)
    results = [pdvision.tgv(image), pdvision.tgv(image, weight=0)]
    for method in ("solver", "network"):
        results.append(pdvision.deblur(image, [[1]], weight=0, method=method))
        results += [pdvision.deblur(image * factor, blur=0.2, noise="poisson", method=method) for factor in (1, 0)]
        assert np.allclose(results.pop().image, 0, atol=1e-3)
    for result in results:
        assert np.abs(result.image - image).max() < (1e-2 if flat else 1)


@pytest.mark.parametrize(
    ("task", "fields", "field", "cause"),
    [
        ("deblur", {"psf": [[1, -1]]}, "psf", "sums to 0"),
        ("deblur", {"psf": np.ones((9, 3))}, "psf", "larger than the image"),
        ("deblur", {"psf": np.ones((3, 3, 3))}, "psf", "volume"),
        ("deblur", {"psf": [[1, np.nan]]}, "psf", "NaN"),
        ("deblur", {"psf": [[1]], "blur": 1}, "psf", "not both"),
        ("deblur", {"blur": 30}, "blur", "a quarter of each side"),
        ("deblur", {"blur": (1, 1, 1)}, "blur", "one for each axis"),
        ("deblur", {"blur": 1, "noise": "poisson"}, "image", "negative counts"),
        ("deblur", {"blur": 1, "weight": 1e300}, "weight", "Lower"),
        ("tgv", {"weight": 1e300}, "weight", "Lower"),
        ("tgv", {"spacing": (1e-300, 1)}, "spacing", "unit"),
        ("tgv", {"method": "network"}, "method", "solver"),
    ],
)
def test_bad_input_is_refused_with_its_cause(task, fields, field, cause):
    error = refusal(getattr(pdvision, task), np.eye(8) - 0.5, **fields)
    assert error.field == field
    assert cause in error.detail


def test_frames_do_not_spoil_each_other(random):
    frame = gaussian_filter(random.random((20, 20)), 1) + random.normal(0, 0.01, (20, 20))
    together = pdvision.tgv(np.stack([frame, frame + 1e6]), axes="TYX").image
    assert np.allclose(together - [[[0]], [[1e6]]], pdvision.tgv(frame).image, atol=1e-3)
    report = pdvision.deblur(np.stack([frame, 9 * frame, np.nan * frame]), blur=1, axes="TYX").report
    assert "Each frame" in report.warnings[0]
    assert report.weight == pytest.approx(5 * pdvision.deblur(frame, blur=1).report.weight)


def test_photon_noise_is_found_in_a_line_and_beside_holes(random):
    line, plane = random.poisson(100, (1, 2000)), np.where(COLUMNS < 90, np.nan, random.poisson(100, COLUMNS.shape))
    for counts in (line, plane):
        report = pdvision.deblur(counts, blur=(0, 1), noise="poisson", max_iterations=1).report
        assert report.sigma == pytest.approx(10, rel=0.15)


def test_slips_in_a_psf_are_mended_and_named(random):
    spot, image = gaussian_filter(np.pad([[1.0]], 7), 1), random.random((20, 20))
    disc = 1.0 * (spot > 0.01)
    shake = np.zeros((15, 15))
    shake[4:11, 4] = shake[10, 4:11] = 1  # It misses the centre.
    slips = [
        ("inverted", 1 - shake, shake),
        ("background", spot + spot.max() / 20, spot),
        ("inverted", 1 - disc, disc),
        ("FFT", np.fft.ifftshift(spot), spot),
        ("FFT", np.fft.ifftshift(spot[7, :14]), spot[7]),
    ]
    for word, given, meant in slips:
        ours, expected = (pdvision.deblur(image, psf, weight=0.01, max_iterations=30) for psf in (given, meant))
        assert word in ours.report.warnings[0]
        assert np.allclose(ours.image, expected.image, atol=1e-5)
    cropped = gaussian_filter(np.pad([[1.0]], 15), 2.5)[12:19, 12:19]  # Its rim is bright, but no background.
    assert not any("background" in warning for warning in pdvision.deblur(image, cropped).report.warnings)
    assert pdvision.deblur(random.random((20, 20)), spot).report.warnings == []
    assert "raised" in pdvision.deblur(random.random((20, 20)), spot, weight=0).report.warnings[0]
    assert np.isfinite(pdvision.deblur(np.float16(65000 * np.eye(20)), spot).image).all()


def test_a_gaussian_keeps_its_width_in_a_thin_volume():
    profile = pdvision.deblur(np.ones((8, 9, 9)), blur=2, volume=True, max_iterations=1).psf.sum((1, 2))
    offsets = np.arange(len(profile)) - len(profile) // 2
    assert np.sqrt(profile @ offsets**2) == pytest.approx(2, 0.002)
    flat = pdvision.deblur(
        np.linspace(1, 2, 8)[:, None, None] * np.ones((12, 12)), blur=2, volume=True, max_iterations=50
    )
    assert flat.image.mean() == pytest.approx(1.5, 0.01)


def blurred_bytes(scene, blur=1.5):
    return np.uint8(np.rint(gaussian_filter(np.float64(scene), blur, axes=(0, 1))).clip(0, 255))


def test_a_jpeg_gets_sharper_as_a_file_and_as_a_cropped_array(photo):
    file = saved(blurred_bytes(photo, 1.2), "JPEG", quality=70)
    assert psnr(pdvision.deblur(file, blur=1.2).image, photo) > psnr(opened(file), photo) + 0.5
    crop, truth = opened(file)[3:, 5:, 1], photo[3:, 5:, 1]
    assert psnr(pdvision.deblur(crop, blur=1.2).image, truth) > psnr(crop, truth) + 0.5


def test_a_pattern_of_eight_pixels_is_no_jpeg(random):
    board = 40 + 170 * ((ROWS // 8 + COLUMNS // 8) % 2)
    frame = np.uint8(gaussian_filter(board, 1.0, output=float) + random.normal(0.5, 1, board.shape))
    assert psnr(pdvision.deblur(frame, blur=1).image, board) > psnr(frame, board) + 10


def test_ringing_is_pointed_out_but_sharpened_beads_are_not(random):
    already_sharp = opened((ROOT / "samples/left.jpg").read_bytes())[120:220, 200:330]
    assert "sharper than this blur" in pdvision.deblur(already_sharp, blur=2).report.warnings[0]
    beads = gaussian_filter(50.0 * (random.random(ROWS.shape) < 0.003), 1)
    frame = gaussian_filter(beads, 1.5) + random.normal(0, 0.02, ROWS.shape)
    result = pdvision.deblur(frame, blur=1.5)
    assert result.image.max() > 1.5 * frame.max()
    assert result.report.warnings == []


def test_points_of_light_keep_their_photons(random):
    counts = random.poisson(gaussian_filter(5000.0 * (random.random(ROWS.shape) < 0.01), 1.5)).astype(float)
    image = pdvision.deblur(counts, blur=1.5, noise="poisson").image
    assert image.min() >= 0
    assert image.max() > 1.5 * counts.max()
    assert image.sum() == pytest.approx(counts.sum(), rel=0.05)


def test_a_frame_without_noise_does_not_ring_beside_what_is_unseen(photo):
    truth, blurred, seen = photo[..., 1], blurred_bytes(photo[..., 1]), COLUMNS < 80
    layer = saved(np.dstack([blurred * seen, np.uint8(255 * seen)]))
    for image in (blurred[:, :80], np.where(seen, blurred, np.nan), layer):
        result = np.atleast_3d(pdvision.deblur(image, blur=1.5).image)[:, 72:80, 0]
        assert psnr(result, truth[:, 72:80]) > psnr(blurred[:, 72:80], truth[:, 72:80]) + 1


def test_hot_pixels_and_clipped_lamps_do_not_ring(photo):
    scene, lamp = np.float64(photo[..., 1]), np.hypot(ROWS - 40, COLUMNS - 40)
    clean = pdvision.deblur(blurred_bytes(scene), blur=1.5)
    scene[40, 40] = 15_000
    frame = blurred_bytes(scene)
    frame[70, 100], frame[20, 90] = 255, 0
    result = pdvision.deblur(frame, blur=1.5)
    assert psnr(result.image[lamp > 6], clean.image[lamp > 6], 255) > 38
    assert result.image[lamp < 2].min() > 200
    assert (clean.report.warnings, result.report.warnings[0][:8]) == ([], "2 pixels")
