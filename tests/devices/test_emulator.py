"""The emulator shows the faults that it is there for, each planted in one of the product's kernels."""

import importlib.util
import inspect
import os
import subprocess
import sys

import numpy as np
import pytest

from conftest import ROOT
from emulation import EmulatedGpu, arrays
from emulation.kernels import sanitizer_environment, schedule
from pdvision.devices import self_test
from pdvision.solvers import tv
from pdvision.solvers.tv.cuda import grid
from support import program

# It runs every kernel, and then one whose check of the array's end is off by one.
SANITIZED = """
import sys
from pathlib import Path
from emulation import EmulatedGpu
from pdvision.devices import self_test
from pdvision.pipeline import startup

gpu = EmulatedGpu()
print(startup.self_test(gpu), len(gpu.speedups), flush=True)
self_test.KERNELS = Path(sys.argv[1])
self_test.graphs_agree(gpu)
"""


@pytest.fixture
def emulated():
    program("g++")
    schedule.seed(0)
    return EmulatedGpu()


def planted(path, right, wrong, folder):
    source = path.read_text()
    assert right in source
    (folder / "planted.cu").write_text(source.replace(right, wrong, 1))
    return folder / "planted.cu"


def test_the_order_of_warps_changes_nothing_unless_a_barrier_is_missing(emulated, random, tmp_path, monkeypatch):
    def smoothed(seed):
        schedule.seed(seed)
        return emulated.download(tv.solve(problem, tolerance=0, max_iterations=16, device=emulated).image)

    problem = tv.Problem(random.random((40, 40, 1)), (0.2, 0.2))
    right = smoothed(0)
    assert np.array_equal(smoothed(1), right)
    monkeypatch.setattr(grid, "KERNELS", planted(grid.KERNELS, "__syncthreads();", "", tmp_path))
    assert not np.allclose(smoothed(0), right, atol=1e-4)


def test_no_kernel_leaves_its_arrays_under_address_sanitizer_and_a_planted_one_is_caught(emulated, tmp_path):
    overrun = planted(self_test.KERNELS, "item() < count", "item() <= count", tmp_path)
    environment = os.environ | sanitizer_environment()
    command = [sys.executable, "-c", SANITIZED, overrun]
    run = subprocess.run(command, cwd=ROOT / "tests", env=environment, capture_output=True, text=True, check=False)
    assert run.stdout.split() == ["None", "3"], run.stderr
    assert "heap-buffer-overflow" in run.stderr
    assert "multiply_add" in run.stderr


def test_new_memory_is_garbage_and_denormal_numbers_are_flushed(emulated, tmp_path):
    assert np.isnan(emulated.download(emulated.empty((3,)))).all()
    assert emulated.download(emulated.empty((3,), np.int32)).all()
    (tmp_path / "halve.cu").write_text("KERNEL halve(Index count, float* x) { if (item() < count) x[item()] /= 2; }")
    smallest = np.finfo(np.float32).tiny
    values = emulated.upload(np.array([smallest, 2 * smallest]))
    assert emulated.download(values / 2).tolist() == [0, smallest]
    emulated.kernels(tmp_path / "halve.cu").for_each("halve", 2, values)
    assert emulated.download(values).tolist() == [0, smallest]
    assert smallest / 2 > 0  # The host's arithmetic is as it was.


@pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="CuPy is not installed")
def test_cupy_has_the_functions_that_the_emulator_offers_for_cuda(cuda):
    for name, parameters in arrays.FUNCTIONS.items():
        module, _, function = name.rpartition(".")
        found = getattr(getattr(cuda, module or "xp"), function)
        if inspect.isfunction(found) and not isinstance(cuda, EmulatedGpu):
            assert parameters - {"**"} <= set(inspect.signature(found).parameters), name
