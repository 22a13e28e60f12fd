"""Deconvolution. The unknown image reaches past the frame as far as the PSF does, so no border is assumed."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pdvision.devices import device_of, namespace_of
from pdvision.progress import Progress
from pdvision.solvers.primal_dual import (
    Array,
    Domain,
    Interval,
    Poisson,
    Problem,
    SquaredDistance,
    Term,
    Variable,
    convolution,
)
from pdvision.solvers.primal_dual.functions import lengths
from pdvision.solvers.primal_dual.operators import transfer_function
from pdvision.solvers.restoration.regularisers import Regulariser, regularising

_FINE_DETAIL = 0.25  # cycles per pixel
_LEAST_SPECTRUM_SIDE = 16
# The best weights on training photos, under Gaussian and motion blurs, follow (base + slope · leak) · noise ** power.
_WEIGHT_BASE, _WEIGHT_SLOPE, _NOISE_POWER = 0.55, 2.6, 1.5
_IMAGE_TRAVEL = 0.1
_REPAIRS = 3
_AT_LIMIT_WITHIN = 1e-6  # The iteration rounds a limit to float32.
_NO_LIMITS = Interval()
_MEDIAN_OF_ABSOLUTE_NORMAL = 0.6745


def leak(psf: NDArray[Any]) -> float:
    """Return the PSF's RMS gain on fine detail: 0 for a defocus, and 0.2 for a shake, which lets detail pass."""
    space = [max(side, _LEAST_SPECTRUM_SIDE) if side > 1 else 1 for side in psf.shape]
    along_axes = np.ix_(*(fft.fftfreq(side) for side in space))
    frequencies = np.sqrt(sum(np.square(along) for along in along_axes))
    gains = np.abs(fft.fftn(psf, space))[frequencies > _FINE_DETAIL]
    if not gains.size:
        return 1
    return min(math.sqrt(np.square(gains).mean()), 1)


def weight_for(noise: float, psf: NDArray[Any], channels: int) -> float:
    """Return the regulariser's weight that suits this noise and blur, for a photo of the range 1."""
    return (_WEIGHT_BASE + _WEIGHT_SLOPE * leak(psf)) * noise**_NOISE_POWER * math.sqrt(channels)


def noise_for(weight: float, psf: NDArray[Any], channels: int) -> float:
    """Return the noise for which `weight_for` gives this weight."""
    return (weight / weight_for(1, psf, channels)) ** (1 / _NOISE_POWER)


