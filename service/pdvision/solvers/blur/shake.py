"""Estimates camera shake as a free kernel, coarse to fine.

At each size, variational Bayes on the gradients (Wipf and Zhang 2014) finds the kernel's rough course, also in textured
scenes. The sharp edges that an L0 prior keeps (Xu, Zheng and Jia 2013) then narrow it. The constants were chosen on
simulated shakes.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from pdvision.arrays import Floats
from pdvision.progress import Progress
from pdvision.solvers.blur.kernels import Kernel, centroid, gaussian
from pdvision.solvers.primal_dual.operators import transfer_function
from pdvision.solvers.restoration.conjugate_gradients import conjugate_gradients

Spectrum = NDArray[np.complex64]
Shape = tuple[int, ...]

_LEVEL_RATIO = math.sqrt(2)
_COARSEST_SIDE = 5
_FIRST_WIDTH = 0.7  # pixels
_CONTRAST = 0.2  # The image is scaled to this standard deviation.

_BAYES_ROUNDS = (0, 8, 13, 20, 25)  # From the finest level on. The last number serves all further ones.
_BAYES_NOISE = (1, 0.3)  # Its first and its last variance, as shares of the gradients'.
_FIRST_STEPS, _LATER_STEPS = 9, 3  # of conjugate gradients in a round
_VARIANCE_WINDOW = 5  # pixels

_EDGE_ROUNDS = (10, 5)
_EDGE_PRICES = (1.5e-3, 7e-4)  # The first and the last, for a pixel that has a gradient.
_COUPLING_GROWTH, _LAST_COUPLING = 2.5, 30
_EDGE_RIDGE = 2

_KERNEL_STEPS = 20
_FAINT_VALUE = 0.045  # of the kernel's peak
_FAINT_PART = 0.03  # of its light


def spectrum_of(kernel: Kernel, shape: Shape) -> Spectrum:
    """Return the spectrum of a plane's circular convolution with the kernel."""
    return transfer_function(kernel.astype(np.float32), tuple(side // 2 for side in kernel.shape), shape)


def laplacian_gains(shape: Shape) -> Floats:
    """Return the power that the two forward differences together pass at each frequency."""
    down, across = np.ix_(fft.fftfreq(shape[0]), fft.rfftfreq(shape[1]))
    return (4 * np.sin(np.pi * down) ** 2 + 4 * np.sin(np.pi * across) ** 2).astype(np.float32)


def _gradients(image: Floats) -> Floats:
    return np.stack([np.roll(image, -1, axis) - image for axis in (0, 1)])


def _padded_shape(image: Floats, margin: int) -> Shape:
    return tuple(fft.next_fast_len(side + margin, real=True) for side in image.shape)


def _fitted(kernel: Kernel, sharp: Spectrum, blurred: Spectrum, shape: Shape, ridge: float) -> Kernel:
    """Return the kernel moved towards the non-negative one that best blurs `sharp` gradients into `blurred` ones."""

    def near_origin(spectrum: NDArray[np.inexact], reach: int) -> Floats:
        return np.roll(fft.irfft2(spectrum, shape), (reach, reach), (0, 1))[: 2 * reach + 1, : 2 * reach + 1]

    side = len(kernel)
    target = near_origin((sharp.conj() * blurred).sum(0), side // 2)
    autocorrelation = near_origin(np.square(np.abs(sharp)).sum(0), side - 1)
    small = _padded_shape(autocorrelation, 0)
    gains = spectrum_of(autocorrelation.astype(float), small).real + np.float32(ridge)
    step = 1 / np.abs(gains).max()
    current = ahead = kernel.astype(np.float32)
    for number in range(_KERNEL_STEPS):  # Projected gradient descent with momentum.
        gradient = fft.irfft2(fft.rfft2(ahead, small) * gains, small)[:side, :side] - target
        following = np.maximum(ahead - step * gradient, 0)
        ahead = following + number / (number + 3) * (following - current)
        current = following
    return current.astype(float) / current.sum() if current.any() else kernel


def _without_specks(kernel: Kernel) -> Kernel:
    kernel = kernel * (kernel > _FAINT_VALUE * kernel.max())
    parts, count = ndimage.label(kernel, np.ones((3, 3)))
    light = np.bincount(parts.ravel(), kernel.ravel(), count + 1)
    kernel = kernel * (light >= min(_FAINT_PART * kernel.sum(), light.max()))[parts]
    return kernel / kernel.sum()


def _enlarged(kernel: Kernel, factor: float, side: int) -> Kernel:
    """Return the kernel at a finer level, with its centroid in the centre."""
    places = (np.indices((side, side)) - side // 2) / factor + (len(kernel) // 2 + centroid(kernel))[:, None, None]
    enlarged = ndimage.map_coordinates(kernel, places, order=1, mode="grid-constant")
    enlarged[side // 2, side // 2] += 1e-9  # The samples may all fall between the specks of a poor estimate.
    return enlarged / enlarged.sum()


def _likeliest_gradients(
    start: Floats, blurred: Spectrum, blur: Spectrum, penalties: Floats, diagonal: Floats, steps: int
) -> Floats:
    """Move `start` towards the gradients that minimise the misfit plus their squares times `penalties`."""
    shape = start.shape[1:]
    power = np.square(np.abs(blur))

    def normal_operator(gradients: Floats) -> Floats:
        return fft.irfft2(power * fft.rfft2(gradients), shape) + penalties * gradients

    residual = fft.irfft2(blur.conj() * blurred - power * fft.rfft2(start), shape) - penalties * start
    return conjugate_gradients(normal_operator, start, residual, steps, lambda values: values / diagonal)


def _by_bayes(image: Floats, kernel: Kernel, rounds: int, progress: Progress) -> Kernel:
    """Return a better kernel. Each gradient has a variance of its own, and counts only as far as it is certain."""
    seen = np.s_[:, : image.shape[0] - 1, : image.shape[1] - 1]
    observed = _gradients(image)[seen]
    power = float(np.square(observed).mean())
    shape = _padded_shape(image, len(kernel) // 2)
    blurred = np.zeros((2, *shape), np.float32)
    blurred[seen] = observed
    sharp = np.zeros_like(blurred)
    variances = ndimage.uniform_filter(np.square(blurred).sum(0), _VARIANCE_WINDOW) + power
    blur = spectrum_of(kernel, shape)
    for number, noise in enumerate((power * np.geomspace(*_BAYES_NOISE, rounds)).tolist()):
        progress(0)
        blurred_spectrum = fft.rfft2(blurred)
        penalties = noise / variances
        diagonal = float(np.square(kernel).sum()) + penalties
        steps = _LATER_STEPS if number else _FIRST_STEPS
        sharp = _likeliest_gradients(sharp, blurred_spectrum, blur, penalties, diagonal, steps)
        uncertainties = noise / diagonal
        variances = np.square(sharp).mean(0) + uncertainties
        sharp_spectrum = fft.rfft2(sharp)
        kernel = _fitted(kernel, sharp_spectrum, blurred_spectrum, shape, 2 * float(uncertainties.sum()))
        blur = spectrum_of(kernel, shape)
        blurred = fft.irfft2(blur * sharp_spectrum, shape)  # Beyond the frame, the estimate stands in for the data.
        blurred[seen] = observed
    return _without_specks(kernel)


def _wrapped(image: Floats, shape: Shape) -> Floats:
    """Return the image in a larger one, in which each border fades into the opposite one."""
    for axis, side in enumerate(shape):
        ramp = np.expand_dims(np.linspace(0, 1, side - image.shape[axis], dtype=np.float32), 1 - axis)
        fade = image.take([-1], axis) * (1 - ramp) + image.take([0], axis) * ramp
        image = np.concatenate([image, fade], axis)
    return image


def _cartoon(blurred: Floats, kernel: Kernel, price: float) -> Floats:
    """Return the image that minimises the misfit plus `price` for each pixel that has a gradient."""
    blur = spectrum_of(kernel, blurred.shape)
    data = blur.conj() * fft.rfft2(blurred)
    blur_gains = np.square(np.abs(blur))
    edge_gains = laplacian_gains(blurred.shape)
    image = blurred
    coupling = 2 * price
    while coupling < _LAST_COUPLING:
        edges = _gradients(image)
        edges *= np.square(edges).sum(0) > price / coupling
        pull = sum(np.roll(along, 1, axis) - along for axis, along in enumerate(edges))
        image = fft.irfft2((data + coupling * fft.rfft2(pull)) / (blur_gains + coupling * edge_gains), blurred.shape)
        coupling *= _COUPLING_GROWTH
    return image


def _by_edges(image: Floats, kernel: Kernel, rounds: int, progress: Progress) -> Kernel:
    """Return a better kernel: the one that blurs a cartoon of the image into the image."""
    shape = _padded_shape(image, len(kernel))
    blurred = _wrapped(image, shape)
    blurred_spectrum = fft.rfft2(_gradients(blurred))
    for price in np.geomspace(*_EDGE_PRICES, rounds).tolist():
        progress(0)
        edges = _gradients(_cartoon(blurred, kernel, price))[:, : image.shape[0] - 1, : image.shape[1] - 1]
        kernel = _without_specks(_fitted(kernel, fft.rfft2(edges, shape), blurred_spectrum, shape, _EDGE_RIDGE))
    return kernel


def estimate_shake(image: Floats, side: int, progress: Progress) -> Kernel:
    """Return the kernel of an odd `side` that has blurred a grey image several times its size."""
    image = (image - image.mean()) * np.float32(_CONTRAST / image.std())
    kernel = gaussian((_FIRST_WIDTH / _LEVEL_RATIO,) * 2)
    for level in range(math.ceil(math.log(side / _COARSEST_SIDE, _LEVEL_RATIO)), -1, -1):
        scale = _LEVEL_RATIO**-level
        reduced = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        kernel = _enlarged(kernel, _LEVEL_RATIO, max(int(side * scale) | 1, _COARSEST_SIDE))
        for improve, schedule in ((_by_bayes, _BAYES_ROUNDS), (_by_edges, _EDGE_ROUNDS)):
            rounds = schedule[min(level, len(schedule) - 1)]
            if rounds:
                kernel = improve(reduced, kernel, rounds, progress)
    return kernel
