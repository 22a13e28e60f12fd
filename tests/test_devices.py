import numpy as np
import pytest

import pdvision
from pdvision.cli import doctor, main
from pdvision.runtime.devices import cuda_fault, run_session
from pdvision.runtime.store import ModelStore
from servers import STORE

needs_gpu = pytest.mark.skipif(bool(cuda_fault()), reason="CUDA does not work here")


@needs_gpu
@pytest.mark.parametrize("name", STORE.models)
def test_cuda_agrees_with_the_cpu(name):
    assert doctor.check_model(STORE.models[name], ModelStore("cuda").models[name]).verdict == "ok"


@needs_gpu
def test_auto_takes_the_gpu(grey):
    assert pdvision.denoise(grey).report.device == "cuda"


def test_running_out_of_gpu_memory_is_a_memory_error_and_frees_the_gpu():
    class Full:
        def run(self, *_):
            raise RuntimeError("BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer")

    for _ in range(2):
        with pytest.raises(MemoryError):
            run_session(Full(), {"f": np.ones(1)}, "cuda", 0)


def test_the_doctor_runs_every_model(capsys):
    assert main(["doctor", "--device", "cpu"]) == 0
    printed = capsys.readouterr().out
    assert [name for name in STORE.models if f" {name}: " not in printed] == []


def test_the_doctor_does_not_mistake_integer_rounding_for_a_fault():
    model = STORE.models["denoise-colour"]
    assert doctor.check_model(model, model.in_floats()).verdict == "ok"


def test_the_doctor_notices_another_result():
    assert doctor.check_model(STORE.models["rof"], STORE.models["tv-l1"]).verdict == "FAULT"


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
    monkeypatch.setattr(doctor, "cuda_fault", lambda: "a library is missing")
    monkeypatch.setattr(doctor, "check_model", lambda *_: doctor.Finding("ok", ""))
    assert main(["doctor", "--device", "cuda"]) == 1
    assert advice in capsys.readouterr().out
