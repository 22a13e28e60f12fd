"""The shared pool: every part runs once, also when parts nest or fail."""

import os
import sys
import threading

import pytest

from pdvision import threads


def test_nested_parts_all_run_once_and_come_back_in_order():
    def outer(first):
        return threads.run_parts(lambda second: (first, second), 5)

    assert threads.run_parts(outer, 7) == [[(first, second) for second in range(5)] for first in range(7)]


def test_a_failure_comes_only_after_the_running_parts_have_ended():
    started, ended = threading.Event(), threading.Event()

    def work(part):
        if part == 0:
            assert started.wait(10)
            raise ZeroDivisionError
        started.set()
        ended.wait(0.05)
        ended.set()

    with pytest.raises(ZeroDivisionError):
        threads.run_parts(work, 2)
    assert ended.is_set()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux steers the workers")
def test_a_worker_runs_its_part_with_all_the_callers_cores():
    both = threading.Barrier(2)

    def work(part):
        both.wait(10)
        return os.sched_getaffinity(0)

    for _ in range(3):
        assert threads.run_parts(work, 2) == [os.sched_getaffinity(0)] * 2


def test_spans_cover_the_range_once():
    seen = []
    threads.run_in_spans(seen.extend, 1001, values_each=10**6)
    assert sorted(seen) == list(range(1001))
