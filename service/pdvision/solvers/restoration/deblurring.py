"""Deconvolution. The unknown image reaches past the frame as far as the PSF does, so no border is assumed."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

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

_REPAIRS = 3


def leak(psf: NDArray[Any]) -> float:
    """The RMS gain beyond a quarter cycle a pixel: 0 for a defocus, and 0.2 for a shake, which lets detail pass."""
    space = [max(side, 16) if side > 1 else 1 for side in psf.shape]
    frequencies = np.sqrt(sum(map(np.square, np.ix_(*map(fft.fftfreq, space)))))
    gains = np.abs(fft.fftn(psf, space))[frequencies > 0.25]
    return min(math.sqrt(np.square(gains).mean()), 1) if gains.size else 1


def weight_for(noise: float, psf: NDArray[Any], channels: int) -> float:
    """For a photo of the range 1. It is about the best on training photos, under Gaussian and motion blurs."""
    return (0.55 + 2.6 * leak(psf)) * noise**1.5 * math.sqrt(channels)


def noise_for(weight: float, psf: NDArray[Any], channels: int) -> float:
    return (weight / weight_for(1, psf, channels)) ** (1 / 1.5)


class Blurred:
    """A (*space, channels) frame within the larger grid that its light came from."""

    def __init__(
        self, frame: NDArray[Any], missing: NDArray[np.bool_] | None, psf: NDArray[Any], poisson: bool
    ) -> None:
        margins = [(side - 1 - side // 2, side // 2) for side in psf.shape]
        self.psf, self.poisson = psf, poisson
        self.window = tuple(
            slice(before, before + side) for (before, _), side in zip(margins, frame.shape, strict=False)
        )
        self.values = np.pad(frame, [*margins, (0, 0)], "edge")
        self.seen = np.pad(np.ones(frame.shape[:-1], bool) if missing is None else ~missing, margins)

    def framed(self, image: Array) -> Array:
        """From the solver's layout."""
        return np.moveaxis(image.reshape(-1, *self.seen.shape), 0, -1)[self.window]


def _potential(sources: Array, space: tuple[int, ...], spacing: tuple[float, ...]) -> Array:
    """The u for which ∇ᵀ∇u is `sources`, whose sum must be 0."""
    axes = range(2, 2 + len(space))
    waves = np.ix_(*(np.sin(np.pi / 2 * np.arange(side) / side) for side in space))
    eigenvalues = np.asarray(sum(np.square(2 * wave / distance) for wave, distance in zip(waves, spacing, strict=True)))
    eigenvalues.flat[0] = math.inf
    return fft.idctn(fft.dctn(sources.reshape(1, -1, *space), axes=axes) / eigenvalues, axes=axes).reshape(
        sources.shape
    )


def deblurring_problem(blurred: Blurred, regulariser: Regulariser) -> Problem:
    domain = Domain(blurred.seen.shape)
    data, seen = np.ascontiguousarray(domain.take(blurred.values)[None]), blurred.seen.reshape(1, -1)
    image = Variable(data, 0.1, Interval(0) if blurred.poisson else Interval())
    variables, terms = regularising(regulariser, domain, image)
    blur, steps, edges = convolution(domain, blurred.psf), terms[0].operators[0], terms[0].counts[:, None]
    fit = Term(Poisson(data) if blurred.poisson else SquaredDistance(data), {0: blur}, seen, 2 * regulariser.weight)

    def feasible(primal: list[Array], dual: list[Array]) -> list[Array]:
        """The flow takes up what keeps Kᵀy from being 0, or positive where x rests on 0, and so spreads it out."""
        flow, misfit = dual
        pull = blur.adjoint(misfit)
        resting = np.maximum(pull + steps.adjoint(flow), 0) * (primal[0] <= 1e-9) if blurred.poisson else 0
        shift = (pull - resting).sum(2, keepdims=True) / seen.sum() * seen
        pull -= blur.adjoint(shift) + resting
        for _ in range(_REPAIRS):
            flow = flow / np.maximum(lengths(flow) / regulariser.weight, 1)
            flow -= steps(_potential(pull + steps.adjoint(flow), domain.space, regulariser.spacing)) * edges
        return [flow, misfit - shift]

    return Problem(variables, [*terms, fit], feasible if regulariser.ratio is None else None)
