"""Small problems that reach every CUDA kernel of the solvers, and whether a GPU's answers are the CPU's."""

import numpy as np

from pdvision.devices import CPU, Gpu
from pdvision.progress import silent
from pdvision.solvers import primal_dual, stereo, tv
from pdvision.solvers.networks import FeatureExtractor
from pdvision.solvers.restoration.deblurring import Blurred, deblurring_problem
from pdvision.solvers.restoration.holes import Holes, grown
from pdvision.solvers.restoration.inpainting import inpainting_problem
from pdvision.solvers.restoration.regularisers import Regulariser

_PATIENCE = 1500  # iterations; several times what the cases need


def tv_fault(gpu: Gpu) -> str | None:
    random = np.random.default_rng(0)
    image, volume = random.integers(256, size=(20, 66, 1), dtype=np.uint8), random.random((3, 4, 65, 2))
    cases = {
        "rof": (tv.Problem(image, (200, 200)), 2),
        "isotropic rof": (tv.Problem(image[:9, :30], (50, 50), isotropic=True), 2),
        "wrof": (tv.Problem(image[:9], (200, 200), random.random((2, 9, 66))), 2),
        "tv-l1": (tv.Problem(volume, (0.5,) * 3, l1=True, isotropic=True), 0.01),
        "rof in float64": (tv.Problem(volume[0, :, :9], (0.1, 0.1), isotropic=True), 1e-7),
    }
    for name, (problem, tolerance) in cases.items():
        ours, theirs = (
            tv.solve(problem, tolerance=tolerance, max_iterations=_PATIENCE, device=device) for device in (gpu, CPU)
        )
        # Each side's bound must lie under the other's energy, and the GPU's energy must be that of its image.
        consistent = ours.lower_bound <= theirs.energy and theirs.lower_bound <= ours.energy
        if not (ours.converged and consistent and np.isclose(problem.energy(ours.image), ours.energy, 1e-4)):
            return f"its {name} differs from the CPU's"
    return None


def stereo_fault(matcher: FeatureExtractor, gpu: Gpu) -> str | None:
    scene = np.random.default_rng(0).random((20, 70, 1))
    right = np.concatenate([scene[:10, 3:53], scene[10:, 12:62]])
    views = stereo.standardised_pair(scene[:, :50], right)
    pairs = (stereo.Pair(views, 1, range(-2, 38), 1, None, None, device, silent) for device in (gpu, CPU))
    ours, theirs = (pair.at_full_size(pair.sweep_once(matcher), views) for pair in pairs)
    same = [np.mean(np.abs(np.subtract(a, b, dtype=float)) < 0.1) for a, b in zip(ours, theirs, strict=True)]
    return None if min(same) > 0.98 else "its stereo differs from the CPU's"


def primal_dual_fault(gpu: Gpu) -> str | None:
    image = np.random.default_rng(0).random((9, 35, 2))
    holes, tv_term = Holes.within(grown(image[..., 0] > 0.9, 1), image, image[..., 0] > 0.9), Regulariser(0.1, (1, 1))
    problems = [inpainting_problem(holes, holes.values, tv_term)]
    problems += [deblurring_problem(Blurred(image, None, np.eye(3) / 3, poisson), tv_term) for poisson in (False, True)]
    for problem in problems:
        ours, theirs = (primal_dual.solve(problem, 0, 10, device).primal[0] for device in (gpu, CPU))
        if not np.allclose(ours, theirs, atol=1e-4):
            return "its primal-dual iteration differs from the CPU's"
    return None
