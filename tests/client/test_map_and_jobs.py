"""How the client groups items into batches, and how it follows jobs."""

import asyncio
import itertools
import math
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import pytest

import pdvision
import pdvision_client
from pdvision_client import AsyncClient, Client, batches
from servers import NO_MODELS, eventually, in_thread, metric

KEY = {"Authorization": "Bearer mine"}
NOISE = np.random.default_rng(0).random((200, 200))
ENDLESS = {"tolerance": 0, "max_iterations": 10**9, "norm": "isotropic"}


@pytest.fixture(scope="module")
def server():
    with in_thread(NO_MODELS, api_keys="mine,theirs", max_batch_items=20) as url:
        yield url


class Clock:
    """It moves only when a test moves it, so that no batch's size depends on the machine's speed."""

    seconds = 0

    def monotonic(self):
        return self.seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(batches, "time", stopped := Clock())
    return stopped


class Watching(httpx.HTTPTransport):
    """Notes each request. `meddle` gets the server's response, and may raise or return another."""

    def __init__(self, meddle):
        super().__init__()
        self.requests, self.meddle = [], meddle

    def handle_request(self, request):
        request.read()
        self.requests.append(request)
        response = super().handle_request(request)
        response.read()
        return self.meddle(request, response) or response

    def counts(self, name="image"):
        posts = [request for request in self.requests if request.method == "POST"]
        return [request.content.count(f'; name="{name}"'.encode()) for request in posts]


def watched(url, meddle=lambda request, response: None, **arguments):
    client, transport = Client(url, **arguments), Watching(meddle)
    client._http = httpx.Client(base_url=url, headers=KEY, transport=transport, timeout=120)
    return client, transport


def levels(count):
    return ([[level]] for level in range(count))


def values(results):
    return [result.code if isinstance(result, Exception) else result.image.item() for result in results]


@pytest.mark.parametrize("jobs", [False, True])
def test_quick_items_go_in_growing_batches_and_come_back_in_order(jobs, server, clock):
    client, sent = watched(server, jobs=jobs)
    assert values(client.map("rof", levels(44), concurrency=1, batch_size=18)) == list(range(44))
    assert sent.counts() == [1, 4, 16, 18, 5]
    assert client.jobs() == []


def test_slow_items_go_singly_and_slow_sources_are_not_waited_for(server, clock):
    def take_time(request, response):
        clock.seconds += 0.6

    client, sent = watched(server, take_time)
    assert values(client.map("rof", levels(4), concurrency=1)) == [0, 1, 2, 3]
    assert sent.counts() == [1, 1, 1, 1]

    def camera():
        for frame in levels(7):
            clock.seconds += 0.06
            yield frame

    client, sent = watched(server)
    assert values(client.map("rof", camera(), concurrency=1)) == list(range(7))
    assert sent.counts() == [1, 2, 2, 2]


def test_a_batch_holds_a_limited_number_of_bytes(server, clock, monkeypatch):
    monkeypatch.setattr(batches, "_MOST_BYTES", 300)  # An item's .npy file has 136.
    client, sent = watched(server)
    assert values(client.map("rof", levels(6), concurrency=1)) == list(range(6))
    assert sent.counts() == [1, 2, 2, 1]


def test_each_bad_item_of_a_batch_keeps_its_place(server, clock):
    items = [[[0]], [[1]], b"?", "no such file.png", [[4]]]
    client, sent = watched(server)
    results = list(client.map("rof", items, concurrency=1, return_errors=True))
    assert values(results) == [0, 1, "unsupported_file", "unreadable_file", 4]
    assert sent.counts() == [1, 3]
    assert (type(results[2]), results[2].field, results[2].status) == (pdvision_client.InputError, "image", 422)
    assert results[2].request_id

    answers = client.map("rof", items, concurrency=1)
    assert values(itertools.islice(answers, 2)) == [0, 1]
    with pytest.raises(pdvision_client.InputError, match=r"^image: "):
        next(answers)
    assert values(client.map("rof", levels(5), concurrency=1, weight=-1, return_errors=True)) == ["invalid_option"] * 5


