"""Measured beads as the `psf`, and PSFs computed from the optics."""

import numpy as np
import pytest
from scipy import special

import pdvision
from support import refusal, tiff

OIL = {"numerical_aperture": 1.4, "wavelength": 520}


def spot(shape, widths, shift=0):
    places = np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2 - shift
    values = np.exp(-0.5 * np.square(places / widths).sum(-1))
    return values / values.sum()


def used(psf=None, shape=(64, 64), image=None, **options):
    """Return the kernel that `deblur` makes of a request, and the warnings."""
    image = np.ones(shape) if image is None else image
    result = pdvision.deblur(image, psf, volume=len(shape) == 3, max_iterations=1, **options)
    return result.psf, " ".join(result.report.warnings)


def misplaced_light(kernel, widths):
    return np.abs(kernel - spot(kernel.shape, widths)).sum() / 2


def in_micrometres(values, pixel, depth=None):
    metadata = {"unit": "um"} | ({"spacing": depth, "axes": "ZYX"} if depth else {})
    return tiff(np.float32(values), imagej=True, resolution=(1 / pixel,) * 2, metadata=metadata)


@pytest.mark.parametrize("noise", ["gaussian", "poisson"])
@pytest.mark.parametrize("background", ["offset", "subtracted", "subtracted and clipped"])
def test_a_beads_noisy_background_is_removed(background, noise, random):
    bead = random.poisson(200_000 * spot((60, 60), 1.6)) + random.normal(100, 8, (60, 60))
    bead = {"offset": bead, "subtracted": bead - 100, "subtracted and clipped": (bead - 100).clip(0)}[background]
    kernel, warnings = used(bead, noise=noise)
    assert "background" in warnings
    assert misplaced_light(kernel, 1.6) < 0.02


def test_faint_outskirts_outlast_the_noise(random):
    shape = (9, 48, 48)
    true = 0.7 * spot(shape, (1.5, 1.3, 1.3)) + 0.3 * spot(shape, (3, 5, 5))
    kernel, _ = used(random.normal(100 + 50_000 * true, 4), shape)
    near_axis = tuple(slice(side // 2 - 4, side // 2 + 5) for side in kernel.shape)
    outskirts = 1 - true[:, 20:29, 20:29].sum()  # Hardly one of these voxels stands out of the noise by itself.
    assert 0.7 * outskirts < 1 - kernel[near_axis].sum() < 1.1 * outskirts


@pytest.mark.parametrize(("shape", "shift"), [((25, 25), (3, -5.4)), ((15, 21, 21), (-2, 0, 1))])
def test_a_bead_off_centre_is_centred(shape, shift):
    kernel, warnings = used(spot(shape, 1.5, shift), shape)
    assert "centre" in warnings
    assert misplaced_light(kernel, 1.5) < 0.02


def test_a_shake_off_centre_is_kept_and_questioned():
    trace = np.zeros((21, 21))
    trace[2, 5:16] = 1 / 11
    kernel, warnings = used(trace)
    assert "shifts the result" in warnings
    assert np.allclose(kernel[0], 1 / 11)


def test_a_shake_that_touches_its_border_has_no_background(random):
    trace = np.zeros((15, 15))
    trace[0, 2:13] = trace[:, 7] = trace[-1, 5:9] = 1
    trace *= random.uniform(0.02, 1, trace.shape) ** 3
    kernel, warnings = used(trace)
    assert "background" not in warnings
    assert np.allclose(kernel, trace[:, 2:13] / trace.sum())


def test_a_psf_is_resampled_to_the_images_voxels():
    shape = (21, 41, 41)
    image = in_micrometres(np.ones(shape), 0.1, depth=0.3)
    bead = in_micrometres(spot((41, 15, 15), (6, 1.5, 1.5)), 0.15, depth=0.1)
    kernel, warnings = used(bead, shape, image)
    assert "Z from 0.1 to 0.3" in warnings
    assert misplaced_light(kernel, (2, 2.25, 2.25)) < 0.02
    finer = in_micrometres(spot((71, 71), 6), 0.025)  # It has more pixels than the image.
    assert misplaced_light(used(finer, voxel_size=0.1)[0], 1.5) < 0.02
    assert "resampled" not in used(in_micrometres(spot((15, 15), 1.5), 0.1), voxel_size=0.1)[1]


def test_in_focus_the_psf_is_airys_pattern():
    kernel, _ = used(shape=(91, 91), voxel_size=0.02, **OIL)
    radius = np.hypot(*np.ogrid[-45:46, -45:46]) * 0.02 * 2 * np.pi * 1.4 / 0.52 + 1e-9
    assert np.allclose(kernel / kernel.max(), (2 * special.j1(radius) / radius) ** 2, atol=1e-3)


@pytest.mark.parametrize(("microscope", "power"), [("widefield", 1), ("confocal", 2)])
def test_in_depth_it_is_the_pupil_propagated_by_fourier_transforms(microscope, power):
    options = {"numerical_aperture": 1.2, "wavelength": 600, "microscope": microscope}
    kernel, _ = used(image=in_micrometres(np.ones((9, 31, 31)), 0.03, depth=0.2), shape=(9, 31, 31), **options)
    frequencies = np.hypot(*np.ix_(*[np.fft.fftfreq(640, 0.03)] * 2))
    in_water = np.sqrt(np.maximum((1.333 / 0.6) ** 2 - frequencies**2, 0))
    fields = [np.fft.ifft2((frequencies < 1.2 / 0.6) * np.exp(2j * np.pi * z * in_water)) for z in 0.2 * np.arange(5)]
    expected = np.abs(fields)[:, :16, :16] ** (2 * power)
    assert np.allclose(kernel[4:, 15:, 15:] / kernel.max(), expected / expected.max(), atol=0.01)


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        (OIL, "voxel_size", "micrometres"),
        (OIL | {"voxel_size": 65}, "voxel_size", "in the sample"),
        (OIL | {"voxel_size": (0.3, 0.1, 0.1)}, "voxel_size", "one for each axis"),
        (OIL | {"wavelength": 0.52}, "wavelength", "100"),
        (OIL | {"refractive_index": 1.33}, "numerical_aperture", "refractive_index"),
        (OIL | {"blur": 1}, "blur", "not both"),
        ({"numerical_aperture": 1.4}, "wavelength", "needs"),
        ({"microscope": "confocal"}, "numerical_aperture", "needs"),
        ({"psf": in_micrometres(np.ones((3, 3)), 65), "voxel_size": 0.065}, "psf", "Correct the file"),
    ],
)
def test_impossible_optics_are_refused_with_the_cause(fields, field, cause):
    error = refusal(pdvision.deblur, np.eye(32), **fields)
    assert error.field == field
    assert cause in error.detail
