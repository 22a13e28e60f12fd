"""The TV solvers against generic solvers, scikit-image and closed forms."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog, lsq_linear, minimize
from skimage.restoration import denoise_tv_chambolle

import pdvision
from pdvision import threads
from pdvision.solvers import tv, wavefronts
from pdvision.solvers.tv.cpu import lines
from pdvision.solvers.tv.cpu.staging import StagedGrid
from support import neighbours

SPACES = [(7, 9), (1, 40), (35, 1), (2, 2), (3, 37), (3, 4, 5), (1, 5, 6), (5, 1, 4), (6, 3, 1)]


def differences(space, edges):
    """The gradient as a matrix, and each row's weight."""
    axes, first, second = neighbours(space)
    identity = np.eye(np.prod(space))
    return identity[second] - identity[first], edges.reshape(len(space), -1)[axes, first]


def exact_rof(f, edges):
    """The dual is a least-squares problem in a box."""
    gradient, weights = differences(f.shape, edges)
    gradient, weights = gradient[weights > 0], weights[weights > 0]
    dual = lsq_linear(gradient.T, f.ravel(), (-weights, weights), method="bvls", tol=1e-14).x
    return f - (gradient.T @ dual).reshape(f.shape)


def energy(x, f, edges, l1=False, isotropic=False):
    """Of (*space, channels) arrays."""
    steps = np.stack(
        [along[..., None] * np.diff(x, 1, axis, append=np.take(x, [-1], axis)) for axis, along in enumerate(edges)]
    )
    variation = np.sqrt(np.square(steps).sum((0, -1))).sum() if isotropic else np.abs(steps).sum()
    return variation + (np.abs(x - f).sum() if l1 else np.square(x - f).sum() / 2)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("weight", [0.05, 0.6])
@pytest.mark.usefixtures("device")
def test_wrof_is_within_its_bounds_of_the_exact_minimiser(space, weight, random):
    f = random.random(space)
    edges = random.random((len(space), *space)) * (random.random((len(space), *space)) > 0.1)
    exact = exact_rof(f, weight * edges)
    optimum = energy(exact[..., None], f[..., None], weight * edges)
    for stop in ({"max_iterations": 1}, {"max_iterations": 9}, {}, {"tolerance": 1e-6}):
        result = pdvision.wrof(f, edges, weight=weight, volume=len(space) == 3, **stop)
        report = result.report
        assert np.sqrt(np.mean((result.image - exact) ** 2)) <= report.error_bound + 1e-9
        assert report.lower_bound <= optimum + 1e-10
        assert report.energy == pytest.approx(energy(result.image[..., None], f[..., None], weight * edges), 1e-5)
    assert report.converged
    assert report.error_bound <= 1e-6


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("weight", [0.4, 1.3])
@pytest.mark.usefixtures("device")
def test_tv_l1_brackets_the_optimum_of_a_linear_program(space, weight, random):
    f = random.random(space)
    gradient, weights = differences(space, np.full((len(space), *space), weight))
    terms = np.vstack([np.eye(f.size), gradient])
    slack = np.eye(len(terms))
    optimum = linprog(
        np.concatenate([np.zeros(f.size), *[np.ones(f.size), weights] * 2]),
        A_eq=np.hstack([terms, slack, -slack]),
        b_eq=np.r_[f.ravel(), np.zeros(len(gradient))],
        bounds=(0, None),
    ).fun
    for stop in ({"max_iterations": 3}, {"tolerance": 1e-5}):
        report = pdvision.tv_l1(f, weight=weight, volume=len(space) == 3, **stop).report
        assert report.lower_bound - 1e-9 <= optimum <= report.energy * (1 + 1e-6)
    assert report.converged
    assert report.energy <= optimum * (1 + 2e-5)


@pytest.mark.parametrize("space", [(30, 41), (8, 9, 10)])
@pytest.mark.usefixtures("device")
def test_isotropic_rof_agrees_with_scikit_image(space, random):
    f = random.random(space)
    theirs = denoise_tv_chambolle(f, 0.08, eps=1e-12, max_num_iter=2000)
    ours = pdvision.rof(f, weight=0.08, norm="isotropic", volume=len(space) == 3, tolerance=1e-5).image
    assert np.abs(ours - theirs).max() < 1e-3


