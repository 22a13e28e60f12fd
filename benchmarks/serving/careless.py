"""Small requests while others stall, never read or never end, and then SIGTERM (Linux)."""

import os
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack

import httpx
import numpy as np
import psutil

from common import memory, parser, print_table, timed
from pdvision.formats import Raster, encode
from serving.service import noisy_png, server

BUDGET = 1_500_000_000
GRACE = 5
STALLED_UPLOADS = 50
UNREAD_ANSWERS = 10
ENDLESS_SOLVES = 2
SMALL_REQUESTS = 60


def opened(port: int, length: int, body: bytes, kind: str) -> socket.socket:
    """Return a connection that has announced `length` bytes and sent `body`, and will never read."""
    link = socket.create_connection(("127.0.0.1", port))
    head = f"POST /v1/rof HTTP/1.1\r\nHost: x\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n\r\n"
    link.sendall(head.encode() + body)
    return link


def careless_callers(url: httpx.URL) -> Iterator[socket.socket]:
    for _ in range(STALLED_UPLOADS):
        yield opened(url.port, 100_000_000, b"{", "application/json")
    large_answer = encode(Raster(np.zeros((1500, 1500), np.float32)), "npy"), {"weight": 0}
    endless = noisy_png("L", (300, 300)), {"tolerance": 0, "max_iterations": 10**9}
    for image, options in [large_answer] * UNREAD_ANSWERS + [endless] * ENDLESS_SOLVES:
        request = httpx.Request("POST", url, files={"image": image}, data=options)
        yield opened(url.port, len(request.read()), request.read(), request.headers["content-type"])


def seconds_to_stop(pid: int) -> float:
    process = psutil.Process(pid)
    os.kill(pid, signal.SIGTERM)
    started = time.perf_counter()
    while process.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.02)
    return time.perf_counter() - started


def main() -> None:
    parser(__doc__).parse_args()
    small = noisy_png("L", (128, 128))
    with server("--memory", str(BUDGET), "--grace", str(GRACE)) as (client, pid), ExitStack() as held:
        for link in careless_callers(client.base_url):
            held.enter_context(link)
        time.sleep(2)
        runs = [timed(client.post, "/v1/rof", files={"image": small}, repeats=1) for _ in range(SMALL_REQUESTS)]
        peak = memory(pid)
        stopping = seconds_to_stop(pid)
    answered = sum(answer.is_success for _, answer in runs)
    slow = np.percentile([seconds for seconds, _ in runs], 95)
    rows = [
        ["`rof` on 128×128 pixels", f"{answered} of {len(runs)} succeed; 95% within {slow:.2f} s"],
        ["Peak memory", f"{peak / 1e9:.2f} GB"],
        ["From SIGTERM to the exit", f"{stopping:.1f} s"],
    ]
    print_table([f"With `--memory {BUDGET / 1e9:g}GB --grace {GRACE}`", "Measured"], rows)


if __name__ == "__main__":
    main()
