"""Chooses the device. A GPU is trusted only once its answers have been compared with the CPU's."""

import functools
import logging

import numpy as np

from pdvision.devices import CPU, Device, Gpu, open_gpu
from pdvision.errors import SetupError
from pdvision.runtime.model import Model
from pdvision.runtime.sessions import load_cuda_libraries
from pdvision.runtime.store import ModelStore
from pdvision.solvers.self_test import primal_dual_fault, stereo_fault, tv_fault

_log = logging.getLogger("pdvision")
# Of a probe's largest value. TF32's worst pixel lies some ten times further out than the 60 dB of its RMS.
AGREEMENT = {"float32": 1e-3, "tf32": 2e-2}


def _network_fault(model: Model, gpu: Gpu) -> str | None:
    ours, theirs = (model.in_floats().probe(device) for device in (gpu, CPU))
    agree = np.abs(ours - theirs).max() <= AGREEMENT[model.card.cuda_precision] * np.abs(theirs).max()
    return None if agree else f"its {model.name} network differs from the CPU's"


def self_test(gpu: Gpu) -> str | None:
    store = ModelStore()
    return (
        tv_fault(gpu)
        or primal_dual_fault(gpu)
        or _network_fault(store.find("wrof", "wrof"), gpu)
        or stereo_fault(store.find_features("stereo", "stereo"), gpu)
    )


@functools.cache
def trusted_gpu() -> Gpu | str:
    """The GPU, or why there is none. onnxruntime lists CUDA on machines without one, so only a run can tell."""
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
        fault = str(error)
    if fault:
        _log.warning("The GPU failed its self-test: %s.", fault)
    return fault or gpu


def choose_device(wanted: str) -> Device:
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