@pytest.mark.parametrize("l1", [False, True])
def test_weighted_isotropic_colour_is_not_beaten_by_a_generic_optimiser(l1, random, device):
    f, edges = random.random((3, 4, 3)), 0.2 + random.random((2, 3, 4))
    edges *= 1 if l1 else 0.2
    solution = tv.solve(tv.Problem(f, (1, 1), edges, l1=l1, isotropic=True), tolerance=1e-5, device=device)
    theirs = minimize(lambda x: energy(x.reshape(f.shape), f, edges, l1, True), f.ravel() + 0.01).fun
    assert solution.converged
    assert solution.energy == pytest.approx(energy(solution.image, f, edges, l1, True), 1e-6)
    assert solution.lower_bound <= theirs
    assert theirs * 0.95 < solution.energy <= theirs * (1 + 2e-5)


@pytest.mark.parametrize("shape", [(131, 70, 1), (33, 129, 3), (20, 97, 2), (5, 66, 35, 2), (2, 3, 80, 1)])
def test_the_dual_methods_from_a_coarse_start_agree_with_the_primal_dual_iteration(shape, random):
    f = (np.sin(np.indices(shape).sum(0) / 9) + 0.2 * random.random(shape)).astype(np.float32)
    edges = 0.3 + random.random((len(shape) - 1, *shape[:-1]))
    problem = tv.Problem(f, (1.5,) * len(edges), edges)
    relaxed, iterated = (tv.solve(problem, tolerance=2e-4, start=start) for start in (None, f))
    assert relaxed.converged
    assert relaxed.energy == pytest.approx(energy(relaxed.image.astype(float), f, 1.5 * edges), 1e-5)
    assert np.sqrt(np.mean((relaxed.image - iterated.image) ** 2)) <= 4e-4


@pytest.mark.parametrize("kind", [{}, {"isotropic": True}, {"l1": True}])
def test_a_huge_weight_is_proven_to_leave_one_plateau(kind, random):
    f = random.random((70, 90, 1))
    solution = tv.solve(tv.Problem(f, (1e4, 1e4), **kind))
    assert solution.converged
    assert solution.image == pytest.approx(np.median(f) if kind.get("l1") else f.mean(), abs=0.02)


def test_a_step_shrinks_by_the_weight_over_each_sides_width():
    f = np.repeat([[0.0] * 60 + [1.0] * 140], 90, 0)
    x = pdvision.rof(f, weight=6, tolerance=1e-6).image
    assert x[:, :60] == pytest.approx(6 / 60, abs=1e-4)
    assert x[:, 60:] == pytest.approx(1 - 6 / 140, abs=1e-4)


@pytest.mark.parametrize(("weight", "survives"), [(1.8, True), (2.2, False)])
@pytest.mark.usefixtures("device")
def test_tv_l1_removes_a_square_whose_area_is_less_than_its_weighted_perimeter(weight, survives):
    f = np.pad(np.ones((8, 8)), 20)
    assert pdvision.tv_l1(f, weight=weight, tolerance=1e-5).image == pytest.approx(f * survives, abs=1e-2)


@pytest.mark.usefixtures("device")
def test_spacing_divides_each_axis_weight(random):
    f = random.random((3, 4, 5))
    edges = np.ones((3, *f.shape)) * np.reshape([0.2 / 3, 0.2, 0.1], (3, 1, 1, 1))
    x = pdvision.rof(f, weight=0.2, volume=True, spacing=(3, 1, 2), tolerance=1e-6).image
    assert x == pytest.approx(exact_rof(f, edges), abs=2e-5)


@pytest.mark.parametrize(("space", "weighted"), [((32, 32), False), ((33, 49), True), ((47, 34), False)])
@pytest.mark.parametrize("method", ["solve_lines", "relax"])
def test_each_dual_method_reaches_the_minimiser_that_cvxpy_finds(space, weighted, method, random):
    f = np.sin(np.indices(space).sum(0) / 7) + random.random(space)
    edges = random.random((2, *space)) * (random.random((2, *space)) > 0.1) if weighted else np.ones((2, *space))
    x = cp.Variable(space)
    down = 0.8 * cp.sum(cp.multiply(edges[0, :-1], cp.abs(x[1:] - x[:-1])))
    across = 0.5 * cp.sum(cp.multiply(edges[1, :, :-1], cp.abs(x[:, 1:] - x[:, :-1])))
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(x - f) / 2 + down + across)).solve(cp.CLARABEL)

    problem = tv.Problem(f[..., None], (0.8, 0.5), edges if weighted else None)
    grid = StagedGrid(problem, np.float64)
    getattr(grid, method)(0, 3000)
    assert grid.image()[..., 0] == pytest.approx(x.value, abs=2e-4)
    assert grid.measure()[1] * problem.energy_scale == pytest.approx(optimum, rel=1e-6)

    for stop in ({"max_iterations": 1}, {"max_iterations": 5}, {}):
        found = tv.solve(problem, **stop)
        assert found.lower_bound <= optimum
        assert np.sqrt(np.mean((found.image[..., 0] - x.value) ** 2)) <= found.error_bound
    assert found.converged


