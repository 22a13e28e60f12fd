import numpy as np
import pytest

from pdvision.cli import doctor, main
from pdvision.cli.doctor import InstalledGpu
from pdvision.pipeline import startup
from pdvision.runtime.store import ModelStore
from servers import STORE


def test_the_doctor_runs_every_model(capsys):
    assert main(["doctor", "--device", "cpu"]) == 0
    printed = capsys.readouterr().out
    assert [name for name in STORE.models if f" {name}: " not in printed] == []


def test_the_doctor_does_not_mistake_integer_rounding_on_the_cpu_for_a_cuda_fault(cuda):
    assert doctor.check_model(STORE.models["denoise-grey"], cuda).verdict == "ok"


def test_the_doctor_notices_another_result_on_cuda(cuda, monkeypatch):
    model = ModelStore().models["cluster"]
    monkeypatch.setattr(model, "probe", lambda device, large: np.array([float(device is cuda)]))
    assert doctor.check_model(model, cuda).verdict == "FAULT"


@pytest.mark.parametrize(
    ("gpus", "packages", "advice"),
    [
        ([], set(), "--gpus"),
        ([InstalledGpu("P100", 580, (6, 0))], set(), "compute capability 6.0"),
        ([InstalledGpu("B200", 580, (10, 0))], {"cupy", "nvidia-cudnn"}, "compute capability 10.0"),
        ([InstalledGpu("GB10", 580, (12, 1))], {"cupy", "nvidia-cudnn"}, "CUDA_VISIBLE_DEVICES"),
        ([InstalledGpu("T4", 535, (7, 5))], set(), "Upgrade its driver"),
        ([InstalledGpu("T4", 580, (7, 5))], set(), "[cuda]"),
        ([InstalledGpu("T4", 580, (7, 5))], {"onnxruntime", "onnxruntime-gpu"}, "Uninstall both"),
    ],
)
def test_the_doctor_says_how_to_mend_cuda(gpus, packages, advice, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "_installed_gpus", lambda: gpus)
    monkeypatch.setattr(doctor, "_installed_packages", lambda: packages)
    monkeypatch.setattr(startup, "trusted_gpu", lambda: "a library is missing")
    monkeypatch.setattr(doctor, "check_model", lambda *_: doctor.Finding("ok", ""))
    assert main(["doctor", "--device", "cuda"]) == 1
    assert advice in capsys.readouterr().out
