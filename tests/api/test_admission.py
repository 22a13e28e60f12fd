"""Who is admitted, who gets a worker, and a request's memory when the pool's threads help it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pdvision.api.admission import MOST_UNDER_WAY, Admission
from pdvision.api.problems import RefusalError
from pdvision.api.scheduler import Caller
from pdvision.limits import Limits
from pdvision.pipeline.task import Context
from pdvision.runtime.store import ModelStore
from pdvision.tasks import TASKS
from servers import eventually


@pytest.mark.parametrize(("seconds_each", "admitted"), [(0.5, 241), (100, MOST_UNDER_WAY)])
def test_a_callers_queue_is_as_long_as_the_work_that_fits_into_the_wait(seconds_each, admitted):
    admission = Admission(places=1000, room=10**9, workers=2, max_wait=60)

    def admit(owner):
        ticket = admission.expect(0, Caller(owner))
        ticket.admit("rof")
        return ticket

    admission.note_duration(admit("busy"), seconds_each)
    for _ in range(admitted - 1):
        admit("busy")
    with pytest.raises(RefusalError) as caught:
        admit("busy")
    assert (caught.value.code, caught.value.headers) == ("queue_full", {"Retry-After": "30"})
    admit("other")


def test_a_free_worker_goes_to_the_caller_who_holds_none():
    admission, order = Admission(places=9, room=100, workers=2), []

    def work(owner, ticket):
        with ticket.work():
            order.append(owner)

    with ThreadPoolExecutor(4) as pool, admission.expect(0, Caller("busy")).work():
        with admission.expect(0, Caller("busy")).work():
            for count, owner in enumerate(["busy", "busy", "busy", "other"], 1):
                pool.submit(work, owner, admission.expect(0, Caller(owner)))
                eventually(lambda count=count: len(admission.scheduler.waiting) == count)
        eventually(lambda: len(order) == 4)
    assert order == ["other", "busy", "busy", "busy"]


def test_one_keys_running_jobs_leave_memory_to_another_key():
    admission = Admission(places=99, room=1000, workers=2, owners=2)
    *running, waiting, other = (admission.hold(0, Caller(owner, is_job=True)) for owner in ["busy"] * 7 + ["other"])
    for ticket in (*running, waiting, other):
        ticket.admit()
    for ticket in running:
        ticket.claim(100)
    with ThreadPoolExecutor(1) as pool:
        claim = pool.submit(waiting.claim, 100)
        eventually(lambda: claim.done() or waiting.stage == "short of memory")
        assert admission.claimed == 600
        other.claim(300)
        running[0].release()
        claim.result(60)
    assert admission.claimed == 900


def test_memory_that_queued_requests_hold_is_not_waited_for():
    admission = Admission(places=9, room=100, workers=2)
    first, second = admission.hold(20, Caller()), admission.hold(20, Caller())
    first.admit()
    second.admit()
    with second.queued(), pytest.raises(RefusalError, match="memory"):
        first.claim(70)


def test_helping_threads_that_wait_for_memory_leave_the_worker_alone():
    admission = Admission(places=4, room=1000, workers=1)
    other, ticket = admission.expect(0), admission.expect(0)
    other.hold_answer(900, "sending")
    ticket.admit()
    with ThreadPoolExecutor(2) as helpers:
        try:
            with ticket.work():
                claims = [helpers.submit(ticket.claim, size) for size in (500, 400)]
                while ticket.stage != "short of memory":
                    time.sleep(0.01)
                assert admission.working == 1
                other.release()
                for claim in claims:
                    claim.result(timeout=30)
                assert (ticket.claimed, admission.working) == (500, 1)
        finally:
            ticket.stop()


def test_batch_items_that_find_their_size_late_claim_it_one_by_one_on_top_of_the_batch(random):
    left = random.random((48, 96))
    pair = {"left": left, "right": np.roll(left, -4, 1), "max_disparity": "auto"}

    def claims_while_running(request):
        claims = []
        limits = Limits(claim=lambda size: claims.append((size, threading.get_ident())))
        job = TASKS["stereo"].prepare(request, Context(ModelStore(), limits=limits))
        claims.clear()
        job.run()
        return claims

    alone = claims_while_running(pair)
    batch = claims_while_running(pair | {"left": np.stack([left] * 4), "right": pair["right"][None], "batch": True})
    assert {thread for _, thread in batch} == {threading.get_ident()}
    assert max(batch)[0] > max(alone)[0] + 4 * left.nbytes
