"""A denoiser in the regulariser's place: it takes turns with the data, at a falling noise level (Zhang et al. 2021)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pdvision.arrays import Floats
from pdvision.progress import Progress, part_of
from pdvision.solvers.primal_dual.operators import transfer_function
from pdvision.solvers.restoration.deblurring import Blurred, leak
from pdvision.solvers.restoration.holes import Mask, conjugate_gradients, grown
from pdvision.threads import THREADS

Denoise = Callable[[Floats, float, Progress], Floats]  # of (height, width, channels), at a noise level

# Chosen on training photos. Noise levels are shares of the image's range.
_BAND, _MARGIN = 24, 6
_DEBLURRING_STEPS, _FITTING_STEPS, _FIRST_DEBLURRING_LEVEL = 8, 8, 0.19
# Under faint noise the first fit converges too slowly at borders and holes, and rings, unless these lead up to it.
_FIRST_CLOSENESSES = 1e-2, 1e-3, 1e-4
_CLIPPING_ERROR = 0.4
_INPAINTING_LEVELS, _MOMENTUM = (0.07, 0.005), 0.5
_FEWEST_STEPS, _MOST_STEPS, _PIXELS_IN_ALL = 8, 20, 3_000_000


def _denoised(image: Floats, level: float, denoise: Denoise, step: int, progress: Progress) -> Floats:
    """Mirrored differently at each step, so that the network's own errors do not add up."""
    mirrored = [(), (0, 1), (0,), (1,)][step % 4]
    return np.flip(denoise(np.flip(image, mirrored), level, progress), mirrored)


def deblur_by_denoiser(blurred: Blurred, clipped: Mask, noise: float, denoise: Denoise, progress: Progress) -> Floats:
    """For values from 0 to 1. `noise` is its standard deviation; under Poisson noise, at the mean value.

    The frame's `clipped` pixels count as very noisy: fitted closely they ring, and left out a lamp would vanish.
    """
    space, psf = [fft.next_fast_len(side, real=True) for side in blurred.seen.shape], blurred.psf.astype(np.float32)
    padding = [(0, side - own) for side, own in zip(space, blurred.seen.shape, strict=True)]
    data = np.pad(np.moveaxis(blurred.values, 2, 0).astype(np.float32), [(0, 0), *padding], "edge")
    seen, spectrum = (
        np.pad(blurred.seen, padding),
        transfer_function(psf, tuple(side // 2 for side in psf.shape), space),
    )
    used, mean = (
        (slice(None), *map(slice, blurred.seen.shape)),
        np.float32(data.sum(where=seen) / max(len(data) * seen.sum(), 1)),
    )

    reliability = seen.astype(np.float32)
    reliability[blurred.window][clipped] *= min(noise / _CLIPPING_ERROR, 1) ** 2

    def filtered(values: Floats, factors: NDArray[Any]) -> Floats:
        return fft.irfft2(fft.rfft2(values, workers=THREADS) * factors, space, workers=THREADS)

    def fitted(start: Floats, prior: Floats, closeness: float) -> Floats:
        """Minimises the misfit plus `closeness` times the squared distance from the prior."""
        weights = reliability
        if blurred.poisson and mean > 0:  # By the inverse of the variance.
            weights = weights * mean / np.maximum(filtered(prior, spectrum), mean / 10)
        inverse = 1 / (np.abs(spectrum) ** 2 + closeness)

        def apply(values: Floats) -> Floats:
            progress(0)
            return filtered(weights * filtered(values, spectrum), spectrum.conj()) + closeness * values

        residual = filtered(weights * (data - filtered(start, spectrum)), spectrum.conj()) + closeness * (prior - start)
        return conjugate_gradients(apply, start, residual, _FITTING_STEPS, lambda values: filtered(values, inverse))

    def without_negatives(values: Floats) -> Floats:
        """Clipping alone would add light around bright points. A Richardson-Lucy step takes that back."""
        kept = np.maximum(values, 0)
        light, added = filtered(kept, spectrum), filtered(kept - values, spectrum)
        excess = (added / np.maximum(light, np.float32(1e-6))).clip(0, 1)
        return kept * (1 - filtered(excess, spectrum.conj())).clip(0, 1)

    last, trust = float(np.clip(noise**0.5 / 5, 0.005, _FIRST_DEBLURRING_LEVEL)), 0.125 + 0.5 * leak(blurred.psf)
    image, sharp = data.copy(), data.copy()
    for step, level in enumerate(np.geomspace(_FIRST_DEBLURRING_LEVEL, last, _DEBLURRING_STEPS).tolist()):
        progress(step / _DEBLURRING_STEPS)
        closeness = trust * (noise / level) ** 2
        for each in [*(value for value in _FIRST_CLOSENESSES if not step and value > closeness), closeness]:
            sharp = fitted(sharp, image, each)
        clean = _denoised(
            np.moveaxis(sharp[used], 0, 2), level, denoise, step, part_of(progress, step, _DEBLURRING_STEPS)
        )
        image = np.pad(np.moveaxis(clean, 2, 0), [(0, 0), *padding], "edge")
        if blurred.poisson and image.min() < 0:
            image = without_negatives(image)
    return np.moveaxis(image, 0, 2)[blurred.window]


def windows_on(holes: Mask) -> tuple[NDArray[np.intp], Mask]:
    """A picture of places in the flattened image, which shows each hole with its surroundings, and where it does so.

    Bands of rows are cut to the runs of columns that have holes, and laid side by side, unless that saves nothing.
    """
    height, width = holes.shape
    runs = []
    for top in range(0, height, _BAND):
        columns = np.flatnonzero(grown(holes[top : top + _BAND].max(0), _MARGIN))
        runs += [(top, columns)] * bool(len(columns))
    if sum(len(columns) for _, columns in runs) * (_BAND + 2 * _MARGIN) > 0.8 * holes.size:
        return np.arange(holes.size).reshape(holes.shape), holes
    rows = np.arange(-_MARGIN, _BAND + _MARGIN)[:, None]
    tops = np.concatenate([np.full(len(columns), top) for top, columns in runs])
    places = (tops + rows).clip(0, height - 1) * width + np.concatenate([columns for _, columns in runs])
    return places, holes.ravel()[places] & (rows >= 0) & (rows < _BAND) & (tops + rows < height)


def inpaint_by_denoiser(
    windows: Floats,
    numbers: NDArray[np.intp],
    own: Mask,
    start: Floats,
    noise: float,
    denoise: Denoise,
    progress: Progress,
) -> Floats:
    """The holes' values (pixels, channels), from 0 to 1. `numbers` tells which each pixel of the windows is, or -1."""
    values, before, shown = start, start, numbers >= 0
    steps = min(max(_PIXELS_IN_ALL // numbers.size, _FEWEST_STEPS), _MOST_STEPS)
    for step, level in enumerate(np.hypot(np.geomspace(*_INPAINTING_LEVELS, steps), noise / 2).tolist()):
        windows[shown] = (values + _MOMENTUM * (values - before))[numbers[shown]]
        before, values = values, np.empty_like(values)
        values[numbers[own]] = _denoised(windows, level, denoise, step, part_of(progress, step, steps))[own]
    return values