@pytest.mark.parametrize("weight", [0.2, 3, 50])
def test_a_photo_is_proven_in_few_rounds_at_any_weight(weight, grey):
    report = pdvision.rof(grey / 255, weight=weight).report
    assert report.converged
    assert report.iterations <= 50


@pytest.mark.parametrize("shape", [(100, 70, 2), (40, 9, 33, 1)])
def test_flattening_removes_most_of_the_gap(shape, random):
    f = np.sin(np.indices(shape).sum(0) / 9) + 0.2 * random.random(shape)
    grid = StagedGrid(tv.Problem(f, (1,) * (len(shape) - 1)), np.float32)
    grid.relax(0, 150)
    rippled, dual, _ = grid.measure()
    assert 0 < grid.measure(grid.flatten(1e-4))[0] - dual < (rippled - dual) / 3


@pytest.mark.parametrize("shape", [(400, 300, 1), (200, 250, 3), (48, 50, 60, 1)])
@pytest.mark.parametrize("kind", [{}, {"isotropic": True}, {"l1": True}])
@pytest.mark.parametrize("weight", [0.1, 0.7])
def test_threads_do_not_change_the_result(shape, kind, weight, random, monkeypatch):
    problem = tv.Problem(random.random(shape, np.float32), (weight,) * (len(shape) - 1), **kind)
    results = []
    monkeypatch.setattr(wavefronts, "_UPDATES_PER_THREAD", 1)
    for count in (1, 2, 5):
        for module in (threads, wavefronts, lines):
            monkeypatch.setattr(module, "THREADS", count)
        results.append(tv.solve(problem, tolerance=0.01, max_iterations=45).image)
    assert np.array_equal(results[0], results[1])
    assert np.array_equal(results[0], results[2])


@pytest.mark.parametrize("kind", [{}, {"isotropic": True}])
def test_pausing_for_progress_does_not_change_the_result(kind, random, monkeypatch):
    problem = tv.Problem(random.random((70, 90, 1)), (1, 1), **kind)
    calls = []
    in_one_go = tv.solve(problem, tolerance=0, max_iterations=24).image
    for module in (wavefronts, lines):
        monkeypatch.setattr(module, "_UPDATES_UNREPORTED", 1)
    assert np.array_equal(tv.solve(problem, tolerance=0, max_iterations=24, progress=calls.append).image, in_one_go)
    assert len(calls) > 24


def test_a_thread_that_leaves_early_leaves_no_strip_unsolved(random, monkeypatch):
    problem = tv.Problem(random.random((300, 300, 1)), (1, 1))
    together = tv.solve(problem).image
    monkeypatch.setattr(lines, "THREADS", 3)
    monkeypatch.setattr(lines, "_PATIENCE", 1)  # Far less than a strip takes.
    assert np.array_equal(tv.solve(problem).image, together)


@pytest.mark.parametrize("weight", [0, 0.3, 1e6])
def test_the_answer_lies_where_the_image_lay(weight, cuda, random):
    f, edges = random.random((9, 40, 1)), random.random((2, 9, 40))
    on_host = tv.solve(tv.Problem(f, (weight, weight), edges), device=cuda)
    on_gpu = tv.solve(tv.Problem(cuda.upload(f), (weight, weight), cuda.upload(edges)), device=cuda)
    assert isinstance(on_host.image, np.ndarray)
    assert isinstance(on_gpu.image, cuda.xp.ndarray)
    assert np.array_equal(cuda.download(on_gpu.image), on_host.image)


def test_progress_can_stop_the_solver(random):
    shares = []

    def stop_soon(done):
        shares.append(done)
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tv.solve(tv.Problem(random.random((40, 40, 1)), (1, 1)), tolerance=0, max_iterations=10**9, progress=stop_soon)
    assert 0 < shares[-1] < 1
