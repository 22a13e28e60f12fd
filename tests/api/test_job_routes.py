"""What a caller sees of jobs, alike in one process and on two replicas that share a real Valkey."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import pytest

from api.test_operation import ENDLESS, NOISE, TINY
from servers import NO_MODELS, Valkey, eventually, in_thread, metric, run_shell_examples
from support import opened, saved

AS_JOB = {"Prefer": "wait=1, respond-async"}
OTHER_KEY = {"Authorization": "Bearer yours"}


def caller(url):
    return httpx.Client(base_url=url, headers={"Authorization": "Bearer mine"}, timeout=60)


def submit(http, route="/v1/rof", headers=(), **request):
    """Returns the new job's place."""
    answer = http.post(route, headers=AS_JOB | dict(headers), **request)
    assert answer.status_code == 202, answer.text
    return answer.headers["location"]


def result_of(http, place, headers=None):
    eventually(lambda: http.get(place, headers=headers).json()["status"] in ("done", "failed"))
    return http.get(f"{place}/result", headers=headers)


def delete_all(http):
    for headers in ({}, OTHER_KEY):
        for job in http.get("/v1/jobs", headers=headers).json()["jobs"]:
            http.delete(f"/v1/jobs/{job['id']}", headers=headers)


def total(name, *clients):
    return sum(metric(url, name) for url in {str(http.base_url).rstrip("/") for http in clients})


@contextmanager
def service(kind, folder, replicas=2, **settings):
    """Gives two clients: of the one server, or of one replica each."""
    settings |= {"api_keys": "mine,yours", "workers": 2}
    with ExitStack() as stack:
        if kind == "shared":
            settings["queue_url"] = stack.enter_context(Valkey(folder)).url
        count = replicas if kind == "shared" else 1
        urls = [stack.enter_context(in_thread(NO_MODELS, **settings)) for _ in range(count)]
        clients = [stack.enter_context(caller(url)) for url in (urls[0], urls[-1])]
        yield clients
        delete_all(clients[0])


@pytest.fixture(scope="module", params=["local", "shared"])
def running_service(request, tmp_path_factory):
    with service(request.param, tmp_path_factory.mktemp("valkey")) as clients:
        yield clients


@pytest.fixture
def clients(running_service):
    yield running_service
    delete_all(running_service[0])
    eventually(lambda: total("running", *running_service) == total("memory_claimed_bytes", *running_service) == 0)


@pytest.mark.parametrize(
    ("route", "request_"),
    [
        ("/v1/rof", {"files": {"image": NOISE}, "data": {"format": "tiff"}}),
        ("/v1/rof?weight=0.3", {"content": NOISE, "headers": {"Content-Type": "image/png"}}),
        ("/v1/rof", {"json": TINY | {"weight": -1}}),
    ],
    ids=["form", "raw", "error"],
)
def test_a_job_gives_what_a_direct_call_does_as_often_as_it_is_fetched(route, request_, clients):
    one, other = clients
    place, direct = submit(one, route, **request_), one.post(route, **request_)
    for result in (result_of(other, place), one.get(f"{place}/result")):
        assert (result.status_code, result.content) == (direct.status_code, direct.content)
        assert result.headers.keys() == direct.headers.keys()
        assert result.headers["content-type"] == direct.headers["content-type"]
    assert other.get(place).json()["status"] == ("done" if direct.is_success else "failed")


def test_a_batch_can_be_a_job(clients):
    one, other = clients
    place = submit(one, "/v1/rof/batch", json={"items": [{"image": [[3]]}, {}]})
    good, bad = result_of(other, place).json()["items"]
    assert (good["outputs"], bad["error"]["code"]) == ({"image": [[3]]}, "missing_field")
    assert other.get(place).json()["batch"] is True


def test_without_keys_the_jobs_are_not_listed_to_another_machine():
    from_elsewhere = {"X-Forwarded-For": "192.0.2.7"}  # As a proxy on the server's machine says it.
    with in_thread(NO_MODELS) as url, httpx.Client(base_url=url) as http:
        place = submit(http, json=TINY, headers=from_elsewhere)
        refused = http.get("/v1/jobs", headers=from_elsewhere)
        assert (refused.status_code, refused.json()["code"]) == (403, "keys_needed")
        assert result_of(http, place, from_elsewhere).is_success
        assert len(http.get("/v1/jobs").json()["jobs"]) == 1


def test_a_key_lists_its_own_jobs_and_sees_no_others(clients):
    one, other = clients
    places = [submit(one, json=TINY) for _ in range(3)]
    theirs = submit(one, json=TINY, headers=OTHER_KEY)
    assert [f"/v1/jobs/{job['id']}" for job in other.get("/v1/jobs").json()["jobs"]] == places[::-1]
    result_of(one, theirs, OTHER_KEY)
    assert {answer.status_code for answer in (one.get(theirs), one.get(f"{theirs}/result"), one.delete(theirs))} == {
        404
    }
    assert one.get(f"{theirs}/result", headers=OTHER_KEY).is_success


