"""What a GPU changes for the server."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

import emulation
from conftest import when_ready
from emulation import EmulatedGpu
from pdvision.api import workers
from pdvision.api.admission import Admission
from pdvision.api.app import create_app
from pdvision.api.settings import Settings
from pdvision.cli import main
from pdvision.pipeline import startup
from pdvision.progress import waiting
from pdvision.runtime.store import ModelStore


def test_a_server_whose_gpu_has_died_is_unhealthy_and_answers_from_the_cpu(monkeypatch, caplog):
    def dead(*_):
        raise RuntimeError("cudaErrorECCUncorrectable: uncorrectable ECC error encountered")

    monkeypatch.setattr(workers, "compile_kernels", lambda: None)
    store = ModelStore()
    store.models = {}
    with TestClient(create_app(store, Settings(), EmulatedGpu())) as client:
        assert when_ready(client).get("/healthz").status_code == 200
        monkeypatch.setattr(emulation.cupy.cuda.runtime, "memGetInfo", dead)
        for path in ("/healthz", "/readyz"):
            answer = client.get(path)
            assert (answer.status_code, answer.json()["code"]) == (503, "gpu_failed")
        report = client.post("/v1/rof", json={"image": [[0, 1], [2, 3]]}).json()["report"]
    assert (report["device"], report["converged"]) == ("cpu", True)
    assert "uncorrectable ECC error" in caplog.text


def test_a_request_that_waits_for_the_gpu_leaves_its_worker_to_another():
    admission = Admission(places=9, room=100, workers=1)
    is_waiting, other_has_run = threading.Event(), threading.Event()

    def wait_for_the_gpu():
        with admission.expect(0).work():
            with waiting():
                is_waiting.set()
                assert other_has_run.wait(60)
            return admission.working

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(wait_for_the_gpu)
        assert is_waiting.wait(60)
        with admission.expect(0).work():
            other_has_run.set()
    assert first.result() == 1


@pytest.mark.parametrize("size", ["1MB", "1TB"])
def test_the_server_refuses_a_gpu_memory_that_it_cannot_keep_to(size, monkeypatch, capsys):
    monkeypatch.setattr(startup, "trusted_gpu", EmulatedGpu)
    monkeypatch.setattr("pdvision.api.observability.start_logging", lambda _: None)
    monkeypatch.setattr("pdvision.api.connections.http_server", lambda *_: pytest.fail("It has started."))
    assert main(["serve", "--gpu-memory", size]) == 1
    assert "--gpu-memory" in capsys.readouterr().err
