"""The GPU's paths beside the CPU's. Without a GPU they run in the emulator."""

import ctypes
import importlib.util
import logging
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pdvision
from conftest import ROOT
from emulation import EmulatedGpu
from pdvision.cli import doctor
from pdvision.devices import CPU, Speedup, self_test
from pdvision.devices.kernels import kernel_source
from pdvision.pipeline import startup
from pdvision.pipeline.task import Context
from pdvision.runtime.store import ModelStore
from pdvision.solvers import tv
from pdvision.solvers.primal_dual import cuda as primal_dual
from pdvision.solvers.stereo.cuda import pipeline
from pdvision.solvers.stereo.finishing import finish
from pdvision.solvers.stereo.views import Estimate
from pdvision.solvers.tv.cpu.staging import StagedGrid
from pdvision.solvers.tv.cuda import grid
from pdvision.solvers.tv.schedule import Schedule
from pdvision.tasks import TASKS
from servers import STORE
from support import psnr

LEFT, RIGHT = (
    np.array(Image.open(ROOT / f"samples/{name}.jpg").reduce(4))[20:62, 30:140] for name in ("left", "right")
)
UNCACHED = startup.trusted_gpu.__wrapped__
pytestmark = pytest.mark.usefixtures("cuda")


def on_both(function, *inputs, **options):
    ours, theirs = (function(*inputs, **options, device=device) for device in ("cuda", "cpu"))
    assert (ours.report.device, theirs.report.device) == ("cuda", "cpu")
    return ours, theirs


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize(
    ("path", "defines"),
    [
        *((path, {"REAL": real}) for path in (grid.KERNELS, primal_dual.KERNELS) for real in ("float", "double")),
        *((pipeline.SWEEPS, {"PER": per}) for per in (1, 4, pipeline.MOST_LABELS // 32)),
        (pipeline.FINISHING, {}),
        (self_test.KERNELS, {}),
    ],
    ids=lambda value: getattr(value, "name", str(value)),
)
def test_cuda_kernels_compile(path, defines, architecture):
    if not (found := importlib.util.find_spec("nvidia")):
        pytest.skip("NVRTC is installed on Linux only")
    folders = map(Path, found.submodule_search_locations)
    libraries = sorted(
        file for folder in folders for file in folder.glob("*/lib/libnvrtc*.so.*") if "alt" not in file.name
    )
    nvrtc, program = [ctypes.CDLL(str(file)) for file in libraries][-1], ctypes.c_void_p()
    assert (
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), kernel_source(path, **defines).encode(), None, 0, None, None)
        == 0
    )
    status = nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(f"-arch={architecture}".encode()))
    nvrtc.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(1 << 20))
    assert (status, log.value.decode()) == (0, "")


