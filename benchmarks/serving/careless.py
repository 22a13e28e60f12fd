"""Small requests while others stall, never read or never end, and then SIGTERM (Linux)."""

import os
import signal
import socket
import time
from contextlib import ExitStack

import httpx
import numpy as np
import psutil

from common import memory, parser, print_table, timed
from pdvision.formats import Raster, encode
from serving.service import noisy_png, server

BUDGET, GRACE = 1_500_000_000, 5


def main() -> None:
    parser(__doc__).parse_args()
    large, small = encode(Raster(np.zeros((1500, 1500), np.float32)), "npy"), noisy_png("L", (128, 128))
    endless = {"tolerance": 0, "max_iterations": 10**9}
    with server("--memory", str(BUDGET), "--grace", str(GRACE)) as (client, pid), ExitStack() as held:

        def send(length: int, body: bytes, kind: str) -> None:
            link = held.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port)))
            head = f"POST /v1/rof HTTP/1.1\r\nHost: x\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n\r\n"
            link.sendall(head.encode() + body)

        for _ in range(50):
            send(100_000_000, b"{", "application/json")
        for image, options in [(large, {"weight": 0})] * 10 + [(noisy_png("L", (300, 300)), endless)] * 2:
            request = httpx.Request("POST", client.base_url, files={"image": image}, data=options)
            send(len(request.read()), request.read(), request.headers["content-type"])
        time.sleep(2)
        runs = [timed(client.post, "/v1/rof", files={"image": small}, repeats=1) for _ in range(60)]
        peak, process = memory(pid), psutil.Process(pid)
        os.kill(pid, signal.SIGTERM)
        started = time.perf_counter()
        while process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.02)
        ended = time.perf_counter() - started
    answered, slow = sum(answer.is_success for _, answer in runs), np.percentile([took for took, _ in runs], 95)
    rows = [
        ["`rof` on 128×128 pixels", f"{answered} of {len(runs)} succeed; 95% within {slow:.2f} s"],
        ["Peak memory", f"{peak / 1e9:.2f} GB"],
        ["From SIGTERM to the exit", f"{ended:.1f} s"],
    ]
    print_table([f"With `--memory {BUDGET / 1e9:g}GB --grace {GRACE}`", "Measured"], rows)


if __name__ == "__main__":
    main()
