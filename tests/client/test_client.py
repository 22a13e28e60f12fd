import asyncio
import dataclasses
import inspect
import subprocess
import sys

import httpx
import numpy as np
import pytest

import pdvision
import pdvision_client
from conftest import SAMPLE
from pdvision.pipeline.report import Report
from pdvision.tasks import TASKS
from pdvision_client import AsyncClient, Client
from servers import free_port

_RANDOM = np.random.default_rng(0)
PHOTO = _RANDOM.integers(256, size=(24, 32, 3), dtype=np.uint8)
CALIBRATION = b"cam0=[9 0 16; 0 9 12; 0 0 1]\ncam1=[9 0 16; 0 9 12; 0 0 1]\nbaseline=2"
CALLS = {name: ([PHOTO], {}) for name in TASKS} | {
    "rof": ([PHOTO], {"weight": 0.2, "spacing": (2, 1)}),
    "wrof": ([PHOTO], {"guide": PHOTO}),
    "tv-l1": ([_RANDOM.random((4, 5, 6))], {"volume": True}),
    "denoise": ([PHOTO], {"sigma": np.float32(0.1), "dtype": "float32"}),
    "tgv": ([PHOTO], {"ratio": 3}),
    "deblur": ([PHOTO], {"blur": 1.5, "regulariser": "tv"}),
    "inpaint": ([PHOTO, PHOTO[..., 0] > 200], {}),
    "graph-cut": ([[[[0, np.inf]], [[1, 0]]]], {}),
    "segment": ([PHOTO], {"box": (4, 4, 20, 12)}),
    "mrf": ([_RANDOM.random((2, 4, 5))], {"pairwise": np.array([[0, 0.1], [0.3, 0]])}),
    "stereo": ([PHOTO, np.roll(PHOTO, -3, 1)], {"max_disparity": 7, "calibration": CALIBRATION}),
    "crf": ([], {"features": _RANDOM.random((10, 6, 6)), "model": "pn-potts"}),
    "cluster": ([_RANDOM.random((20, 2))], {}),
}


@pytest.fixture
def remote(url):
    with Client(url) as client:
        yield client


@pytest.mark.parametrize("task", TASKS)
def test_a_task_gives_what_the_library_does(task, remote):
    (inputs, options), name = CALLS[task], task.replace("-", "_")
    expected = getattr(pdvision, name)(*inputs, **options, device="cpu")
    found = getattr(remote, name)(*inputs, **options)
    for output, on_request in ((item.name, item.on_request) for item in TASKS[task].returns):
        fetched = getattr(remote, name)(*inputs, **options, output=output) if on_request else found
        np.testing.assert_array_equal(getattr(fetched, output), getattr(expected, output), strict=True)
    assert found.report.energy == expected.report["energy"]


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_its_types_name_every_input_and_option(task):
    _, *names, _ = inspect.signature(getattr(Client, task.name.replace("-", "_"))).parameters
    assert names == [*(item.name for item in task.inputs), *task.options.model_fields, "output"]
    assert set(task.outputs) <= set(pdvision_client.Result.__annotations__) == set(pdvision.Result.__annotations__)
    assert dataclasses.asdict(pdvision_client.Report(method="")) == dataclasses.asdict(Report(method=""))


def test_paths_and_bytes_and_maps(remote):
    expected = pdvision.rof(SAMPLE, method="solver").image
    *good, bad, last = remote.map("rof", [SAMPLE, str(SAMPLE), SAMPLE.read_bytes(), b"?", [[1]]], return_errors=True)
    assert all(np.array_equal(result.image, expected) for result in good)
    assert (bad.code, bad.field, bad.status, last.image.tolist()) == ("unsupported_file", "image", 422, [[1]])
    assert bad.request_id
    with pytest.raises(pdvision_client.InputError, match="cannot be read"):
        list(remote.map("rof", ["no such file.png"]))


def test_async(url):
    async def calls():
        async with AsyncClient(url) as client:
            with pytest.raises(pdvision_client.TooLargeError):
                await client.rof(b"P5 60000 60000 255 ")
            results = client.map("tv-l1", ([[level]] for level in range(9)), concurrency=3)
            return [result.image.item() async for result in results], await client.models()

    levels, cards = asyncio.run(calls())
    assert levels == list(range(9))
    assert "rof" in [card["name"] for card in cards]


def scripted(monkeypatch, *outcomes, retries=2):
    """A client whose server answers so, and the list of its waits."""
    left, waits, client = list(outcomes), [], Client(retries=retries)

    def answer(_):
        if isinstance(outcome := left.pop(0), Exception):
            raise outcome
        return outcome

    client._http = httpx.Client(base_url="http://mock", transport=httpx.MockTransport(answer))
    monkeypatch.setattr("pdvision_client.clients.time", type("Clock", (), {"sleep": waits.append}))
    return client, waits


def test_it_retries_no_sooner_than_asked(monkeypatch):
    busy, fine = httpx.Response(503, headers={"Retry-After": "7"}), httpx.Response(200, json={"models": []})
    client, waits = scripted(monkeypatch, busy, httpx.ConnectError(""), fine)
    assert client.models() == []
    assert waits[1] < 1 < 7 <= waits[0] < 11


@pytest.mark.parametrize(
    ("outcome", "error", "tries"),
    [
        (httpx.Response(503), pdvision_client.BusyError, 3),
        (httpx.Response(502, html="<h1>Bad Gateway"), pdvision_client.UnreachableError, 3),
        (httpx.Response(401), pdvision_client.AuthenticationError, 1),
        (httpx.Response(504), pdvision_client.TimeLimitError, 1),
        (httpx.ReadTimeout(""), pdvision_client.TimeLimitError, 1),
        (httpx.Response(500), pdvision_client.ResponseError, 1),
        (httpx.Response(200, html="Welcome"), pdvision_client.ResponseError, 1),
    ],
)
def test_only_what_may_pass_is_retried(outcome, error, tries, monkeypatch):
    client, waits = scripted(monkeypatch, *[outcome] * 3)
    with pytest.raises(error):
        client.rof([[1]])
    assert len(waits) == tries - 1


def test_no_server():
    with pytest.raises(pdvision_client.UnreachableError):
        Client(f"http://127.0.0.1:{free_port()}", retries=0).models()


def test_it_imports_nothing_of_the_server():
    code = "import sys, pdvision_client; print({'pdvision', 'numba', 'pydantic', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