@pytest.mark.parametrize("shape", [(53, 101, 1), (70, 33, 3), (1, 40, 1), (5, 6, 37, 2)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("l1", "isotropic"), [(False, False), (False, True), (True, False), (True, True)])
def test_cuda_takes_the_cpus_steps_from_the_same_coarse_start(shape, weighted, l1, isotropic, cuda, random):
    edges = random.random((len(shape) - 1, *shape[:-1])) if weighted else None
    problem = tv.Problem(random.random(shape), (0.4,) * (len(shape) - 1), edges, l1, isotropic)
    grids = grid.GpuGrid.of(problem, np.float32, cuda), StagedGrid(problem, np.float32)
    steps = Schedule.of(problem, grids[1]).steps(grids[1], 0, 11)
    for each in grids:
        (half := each.coarser()).start_at_image()
        half.iterate(steps)
        each.start_from(half, primal=True)
        each.iterate(steps)
    assert cuda.download(grids[0].image()) == pytest.approx(grids[1].image(), abs=2e-5)
    assert grids[0].dual() == pytest.approx(grids[1].dual(), abs=1e-4)
    assert grids[0].measure() == pytest.approx(grids[1].measure(), rel=1e-4)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float32", "float64", "bool"])
def test_auto_proves_its_answer_on_cuda_in_every_type(dtype, grey):
    ours, theirs = on_both(pdvision.rof, (grey[:30, :70] // 2 - 40).astype(dtype), weight=0.02, dtype="float32")
    assert (ours.report.method, ours.report.converged) == ("solver", True)
    assert np.sqrt(np.mean((ours.image - theirs.image) ** 2)) <= ours.report.error_bound + theirs.report.error_bound


def test_denoise_and_the_network_with_a_proof_run_on_cuda(grey, random):
    noisy = grey[:60, :90] / 255 + 0.1 * random.standard_normal((60, 90))
    ours, theirs = on_both(pdvision.denoise, noisy)
    assert psnr(ours.image, theirs.image) > 45 > psnr(ours.image, noisy)
    ours, theirs = on_both(pdvision.rof, noisy[:30, :40], method="network", tolerance=1e-3)
    assert np.sqrt(np.mean((ours.image - theirs.image) ** 2)) <= 2e-3


@pytest.mark.parametrize(
    "options",
    [
        {"max_disparity": 15},
        {"min_disparity": -3, "max_disparity": 70, "weight": 2},
        {"max_disparity": 30, "quality": "fast"},
    ],
)
def test_cuda_stereo_agrees_with_the_cpu(options, monkeypatch):
    find = ModelStore.find_features
    monkeypatch.setattr(ModelStore, "find_features", lambda *request: find(*request).in_floats())
    ours, theirs = on_both(pdvision.stereo, LEFT, RIGHT, **options)
    assert np.ptp(theirs.disparity) > 2
    assert np.mean(np.abs(ours.disparity - theirs.disparity) < 0.1) >= 0.995
    assert np.mean(np.abs(ours.confidence - theirs.confidence) < 0.01) >= 0.99
    assert np.mean(ours.occluded == theirs.occluded) >= 0.995


def test_cuda_stereo_uploads_each_view_once_and_downloads_each_map_once(cuda):
    pdvision.stereo(LEFT, RIGHT, max_disparity=15, device="cuda")  # The first call opens the networks.
    cuda.transfers.clear()
    pdvision.stereo(LEFT, RIGHT, max_disparity=15, device="cuda")
    maps = [transfer.direction for transfer in cuda.transfers if np.prod(transfer.shape) >= LEFT[..., 0].size]
    assert maps == ["up"] * 2 + ["down"] * 3


@pytest.mark.parametrize("scale", [1, 2])
def test_cuda_finishes_as_the_cpu_does(scale, cuda, random):
    left = np.kron(random.integers(3, 9, (6, 8)), np.ones((7, 9))) + random.normal(0, 0.4, (42, 72))
    left[17] = 60  # No pixel of this row is confirmed.
    left, margin, right = np.float32([left, 40 * random.random(left.shape), np.roll(left, -5, 1)])
    ours = pipeline.finish(pipeline.Estimates(*map(cuda.upload, (left, margin, right))), scale, cuda).downloaded()
    for found, expected in zip(ours, finish(Estimate(left, margin), Estimate(right), scale), strict=True):
        assert np.allclose(found, expected, rtol=0, atol=1e-4)


def test_a_cut_from_cudas_flow_is_the_minimum(grey):
    costs = (grey[:40, :70] / 255 - np.array([0.3, 0.6])[:, None, None]) ** 2
    ours, theirs = on_both(pdvision.graph_cut, costs, weight=0.02)
    assert ours.report.converged
    assert ours.report.energy == pytest.approx(theirs.report.energy, 1e-9)
    assert pdvision.mrf(costs, weight=0.02, device="cuda").report.device == "cpu"


@pytest.mark.parametrize("fault", ["estimate", "allocation"])
@pytest.mark.parametrize("call", [(pdvision.rof, LEFT), (pdvision.stereo, LEFT[:9, :30], RIGHT[:9, :30])])
def test_work_that_does_not_fit_cuda_runs_on_the_cpu_and_the_next_on_cuda(call, fault, cuda, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    function, *inputs = call
    with monkeypatch.context() as patch:
        if fault == "estimate":
            patch.setattr(cuda.budget, "for_jobs", 1000)
        else:
            patch.setattr(cuda, "zeros", exhausted)
        result = function(*inputs, device="cuda")
    assert result.report.device == "cpu"
    assert "GPU's memory" in result.report.warnings[-1]
    assert function(*(values[:9, :30] for values in inputs), device="cuda").report.device == "cuda"


@pytest.mark.parametrize(
    ("task", "fields"), [("rof", {"image": LEFT, "tolerance": 0}), ("stereo", {"left": LEFT, "right": RIGHT})]
)
def test_cuda_work_can_be_cancelled_and_gives_its_memory_back(task, fields, cuda):
    def cancel(done):
        if done:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        TASKS[task].prepare(fields, Context(STORE, cuda, progress=cancel)).run()
    assert cuda.run(lambda _: None, cuda.budget.for_jobs, lambda _: pytest.fail("The memory is still held."))[1] is cuda


def test_cuda_passes_its_self_test(cuda):
    assert startup.self_test(cuda) is None
    assert cuda.speedups == set(Speedup)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("x + step * (f - x + flow)", "x + step * (f - x)"), ("terms[1] -= l1", "terms[1] += 1e-3 - l1")],
)
def test_a_wrong_cuda_kernel_is_not_trusted(right, wrong, tmp_path, monkeypatch, caplog):
    source = grid.KERNELS.read_text()
    assert right in source
    (tmp_path / "wrong.cu").write_text(source.replace(right, wrong))
    monkeypatch.setattr(grid, "KERNELS", tmp_path / "wrong.cu")
    monkeypatch.setattr(startup, "load_cuda_libraries", lambda: None)
    monkeypatch.setattr(startup, "open_gpu", EmulatedGpu)
    monkeypatch.setattr(startup, "trusted_gpu", UNCACHED)
    with pytest.raises(pdvision.SetupError, match="rof differs from the CPU's"):
        startup.choose_device("cuda")
    with caplog.at_level(logging.WARNING):
        assert startup.choose_device("auto") is CPU
    assert "failed its self-test" in caplog.text


@pytest.mark.parametrize("name", STORE.models)
def test_every_model_on_cuda_agrees_with_the_cpu(name, cuda):
    if isinstance(cuda, EmulatedGpu):
        pytest.skip("it compares onnxruntime's two providers")
    assert doctor.check_model(STORE.models[name], cuda).verdict == "ok"


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (pdvision.tgv, {"volume": True}),  # On the CPU, an image takes other steps.
        (pdvision.tgv, {"volume": True, "tolerance": 1e-6}),
        (pdvision.deblur, {"blur": 0.6, "noise": "poisson"}),
        (pdvision.deblur, {"psf": np.eye(3), "regulariser": "tgv"}),
        (pdvision.inpaint, {"mask": np.eye(12, 20)}),
    ],
)
def test_cuda_takes_the_primal_dual_solvers_steps(function, options):
    ours, theirs = on_both(function, LEFT[:12, :20] / 255, max_iterations=40, **options)
    assert np.abs(ours.image - theirs.image).max() < 1e-4 < np.abs(ours.image - LEFT[:12, :20] / 255).max()
    assert ours.report.energy == pytest.approx(theirs.report.energy, rel=1e-3)
    if "regulariser" not in options:  # TGV under a blur has no bound.
        assert ours.report.lower_bound == pytest.approx(theirs.report.lower_bound, rel=1e-3)
