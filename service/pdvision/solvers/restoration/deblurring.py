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
from pdvision.solvers.restoration.regularisers import Regulariser, regularising

_FINE_DETAIL = 0.25  # cycles per pixel
_LEAST_SPECTRUM_SIDE = 16
# The best weights on training photos, under Gaussian and motion blurs, follow (base + slope · leak) · noise ** power.
_WEIGHT_BASE, _WEIGHT_SLOPE, _NOISE_POWER = 0.55, 2.6, 1.5
_IMAGE_TRAVEL = 0.1
_REPAIRS = 3
_DARK_BELOW = 1e-9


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
    """

    def __init__(self, frame: Array, missing: Array | None, psf: NDArray[Any], poisson: bool) -> None:
        self.psf = psf
        self.poisson = poisson
        space = frame.shape[:-1]
        margins = [(side - 1 - side // 2, side // 2) for side in psf.shape]
        self.window = tuple(slice(before, before + side) for (before, _), side in zip(margins, space, strict=True))
        xp = namespace_of(frame)
        self.values = xp.pad(frame, [*margins, (0, 0)], "edge")
        self.seen = xp.pad(xp.ones(space, bool) if missing is None else ~missing, margins)

    def framed(self, image: Array) -> Array:
        """Return the frame's part of the solver's image, as (*space, channels)."""
        return np.moveaxis(image.reshape(-1, *self.seen.shape), 0, -1)[self.window]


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


def deblurring_problem(blurred: Blurred, regulariser: Regulariser) -> Problem:
    """Return the problem of the sharp image whose blur fits the frame. Under TGV it has no bound."""
    domain = Domain(blurred.seen.shape)
    data = namespace_of(blurred.values).ascontiguousarray(domain.take(blurred.values)[None])
    seen = blurred.seen.reshape(1, -1)
    image = Variable(data, _IMAGE_TRAVEL, Interval(0) if blurred.poisson else Interval())
    variables, terms = regularising(regulariser, domain, image)
    blur = convolution(domain, blurred.psf)
    misfit_function = Poisson(data) if blurred.poisson else SquaredDistance(data)
    fit = Term(misfit_function, {0: blur}, seen, 2 * regulariser.weight)
    if regulariser.ratio is not None:
        return Problem(variables, [*terms, fit])

    differences = terms[0].operators[0]
    has_edge = terms[0].counts[:, None]

    def feasible(primal: list[Array], dual: list[Array], progress: Progress) -> list[Array]:
        """Return a dual whose Kᵀy is 0 or, where the image rests on its floor of 0, positive.

        The misfit's dual gives up its mean. TV's dual, the flow, takes up the rest of the error, and spreads it out.
        """
        flow, misfit = dual
        pull = blur.adjoint(misfit)
        allowed: Array | float = 0
        if blurred.poisson:
            allowed = np.maximum(pull + differences.adjoint(flow), 0) * (primal[0] <= _DARK_BELOW)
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
