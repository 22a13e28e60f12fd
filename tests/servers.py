"""Real servers on loopback: in a thread, where a test can reach inside, or as a process."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import redis

from pdvision.api.app import create_app
from pdvision.api.connections import http_server
from pdvision.api.settings import Settings
from pdvision.formats.npy import HEADER_LOCK
from pdvision.runtime.store import ModelStore
from pdvision_client import Client, results
from support import program

ROOT = Path(__file__).parent.parent
STORE = ModelStore()
NO_MODELS = ModelStore()  # A server that only solves starts much sooner with this.
NO_MODELS.models = {}
_PROBE = httpx.Client(limits=httpx.Limits(max_keepalive_connections=0), timeout=60)  # Making one takes long.
results._NPY_LOCK = HEADER_LOCK  # Only here do the client and the server share a process.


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
            answer = _PROBE.get(f"{url}/readyz")
            assert "failed" not in answer.text
            return answer.is_success

    eventually(ready, 600)
    return url


def metric(url, name):
    lines = _PROBE.get(f"{url}/metrics").text.splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"pdvision_{name}"))


@contextmanager
def in_thread(store=STORE, **settings):
    port = free_port()
    chosen = Settings(port=port, grace=2, **settings)
    server = http_server(create_app(store, chosen), chosen)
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


class Valkey:
    """A real server with the shipped configuration, on loopback. It keeps its files in `folder` across restarts."""

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"redis://:secret-word@127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        self._command = [program("valkey-server"), ROOT / "docker/kubernetes/valkey.conf", "--dir", folder]
        self._command += ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", "secret-word"]

    def start(self):
        def answers():
            with suppress(redis.RedisError):
                return self.client.ping()

        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        eventually(answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


@contextmanager
def nginx_before(replicas, folder, resolver="127.0.0.1:9"):
    """The shipped configuration, with these two URLs as its servers."""
    port, text = free_port(), (ROOT / "docker/nginx.conf").read_text()
    changes = {"/tmp/": f"{folder}/", "listen 8000": f"listen 127.0.0.1:{port}", "127.0.0.11": resolver}
    changes |= {f"replica-{number}:8000": url.removeprefix("http://") for number, url in enumerate(replicas)}
    for old, new in changes.items():
        text = text.replace(old, new)
    (folder / "nginx.conf").write_text("user root;\n" * (os.geteuid() == 0) + text)
    with subprocess.Popen([program("nginx"), "-c", folder / "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            yield wait_until_ready(f"http://127.0.0.1:{port}")
        finally:
            proxy.terminate()


@contextmanager
def connection(url, length, body=b"", kind="application/json"):
    """A request whose body is sent only in part, or whose sender will leave."""
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=60) as link:
        head = f"POST /v1/rof HTTP/1.1\r\nHost: x\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n\r\n"
        link.sendall(head.encode() + body)
        yield link


def unread_request(url, **form):
    request = httpx.Request("POST", url, **form)
    return connection(url, len(request.read()), request.read(), request.headers["content-type"])


def load_across_a_kill(proxy, count, kill):
    """Checks each answer, and counts those that were cut off, which only the caller can ask for again."""
    ramp, cut_off = np.linspace(0, 1, 200 * 200).reshape(200, 200), 0
    with Client(proxy, retries=0) as once, Client(proxy) as retrying:
        ramps = (ramp + level for level in range(count))
        results = once.map("rof", ramps, concurrency=8, batch_size=1, return_errors=True)
        for level, result in zip(range(count), results, strict=True):
            if isinstance(result, Exception):
                assert isinstance(result.__cause__, httpx.RemoteProtocolError), result
                result, cut_off = retrying.rof(ramp + level), cut_off + 1
            assert abs(result.image.mean() - level - 0.5) < 1e-3
            if level == count // 4:
                kill()
    return cut_off


def run_shell_examples(page, urls, folder):
    """Runs each block of a page that calls `urls`, which maps its ports to real servers. A comment line is output."""
    (folder / "samples").symlink_to(ROOT / "samples")
    blocks = re.findall(r"^```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    examples = [block for block in blocks if "curl " in block]
    assert examples
    for example in examples:
        script = re.sub(r"localhost:(\d+)", lambda port: urls[int(port[1])], example)
        printed = subprocess.check_output(["sh", "-e", "-c", script], cwd=folder, text=True, timeout=120)
        assert printed.splitlines() == re.findall(r"^# (.*)", example, re.MULTILINE)
