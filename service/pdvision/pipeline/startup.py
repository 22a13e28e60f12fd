"""Chooses the device. A GPU is trusted only once its answers have been compared with the CPU's."""

import functools
import logging
from collections.abc import Callable

import numpy as np

from pdvision.devices import CPU, Device, DeviceArray, Gpu, Speedup, open_gpu
from pdvision.devices.self_test import array_functions_agree, graphs_agree, pinned_copies_agree
from pdvision.errors import SetupError
from pdvision.runtime.model import Model
from pdvision.runtime.sessions import load_cuda_libraries
from pdvision.runtime.store import ModelStore
from pdvision.solvers.self_test import primal_dual_fault, stereo_fault, tv_fault

_log = logging.getLogger("pdvision")
# Of a probe's largest value. TF32's worst pixel lies some ten times further out than the 60 dB of its RMS.
AGREEMENT = {"float32": 1e-3, "tf32": 2e-2}


def _answers_agree(model: Model, answer_on: Callable[[Device], DeviceArray], gpu: Gpu) -> bool:
    expected = answer_on(CPU)
    return np.abs(answer_on(gpu) - expected).max() <= AGREEMENT[model.card.cuda_precision] * np.abs(expected).max()


def _batches_agree(model: Model, gpu: Gpu) -> bool:
    planes = np.random.default_rng(0).random((4, 1, 29, 29))
    weights = [(weight, weight) for weight in (0.02, 0.05, 0.1, 0.2)]
    return _answers_agree(model, lambda device: model.apply_batch(planes, weights, device=device), gpu)


def _keep_if_right(speedup: Speedup, agrees: Callable[[Gpu], bool], gpu: Gpu) -> None:
    try:
        fault = None if agrees(gpu) else "a wrong result"
    except Exception as error:  # CuPy's and onnxruntime's errors share no base class.
        fault = str(error)
    if fault is not None:
        gpu.speedups.discard(speedup)
        _log.warning("The GPU runs without %s, which failed their self-test: %s.", speedup, fault)


def self_test(gpu: Gpu) -> str | None:
    """Return what the GPU computes wrongly, if anything. A speed-up that fails is only switched off."""
    store = ModelStore()
    model = store.find("wrof", "wrof")
    with gpu.stream:
        if not array_functions_agree(gpu):
            return "CuPy's array functions differ from NumPy's"
        if fault := tv_fault(gpu):
            return fault
        if not _answers_agree(model, model.probe, gpu):
            return f"its {model.name} network differs from the CPU's"
        _keep_if_right(Speedup.PINNED_COPIES, pinned_copies_agree, gpu)
        _keep_if_right(Speedup.GRAPHS, graphs_agree, gpu)
        _keep_if_right(Speedup.BATCHES, functools.partial(_batches_agree, model), gpu)
        matcher = store.find_features("stereo", "stereo").in_floats()
        return primal_dual_fault(gpu) or stereo_fault(matcher, gpu)


@functools.cache
def trusted_gpu() -> Gpu | str:
    """Return the GPU, or why there is none. onnxruntime lists CUDA on machines without one, so only a run can tell."""
    try:
        gpu = open_gpu()
        load_cuda_libraries()
    except ModuleNotFoundError as error:
        return f"{error.name} is not installed"
    except Exception as error:  # CuPy's and onnxruntime's errors share no base class.
        return str(error)
    try:
        fault = self_test(gpu)
    except Exception as error:
        fault = str(error) or type(error).__name__
    if fault:
        _log.warning("The GPU failed its self-test: %s.", fault)
    return fault or gpu


def choose_device(wanted: str) -> Device:
    """Return the device for "auto", "cpu" or "cuda"."""
    if wanted not in ("auto", "cpu", "cuda"):
        raise SetupError("The device must be auto, cpu or cuda.")
    if wanted == "cpu":
        return CPU
    found = trusted_gpu()
    if isinstance(found, Gpu):
        return found
    if wanted == "cuda":
        raise SetupError(f"CUDA does not work: {found}. `pdvision doctor` says how to mend it.")
    _log.info("CUDA does not work: %s.", found)
    return CPU
