"""Deblurring by a denoiser, which takes turns with a fit to the data, at a falling noise level (Zhang et al. 2021).

The constants were chosen on training photos. Noise levels are shares of the image's range.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from pdvision.devices import DeviceArray, device_of
from pdvision.progress import Progress, part_of
from pdvision.solvers.primal_dual.operators import transfer_function
from pdvision.solvers.restoration.conjugate_gradients import conjugate_gradients
from pdvision.solvers.restoration.deblurring import Blurred, leak
from pdvision.solvers.restoration.priors import LEAST_LEVEL, Denoise, denoised_at_step
from pdvision.threads import THREADS

_STEPS = 8
_FITTING_STEPS = 8  # of conjugate gradients, in each of those
_FIRST_LEVEL = 0.19
_LAST_LEVEL_PER_ROOT_OF_NOISE = 0.2
_TRUST_BASE, _TRUST_PER_LEAK = 0.125, 0.5  # How much the denoiser counts beside the data.
# Under faint noise the first fit converges too slowly at borders and holes, and rings, unless these lead up to it.
_FIRST_CLOSENESSES = 1e-2, 1e-3, 1e-4
_CLIPPING_ERROR = 0.4  # The noise level that a clipped pixel is taken to have.
_DARKEST_SHARE = 0.1  # Of the usual light. Darker pixels get no more weight under Poisson noise.
_DENOISED_RANGE = (-3, 4)  # The denoiser scales its input, so a spot far beyond this would blind it to the rest.

_PROJECTION_STEPS = 20
_PROJECTION_COUPLING = 0.1
_PROJECTION_RELAXATION = 1.6
# The light within four widths of the blur counts most. A plain fit would give a widened peak too much of it.
_LIGHT_IMPORTANCE, _LIGHT_POWER = 30, 16
_NEGLIGIBLE_CLIPPING = 0.001  # Of the range, on average. Between two steps, so little is simply clipped.


class Noise(NamedTuple):
    """A standard deviation. Under Poisson noise it is that of pixels whose value is `light`."""

    level: float
    light: float


class _DataStep:
    """Fits an image to a blurred frame. Images are (channels, height, width), padded to a size that suits the FFT."""

    def __init__(self, blurred: Blurred, clipped: DeviceArray, noise: Noise, progress: Progress) -> None:
        device = device_of(blurred.values)
        self._fft = device.fft
        self._poisson = blurred.poisson
        self._limits = blurred.limits
        self._light = noise.light
        self._progress = progress
        self._unpadded_space = blurred.seen.shape
        self._space = tuple(fft.next_fast_len(side, real=True) for side in self._unpadded_space)
        self._padding = [(0, side - own) for side, own in zip(self._space, self._unpadded_space, strict=True)]
        centre = tuple(side // 2 for side in blurred.psf.shape)
        self._spectrum = transfer_function(device.upload(blurred.psf.astype(np.float32)), centre, self._space)
        self.data = self.padded(blurred.values.astype(np.float32))
        seen = np.pad(blurred.seen, self._padding)
        # Clipped pixels count as very noisy: fitted closely they ring, and left out a lamp would vanish.
        self._reliability = seen.astype(np.float32)
        self._reliability[blurred.window][clipped] *= min(noise.level / _CLIPPING_ERROR, 1) ** 2

    def padded(self, image: DeviceArray) -> DeviceArray:
        """Return a (height, width, channels) image in this class's layout."""
        return np.pad(np.moveaxis(image, 2, 0), [(0, 0), *self._padding], "edge")

    def unpadded(self, image: DeviceArray) -> DeviceArray:
        """Undo `padded`."""
        height, width = self._unpadded_space
        return np.moveaxis(image[:, :height, :width], 0, 2)

    def _filtered(self, image: DeviceArray, gains: DeviceArray) -> DeviceArray:
        self._progress(0)
        with fft.set_workers(THREADS):
            return self._fft.irfft2(self._fft.rfft2(image) * gains, self._space)

    def _blur(self, image: DeviceArray) -> DeviceArray:
        return self._filtered(image, self._spectrum)

    def _adjoint_blur(self, image: DeviceArray) -> DeviceArray:
        return self._filtered(image, self._spectrum.conj())

    def fitted(self, start: DeviceArray, prior: DeviceArray, closeness: float) -> DeviceArray:
        """Lower the misfit plus `closeness` times the squared distance from `prior`. It overwrites `start`."""
        weights = self._reliability
        if self._poisson:  # The variance is the light itself.
            weights = weights * self._light / np.maximum(self._blur(prior), self._light * _DARKEST_SHARE)
        inverse_without_weights = 1 / (np.abs(self._spectrum) ** 2 + closeness)

        def normal_operator(image: DeviceArray) -> DeviceArray:
            return self._adjoint_blur(weights * self._blur(image)) + closeness * image

        def precondition(image: DeviceArray) -> DeviceArray:
            return self._filtered(image, inverse_without_weights)

        residual = self._adjoint_blur(weights * (self.data - self._blur(start))) + closeness * (prior - start)
        return conjugate_gradients(normal_operator, start, residual, _FITTING_STEPS, precondition)

    def within_limits(self, image: DeviceArray, closeness: float, negligible: float) -> DeviceArray:
        """Return the image within the limits whose blur is nearest to this one's. ADMM finds it.

        Clipping alone would add the light of each dark ring, and lose that of each peak. It is enough only where it
        changes the mean pixel by no more than `negligible`.
        """
        low, high = self._limits.low, self._limits.high
        inside = image.clip(low, high)
        if float(abs(inside - image).mean()) <= negligible:
            return inside
        # The finer a detail, the less the blur lets pass, and the more freely it may change.
        passed = np.abs(self._spectrum) ** 2
        importance = passed + _LIGHT_IMPORTANCE * passed.clip(0, 1) ** _LIGHT_POWER + closeness
        freedom = _PROJECTION_COUPLING / (importance + _PROJECTION_COUPLING)
        excess = np.zeros_like(image)
        for _ in range(_PROJECTION_STEPS):
            alike = image + self._filtered(inside - excess - image, freedom)
            wanted = inside + excess + _PROJECTION_RELAXATION * (alike - inside)
            inside = wanted.clip(low, high)
            excess = wanted - inside
        return inside


