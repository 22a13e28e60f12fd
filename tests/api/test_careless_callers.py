"""No caller stops the others: by stalling, by not reading, or by endless work. And jobs, for work that is long."""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import numpy as np
import pytest

import pdvision
import pdvision_client
from api.test_job_routes import submit
from api.test_operation import ENDLESS, NOISE, TINY
from pdvision import host
from pdvision.api.app import create_app
from pdvision.api.connections import http_server
from pdvision.api.settings import Settings
from pdvision.errors import InputError
from pdvision.formats import decode, uai
from pdvision.limits import Limits
from pdvision_client import AsyncClient, Client
from servers import NO_MODELS, connection, eventually, free_port, in_thread, metric, unread_request, wait_until_ready
from support import refusal, saved, tiff


def test_stalled_uploads_take_no_place_in_the_queue_and_slow_connections_are_dropped():
    with in_thread(NO_MODELS, patience=1.5, max_queue=2) as url, ExitStack() as held:
        uploads = [held.enter_context(connection(url, 10**6, b"{")) for _ in range(5)]
        headless = held.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=60))
        headless.sendall(b"POST /v1/rof HT")
        assert httpx.post(f"{url}/v1/rof", json=TINY).is_success
        with pytest.raises(ConnectionError):  # noqa: PT012
            for _ in range(600):
                uploads[0].sendall(b" ")
                time.sleep(0.1)
        assert b" 408 " in uploads[1].recv(4096)
        assert headless.recv(1) == b""

        large = saved(np.zeros((2500, 2500), np.float32), "NPY")
        with unread_request(url, files={"image": large}, data={"weight": 0}):
            eventually(lambda: metric(url, "memory_claimed_bytes") == len(large))
            eventually(lambda: metric(url, "memory_claimed_bytes") == metric(url, "transfers") == 0)


def test_short_work_passes_endless_work(url):
    workers = Settings().workers
    with ExitStack() as held:
        for _ in range(workers):
            held.enter_context(unread_request(url, **ENDLESS))
        eventually(lambda: metric(url, "running") == workers)
        assert httpx.post(f"{url}/v1/rof", json=TINY, timeout=60).is_success
    eventually(lambda: metric(url, "running") == metric(url, "queue_depth") == 0)


def test_a_stopping_server_takes_no_more_work_and_stays_until_its_answers_are_fetched():
    port = free_port()
    server = http_server(create_app(NO_MODELS, chosen := Settings(port=port)), chosen)
    with ThreadPoolExecutor(1) as pool, httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http:
        running = pool.submit(server.run)
        try:
            wait_until_ready(f"http://127.0.0.1:{port}")
            endless, short = submit(http, **ENDLESS), submit(http, json=TINY)
            server.should_exit = True
            eventually(lambda: http.get("/readyz").status_code == 503)
            assert http.post("/v1/rof", json=TINY).json()["code"] == "shutting_down"
            assert http.delete(endless).status_code == 204
            eventually(lambda: http.get(short).json()["status"] == "done")
            time.sleep(0.5)
            assert not running.done()
            assert http.get(f"{short}/result").is_success
            running.result(60)
        finally:
            server.should_exit = server.force_exit = True


def test_the_client_follows_a_job_and_cancels_it_when_interrupted(url, capsys):
    def interrupt(done):
        raise KeyboardInterrupt

    with Client(url, progress=True) as client:
        assert client.rof(**TINY).image[0] == pytest.approx([0.25, 0.75], abs=0.01)
        assert capsys.readouterr().err.endswith("100%\n")
        with pytest.raises(pdvision_client.InputError):
            client.rof([[1]], weight=-1)
    with Client(url, progress=interrupt) as client, pytest.raises(KeyboardInterrupt):
        client.rof(NOISE, **ENDLESS["data"])

    with Client(url, jobs=True) as client:
        answers = client.map("rof", [[[1]], NOISE, NOISE], **ENDLESS["data"])
        assert next(answers).image == 1
        answers.close()

    async def abandon():
        polled = asyncio.Event()
        async with AsyncClient(url, progress=lambda done: polled.set()) as client:
            call = asyncio.ensure_future(client.rof(NOISE, **ENDLESS["data"]))
            await polled.wait()
            call.cancel()
            await asyncio.wait([call])

    asyncio.run(abandon())
    eventually(lambda: metric(url, "running") == metric(url, "memory_claimed_bytes") == 0)


@pytest.mark.parametrize(
    ("read", "data"),
    [
        (decode, lambda: tiff(np.zeros((200, 8, 8), np.uint8), compression="zlib")),
        (decode, lambda: saved(np.zeros((4000, 3000), np.uint8), compress_level=1)),
        (uai.decode, lambda: b"MARKOV 1 2 50000 " + b"1 0 " * 50_000 + b"2 1 1 " * 50_000),
    ],
    ids=["tiff", "png", "uai"],
)
def test_decoding_can_be_stopped(read, data):
    calls = []

    def claim(size):
        calls.append(size)
        if len(calls) > 3:
            raise InputError("stopped", "")

    assert refusal(read, data(), Limits(claim=claim)).code == "stopped"
    assert len(calls) == 4


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/a/b",
            {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000", "a/b/memory.max": "1000", "memory.max": "max"},
        ),
        (
            "4:memory:/outside\n1:cpu,cpuacct:/outside\n0::/",
            {
                "cpu/cpu.cfs_quota_us": "150000",
                "cpu/cpu.cfs_period_us": "50000",
                "memory/memory.limit_in_bytes": "1000",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_a_containers_limits_are_found(groups, files, tmp_path):
    assert host.cpu_quota(tmp_path) is None
    for name, text in {"../../../proc/self/cgroup": groups, **files}.items():
        (path := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert (host.cpu_quota(tmp_path), host.memory_limit(tmp_path)) == (3, 1000)


@pytest.mark.parametrize(
    ("task", "option", "value", "wanted"),
    [
        ("rof", "weight", "0,2", "a finite number of at least 0, with a point for decimals"),
        ("rof", "norm", "l2", "anisotropic or isotropic"),
        ("rof", "volume", "perhaps", "true or false"),
        ("rof", "max_iterations", 1.5, "a whole number from 1 to 1,000,000,000"),
        ("stereo", "max_disparity", "all", "a whole number from -1,000,000 to 1,000,000, or auto"),
    ],
)
def test_an_options_error_says_what_it_must_be(task, option, value, wanted):
    assert refusal(getattr(pdvision, task), [[1]], **{option: value}).detail == f"It must be {wanted}."


@pytest.mark.parametrize("task", pdvision.tasks.TASKS.values(), ids=lambda task: task.name)
def test_every_option_has_such_a_sentence(task):
    for name in task.options.model_fields:
        assert refusal(task.options.parse, {name: {}}).detail.startswith("It must ")


@pytest.mark.parametrize("scale", [5e-324, 1e-310, 1e-300])
@pytest.mark.parametrize("options", [{}, {"pairwise": "linear"}, {"pairwise": [[0, 2, 1], [1, 0, 3], [2, 2, 0]]}])
def test_denormal_costs_are_solved(scale, options, random):
    costs = random.integers(9, size=(3, 5, 6)) * scale
    for weight in (scale, 1):
        for result in (pdvision.mrf(costs, weight=weight, **options), pdvision.graph_cut(costs[:2], weight=weight)):
            assert 0 <= result.report.lower_bound <= result.report.energy <= costs[0].sum()
