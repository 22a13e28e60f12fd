"""A denoiser in the regulariser's place: it takes turns with the data, at a falling noise level (Zhang et al. 2021).

The constants were chosen on training photos. Noise levels are shares of the image's range.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pdvision.devices import DeviceArray, device_of
from pdvision.progress import Progress, part_of
from pdvision.solvers.primal_dual.operators import transfer_function
from pdvision.solvers.restoration.conjugate_gradients import conjugate_gradients
from pdvision.solvers.restoration.deblurring import Blurred, leak
from pdvision.solvers.restoration.holes import Mask, grown
from pdvision.threads import THREADS

Denoise = Callable[[DeviceArray, float, Progress], DeviceArray]  # of (height, width, channels), at a noise level

_MIRRORED_AXES = [(), (0, 1), (0,), (1,)]
_LEAST_LEVEL = 0.005

_DEBLURRING_STEPS = 8
_FITTING_STEPS = 8  # of conjugate gradients, in each of those
_FIRST_DEBLURRING_LEVEL = 0.19
_LAST_LEVEL_PER_ROOT_OF_NOISE = 0.2
_TRUST_BASE, _TRUST_PER_LEAK = 0.125, 0.5  # How much the denoiser counts beside the data.
# Under faint noise the first fit converges too slowly at borders and holes, and rings, unless these lead up to it.
_FIRST_CLOSENESSES = 1e-2, 1e-3, 1e-4
_CLIPPING_ERROR = 0.4  # The noise level that a clipped pixel is taken to have.
_DARKEST_SHARE = 0.1  # Of the mean light. Darker pixels get no more weight under Poisson noise.

_BAND = 24  # rows
_MARGIN = 6  # pixels around a hole that the denoiser sees
_WINDOWS_PAY_BELOW = 0.8  # of the image's area
_FIRST_INPAINTING_LEVEL = 0.07
_MOMENTUM = 0.5
# A larger picture gets fewer steps, within these numbers.
_PIXELS_IN_ALL_STEPS = 3_000_000
_FEWEST_STEPS, _MOST_STEPS = 8, 20


def _denoised(image: DeviceArray, level: float, denoise: Denoise, step: int, progress: Progress) -> DeviceArray:
    """Denoise the image, mirrored differently at each step so that the network's own errors do not add up."""
    axes = _MIRRORED_AXES[step % len(_MIRRORED_AXES)]
    return np.flip(denoise(np.flip(image, axes), level, progress), axes)


