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
from pdvision.devices import CPU, Device, Gpu
from pdvision.errors import SetupError
from pdvision.pipeline.startup import AGREEMENT, trusted_gpu
from pdvision.runtime.features import FeatureModel
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.threads import THREADS

_LEAST_DRIVER, _LEAST_CAPABILITY = 580, 7.5  # What CUDA 13 needs.


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAULT"]
    text: str


def _installed() -> set[str]:
    return {re.sub(r"[-_.]+", "-", package.name).lower() for package in distributions()}


def _gpus() -> list[list[str]]:
    """Each one's name, driver and compute capability."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    lines = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    return [list(found.groups()) for line in lines if (found := re.fullmatch(r"(.+), (\d+)[\d.]*, (\d+\.\d+)", line))]


def _cuda(wanted: str) -> Iterator[Finding]:
    packages, gpus, fault = _installed(), _gpus(), trusted_gpu()
    if {"onnxruntime", "onnxruntime-gpu"} <= packages:
        mend = "Uninstall both, then install onnxruntime-gpu alone."
        yield Finding("FAULT", f"onnxruntime and onnxruntime-gpu are both installed, and overwrite each other. {mend}")
    if isinstance(fault, Gpu):
        yield Finding("ok", f"CUDA works, on {', '.join(gpu[0] for gpu in gpus) or 'a GPU'}.")
        return
    if not gpus:
        mend = "If there is one, install its driver; in a container, pass it in with --gpus."
        yield Finding(
            "FAULT" if wanted == "cuda" else "note", f"No NVIDIA GPU is visible, so everything runs on the CPU. {mend}"
        )
        return
    name, driver, capability = gpus[0]
    if float(capability) < _LEAST_CAPABILITY:
        mend = f"It has compute capability {capability}, and {_LEAST_CAPABILITY} is needed. Use --device cpu."
    elif int(driver) < _LEAST_DRIVER:
        mend = f"Upgrade its driver from {driver} to {_LEAST_DRIVER} or later."
    elif not all(any(package.startswith(part) for package in packages) for part in ("nvidia-cudnn", "cupy")):
        mend = "Install CUDA's libraries: in pdvision's clone, pip install '.[cuda]'."
    else:
        mend = "Check CUDA_VISIBLE_DEVICES, and that other programs leave it memory."
    yield Finding("FAULT", f"CUDA does not work on {name}: {fault}. {mend}")


def _solvers() -> Finding:
    smoothed = pdvision.rof([[0, 1], [0, 1]], weight=0.25, method="solver", device="cpu").image
    if not np.allclose(smoothed, [0.25, 0.75], atol=0.01):
        return Finding("FAULT", "The solver gave a wrong result. Delete numba's cache, and reinstall numba.")
    return Finding("ok", f"The solvers work, on {THREADS} threads. NUMBA_NUM_THREADS sets that number.")


def _timed(model: Model | FeatureModel, device: Device) -> tuple[Any, float]:
    model.probe(device, large=True)
    started = time.perf_counter()
    return model.probe(device, large=True), 1000 * (time.perf_counter() - started)


def check_model(model: Model | FeatureModel, gpu: Gpu | None) -> Finding:
    try:
        expected, cpu_ms = _timed(model, CPU)
        if gpu and isinstance(model, Model):
            expected = model.in_floats().probe(large=True)
        found, cuda_ms = _timed(model, gpu) if gpu else (expected, 0)
    except Exception as error:  # onnxruntime's errors share no base class.
        return Finding("FAULT", f"{model.name} does not run: {error}")
    difference = np.abs(found - expected).max() / max(np.abs(expected).max(), 1)
    text = f"{model.name}: {cpu_ms:.1f} ms on the CPU"
    text += f", {cuda_ms:.1f} ms on CUDA; they differ by {difference:.1e}" if gpu else ""
    if not difference <= AGREEMENT[model.card.cuda_precision]:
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
    gpu = None if device == "cpu" else trusted_gpu()
    for model in models.values():
        yield check_model(model, gpu if isinstance(gpu, Gpu) else None)


def examine(device: str, folder: Path | None) -> int:
    faults = 0
    for verdict, text in _findings(device, folder):
        print(f"{verdict:5}  {text}", flush=True)
        faults += verdict == "FAULT"
    return 1 if faults else 0
