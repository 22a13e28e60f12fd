"""What the service costs around the computation: the first start, HTTP with files, and memory (Linux)."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx
import numpy as np

from common import memory, noisy_sample, parser, print_table
from pdvision.formats import Raster, encode


def noisy_png(mode: str, size: tuple[int, int]) -> bytes:
    return encode(Raster(noisy_sample(mode, size)), "png")


@contextmanager
def server(*flags: str, **variables: str) -> Iterator[tuple[httpx.Client, int]]:
    """Start a server, and once it is ready give a client of it and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "pdvision", "serve", "--port", str(port), *flags]
    environment = os.environ | variables
    with (
        subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False) as client,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    if client.get("/readyz").is_success:
                        break
                time.sleep(0.1)
            yield client, process.pid
        finally:
            process.terminate()


def post(client: httpx.Client, task: str, image: bytes) -> tuple[float, float]:
    """Return the milliseconds of the round trip, and of the computation alone."""
    started = time.perf_counter()
    answer = client.post(f"/v1/{task}", files={"image": image}).raise_for_status()
    return 1000 * (time.perf_counter() - started), json.loads(answer.headers["x-report"])["elapsed_ms"]


def main() -> None:
    parser(__doc__).parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for name in ("First start, until ready", "A later start"):
            started = time.perf_counter()
            with server(NUMBA_CACHE_DIR=cache):
                rows.append([name, f"{time.perf_counter() - started:.0f} s"])
        for task, mode, name in (("rof", "L", "grey"), ("denoise", "RGB", "colour")):
            with server(NUMBA_CACHE_DIR=cache) as (client, pid):
                small = noisy_png(mode, (481, 321))
                overhead = np.median([np.subtract(*post(client, "rof", small)) for _ in range(50)])
                rows.append([f"HTTP, decoding and encoding of a 481×321 {name} PNG", f"{overhead:.1f} ms"])
                computed = post(client, task, noisy_png(mode, (6000, 4000)))[1]
                peak = memory(pid)
                cost = f"{computed / 1000:.1f} s; the server peaks at {peak / 1e9:.2f} GB"
                rows.append([f"`{task}` on a 24-megapixel {name} PNG", cost])
    print_table(["What", "Measured"], rows)


if __name__ == "__main__":
    main()
