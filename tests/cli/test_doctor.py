import numpy as np
import pytest

from pdvision.cli import doctor, main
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
        ([["P100", "580", "6.0"]], set(), "compute capability"),
        ([["T4", "535", "7.5"]], set(), "Upgrade its driver"),
        ([["T4", "580", "7.5"]], set(), "[cuda]"),
        ([["T4", "580", "7.5"]], {"onnxruntime", "onnxruntime-gpu"}, "Uninstall both"),
    ],
)
def test_the_doctor_says_how_to_mend_cuda(gpus, packages, advice, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "_gpus", lambda: gpus)
    monkeypatch.setattr(doctor, "_installed", lambda: packages)
    monkeypatch.setattr(doctor, "trusted_gpu", lambda: "a library is missing")
    monkeypatch.setattr(doctor, "check_model", lambda *_: doctor.Finding("ok", ""))
    assert main(["doctor", "--device", "cuda"]) == 1
    assert advice in capsys.readouterr().out
