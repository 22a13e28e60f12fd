"""Jobs on a real Valkey, while replicas and Valkey itself die."""

import asyncio
import sys
import threading
from contextlib import contextmanager

import msgpack
import numpy as np
import pytest

from api.test_job_routes import AS_JOB, caller, result_of, submit
from api.test_operation import ENDLESS, NOISE, TINY
from pdvision.api.app import create_app
from pdvision.api.jobs.runner import Runner
from pdvision.api.settings import Settings
from pdvision.errors import SetupError
from servers import (
    NO_MODELS,
    Valkey,
    as_process,
    eventually,
    in_thread,
    load_across_a_kill,
    metric,
    nginx_before,
    run_shell_examples,
    wait_until_ready,
)
from support import opened, saved


@pytest.fixture
def valkey(tmp_path):
    with Valkey(tmp_path) as server:
        yield server


@pytest.fixture
def taking_jobs(monkeypatch):
    """The replicas in this process accept jobs, and take none to run until this is set."""
    allowed, take_jobs = threading.Event(), Runner.take_jobs

    async def take_jobs_later(runner):
        while not allowed.is_set():
            await asyncio.sleep(0.02)
        await take_jobs(runner)

    monkeypatch.setattr(Runner, "take_jobs", take_jobs_later)
    return allowed


@contextmanager
def replica(valkey, **settings):
    with in_thread(NO_MODELS, queue_url=valkey.url, api_keys="mine", **settings) as url, caller(url) as http:
        yield url, http


def record_of(valkey, place):
    [name] = valkey.client.keys(f"pdvision:1:*:job:{place.rpartition('/')[2]}")
    return name


def test_killing_one_of_two_replicas_loses_none_of_200_jobs_and_no_direct_call(valkey, taking_jobs, tmp_path):
    ramp = np.linspace(0, 1, 100 * 100, dtype=np.float32).reshape(100, 100)
    options = {"tolerance": 0, "max_iterations": 500, "norm": "isotropic"}
    with in_thread(NO_MODELS, queue_url=valkey.url, queue_takeover=2) as survivor, caller(survivor) as http:
        places = [submit(http, files={"image": saved(ramp + level, "NPY")}, data=options) for level in range(200)]
        with (
            as_process(tmp_path / "log", "--queue-takeover", "2", PDVISION_QUEUE_URL=valkey.url) as (doomed, process),
            nginx_before([survivor, doomed], tmp_path) as proxy,
            caller(proxy) as through_proxy,
        ):

            def kill():
                process.kill()
                taking_jobs.set()

            wait_until_ready(doomed)
            assert load_across_a_kill(proxy, 60, kill) <= 8
            for level, place in enumerate(places):  # Smoothing keeps an image's mean.
                assert opened(result_of(through_proxy, place).content).mean() == pytest.approx(level + 0.5, abs=1e-3)
    assert max(int(valkey.client.hget(record_of(valkey, place), "starts")) for place in places) >= 2
    log = (tmp_path / "log").read_text()
    assert '"job"' in log
    assert "secret-word" not in log


def test_no_accepted_job_is_lost_when_valkey_is_killed_and_direct_calls_go_on(valkey, taking_jobs):
    with replica(valkey, queue_takeover=2) as (url, http):
        places = [submit(http, json={"image": [[level]]}) for level in range(40)]
        taking_jobs.set()
        result_of(http, places[0])
        valkey.kill()
        for refused in (http.post("/v1/rof", json=TINY, headers=AS_JOB), http.get(places[0]), http.get("/v1/jobs")):
            assert (refused.status_code, refused.json()["code"]) == (503, "queue_unavailable")
            assert refused.headers["retry-after"]
        assert http.post("/v1/rof", json=TINY).is_success
        assert http.get("/readyz").is_success
        eventually(lambda: metric(url, "valkey_up") == 0)

        valkey.start()
        assert [result_of(http, place).json()["outputs"]["image"] for place in places] == [[[n]] for n in range(40)]
        eventually(lambda: metric(url, "valkey_up") == 1 and metric(url, "memory_claimed_bytes") == 0)


def test_a_replica_starts_without_valkey_and_joins_when_it_comes(valkey):
    valkey.kill()
    with replica(valkey) as (_, http):
        assert http.post("/v1/rof", json=TINY).is_success
        valkey.start()
        assert result_of(http, submit(http, json=TINY)).is_success


def test_a_job_whose_replicas_keep_dying_fails_after_its_third_start(valkey, taking_jobs):
    with replica(valkey) as (_, http):
        twice, thrice = places = [submit(http, json=TINY) for _ in range(2)]
        for place, starts in zip(places, (2, 3), strict=True):
            valkey.client.hset(record_of(valkey, place), "starts", starts)
        taking_jobs.set()
        assert result_of(http, twice).is_success
        lost = result_of(http, thrice)
        assert (lost.status_code, lost.json()["code"]) == (500, "worker_lost")


