"""A request's memory and worker, when the pool's threads help it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pdvision.api.admission import Admission
from pdvision.limits import Limits
from pdvision.pipeline.task import Context
from pdvision.runtime.store import ModelStore
from pdvision.tasks import TASKS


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