def test_items_keep_their_own_inputs_and_share_the_named_ones(server, clock, random):
    images, guides = random.random((2, 9, 6, 7))
    client, sent = watched(server)

    def check(results, items):
        for result, inputs in zip(results, items, strict=True):
            np.testing.assert_array_equal(result.image, pdvision.wrof(*inputs).image)

    check(client.map("wrof", images, guide=guides[0], concurrency=1), [(image, None, guides[0]) for image in images])
    assert (sent.counts(), sent.counts("guide")) == ([1, 4, 4], [1, 1, 1])
    mixed = [(image, None, guide) for image, guide in zip(images, guides, strict=True)]
    mixed[3] = (images[3], guides[:2])  # With edge weights in place of a guide, it fits no batch of the others.
    check(client.map("wrof", mixed, concurrency=1), mixed)
    assert len(list(client.map("wrof", [(images[0], None, guides[0])] * 5, concurrency=1))) == 5


def test_a_batch_past_the_servers_limit_is_sent_singly_and_later_ones_are_smaller(server, clock):
    client, sent = watched(server)
    assert values(client.map("rof", levels(86), concurrency=1, batch_size=30)) == list(range(86))
    assert sent.counts() == [1, 4, 16, 30, *[1] * 30, 15, 15, 5]


def test_a_source_that_fails_or_reuses_its_array_loses_no_result(server, clock):
    def frames():
        buffer = np.zeros((1, 1))
        for level in range(7):
            buffer[:] = level
            yield buffer
        raise OSError("the camera is gone")

    async def gather(found):
        async with AsyncClient(server, api_key="mine") as client:
            async for result in client.map("rof", frames(), concurrency=2):
                found.append(result)

    with Client(server, api_key="mine") as client:
        for run in (lambda found: found.extend(client.map("rof", frames())), lambda found: asyncio.run(gather(found))):
            with pytest.raises(OSError, match="camera"):
                run(found := [])
            assert values(found) == list(range(7))


def test_the_timeout_bounds_a_whole_job_and_cancels_it(server):
    with Client(server, api_key="mine", jobs=True, timeout=1.5) as client:
        with pytest.raises(pdvision_client.TimeLimitError) as caught:
            client.rof(NOISE, **ENDLESS)
        assert caught.value.code == "timeout"
    eventually(lambda: metric(server, "running") == 0)


def test_the_timeout_bounds_a_jobs_retries_too(monkeypatch):
    clock = Clock()

    def sleep(seconds):
        clock.seconds += seconds

    monkeypatch.setattr("pdvision_client.attempts.time", clock)
    monkeypatch.setattr("pdvision_client.clients._sleep", sleep)
    client = Client(jobs=True, timeout=10)
    busy = httpx.MockTransport(lambda request: httpx.Response(503, headers={"Retry-After": "4"}))
    client._http = httpx.Client(base_url="http://mock", transport=busy)
    with pytest.raises(pdvision_client.TimeLimitError):
        client.rof([[1]])
    assert math.isclose(clock.seconds, 10)


def test_a_job_whose_acceptance_was_lost_runs_once(server):
    accepted = []

    def lose_the_first(request, response):
        if response.status_code == 202:
            accepted.append(response.json()["id"])
            if len(accepted) == 1:
                raise httpx.ReadError("the connection was reset")

    client, _ = watched(server, lose_the_first, jobs=True)
    assert values([client.rof([[7]]), client.rof([[7]])]) == [7, 7]
    assert accepted[0] == accepted[1] != accepted[2]
    assert client.jobs() == []


def test_jobs_are_listed_and_deleted(server):
    def start(route, body):
        headers = KEY | {"Prefer": "respond-async"}
        return httpx.post(f"{server}/v1/{route}", json=body, headers=headers).json()["id"]

    first, second = start("rof", {"image": [[1]]}), start("tgv/batch", {"items": [{"image": [[1]]}]})

    async def delete_and_list():
        async with AsyncClient(server, api_key="mine") as client:
            await client.delete_job(first)
            return await client.jobs()

    with Client(server, api_key="mine") as client, Client(server, api_key="theirs") as other:
        jobs = client.jobs()
        assert [(job.id, job.task, job.batch) for job in jobs] == [(second, "tgv", True), (first, "rof", False)]
        assert abs(jobs[0].created - datetime.now(UTC)) < timedelta(minutes=10)
        assert other.jobs() == []
        assert [job.id for job in asyncio.run(delete_and_list())] == [second]
        client.delete_job(second)
        with pytest.raises(pdvision_client.Error, match="no such job"):
            client.delete_job(second)
