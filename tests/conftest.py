import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient
from PIL import Image

from emulation import EmulatedGpu
from emulation.kernels import schedule
from pdvision.api.app import create_app
from pdvision.api.settings import Settings
from pdvision.devices import CPU, Gpu
from pdvision.pipeline import startup
from pdvision.runtime.store import ModelStore
from servers import in_thread
from support import program

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "samples/cat.jpg"


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def colour():
    """An 8-bit photo that no model was trained on, 100 x 150."""
    return np.array(Image.open(SAMPLE).reduce(3))[:, :150]


@pytest.fixture
def grey(colour):
    return np.array(Image.fromarray(colour).convert("L"))


@pytest.fixture
def in_scratch_folder(tmp_path, monkeypatch):
    """For tests that run the trainer, which changes the process's settings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("pdvision_training.loop.run._EVALUATIONS", 3)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)


def when_ready(client):
    deadline = time.monotonic() + 600
    while (answer := client.get("/readyz")).status_code != 200:
        assert "starting" in answer.json()["detail"]
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return client


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Makes `-k cuda` select every test that uses the GPU."""
    for item in items:
        if "gpu" in item.fixturenames:
            item.extra_keyword_matches.add("cuda")


@pytest.fixture(scope="session", autouse=True)
def hidden_gpu():
    """This machine's GPU, or why there is none. Only tests that ask for it see it, so the others run alike anywhere."""
    found = startup.trusted_gpu()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(startup, "trusted_gpu", lambda: "this test is of the CPU")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")  # For new processes. CUDA has read it in this one.
        yield found


@pytest.fixture(scope="session")
def gpu(hidden_gpu):
    """This machine's or, without one, the emulator."""
    if isinstance(hidden_gpu, Gpu):
        return hidden_gpu
    expects_a_gpu = shutil.which("nvidia-smi") or os.environ.get("REQUIRE_GPU")
    assert not expects_a_gpu, f"CUDA does not work: {hidden_gpu}"
    program("g++")
    return EmulatedGpu()


@pytest.fixture
def cuda(gpu, monkeypatch):
    """Makes device="cuda" and "auto" mean that one."""
    monkeypatch.setattr(startup, "trusted_gpu", lambda: gpu)
    schedule.seed(0)
    return gpu


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """The test runs once on each, whatever it calls with the default device."""
    return CPU if request.param == "cpu" else request.getfixturevalue("cuda")


@pytest.fixture(scope="session")
def client():
    with TestClient(create_app(ModelStore(), Settings())) as client:
        yield when_ready(client)


@pytest.fixture(scope="session")
def url():
    with in_thread() as url:
        yield url