def test_a_job_that_never_reached_the_queue_is_put_on_it(valkey, taking_jobs):
    with replica(valkey, queue_takeover=2) as (_, http):
        place = submit(http, json=TINY)
        assert valkey.client.delete(*valkey.client.keys("saq:*"))
        taking_jobs.set()
        assert result_of(http, place).is_success


def test_a_stopping_replica_hands_its_unfinished_job_back_and_its_answers_outlive_it(valkey):
    with replica(valkey, queue_takeover=1000) as (_, http):
        short, endless = submit(http, json=TINY), submit(http, **ENDLESS)
        result_of(http, short)
        eventually(lambda: http.get(endless).json()["status"] == "running")
    assert valkey.client.hget(record_of(valkey, endless), "starts") == b"0"
    with replica(valkey) as (url, http):
        assert http.get(f"{short}/result").is_success
        eventually(lambda: metric(url, "running") == 1)
        http.delete(endless)


def test_valkey_holds_no_key_and_nothing_of_a_job_once_it_is_deleted(valkey, tmp_path):
    with in_thread(NO_MODELS, queue_url=valkey.url, api_keys="a-rare-api-key") as url, caller(url) as http:
        http.headers["Authorization"] = "Bearer a-rare-api-key"
        place = submit(http, files={"image": NOISE})
        result_of(http, place)
        written = b"".join(path.read_bytes() for path in tmp_path.rglob("*.aof"))
        assert NOISE in written
        assert b"a-rare-api-key" not in written
        http.delete(place)
        eventually(lambda: not valkey.client.keys("*job*"))


def test_a_job_that_is_stored_in_format_1_runs(valkey, taking_jobs):
    """A change that fails this test needs a new FORMAT, since replicas of two releases share one Valkey."""
    call = {"task": "rof", "batch": False, "wants_json": True, "body": b'{"image": [[4]]}'}
    created = "2027-01-02T03:04:05"
    status = f'{{"id":"a1","task":"rof","batch":false,"status":"queued","progress":0,"created":"{created}Z"}}'
    record = {"created": f"{created}+00:00", "status": status, "request": msgpack.packb({"call": call, "ids": {}})}
    prefix = "pdvision:1:7bc5df62cf87ff7391ff9a82da374eaa"
    valkey.client.hset(f"{prefix}:job:a1", mapping=record | {"fingerprint": ""})
    valkey.client.hset(f"{prefix}:requests", mapping={"a1": 50_000, "total": 50_000})
    taking_jobs.set()
    with replica(valkey) as (_, http):
        result = result_of(http, "/v1/jobs/a1")
    assert result.json()["outputs"] == {"image": [[4]]}
    stored = msgpack.unpackb(valkey.client.hget(f"{prefix}:job:a1", "answer"))
    assert (stored["status"], stored["headers"]["content-type"]) == (200, "application/json")
    assert stored["body"] == result.content


def test_a_request_or_an_answer_past_the_size_limit_gets_a_413(valkey):
    with replica(valkey, max_job_bytes="50kB") as (_, http):
        raw = AS_JOB | {"Content-Type": "image/png"}
        for content in (NOISE, iter([NOISE])):
            assert http.post("/v1/rof", content=content, headers=raw).status_code == 413
        swelling = {"files": {"image": saved(np.zeros((300, 300), np.uint8))}, "data": {"format": "npy"}}
        assert result_of(http, submit(http, **swelling)).status_code == 413
        assert http.post("/v1/rof", **swelling).is_success


def test_the_manuals_check_of_two_replicas_passes(valkey, tmp_path):
    with in_thread(NO_MODELS, queue_url=valkey.url) as one, in_thread(NO_MODELS, queue_url=valkey.url) as other:
        run_shell_examples("docs/deployment.md", {8001: one, 8002: other}, tmp_path)


def test_a_missing_extra_and_a_malformed_url_are_named(monkeypatch):
    with pytest.raises(SetupError, match="%2F") as caught:
        create_app(NO_MODELS, Settings(queue_url="redis://:SECRET/word@127.0.0.1"))
    assert "SECRET" not in str(caught.value)
    monkeypatch.delitem(sys.modules, "pdvision.api.jobs.shared")
    monkeypatch.setitem(sys.modules, "redis.asyncio", None)
    with pytest.raises(SetupError, match=r"pdvision\[queue\]"):
        create_app(NO_MODELS, Settings(queue_url="valkey://127.0.0.1"))
