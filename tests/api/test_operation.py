"""The queue, the limits, keys, logs, metrics and shutdown, on real sockets."""

import json
import platform
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest

from pdvision.api.admission import Admission
from pdvision.api.problems import RefusalError
from pdvision.cli import main
from pdvision.errors import TooLargeError
from pdvision.solvers import tv
from servers import NO_MODELS, as_process, connection, eventually, in_thread, metric, unread_request, wait_until_ready
from support import saved

TINY = {"image": [[0, 1], [0, 1]], "weight": 0.25}
NOISE = saved(np.random.default_rng(0).integers(256, size=(300, 300), dtype=np.uint8))
ENDLESS = {
    "files": {"image": NOISE},
    "data": {"weight": 3, "tolerance": 0, "max_iterations": 10**9, "norm": "isotropic"},
}


def test_a_full_queue_refuses_before_the_body_and_work_stops_when_its_client_leaves():
    with in_thread(NO_MODELS, max_queue=2, workers=1) as url:
        with unread_request(url, **ENDLESS), unread_request(url, **ENDLESS):
            eventually(lambda: metric(url, "running") == metric(url, "queue_depth") == 1)
            with connection(url, 10**6) as third:
                head = third.recv(4096).decode().lower()
            assert " 503 " in head
            assert "retry-after: " in head
            assert httpx.get(f"{url}/healthz").is_success
        eventually(lambda: metric(url, "running") == metric(url, "queue_depth") == 0)
        eventually(lambda: metric(url, "memory_claimed_bytes") == 0)
        assert metric(url, 'refusals_total{code="queue_full"') == 1
        assert httpx.post(f"{url}/v1/rof", json=TINY).is_success


def test_a_stalled_upload_holds_only_what_has_arrived(url):
    with connection(url, 10**8, b" " * 1000):
        assert 0 < eventually(lambda: metric(url, "memory_claimed_bytes") % (2 * 10**8)) <= 2000
        assert httpx.post(f"{url}/v1/rof", json=TINY).is_success


def test_probes_answer_head_and_a_form_cut_short_is_refused(url):
    assert httpx.head(f"{url}/healthz").status_code == httpx.head(f"{url}/readyz").status_code == 200
    request = httpx.Request("POST", url, files={"image": NOISE, "weight": (None, "0.25")})
    headers = {"content-type": request.headers["content-type"]}
    answer = httpx.post(f"{url}/v1/rof", content=request.read().rpartition(b"25\r\n")[0], headers=headers)
    assert (answer.status_code, answer.json()["code"]) == (422, "malformed_request")


def test_work_stops_when_its_time_is_up():
    with in_thread(NO_MODELS, time_limit=0.5) as url:
        answer = httpx.post(f"{url}/v1/rof", **ENDLESS, timeout=60)
        assert (answer.status_code, answer.json()["code"]) == (504, "time_limit")
        eventually(lambda: metric(url, "running") == 0)


def test_each_limit_can_be_set():
    limits = {"max_pixels": 99, "max_voxels": 99, "max_labels": 3, "max_json_depth": 4, "max_bytes": "200kB"}
    with in_thread(**limits) as url:

        def status(task, **fields):
            return httpx.post(f"{url}/v1/{task}", json=fields).status_code

        assert [status("rof", image=np.ones((side, 10)).tolist()) for side in (9, 10)] == [200, 413]
        assert [status("rof", image=np.ones((side, 5, 5)).tolist(), volume=True) for side in (3, 4)] == [200, 413]
        assert [status("mrf", costs=np.ones((labels, 2, 2)).tolist()) for labels in (3, 4)] == [200, 413]
        assert status("rof", image=[[[[1]]]], volume=True) == 413
        with connection(url, 200_001) as link:
            assert b" 413 " in link.recv(4096)


def test_a_job_that_would_never_fit_in_memory_is_refused_from_its_header():
    with in_thread(NO_MODELS, memory=psutil.Process().memory_info().rss + 10**9) as url:
        answer = httpx.post(f"{url}/v1/rof", files={"image": b"P5 11000 11000 255 "})
        assert answer.status_code == 413
        assert "--memory" in answer.json()["detail"]


def admitted(admission, body):
    ticket = admission.expect(body)
    ticket.hold_body(body)
    ticket.admit()
    return ticket