class Blurred:
    """A (*space, channels) frame within the larger grid that its light came from.

    `values` and `seen` cover that grid, and `window` is where the frame lies in it. The PSF is on the host.
    The sharp image must stay within `limits`. Under Poisson noise the lower one is 0.
    """

    def __init__(
        self, frame: Array, missing: Array | None, psf: NDArray[Any], poisson: bool, limits: Interval = _NO_LIMITS
    ) -> None:
        self.psf = psf
        self.poisson = poisson
        self.limits = Interval(0, limits.high) if poisson else limits
        space = frame.shape[:-1]
        margins = [(side - 1 - side // 2, side // 2) for side in psf.shape]
        self.window = tuple(slice(before, before + side) for (before, _), side in zip(margins, space, strict=True))
        xp = namespace_of(frame)
        self.values = xp.pad(frame, [*margins, (0, 0)], "edge")
        self.seen = xp.pad(xp.ones(space, bool) if missing is None else ~missing, margins)

    def on_grid(self, image: Array) -> Array:
        """Return the solver's image in the shape of `values`."""
        return np.moveaxis(image.reshape(-1, *self.seen.shape), 0, -1)

    def misfit(self, sharp: Array) -> float:
        """Return how far the blur of an image on the grid lies from the frame, as a robust standard deviation."""
        device = device_of(sharp)
        space = tuple(fft.next_fast_len(side, real=True) for side in self.seen.shape)
        centre = tuple(side // 2 for side in self.psf.shape)
        spectrum = transfer_function(device.upload(self.psf.astype(np.float32)), centre, space)
        channel = sharp.shape[-1] // 2  # One is enough, and green is the least noisy.
        again = device.fft.irfftn(spectrum * device.fft.rfftn(sharp[..., channel].astype(np.float32), space), space)
        errors = (again[tuple(map(slice, self.seen.shape))] - self.values[..., channel])[self.seen]
        return float(device.xp.median(abs(errors))) / _MEDIAN_OF_ABSOLUTE_NORMAL if errors.size else 0


def _potential(sources: Array, space: tuple[int, ...], spacing: tuple[float, ...]) -> Array:
    """Return the u for which ∇ᵀ∇u is `sources`, whose sum must be 0. The cosine transform diagonalises ∇ᵀ∇."""
    device = device_of(sources)
    xp = device.xp
    eigenvalues = xp.zeros(space)
    for axis, (side, distance) in enumerate(zip(space, spacing, strict=True)):
        along = xp.moveaxis(eigenvalues, axis, -1)
        along += xp.square(2 * xp.sin(np.pi / 2 * xp.arange(side) / side) / distance)
    eigenvalues[(0,) * len(space)] = math.inf  # The constant is free, and is taken to be 0.
    axes = tuple(range(2, 2 + len(space)))
    spectrum = device.fft.dctn(sources.reshape(1, -1, *space), axes=axes)
    return device.fft.idctn(spectrum / eigenvalues, axes=axes).reshape(sources.shape)


def _held_by_limits(gradient: Array, image: Array, limits: Interval) -> Array:
    """Return the energy's gradient where it presses the image against a limit, and 0 elsewhere."""
    on_floor = (gradient > 0) & np.isclose(image, limits.low, _AT_LIMIT_WITHIN, 0)
    on_ceiling = (gradient < 0) & np.isclose(image, limits.high, _AT_LIMIT_WITHIN, 0)
    return gradient * (on_floor | on_ceiling)


def deblurring_problem(blurred: Blurred, regulariser: Regulariser) -> Problem:
    """Return the problem of the sharp image whose blur fits the frame. Under TGV it has no bound."""
    domain = Domain(blurred.seen.shape)
    data = namespace_of(blurred.values).ascontiguousarray(domain.take(blurred.values)[None])
    seen = blurred.seen.reshape(1, -1)
    image = Variable(data, _IMAGE_TRAVEL, blurred.limits)
    variables, terms = regularising(regulariser, domain, image)
    blur = convolution(domain, blurred.psf)
    misfit_function = Poisson(data) if blurred.poisson else SquaredDistance(data)
    fit = Term(misfit_function, {0: blur}, seen, 2 * regulariser.weight)
    if regulariser.ratio is not None:
        return Problem(variables, [*terms, fit])

    differences = terms[0].operators[0]
    has_edge = terms[0].counts[:, None]

    def feasible(primal: list[Array], dual: list[Array], progress: Progress) -> list[Array]:
        """Return a dual whose Kᵀy is 0, except where it presses the image against a limit.

        The misfit's dual gives up its mean. TV's dual, the flow, takes up the rest of the error, and spreads it out.
        """
        flow, misfit = dual
        pull = blur.adjoint(misfit)
        allowed = _held_by_limits(pull + differences.adjoint(flow), primal[0], blurred.limits)
        mean = (pull - allowed).sum(2, keepdims=True) / seen.sum() * seen
        progress(0)
        pull -= blur.adjoint(mean) + allowed
        for _ in range(_REPAIRS):
            progress(0)
            flow = flow / np.maximum(lengths(flow) / regulariser.weight, 1)
            error = pull + differences.adjoint(flow)
            progress(0)
            flow -= differences(_potential(error, domain.space, regulariser.spacing)) * has_edge
        return [flow, misfit - mean]

    return Problem(variables, [*terms, fit], feasible)
