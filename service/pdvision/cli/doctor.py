"""`pdvision doctor`: what works on this host, and how to mend the rest."""

import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

import pdvision
from pdvision.devices import CPU, Device, Gpu, Speedup
from pdvision.errors import SetupError
from pdvision.pipeline import startup
from pdvision.runtime.features import FeatureModel
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.threads import THREADS

_LEAST_DRIVER = 580  # What CUDA 13 needs.
# The compute capabilities that onnxruntime-gpu has machine code for. It has no PTX from which a driver could make more.
_ONNXRUNTIME_BUILDS = ((7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (12, 0))
_GPU_LINE = re.compile(r"(?P<name>.+), (?P<driver>\d+)[\d.]*, (?P<major>\d+)\.(?P<minor>\d+)")


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAULT"]
    text: str


class InstalledGpu(NamedTuple):
    name: str
    driver: int
    capability: tuple[int, int]


def _installed_packages() -> set[str]:
    return {re.sub(r"[-_.]+", "-", package.name).lower() for package in distributions()}


def _installed_gpus() -> list[InstalledGpu]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    printed = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    return [
        InstalledGpu(line["name"], int(line["driver"]), (int(line["major"]), int(line["minor"])))
        for line in _GPU_LINE.finditer(printed)
    ]


def _remedy(gpu: InstalledGpu, packages: set[str]) -> str:
    """Return the likeliest way to make CUDA work on a GPU where it does not."""
    major, minor = gpu.capability
    # Machine code also runs on the later GPUs of its own major version.
    if not any(built[0] == major and built[1] <= minor for built in _ONNXRUNTIME_BUILDS):
        supported = "onnxruntime has code only for 7.5, 8.x, 9.0 and 12.x"
        return f"It has compute capability {major}.{minor}, and {supported}. Use --device cpu."
    if gpu.driver < _LEAST_DRIVER:
        return f"Upgrade its driver from {gpu.driver} to {_LEAST_DRIVER} or later."
    for needed in ("nvidia-cudnn", "cupy"):
        if not any(package.startswith(needed) for package in packages):
            return "Install CUDA's libraries: in pdvision's clone, pip install '.[cuda]'."
    return "Check CUDA_VISIBLE_DEVICES, and that other programs leave it memory."


def _working_cuda(gpu: Gpu, installed: list[InstalledGpu]) -> Iterator[Finding]:
    names = ", ".join(each.name for each in installed) or "a GPU"
    yield Finding("ok", f"CUDA works, on {names}, with {gpu.budget.for_jobs / 1e6:,.0f} MB for jobs.")
    for speedup in Speedup:
        if speedup not in gpu.speedups:
            yield Finding("note", f"It runs without {speedup}, which failed their self-test. That only costs time.")


def _cuda(wanted: str) -> Iterator[Finding]:
    packages = _installed_packages()
    installed = _installed_gpus()
    if {"onnxruntime", "onnxruntime-gpu"} <= packages:
        remedy = "Uninstall both, then install onnxruntime-gpu alone."
        yield Finding("FAULT", f"Both onnxruntime and onnxruntime-gpu are installed, and they clash. {remedy}")
    gpu_or_fault = startup.trusted_gpu()
    if isinstance(gpu_or_fault, Gpu):
        yield from _working_cuda(gpu_or_fault, installed)
    elif installed:
        first = installed[0]
        yield Finding("FAULT", f"CUDA does not work on {first.name}: {gpu_or_fault}. {_remedy(first, packages)}")
    else:
        text = "No NVIDIA GPU is visible, so everything runs on the CPU."
        remedy = "If there is one, install its driver; in a container, pass it in with --gpus."
        yield Finding("FAULT" if wanted == "cuda" else "note", f"{text} {remedy}")


def _solvers() -> Finding:
    smoothed = pdvision.rof([[0, 1], [0, 1]], weight=0.25, method="solver", device="cpu").image
    if not np.allclose(smoothed, [0.25, 0.75], atol=0.01):
        return Finding("FAULT", "The solver gave a wrong result. Delete numba's cache, and reinstall numba.")
    return Finding("ok", f"The solvers work, on {THREADS} threads. NUMBA_NUM_THREADS sets that number.")


def _timed_probe(model: Model | FeatureModel, device: Device) -> tuple[Any, float]:
    """Return the model's answer to a fixed input, and the milliseconds of a second run."""
    model.probe(device, large=True)
    started = time.perf_counter()
    answer = model.probe(device, large=True)
    return answer, 1000 * (time.perf_counter() - started)


def _measure(model: Model | FeatureModel, gpu: Gpu | None) -> tuple[str, bool]:
    """Return the model's times in words, and whether its answers are finite and agree."""
    expected, cpu_ms = _timed_probe(model, CPU)
    text = f"{model.name}: {cpu_ms:.1f} ms on the CPU"
    if gpu is None:
        return text, bool(np.isfinite(expected).all())
    expected = model.in_floats().probe(large=True)
    found, cuda_ms = _timed_probe(model, gpu)
    difference = np.abs(found - expected).max() / max(np.abs(expected).max(), 1)
    text += f", {cuda_ms:.1f} ms on CUDA; they differ by {difference:.1e}"
    return text, difference <= startup.AGREEMENT[model.card.cuda_precision]


def check_model(model: Model | FeatureModel, gpu: Gpu | None) -> Finding:
    """Run a model on the CPU and, if there is one, compare that with its run on the GPU."""
    try:
        text, is_right = _measure(model, gpu)
    except Exception as error:  # onnxruntime's errors share no base class.
        return Finding("FAULT", f"{model.name} does not run: {error}")
    if not is_right:
        return Finding("FAULT", f"{text}. Its result is wrong: export it again, or use --device cpu.")
    return Finding("ok", f"{text}.")


def _findings(device: str, folder: Path | None) -> Iterator[Finding]:
    yield Finding("ok", f"pdvision {version('pdvision')}, with numba {version('numba')}.")
    yield _solvers()
    if device != "cpu":
        yield from _cuda(device)
    try:
        models = ModelStore(folder).models
    except SetupError as error:
        yield Finding("FAULT", str(error))
        return
    gpu = None if device == "cpu" else startup.trusted_gpu()
    for model in models.values():
        yield check_model(model, gpu if isinstance(gpu, Gpu) else None)


def examine(device: str, folder: Path | None) -> int:
    """Print a line for each finding, and return the exit status: 1 if any is a fault."""
    status = 0
    for verdict, text in _findings(device, folder):
        print(f"{verdict:5}  {text}", flush=True)
        if verdict == "FAULT":
            status = 1
    return status