def test_a_claim_waits_for_memory_that_other_work_will_free():
    admission = Admission(places=9, room=100, workers=2)
    first, second = admitted(admission, 10), admitted(admission, 10)
    first.claim(60)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(second.claim, 60)
        eventually(lambda: admission.changed._waiters)
        assert admission.claimed == 80
        with pytest.raises(RefusalError, match="memory"):
            admission.expect(30)
        first.release()
        waiting.result(60)
    assert admission.claimed == 70
    with pytest.raises(TooLargeError):
        second.claim(91)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators hand memory back by themselves.")
def test_memory_that_threads_and_networks_have_freed_is_handed_back():
    program = """
import numpy as np
from concurrent.futures import ThreadPoolExecutor
from pdvision.api.freed_memory import return_freed_memory, resident_bytes, share_one_heap
from pdvision.runtime.store import ModelStore

def released():
    before = resident_bytes()
    return_freed_memory()
    return before - resident_bytes()

share_one_heap()
model = ModelStore().find_features("stereo", "stereo")
model.probe()
np.ones(30_000_000, np.uint8)  # From now on, glibc keeps blocks of this size in its heaps.
released()
ThreadPoolExecutor(1).submit(lambda: len([np.ones(25_000_000, np.uint8) for _ in range(2)])).result()
print(released())
model.run(np.ones((model.card.channels, 600, 600)), more=True)
print(released())
"""
    heap, arena = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert min(heap, arena) > 40_000_000


def test_claims_that_block_each_other_do_not_wait_for_ever():
    admission = Admission(places=9, room=100, workers=2)
    tickets = [admitted(admission, 0), admitted(admission, 0)]
    for ticket in tickets:
        ticket.claim(45)

    def grow(ticket):
        try:
            ticket.claim(70)
        except RefusalError as refusal:
            return refusal.status
        finally:
            ticket.release()
        return 200

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(grow, tickets, timeout=60)) == [200, 503]


@pytest.mark.parametrize(("error", "status"), [(MemoryError("SECRET"), 413), (KeyError("SECRET"), 500)])
def test_a_failure_is_one_request_s_alone(error, status, url, monkeypatch):
    def fail(*_, **__):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(tv, "solve", fail)
        answer = httpx.post(f"{url}/v1/rof", json=TINY)
    assert (answer.status_code, answer.json()["status"]) == (status, status)
    assert "SECRET" not in answer.text
    assert httpx.post(f"{url}/v1/rof", json=TINY).is_success


def test_many_callers_get_their_own_answer_or_a_503():
    start = threading.Barrier(40)

    def call(level):
        start.wait()
        answer = http.post("/v1/rof", json={"image": [[level, level + 1]] * 2, "weight": 0.25})
        if answer.is_success:
            assert answer.json()["outputs"]["image"][0] == pytest.approx([level + 0.25, level + 0.75], abs=0.01)
        return answer.status_code

    with (
        in_thread(NO_MODELS, max_queue=4) as url,
        httpx.Client(base_url=url, timeout=60) as http,
        ThreadPoolExecutor(40) as pool,
    ):
        assert {200} <= set(pool.map(call, range(40))) <= {200, 503}


def test_a_burst_of_small_requests_waits_and_succeeds(monkeypatch):
    count, solve = 150, tv.solve
    all_admitted = threading.Event()

    def solve_later(*inputs, **options):
        assert all_admitted.wait(120)
        return solve(*inputs, **options)

    def call(level):
        return http.post("/v1/rof", json={"image": [[level, level + 1]], "weight": 1}).json()["outputs"]["image"]

    with (
        in_thread(NO_MODELS) as url,
        httpx.Client(base_url=url, timeout=120, limits=httpx.Limits(max_connections=None)) as http,
        ThreadPoolExecutor(count) as pool,
    ):
        monkeypatch.setattr(tv, "solve", solve_later)
        answers = pool.map(call, range(count))
        eventually(lambda: metric(url, "queue_depth") + metric(url, "running") == count)
        all_admitted.set()
        assert np.allclose([image[0][0] for image in answers], np.arange(count) + 0.5, atol=0.01)


