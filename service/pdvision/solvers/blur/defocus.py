"""Measures a defocus by the dark rings that a disc leaves in an image's spectrum.

Beyond each ring a disc inverts the detail. So a radius that is a tenth too large does more harm than no deblurring.
"""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, special

from pdvision.arrays import Floats
from pdvision.solvers.blur.kernels import Kernel, disc
from pdvision.solvers.blur.shake import laplacian_gains, spectrum_of

Values = NDArray[np.float64]

_LEAST_RADIUS = 1.3  # pixels. A smaller disc has its first ring beyond the finest detail.
_LARGEST_SHARE = 0.25  # of the image's side
_RADII = 60
_PIXELATED_RADII = (0.94, 0.97, 1, 1.03, 1.06)  # times the smooth disc's
_FAINTEST = 1e-16  # of the greatest power
_FIRST_RING = 3  # Lower frequencies belong to a few large objects.
_MOST_RINGS = 128
_LEAKAGE = 0.8  # rings, by which the window smears the spectrum
_RING_FLOOR = 3e-4  # No real ring is darker, as a share of the power.
_FITTING_STEPS = 12
_DAMPING = 1e-3
_FIRST_LOBE = 0.82  # cycles per radius, where a disc passes the most beyond its first ring
_LEAST_LOBE = 0.4  # The logarithm of the power there, over that of the noise.
_MOST_ERROR = 0.4  # The best disc's squared error, as a share of that without a disc.


class _Spectrum:
    """An image's power at each frequency, in rings around the origin."""

    def __init__(self, image: Floats) -> None:
        self.shape = image.shape
        # The Laplacian evens the spectrum out, so that its strong end does not leak into the weak one.
        windowed = cv2.Laplacian(image, -1) * np.outer(*map(np.hanning, image.shape))
        power = np.square(np.abs(fft.rfft2(windowed)) / np.maximum(laplacian_gains(image.shape), 1e-9))
        count = min(min(image.shape) // 2, _MOST_RINGS)
        frequencies = np.hypot(*np.ix_(fft.fftfreq(image.shape[0]), fft.rfftfreq(image.shape[1])))
        rings = np.rint(2 * count * frequencies).astype(np.intp)
        self.used = (rings >= _FIRST_RING) & (rings <= count)
        self.rings = rings[self.used] - _FIRST_RING
        self.frequencies = frequencies[self.used]  # in cycles per pixel
        self.power = power[self.used] / (power[self.used].max() or 1) + _FAINTEST

    def ring_means(self, values: Values) -> Values:
        return np.bincount(self.rings, values) / np.bincount(self.rings)

    def surprise(self, kernel: Kernel) -> float:
        """Return how badly the kernel explains the power within each ring, as Whittle's negative log-likelihood."""
        gains = np.square(np.abs(spectrum_of(kernel, self.shape)))[self.used].astype(float) + _RING_FLOOR
        observed = self.ring_means(self.power)
        noise = observed.min()
        expected = gains * ((observed - noise) / self.ring_means(gains))[self.rings] + noise
        return float(np.mean(np.log(expected) + self.power / expected))


def _fitting_errors(frequencies: Values, observed: Values, gains: Values) -> Values:
    """Return how badly each row of power `gains` explains the observed spectrum.

    The model is a scene with a power law and a Gaussian softness, times the gains, plus white noise. Gauss-Newton steps
    fit its four numbers.
    """
    basis = np.stack([np.ones_like(frequencies), np.log(frequencies / frequencies[0]), np.square(frequencies)], 1)
    weights = np.sqrt(frequencies)  # Outer rings average more values.
    numbers = np.tile([observed[0], -2.5, 0, observed.min()], (len(gains), 1))
    for _ in range(_FITTING_STEPS):
        signal = numbers[:, :-1] @ basis.T + np.log(gains)
        model = np.logaddexp(signal, numbers[:, -1:])
        errors = weights * (observed - model)
        share = np.exp(signal - model)[..., None]
        slopes = weights[:, None] * np.concatenate([share * basis, 1 - share], 2)
        normal = slopes.swapaxes(1, 2) @ slopes + _DAMPING * np.diag([1, 1, _DAMPING, 1])
        numbers += np.linalg.solve(normal, slopes.swapaxes(1, 2) @ errors[..., None])[..., 0]
    return np.square(errors).sum(1)


def _disc_radius(spectrum: _Spectrum, least: float, most: float) -> float | None:
    frequencies = spectrum.ring_means(spectrum.frequencies)
    observed = np.log(spectrum.ring_means(spectrum.power))
    radii = np.geomspace(max(least, _LEAST_RADIUS), most, _RADII)
    phases = 2 * np.pi * np.outer(radii, frequencies)
    gains = ndimage.gaussian_filter1d(np.square(2 * special.j1(phases) / phases), _LEAKAGE) + _RING_FLOOR
    *with_discs, without = _fitting_errors(frequencies, observed, np.vstack([gains, np.ones_like(frequencies)]))
    best = int(np.argmin(with_discs))
    is_clear = 0 < best < _RADII - 1 and with_discs[best] < _MOST_ERROR * without
    # A Gaussian that fades into the noise resembles a disc whose first ring lies there. Only a disc has detail beyond.
    beyond_first_ring = np.interp(_FIRST_LOBE / radii[best], frequencies, observed) - observed.min()
    return float(radii[best]) if is_clear and beyond_first_ring > _LEAST_LOBE else None


def estimate_disc(image: Floats, least: float, most: float) -> Kernel | None:
    """Return the disc whose rings a grey image shows, with a radius within these bounds. None if it shows none clearly.

    A lens leaves a smooth disc, and software often one of whole pixels. The two differ in the finest detail.
    """
    most = min(most, _LARGEST_SHARE * min(image.shape))
    if most <= max(least, _LEAST_RADIUS):
        return None
    spectrum = _Spectrum(image)
    radius = _disc_radius(spectrum, least, most)
    if radius is None:
        return None
    pixelated = [disc(share * radius, samples=1) for share in _PIXELATED_RADII]
    return min([disc(radius), *pixelated], key=spectrum.surprise)
