"""Images a second through `rof`: in this process, in batches over HTTP, and one a request.

The images are noisy grey 128 × 128 PNGs, and every way returns PNGs. The callers share the cores with the server, so
they are as light as can be: each keeps one connection and sends bodies that were built beforehand. They do parse the
JSON and decode its base64. The ways take turns, so that a machine's slow spells hit all of them.
"""

import base64
import http.client
import io
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import numpy as np
from PIL import Image

import pdvision
from common import noisy_sample, parser, print_table, timed
from pdvision.formats import Raster, encode
from pdvision.threads import THREADS, on_this_thread
from serving.service import server

SIDE = 128
BATCH = 64
IMAGES = 256  # in each turn of each way
TURNS = 6


def crops() -> list[bytes]:
    photo = noisy_sample("L", (8 * SIDE, 8 * SIDE))
    tiles = photo.reshape(8, SIDE, 8, SIDE).swapaxes(1, 2).reshape(BATCH, SIDE, SIDE)
    return [encode(Raster(tile), "png") for tile in tiles]


def built(route: str, **content: object) -> httpx.Request:
    request = httpx.Request("POST", f"http://127.0.0.1/v1/{route}", **content)
    request.read()
    return request


def send_all(port: int, requests: list[httpx.Request], callers: int, unpack: Callable[[bytes], list[bytes]]) -> list:
    """Send the requests over so many connections, and return the first connection's results."""

    def send(own: list[httpx.Request]) -> list[bytes]:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        results = []
        for request in own:
            connection.request("POST", request.url.raw_path.decode(), request.content, dict(request.headers))
            answer = connection.getresponse()
            assert answer.status == 200
            results += unpack(answer.read())
        connection.close()
        return results

    with ThreadPoolExecutor(callers) as pool:
        first, *_ = pool.map(send, [requests[caller::callers] for caller in range(callers)])
    return first


def files_of_batch(body: bytes) -> list[bytes]:
    return [base64.b64decode(item["outputs"]["image"]) for item in json.loads(body)["items"]]


def in_process(files: list[bytes]) -> list[bytes]:
    """Smooth the files with one thread for each core."""

    def smooth(file: bytes) -> bytes:
        with on_this_thread():
            return encode(Raster(pdvision.rof(file, device="cpu").image), "png")

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(smooth, files))


def main() -> None:
    parser(__doc__).parse_args()
    files = crops()
    repeats = IMAGES // BATCH
    forms = [built("rof/batch", files=[("image", file) for file in files])] * repeats
    jsons = [built("rof/batch", json={"items": [{"image": base64.b64encode(file).decode()} for file in files]})]
    singles = [built("rof", files={"image": file}) for file in files] * repeats
    with server("--device", "cpu") as (client, _):
        send = partial(send_all, client.base_url.port)
        ways = {
            "In the process": partial(in_process, files * repeats),
            f"Batches of {BATCH} as JSON, one caller": partial(send, jsons * repeats, 1, files_of_batch),
            f"Batches of {BATCH} as a form, one caller": partial(send, forms, 1, files_of_batch),
            f"Batches of {BATCH} as a form, two callers": partial(send, forms, 2, files_of_batch),
            "Single requests, one caller": partial(send, singles, 1, lambda body: [body]),
            "Single requests, six callers": partial(send, singles, 6, lambda body: [body]),
        }
        first_results = [np.asarray(Image.open(io.BytesIO(way()[0]))) for way in ways.values()]
        assert all(np.array_equal(result, first_results[0]) for result in first_results)
        seconds = [[timed(way, repeats=1)[0] for way in ways.values()] for _ in range(TURNS)]
    rates = IMAGES / np.median(seconds, 0)
    best_single = max(rates[-2:])
    rows = [
        [name, f"{rate:.0f}", f"{rate / rates[0]:.0%}", f"{rate / best_single:.2f}"]
        for name, rate in zip(ways, rates, strict=True)
    ]
    print_table(["Way", "Images a second", "Share of in-process", "Times the best single requests"], rows)


if __name__ == "__main__":
    main()