def test_only_the_listed_origins_may_call_from_a_browser(client):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,prefer"}
    with in_thread(NO_MODELS, cors_origins="https://App.example.com:443/, http://localhost:3000", api_keys="k") as url:
        for origin in ("https://app.example.com", "http://localhost:3000", "https://other.example.com"):
            preflight = httpx.options(f"{url}/v1/rof", headers=asking | {"Origin": origin})
            refusal = httpx.post(f"{url}/v1/rof", json=TINY, headers={"Origin": origin})
            allowed = {answer.headers.get("access-control-allow-origin") for answer in (preflight, refusal)}
            assert allowed == {None if "other" in origin else origin}
        assert {"X-Report", "Location"} <= set(refusal.headers["access-control-expose-headers"].split(", "))
    by_default = client.post("/v1/rof", json=TINY, headers={"Origin": "https://app.example.com"})
    assert "access-control-allow-origin" not in by_default.headers


@pytest.mark.parametrize(
    ("traceparent", "is_valid"),
    [
        (f"00-{'a1' * 16}-{'b' * 16}-01", True),
        (f"01-{'a1' * 16}-{'b' * 16}-01-more", True),
        (f"00-{'00' * 16}-{'b' * 16}-01", False),
        (f'00-"{"a1" * 15}a-{"b" * 16}-01', False),
    ],
)
def test_a_valid_traceparents_id_is_logged(traceparent, is_valid, client, caplog):
    caplog.set_level("INFO", "pdvision")
    client.get("/v1/jobs", headers={"traceparent": traceparent})
    [fields] = [
        record.fields for record in caplog.records if "/v1/jobs" in record.message and record.name == "pdvision"
    ]
    assert fields.get("trace_id") == ("a1" * 16 if is_valid else None)


def test_keys_logs_metrics_and_sigterm(tmp_path):
    log, key = tmp_path / "log", {"Authorization": "Bearer second"}
    variables = {"PDVISION_API_KEYS": "first, second", "PDVISION_MAX_PIXELS": "1", "PDVISION_MAX_QUEUE": ""}
    with as_process(log, "--max-pixels", "100000", "--grace", "8", **variables) as (url, process):
        wait_until_ready(url)
        for headers in ({}, {"Authorization": "Bearer secon"}, {"Authorization": "Bearer é".encode()}):
            refused = httpx.post(f"{url}/v1/rof", json=TINY, headers=headers)
            assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
        assert httpx.get(f"{url}/v1/models").status_code == 401
        named = httpx.post(f"{url}/v1/rof", json=TINY, headers=key | {"X-Request-ID": "mine-1"})
        odd = httpx.get(f"{url}/a%0Ab", headers={"X-Request-ID": '"}<b>'})
        assert named.headers["x-request-id"] == "mine-1"
        assert odd.headers["x-request-id"].isalnum()
        assert metric(url, 'request_seconds_count{device="cpu",method="solver",task="rof"}') == 1
        assert metric(url, 'refusals_total{code="unauthorized"') == 4

        with ThreadPoolExecutor(2) as pool:
            endless = pool.submit(httpx.post, f"{url}/v1/rof", **ENDLESS, headers=key, timeout=120)
            long = ENDLESS | {"data": ENDLESS["data"] | {"max_iterations": 10_000}}
            running = pool.submit(httpx.post, f"{url}/v1/rof", **long, headers=key, timeout=120)
            eventually(lambda: metric(url, "running") == 2 or running.done())
            process.send_signal(signal.SIGTERM)
            assert json.loads(running.result().headers["x-report"])["iterations"] == 10_000
            assert endless.result().json()["code"] == "shutting_down"
        assert process.wait(60) in (0, -signal.SIGTERM)
    (line,) = [line for line in map(json.loads, log.read_text().splitlines()) if line.get("request_id") == "mine-1"]
    assert (line["status"], line["task"], line["device"]) == (200, "rof", "cpu")
    assert "second" not in log.read_text()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MEMORY", "lots"),
        ("PORT", "tcp://x:80"),
        ("API_KEYS", "a,,b"),
        ("CORS_ORIGINS", "app.example.com"),
        ("QUEUE_URL", "valkey:6379"),
        ("MAX_JOB_BYTES", "1GB"),
    ],
)
def test_a_bad_variable_is_named(name, value, monkeypatch, capsys):
    monkeypatch.setenv(f"PDVISION_{name}", value)
    assert main(["serve"]) == 1
    assert f"PDVISION_{name}" in capsys.readouterr().err
