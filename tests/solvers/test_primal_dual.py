"""The general solver beside CVXPY, on energies that are written out here a pixel at a time."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from scipy.signal import convolve

import pdvision
from pdvision.solvers.primal_dual import Domain, convolution
from pdvision.solvers.restoration.holes import _curvature
from pdvision.solvers.restoration.regularisers import gradient, symmetrised_gradient


def operators(random):
    for space in ((7, 9), (4, 5, 6), (1, 8)):
        some = np.flatnonzero(random.random(space) < 0.7)
        for domain, make in itertools.product(
            (Domain(space), Domain(space, some)), (gradient, symmetrised_gradient, _curvature)
        ):
            yield domain, make(domain, tuple(random.uniform(1, 2, len(space))))
    for kernel in (random.normal(size=(3, 4)), np.outer([1, 2, 1], [0.1, 0.05, 0.1]), random.random((13, 14))):
        yield Domain((15, 17)), convolution(Domain((15, 17)), kernel)


def test_every_operator_has_its_adjoint_and_keeps_its_norm(random):
    for domain, operator in operators(random):
        x, y = (random.normal(size=(side.components, 2, domain.size)) for side in (operator.adjoint, operator))
        assert np.vdot(operator(x), y) == pytest.approx(np.vdot(x, operator.adjoint(y)), rel=1e-10)
        for _ in range(30):
            x = operator.adjoint(operator(x / np.linalg.norm(x)))
        assert np.linalg.norm(x) <= operator.norm * operator.adjoint.norm * (1 + 1e-9)


@pytest.mark.parametrize("shape", [(3, 5), (13, 15), (3, 1, 5)])
@pytest.mark.parametrize("separable", [False, True])
def test_convolution_is_scipys(shape, separable, random):
    kernel = np.prod(np.meshgrid(*map(random.random, shape), indexing="ij"), 0) if separable else random.random(shape)
    kernel, image = kernel / kernel.sum(), random.random(np.add(shape, 4))
    ours = convolution(Domain(image.shape), kernel)(image.reshape(1, 1, -1)).reshape(image.shape)
    assert np.allclose(ours[tuple(slice(side // 2, side // 2 + 5) for side in shape)], convolve(image, kernel, "valid"))


def regulariser(x, space, ratio=None, spacing=(1, 1, 1), known=None):
    """Of (pixels, channels). Differences that would leave the image, or touch an unknown pixel, are left out."""
    index, axes = np.arange(np.prod(space)).reshape(space), range(len(space))
    slopes, total = [cp.Variable(x.shape) for _ in axes], 0

    def ahead(pixel, axis):
        return tuple(at + (other == axis) for other, at in enumerate(pixel))

    def has_edge(pixel, axis):
        ends = pixel, ahead(pixel, axis)
        return all(np.less(ends[1], space)) and (known is None or all(known[end] for end in ends))

    def step(values, pixel, axis):
        return (values[index[ahead(pixel, axis)]] - values[index[pixel]]) / spacing[axis]

    for pixel in np.ndindex(space):
        first = [step(x, pixel, a) - bool(ratio) * slopes[a][index[pixel]] for a in axes if has_edge(pixel, a)]
        second = [
            ratio * (step(slopes[a], pixel, b) + step(slopes[b], pixel, a)) / 2
            for a, b in itertools.product(axes, axes)
            if ratio and all(has_edge(pixel, c) and has_edge(ahead(pixel, d), c) for c, d in ((a, b), (b, a)))
        ]
        total += sum(cp.norm(cp.hstack(parts)) for parts in (first, second) if parts)
    return total


def check(result, energy, constraints=(), bounded=True):
    optimum, report = cp.Problem(cp.Minimize(energy), constraints).solve(cp.CLARABEL), result.report
    assert report.energy == pytest.approx(optimum, rel=2e-4)
    if bounded:
        assert report.converged
        assert optimum - 2e-4 * abs(optimum) < report.lower_bound <= optimum + 1e-7 * abs(optimum)
    else:
        assert (report.lower_bound, report.converged) == (None, None)


@pytest.mark.parametrize(
    ("shape", "spacing", "holes"),
    [
        *(((6, 7, 1), None, 0), ((5, 5, 3), (2, 0.5), 0.15), ((3, 4, 4, 1), (3, 1, 1), 0)),
        *(((5, 16, 1), (0.5, 1), 0), ((4, 9, 3), (2, 0.5), 0.15), ((2, 17, 1), None, 0)),  # For the image kernels.
    ],
)
def test_tgv_reaches_the_optimum(shape, spacing, holes, random):
    image, known = 5 * random.random(shape), random.random(shape[:-1]) >= holes
    options = {
        "weight": 0.4,
        "ratio": 0.7,
        "spacing": spacing,
        "volume": len(shape) > 3,
        "tolerance": 5e-5,
        "max_iterations": 50_000,
    }
    result, x = pdvision.tgv(np.where(known[..., None], image, np.nan), **options), cp.Variable((known.size, shape[-1]))
    smoothness = regulariser(x, shape[:-1], 0.7, spacing or (1, 1), known)
    check(result, cp.sum_squares(x - image.reshape(x.shape)) / 2 + 0.4 * smoothness)
    assert np.sqrt(np.mean((result.image - x.value.reshape(shape))[known] ** 2)) <= result.report.error_bound
    assert np.isnan(result.image[~known]).all()


@pytest.mark.parametrize(("kind", "shape"), [("tv", (9, 12, 2)), ("tgv", (6, 7, 1))])
def test_inpainting_reaches_the_optimum(kind, shape, random):
    image, mask = 3 * random.random(shape), np.zeros(shape[:2], bool)
    mask[:3, 2:5], mask[4, 0] = True, True
    result, x = pdvision.inpaint(image, mask, regulariser=kind, tolerance=1e-5), cp.Variable((mask.size, shape[2]))
    fixed = [x[~mask.ravel()] == image[~mask]]
    check(result, regulariser(x, mask.shape, 2 * (kind == "tgv")), fixed, kind == "tv")


@pytest.mark.parametrize(("kind", "noise"), [("tv", "gaussian"), ("tv", "poisson"), ("tgv", "gaussian")])
def test_deblurring_reaches_the_optimum(kind, noise, random):
    counts, psf = random.poisson(9 * (np.arange(6) > 2), (5, 6)).astype(float), random.random((3, 3))
    result = pdvision.deblur(
        counts, 7 * psf, weight=0.1, noise=noise, regulariser=kind, tolerance=1e-5, max_iterations=30_000
    )
    blur = np.stack([convolve(unit.reshape(7, 8), psf / psf.sum(), "valid").ravel() for unit in np.eye(56)], 1)
    x, lit = cp.Variable((56, 1), nonneg=True), counts.ravel() > 0
    seen = blur @ x[:, 0]
    fit = (
        cp.sum(seen) - counts.ravel()[lit] @ cp.log(seen[lit])
        if noise == "poisson"
        else cp.sum_squares(seen - counts.ravel()) / 2
    )
    check(result, fit + 0.1 * regulariser(x, (7, 8), 2 * (kind == "tgv")), bounded=kind == "tv")
    assert np.abs(result.image - x.value.reshape(7, 8)[1:-1, 1:-1]).mean() < 0.05


@pytest.mark.parametrize("dtype", [np.uint8, float])
def test_deblurring_has_the_limits_of_its_type_and_none_for_signed_floats(dtype, random):
    values, psf = random.integers(0, 60, (5, 6)) + 190 * (np.arange(6) > 2), random.random((3, 3))
    data = values / 255 - (0.2 if dtype is float else 0)
    result = pdvision.deblur(data if dtype is float else dtype(values), psf, weight=0.003, tolerance=1e-5)
    blur = np.stack([convolve(unit.reshape(7, 8), psf / psf.sum(), "valid").ravel() for unit in np.eye(56)], 1)
    x = cp.Variable((56, 1))
    energy = cp.sum_squares(blur @ x[:, 0] - data.ravel()) / 2 + 0.003 * regulariser(x, (7, 8), 0)
    check(result, energy, [] if dtype is float else [x >= 0, x <= 1])
    assert np.ptp(x.value) > 0.999


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (pdvision.tgv, {}),
        (pdvision.inpaint, {"mask": np.eye(14) + np.eye(14, k=1)}),
        (pdvision.deblur, {"blur": 1, "weight": 0.01}),
        (pdvision.deblur, {"blur": 1, "weight": 0.01, "noise": "poisson"}),
    ],
)
def test_an_early_stop_has_a_true_bound_and_claims_no_proof(function, options, random):
    image = random.random((14, 14))
    best = function(image, tolerance=1e-5, **options).report.energy
    for count in (1, 4, 12):
        report = function(image, max_iterations=count, tolerance=1e-5, **options).report
        assert report.lower_bound <= best <= report.energy
        assert (report.converged, report.iterations) == (False, count)
        assert "max_iterations" in report.warnings[-1]
