"""Streams, events, pinned memory and CUDA graphs.

Kernels run at their launch. A copy is made as late as CUDA allows, which shows a buffer that is reused too early.
"""

import threading
from collections import deque

import numpy as np

_thread = threading.local()
_copies = deque()  # The target and the source of each that is queued.
_copying = threading.Lock()


class Pinned(bytearray):
    """Stands in for what `alloc_pinned_memory` returns."""


def is_pinned(values):
    while isinstance(values, np.ndarray):
        values = values.base
    return isinstance(values, Pinned)


def queue_copy(target, source):
    refuse_while_recording("Copies")
    with _copying:
        _copies.append((target, source))


def finish_copies(last=None):
    """Make the queued copies: all, or those up to `last`."""
    with _copying:
        while _copies and (last is None or any(copy is last for copy in _copies)):
            target, source = _copies.popleft()
            target[...] = source


class Event:
    def __init__(self, disable_timing=False):
        self._last_copy = None

    def record(self):
        with _copying:
            self._last_copy = _copies[-1] if _copies else None

    def synchronize(self):
        if self._last_copy is not None:
            finish_copies(self._last_copy)


class Graph:
    def __init__(self, launches):
        self._launches = launches

    def launch(self, stream):
        for launch in self._launches:
            stream.submit(launch)


class Stream:
    ptr = 0

    def __init__(self, non_blocking=False):
        self._non_blocking = non_blocking
        self._recorded = None

    def __enter__(self):
        vars(_thread).setdefault("streams", []).append(self)

    def __exit__(self, *_):
        _thread.streams.pop()

    def submit(self, launch):
        if self._recorded is not None:
            self._recorded.append(launch)
            return
        assert not self._non_blocking, "Nothing would order this stream's work with the device's."
        finish_copies()
        launch()

    def begin_capture(self):
        assert self._non_blocking, "Any use of the default stream would break the recording."
        self._recorded = []
        _thread.records = True

    def end_capture(self):
        graph = Graph(self._recorded)
        self._recorded = None
        _thread.records = False
        return graph


def current_stream():
    assert getattr(_thread, "streams", None), "Kernels must be launched on the device's stream."
    return _thread.streams[-1]


def refuse_while_recording(what):
    assert not getattr(_thread, "records", False), f"{what} would run now, and be missing from the graph."