def deblur_by_denoiser(
    blurred: Blurred, clipped: DeviceArray, noise: Noise, denoise: Denoise, progress: Progress
) -> DeviceArray:
    """Return the sharp image on the frame's grid, for values from about 0 to 1. `clipped` marks its highlights."""
    data_step = _DataStep(blurred, clipped, noise, progress)
    last_level = min(max(_LAST_LEVEL_PER_ROOT_OF_NOISE * noise.level**0.5, LEAST_LEVEL), _FIRST_LEVEL)
    levels = np.geomspace(_FIRST_LEVEL, last_level, _STEPS).tolist()
    trust = _TRUST_BASE + _TRUST_PER_LEAK * leak(blurred.psf)
    prior = data_step.data
    sharp = data_step.data.copy()
    for step, level in enumerate(levels):
        progress(step / _STEPS)
        closeness = trust * (noise.level / level) ** 2
        if step == 0:
            for leading in _FIRST_CLOSENESSES:
                if leading > closeness:
                    sharp = data_step.fitted(sharp, prior, leading)
        sharp = data_step.fitted(sharp, prior, closeness)
        noisy = data_step.unpadded(sharp)
        shown = noisy.clip(*_DENOISED_RANGE)
        clean = denoised_at_step(shown, level, denoise, step, part_of(progress, step, _STEPS)) + (noisy - shown)
        is_last = step == _STEPS - 1
        prior = data_step.within_limits(data_step.padded(clean), closeness, 0 if is_last else _NEGLIGIBLE_CLIPPING)
    return data_step.unpadded(prior)
