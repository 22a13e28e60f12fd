"""Real servers on loopback: in a thread, where a test can reach inside, or as a process."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import uvicorn

from pdvision.api.app import create_app
from pdvision.api.settings import Settings
from pdvision.runtime.store import ModelStore

STORE = ModelStore()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(holds, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def wait_until_ready(url):
    def ready():
        with suppress(httpx.TransportError):
            answer = httpx.get(f"{url}/readyz")
            assert "failed" not in answer.text
            return answer.is_success

    eventually(ready, 600)
    return url


def metric(url, name):
    lines = httpx.get(f"{url}/metrics").text.splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"pdvision_{name}"))


@contextmanager
def in_thread(**settings):
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(create_app(STORE, Settings(**settings)), port=port, log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield wait_until_ready(f"http://127.0.0.1:{port}")
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def as_process(log, *flags, **variables):
    """Gives its URL and the process, which is still starting."""
    port = free_port()
    command = [sys.executable, "-m", "pdvision", "serve", "--device", "cpu", "--port", str(port), *flags]
    with log.open("w") as file, subprocess.Popen(command, env=os.environ | variables, stderr=file) as process:
        try:
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.kill()
