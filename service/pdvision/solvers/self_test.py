"""Small problems that reach every CUDA kernel of the solvers, and whether a GPU's answers are the CPU's."""

import numpy as np

from pdvision.devices import CPU, Device, Gpu
from pdvision.progress import silent
from pdvision.solvers import primal_dual, stereo, tv
from pdvision.solvers.networks import FeatureExtractor
from pdvision.solvers.restoration.deblurring import Blurred, deblurring_problem
from pdvision.solvers.restoration.holes import Holes, grown
from pdvision.solvers.restoration.inpainting import inpainting_problem
from pdvision.solvers.restoration.regularisers import Regulariser

_MOST_ITERATIONS = 1500  # Several times what the cases need.
_SAME_DISPARITY = 0.1
_LEAST_SHARE_ALIKE = 0.98  # Of stereo's pixels. Rounding decides between labels that cost the same.


def tv_fault(gpu: Gpu) -> str | None:
    """Return which TV problem the GPU gets wrong, if any."""
    random = np.random.default_rng(0)
    image = random.integers(256, size=(20, 66, 1), dtype=np.uint8)
    volume = random.random((3, 4, 65, 2))
    cases = {
        "rof": (tv.Problem(image, (200, 200)), 2),
        "isotropic rof": (tv.Problem(image[:9, :30], (50, 50), isotropic=True), 2),
        "wrof": (tv.Problem(image[:9], (200, 200), random.random((2, 9, 66))), 2),
        "tv-l1": (tv.Problem(volume, (0.5,) * 3, l1=True, isotropic=True), 0.01),
        "rof in float64": (tv.Problem(volume[0, :, :9], (0.1, 0.1), isotropic=True), 1e-7),
    }
    for name, (problem, tolerance) in cases.items():
        on_gpu, on_cpu = (
            tv.solve(problem, tolerance=tolerance, max_iterations=_MOST_ITERATIONS, device=device)
            for device in (gpu, CPU)
        )
        # Each side's bound must lie under the other's energy, and the GPU's energy must be that of its image.
        consistent = on_gpu.lower_bound <= on_cpu.energy and on_cpu.lower_bound <= on_gpu.energy
        if not (on_gpu.converged and consistent and np.isclose(problem.energy(on_gpu.image), on_gpu.energy, 1e-4)):
            return f"its {name} differs from the CPU's"
    return None


def stereo_fault(matcher: FeatureExtractor, gpu: Gpu) -> str | None:
    """Return a fault if the GPU matches a pair of two depths otherwise than the CPU does."""
    scene = np.random.default_rng(0).random((20, 70, 1))
    right = np.concatenate([scene[:10, 3:53], scene[10:, 12:62]])
    views = stereo.standardised_pair(scene[:, :50], right)
    pairs = (stereo.Pair(views, 1, range(-2, 38), 1, None, None, device, silent) for device in (gpu, CPU))
    on_gpu, on_cpu = (pair.at_full_size(pair.sweep_once(matcher), views) for pair in pairs)
    same = [
        np.mean(np.abs(np.subtract(a, b, dtype=float)) < _SAME_DISPARITY) for a, b in zip(on_gpu, on_cpu, strict=True)
    ]
    return None if min(same) > _LEAST_SHARE_ALIKE else "its stereo differs from the CPU's"


def _restoration_problems(device: Device) -> list[primal_dual.Problem]:
    image = np.random.default_rng(0).random((9, 35, 2))
    unknown = image[..., 0] > 0.9
    holes = Holes.within(grown(unknown, 1), image, unknown)
    regulariser = Regulariser(0.1, (1, 1))
    problems = [inpainting_problem(holes, device.upload(holes.values), regulariser)]
    for poisson in (False, True):
        blurred = Blurred(device.upload(image), None, np.eye(3) / 3, poisson)
        problems.append(deblurring_problem(blurred, regulariser))
    return problems


def primal_dual_fault(gpu: Gpu) -> str | None:
    """Return a fault if ten iterations of inpainting or deblurring, or their bounds, differ from the CPU's."""
    for problem, on_host in zip(_restoration_problems(gpu), _restoration_problems(CPU), strict=True):
        on_gpu = primal_dual.solve(problem, 0, 10, gpu)
        on_cpu = primal_dual.solve(on_host, 0, 10)
        if not np.allclose(gpu.download(on_gpu.primal[0]), on_cpu.primal[0], atol=1e-4):
            return "its primal-dual iteration differs from the CPU's"
        if not np.allclose([on_gpu.energy, on_gpu.lower_bound or 0], [on_cpu.energy, on_cpu.lower_bound or 0], 1e-3):
            return "its primal-dual energy or bound differs from the CPU's"
    return None
