"""TGV's kernels for images, beside the general solver. test_primal_dual.py holds both against CVXPY."""

import numpy as np
import pytest

from pdvision.solvers import primal_dual, tgv, wavefronts
from pdvision.solvers.restoration.regularisers import Regulariser
from pdvision.solvers.tgv.problem import tgv_problem


def waves(shape, random):
    return 0.4 * np.sin(np.indices(shape).sum(0) / 9) + 0.2 * random.random(shape)


@pytest.mark.parametrize(("shape", "spacing", "holes"), [((67, 45, 1), (1, 1), 0), ((40, 64, 2), (1, 2), 0.1)])
def test_a_coarse_start_ends_where_the_general_solver_does(shape, spacing, holes, random):
    image, regulariser = waves(shape, random), Regulariser(0.2, spacing, 2)
    present = random.random(shape[:2]) > holes if holes else None
    ours = tgv.solve(image, regulariser, present)
    general = primal_dual.solve(tgv_problem(image, regulariser, present))
    assert ours.converged
    assert general.converged
    assert max(ours.lower_bound, general.lower_bound) <= min(ours.energy, general.energy)
    bounds = [np.sqrt(2 * (found.energy - found.lower_bound)) for found in (ours, general)]
    assert np.linalg.norm(ours.primal[0] - general.primal[0]) <= sum(bounds)

    for count in (1, 7, 30):
        early = tgv.solve(image, regulariser, present, max_iterations=count)
        assert early.lower_bound <= general.energy
        assert early.energy >= general.lower_bound


def test_a_gpu_proves_the_cpus_answer(cuda, random):
    image, regulariser = waves((10, 20, 1), random), Regulariser(0.05, (1, 1), 2)
    on_gpu, on_cpu = tgv.solve(image, regulariser, device=cuda), tgv.solve(image, regulariser)
    assert on_gpu.converged
    assert max(on_gpu.lower_bound, on_cpu.lower_bound) <= min(on_gpu.energy, on_cpu.energy)


@pytest.mark.parametrize("weight", [1e-4, 0.06, 0.5])
def test_a_noisy_photo_is_proven_in_few_iterations(weight, grey, random):
    noisy = grey[..., None] / 255 + 0.06 * random.standard_normal((*grey.shape, 1))
    found = tgv.solve(noisy, Regulariser(weight, (1, 1), 2))
    assert found.converged
    assert found.iterations <= 500


def test_a_plane_with_a_hole_needs_no_iteration():
    plane = np.add.outer(np.linspace(0, 0.6, 30), np.linspace(0, 0.4, 40))[..., None]
    present = np.ones((30, 40), bool)
    present[5:9, 7:20] = False
    found = tgv.solve(np.where(present[..., None], plane, 0), Regulariser(1, (1, 1), 2), present)
    assert (found.iterations, found.converged) == (0, True)


@pytest.mark.parametrize("channels", [1, 3])
def test_threads_do_not_change_the_result(channels, random, monkeypatch):
    image = waves((90, 70, channels), random)
    monkeypatch.setattr(wavefronts, "_UPDATES_PER_THREAD", 1)
    results = []
    for threads in (1, 2, 5):
        monkeypatch.setattr(wavefronts, "THREADS", threads)
        results.append(tgv.solve(image, Regulariser(0.2, (1, 1), 2), max_iterations=40))
    for other in results[1:]:
        assert np.array_equal(other.primal[0], results[0].primal[0])
        assert other.lower_bound == results[0].lower_bound
