"""The service under load (Linux): many callers, many requests, throughput, and files that lie."""

import io
import struct
import time
import zlib
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any
from urllib.request import urlopen

import httpx
import numpy as np
import tifffile

import pdvision
from common import memory, noisy_sample, parser, print_table, timed
from pdvision.formats import Raster, encode
from serving.service import noisy_png, server

BUDGET = 1_000_000_000


def counted(statuses: Iterable[int]) -> str:
    return ", ".join(f"{count} × {status}" for status, count in sorted(Counter(statuses).items()))


def health_wait(url: str) -> float:
    return timed(lambda: urlopen(url).close(), repeats=1)[0]


def crowd(url: httpx.URL, pid: int) -> str:
    """Return how 200 callers at once fare. Each image has its own brightness, which shows an answer gone astray."""
    base = noisy_sample("L", (800, 600)).astype(np.float32)
    files = [encode(Raster(base + 10 * caller), "npy") for caller in range(200)]

    def call(caller: int) -> int:
        answer = http.post("/v1/denoise" if caller % 8 == 0 else "/v1/rof", files={"image": files[caller]})
        if answer.is_success:
            assert abs(np.load(io.BytesIO(answer.content)).mean() - base.mean() - 10 * caller) < 1
        return answer.status_code

    limits = httpx.Limits(max_connections=None)
    waits = []
    health = str(url.join("/healthz"))
    # The probe has its own process, or it would wait for the callers' interpreter lock.
    with (
        ProcessPoolExecutor(1) as probe,
        httpx.Client(base_url=url, timeout=None, limits=limits) as http,
        ThreadPoolExecutor(200) as pool,
    ):
        probe.submit(health_wait, health).result()
        calls = [pool.submit(call, caller) for caller in range(200)]
        while not all(call.done() for call in calls):
            waits.append(probe.submit(health_wait, health).result())
            time.sleep(0.05)
    statuses = counted(call.result() for call in calls)
    return f"{statuses}; `/healthz` within {max(waits):.2f} s; peak {memory(pid) / 1e9:.2f} GB"


def soak(client: httpx.Client, pid: int) -> str:
    """Return the server's memory over thousands of requests of many tasks and sizes."""
    random = np.random.default_rng(0)
    held = []
    tasks = ["rof"] * 5 + ["tv-l1", "denoise", "segment", "stereo"]

    def call(task: str, width: int, height: int) -> None:
        image = encode(Raster(noisy_sample("L", (width, height))), "npy")
        files = {"left": image, "right": image} if task == "stereo" else {"image": image}
        fields = {"box": "2,2,10,10"} if task == "segment" else {}
        client.post(f"/v1/{task}", files=files, data=fields).raise_for_status()

    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            chosen = random.choice(tasks, 1000)
            widths, heights = np.exp(random.uniform(2.8, 6, (2, 1000))).astype(int)  # 16 to 400 pixels
            list(pool.map(call, chosen, widths, heights))
            held.append(f"{memory(pid, 'VmRSS') / 1e6:.0f}")
    return f"{', '.join(held)} MB after each thousand"


def throughput(client: httpx.Client) -> str:
    """Return the requests a second over HTTP, beside the same work in this process."""
    image = noisy_png("L", (512, 512))

    def seconds_each(call: Any) -> float:
        with ThreadPoolExecutor(6) as pool:
            return timed(lambda: list(pool.map(call, range(100))), repeats=1)[0] / 100

    ways = (
        lambda _: client.post("/v1/rof", files={"image": image}).raise_for_status(),
        lambda _: encode(Raster(pdvision.rof(image).image), "png"),
    )
    # In turns, so that a machine's slow spells hit both.
    remote, local = 1 / np.mean([[seconds_each(way) for way in ways] for _ in range(12)], 0)
    return f"{remote:.1f} a second over HTTP, {local:.1f} in-process: {remote / local:.0%}"


def _png(side: int, pixels: bytes) -> bytes:
    """Return a square 1-bit PNG, whether or not the pixels fill it."""
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0), b"IDAT" + zlib.compress(pixels), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def bombs(client: httpx.Client, pid: int) -> str:
    """Return how the server answers small files that decode to huge arrays, or whose headers promise them."""
    stack = io.BytesIO()
    array = io.BytesIO()
    tifffile.imwrite(stack, np.zeros((300, 1024, 1024), np.uint8), compression="zlib")
    np.lib.format.write_array_header_1_0(array, {"descr": "<f8", "fortran_order": False, "shape": (3000, 3000)})
    files = [_png(side, bytes(side * (side // 8 + 1))) for side in (10_000, 40_000)]
    files += [_png(3000, b"\0"), stack.getvalue(), array.getvalue(), b"P5 3000 3000 255 ", b"Pf 99999 99999 -1\n"]
    answers = [timed(client.post, "/v1/rof", files={"image": file}, repeats=1) for file in files]
    statuses = counted(answer.status_code for _, answer in answers)
    slowest = max(seconds for seconds, _ in answers)
    return f"{statuses}, within {slowest:.2f} s; peak {memory(pid) / 1e9:.2f} GB"


def small_burst(url: httpx.URL) -> str:
    """Return how 500 callers at once fare, each with one small image."""
    image = noisy_png("L", (128, 128))
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    with httpx.Client(base_url=url, timeout=None, limits=limits) as http, ThreadPoolExecutor(500) as pool:
        return counted(pool.map(lambda _: http.post("/v1/rof", files={"image": image}).status_code, range(500)))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("kind", choices=["bursts", "steady"], help="sudden load, or long load from a few callers")
    kind = options.parse_args().kind
    with server("--memory", str(BUDGET)) as (client, pid):
        if kind == "bursts":
            rows = [
                ["Small files that decode to huge arrays, or whose headers lie", bombs(client, pid)],
                ["500 callers at once, 128×128 each", small_burst(client.base_url)],
                ["200 callers at once, 800×600 each", crowd(client.base_url, pid)],
            ]
        else:
            rows = [
                ["`rof` on 512×512 PNGs, six callers", throughput(client)],
                ["5,000 requests of five tasks, 16 to 400 pixels a side", soak(client, pid)],
            ]
    print_table([f"With `--memory {BUDGET / 1e9:g}GB`", "Measured"], rows)


if __name__ == "__main__":
    main()
