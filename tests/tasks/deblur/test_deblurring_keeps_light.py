"""Deblurring moves light, and neither makes nor loses any."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage import data

import pdvision
from support import psnr

pytestmark = [
    pytest.mark.parametrize("method", ["network", "solver"]),
    pytest.mark.parametrize("noise", ["gaussian", "poisson"]),
]


def deblurred(image, width, method, noise):
    options = {"max_iterations": 400} if method == "solver" else {}
    return pdvision.deblur(image, blur=width, method=method, noise=noise, **options).image


@pytest.mark.parametrize("sky", [0, 5])
def test_each_star_keeps_its_light(sky, method, noise, random):
    stars = np.full((64, 64), float(sky))
    stars[16::32, 16::32] += [[3000, 8000], [20_000, 50_000]]
    counts = random.poisson(gaussian_filter(stars, 1.8)).astype(np.uint16)
    result = deblurred(counts, 1.8, method, noise)
    light, given = (image.reshape(2, 32, 2, 32).sum((1, 3)) for image in (result, counts))
    assert light == pytest.approx(given, rel=0.1)
    assert result.max() > 2 * counts.max()


def test_a_peak_beyond_the_types_maximum_spreads_instead_of_being_cut(method, noise, random):
    beads = np.full((40, 40), 300.0)
    beads[12, 14] = beads[27, 25] = 700_000
    counts = random.poisson(gaussian_filter(beads, 1.5)).astype(np.uint16)
    result = deblurred(counts, 1.5, method, noise)
    assert result.max() == 65535
    assert result.mean() == pytest.approx(counts.mean(), rel=0.08)


def test_a_very_bright_spot_does_not_smooth_the_rest(method, noise, random):
    scene, far = 2000 * (0.1 + data.camera()[110:206, 190:286] / 255), np.s_[32:, 32:]
    gains = []
    for spot in (0, 1e6):
        scene[6:11, 6:11] += spot
        counts = np.float32(random.poisson(gaussian_filter(scene, 1.2)))
        gains.append(psnr(deblurred(counts, 1.2, method, noise)[far], scene[far]) - psnr(counts[far], scene[far]))
    assert gains[1] > gains[0] - 0.7 > 0
