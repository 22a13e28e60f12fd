"""What one job costs Valkey, and so how many jobs a second one Valkey carries. It needs `valkey-server` on the PATH.

One replica runs `rof` on noisy PNGs, against a Valkey with the shipped settings, which writes each change to the disk
before it answers. Each job is sent, polled twice, fetched and deleted. Valkey's own counters give the bytes and the CPU
time, which includes what it spends on compacting its file. The last three columns divide a capacity by those figures.
"""

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import psutil
import redis

from common import ROOT, parser, print_table
from serving.service import noisy_png, server

CASES = [("L", (128, 128), 300), ("L", (1000, 1000), 60), ("RGB", (4000, 3000), 6)]  # The last number counts jobs.
NETWORK_BYTES_PER_SECOND = 10e9 / 8  # each way
DISK_BYTES_PER_SECOND = 250e6
POLL_SECONDS = 0.005


@contextmanager
def valkey() -> Iterator[tuple[str, redis.Redis]]:
    """Start Valkey on loopback, and give its URL and a client."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"redis://127.0.0.1:{port}"
    client = redis.Redis.from_url(url)
    with tempfile.TemporaryDirectory() as folder:
        command = ["valkey-server", ROOT / "docker/kubernetes/valkey.conf", "--dir", folder]
        with subprocess.Popen([*command, "--bind", "127.0.0.1", "--port", str(port)], stdout=subprocess.DEVNULL) as run:
            try:
                while run.poll() is None:
                    with suppress(redis.RedisError):
                        client.ping()
                        break
                    time.sleep(0.1)
                yield url, client
            finally:
                run.terminate()


def counters(store: redis.Redis) -> np.ndarray:
    """Return Valkey's CPU seconds, the bytes that it has received and sent, and those that it has written to disk."""
    info = store.info()
    seconds = sum(info[f"used_cpu_{part}"] for part in ("sys", "user", "sys_children", "user_children"))
    written = psutil.Process(info["process_id"]).io_counters().write_chars - info["total_net_output_bytes"]
    return np.array([seconds, info["total_net_input_bytes"], info["total_net_output_bytes"], written])


def answered_jobs(http: httpx.Client) -> int:
    """Return how many requests the replica has computed. Asking it costs Valkey nothing."""
    lines = http.get("/metrics").text.splitlines()
    return sum(int(float(line.split()[-1])) for line in lines if line.startswith("pdvision_request_seconds_count"))


def run_job(http: httpx.Client, image: bytes) -> int:
    """Take one job through its life, and return the size of its answer."""
    before = answered_jobs(http)
    accepted = http.post("/v1/rof", files={"image": image}, headers={"Prefer": "respond-async"})
    place = accepted.raise_for_status().headers["location"]
    http.get(place).raise_for_status()
    while answered_jobs(http) == before:
        time.sleep(POLL_SECONDS)
    while http.get(place).json()["status"] != "done":
        time.sleep(POLL_SECONDS)
    answer = http.get(f"{place}/result").raise_for_status()
    http.delete(place).raise_for_status()
    return len(answer.content)


def measured(http: httpx.Client, store: redis.Redis, mode: str, size: tuple[int, int], count: int) -> list[str]:
    image = noisy_png(mode, size)
    before = counters(store)
    answer_size = np.mean([run_job(http, image) for _ in range(count)])
    seconds, received, sent, written = (counters(store) - before) / count
    return [
        f"{size[0]}×{size[1]} {'grey' if mode == 'L' else 'colour'}",
        f"{len(image) / 1e6:.3f} + {answer_size / 1e6:.3f}",
        f"{received / 1e6:.3f}, {sent / 1e6:.3f}",
        f"{written / 1e6:.3f}",
        f"{1000 * seconds:.1f}",
        f"{1 / seconds:,.0f}",
        f"{NETWORK_BYTES_PER_SECOND / max(received, sent):,.0f}",
        f"{DISK_BYTES_PER_SECOND / written:,.0f}",
    ]


def main() -> None:
    parser(__doc__).parse_args()
    with valkey() as (url, store), server("--device", "cpu", PDVISION_QUEUE_URL=url) as (http, _):
        rows = [measured(http, store, *case) for case in CASES]
    header = ["Image", "Request + answer, MB", "Received, sent, MB", "Written to disk, MB", "Valkey's CPU, ms"]
    print_table([*header, "Jobs a second on one core", "On 10 Gbit/s", "On a disk of 250 MB/s"], rows)


if __name__ == "__main__":
    main()