class _DataStep:
    """Fits an image to a blurred frame. Images are (channels, height, width), padded to a size that suits the FFT."""

    def __init__(self, blurred: Blurred, clipped: DeviceArray, noise: float, progress: Progress) -> None:
        device = device_of(blurred.values)
        self._fft = device.fft
        self._poisson = blurred.poisson
        self._progress = progress
        self._unpadded_space = blurred.seen.shape
        self._space = tuple(fft.next_fast_len(side, real=True) for side in self._unpadded_space)
        self._padding = [(0, side - own) for side, own in zip(self._space, self._unpadded_space, strict=True)]
        centre = tuple(side // 2 for side in blurred.psf.shape)
        self._spectrum = transfer_function(device.upload(blurred.psf.astype(np.float32)), centre, self._space)
        self.data = self.padded(blurred.values.astype(np.float32))
        seen = np.pad(blurred.seen, self._padding)
        self._mean = float((self.data * seen).sum()) / max(len(self.data) * int(seen.sum()), 1)
        # Clipped pixels count as very noisy: fitted closely they ring, and left out a lamp would vanish.
        self._reliability = seen.astype(np.float32)
        self._reliability[blurred.window][clipped] *= min(noise / _CLIPPING_ERROR, 1) ** 2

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
        if self._poisson and self._mean > 0:  # The variance is the light itself.
            weights = weights * self._mean / np.maximum(self._blur(prior), self._mean * _DARKEST_SHARE)
        inverse_without_weights = 1 / (np.abs(self._spectrum) ** 2 + closeness)

        def normal_operator(image: DeviceArray) -> DeviceArray:
            return self._adjoint_blur(weights * self._blur(image)) + closeness * image

        def precondition(image: DeviceArray) -> DeviceArray:
            return self._filtered(image, inverse_without_weights)

        residual = self._adjoint_blur(weights * (self.data - self._blur(start))) + closeness * (prior - start)
        return conjugate_gradients(normal_operator, start, residual, _FITTING_STEPS, precondition)

    def without_negatives(self, image: DeviceArray) -> DeviceArray:
        """Clip an image at 0. That adds light around bright points, which a Richardson-Lucy step takes back."""
        clipped = np.maximum(image, 0)
        light = np.maximum(self._blur(clipped), np.float32(1e-6))
        added_share = (self._blur(clipped - image) / light).clip(0, 1)
        return clipped * (1 - self._adjoint_blur(added_share)).clip(0, 1)


def deblur_by_denoiser(
    blurred: Blurred, clipped: DeviceArray, noise: float, denoise: Denoise, progress: Progress
) -> DeviceArray:
    """Return the sharp frame, for values from 0 to 1.

    `noise` is its standard deviation; under Poisson noise, at the mean value. `clipped` marks the frame's highlights.
    """
    data_step = _DataStep(blurred, clipped, noise, progress)
    last_level = min(max(_LAST_LEVEL_PER_ROOT_OF_NOISE * noise**0.5, _LEAST_LEVEL), _FIRST_DEBLURRING_LEVEL)
    levels = np.geomspace(_FIRST_DEBLURRING_LEVEL, last_level, _DEBLURRING_STEPS).tolist()
    trust = _TRUST_BASE + _TRUST_PER_LEAK * leak(blurred.psf)
    prior = data_step.data
    sharp = data_step.data.copy()
    for step, level in enumerate(levels):
        progress(step / len(levels))
        closeness = trust * (noise / level) ** 2
        if step == 0:
            for leading in _FIRST_CLOSENESSES:
                if leading > closeness:
                    sharp = data_step.fitted(sharp, prior, leading)
        sharp = data_step.fitted(sharp, prior, closeness)
        clean = _denoised(data_step.unpadded(sharp), level, denoise, step, part_of(progress, step, len(levels)))
        prior = data_step.padded(clean)
        if blurred.poisson and prior.min() < 0:
            prior = data_step.without_negatives(prior)
    return data_step.unpadded(prior)[blurred.window]


def windows_on(holes: Mask) -> tuple[NDArray[np.intp], Mask]:
    """Return a small picture that shows each hole with its surroundings, and a mask with each hole pixel once.

    The picture holds indices into the flattened image. Bands of rows are cut to the columns that lie near holes, and
    laid side by side. Where that saves little, the picture is the whole image.
    """
    height, width = holes.shape
    near_holes = [grown(holes[top : top + _BAND].max(0), _MARGIN) for top in range(0, height, _BAND)]
    bands, columns = np.nonzero(near_holes)
    if len(columns) * (_BAND + 2 * _MARGIN) > _WINDOWS_PAY_BELOW * holes.size:
        return np.arange(holes.size).reshape(holes.shape), holes
    rows_in_band = np.arange(-_MARGIN, _BAND + _MARGIN)[:, None]
    rows = bands * _BAND + rows_in_band
    places = rows.clip(0, height - 1) * width + columns
    is_own_row = (rows_in_band >= 0) & (rows_in_band < _BAND) & (rows < height)
    return places, holes.ravel()[places] & is_own_row


def inpaint_by_denoiser(
    windows: DeviceArray,
    numbers: DeviceArray,
    own: DeviceArray,
    start: DeviceArray,
    noise: float,
    denoise: Denoise,
    progress: Progress,
) -> DeviceArray:
    """Return the values of the holes' pixels, as (pixels, channels) from 0 to 1 like `start`.

    `windows` and `own` are the values and the mask of the picture that `windows_on` gives. For each of its pixels,
    `numbers` has the row of `start` that it shows, or -1 if it is known.
    """
    holes = np.nonzero(numbers >= 0)
    own_places = np.nonzero(own)
    steps = min(max(_PIXELS_IN_ALL_STEPS // numbers.size, _FEWEST_STEPS), _MOST_STEPS)
    levels = np.hypot(np.geomspace(_FIRST_INPAINTING_LEVEL, _LEAST_LEVEL, steps), noise / 2).tolist()
    values = previous = start
    for step, level in enumerate(levels):
        extrapolated = values + _MOMENTUM * (values - previous)
        windows[holes] = extrapolated[numbers[holes]]
        clean = _denoised(windows, level, denoise, step, part_of(progress, step, steps))
        previous = values
        values = np.empty_like(previous)
        values[numbers[own_places]] = clean[own_places]
    return values