def test_deleting_a_job_stops_it_wherever_it_runs(clients):
    places = [submit(clients[0], **ENDLESS) for _ in range(2)]
    for http, place in zip(clients, places, strict=True):
        eventually(lambda http=http, place=place: http.get(place).json()["status"] == "running")
        assert http.get(f"{place}/result").json()["code"] == "not_finished"
        assert (http.delete(place).status_code, http.delete(place).status_code) == (204, 404)
    eventually(lambda: total("running", *clients) == 0)


def test_an_idempotency_key_makes_one_job_of_any_number_of_tries(clients):
    one, other = clients
    key = {"Idempotency-Key": "order-17"}
    parts = [("image", ("a.png", NOISE)), ("weight", (None, "0.2"))]
    before = total("request_seconds_count", *clients)
    with ThreadPoolExecutor(6) as pool:  # Each try has its own multipart boundary.
        [place] = set(pool.map(lambda http: submit(http, files=parts, headers=key), clients * 3))
    result_of(one, place)
    assert submit(other, files=parts[::-1], headers=key) == place
    assert total("request_seconds_count", *clients) == before + 1

    for route, files in (("/v1/rof", parts[:1]), ("/v1/tv-l1", parts), ("/v1/rof/batch", parts)):
        refused = other.post(route, files=files, headers=AS_JOB | key)
        assert (refused.status_code, refused.json()["code"]) == (422, "idempotency_key_reused")
    assert submit(one, files=parts, headers=key | OTHER_KEY) != place
    assert one.post("/v1/rof", json=TINY, headers=AS_JOB | {"Idempotency-Key": "x" * 256}).status_code == 422


def test_a_deleted_jobs_idempotency_key_is_free_for_another_request(clients):
    one, other = clients
    key = {"Idempotency-Key": "order-18"}
    place = submit(one, **ENDLESS, headers=key)
    eventually(lambda: one.get(place).json()["status"] == "running")
    one.delete(place)
    assert result_of(other, submit(other, json={"image": [[8]]}, headers=key)).json()["outputs"] == {"image": [[8]]}


def test_one_keys_endless_jobs_hold_up_neither_another_key_nor_direct_calls(clients):
    one, other = clients
    for _ in range(12):
        submit(one, **ENDLESS)
    assert result_of(other, submit(other, json=TINY, headers=OTHER_KEY), OTHER_KEY).is_success
    assert one.post("/v1/rof", json=TINY).is_success


def test_a_jobs_log_line_has_the_trace_of_its_request(clients, caplog):
    caplog.set_level(logging.INFO, "pdvision")
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    place = submit(clients[0], json=TINY, headers={"traceparent": f"00-{trace}-00f067aa0ba902b7-01"})
    result_of(clients[1], place)
    traced = [record.fields for record in caplog.records if getattr(record, "fields", {}).get("trace_id") == trace]
    assert sorted((line["status"], f"/v1/jobs/{line['job']}") for line in traced) == [(200, place), (202, place)]


@pytest.mark.parametrize("kind", ["local", "shared"])
def test_one_keys_unread_answers_fill_only_its_own_share(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("pdvision.api.admission.Admission.job_bytes_per_owner", 2_000_000)
    # 1 kB each, with an answer of 1.4 MB.
    swelling = {
        "files": {"image": saved(np.full((600, 600), 9, np.uint8))},
        "data": {"dtype": "float32", "format": "npy"},
    }
    with service(kind, tmp_path, replicas=1, queue_memory="4MB") as (http, _):
        with monkeypatch.context() as patch:  # So that all are accepted before any answer counts.
            patch.setattr("pdvision.api.workers.return_freed_memory", lambda _: eventually(lambda: len(places) == 12))
            places = []
            for _ in range(12):
                places.append(submit(http, **swelling))
        for place in places[:2]:
            result_of(http, place)
        assert http.post("/v1/rof", json=TINY, headers=AS_JOB).json()["code"] == "memory_full"
        assert result_of(http, submit(http, json=TINY, headers=OTHER_KEY), OTHER_KEY).is_success
        time.sleep(0.5)
        assert http.get(places[-1]).json()["status"] == "queued"

        for place in places:
            assert np.allclose(opened(result_of(http, place).content), 9 / 255)
            http.delete(place)
        submit(http, json=TINY)


@pytest.mark.parametrize("kind", ["local", "shared"])
def test_an_answer_expires_and_frees_its_share(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("pdvision.api.admission.Admission.job_bytes_per_owner", 1000)
    with service(kind, tmp_path, replicas=1, job_lifetime=0.5, queue_memory="2kB") as (http, _):
        for _ in range(2):
            place = submit(http, json=TINY)
            eventually(lambda place=place: http.get(place).json().get("code") == "unknown_job")
            assert http.get("/v1/jobs").json() == {"jobs": []}


def test_a_key_gets_its_share_of_the_places_for_jobs(tmp_path):
    with service("local", tmp_path, max_queue=8) as (http, _):
        key = {"Idempotency-Key": "first"}
        place = submit(http, **ENDLESS, headers=key)
        submit(http, **ENDLESS)
        assert http.post("/v1/rof", json=TINY, headers=AS_JOB).json()["code"] == "queue_full"
        assert submit(http, **ENDLESS, headers=key) == place
        submit(http, json=TINY, headers=OTHER_KEY)


def test_the_manuals_commands_print_what_it_says(url, tmp_path):
    run_shell_examples("docs/jobs.md", {8000: url}, tmp_path)
