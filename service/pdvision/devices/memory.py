"""A process's budget of GPU memory, and the many ways in which CUDA's libraries say that it has run out."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pdvision.progress import Progress, waiting

_SESSIONS_SHARE = 0.2
_MOST_FOR_SESSIONS = 4_000_000_000  # Some fifty sessions, each of which takes memory on the host too.
_KEPT_SHARE = 0.05
_MOST_KEPT = 2_000_000_000
_POOLS = 2  # CuPy's and onnxruntime's
_POLL_SECONDS = 0.1

# Only CuPy's pool raises a MemoryError. Loading a module, a launch, cuFFT, cuBLAS, cuDNN and onnxruntime's arena each
# raise a class of their own, or a plain RuntimeError. cuBLAS and cuDNN without room for a handle name another cause.
_OUT_OF_MEMORY = re.compile(
    "out.of.memory|Failed to allocate memory|ALLOC(ATION)?.FAILED|bad_alloc|Available memory of"
    "|cublas(Lt)?Create|cudnnCreate\\(",
    re.IGNORECASE,
)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error of CuPy or of onnxruntime means that memory has run out."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


class Budget:
    """Shares out a number of bytes: to onnxruntime's sessions, to the allocators' pools, and the rest to jobs."""

    def __init__(self, total: int) -> None:
        self.for_sessions = min(int(_SESSIONS_SHARE * total), _MOST_FOR_SESSIONS)
        # Each pool keeps this much freed memory, since allocating anew is slow.
        self.kept_by_a_pool = min(int(_KEPT_SHARE * total), _MOST_KEPT)
        self.for_jobs = total - self.for_sessions - _POOLS * self.kept_by_a_pool
        self._reserved = 0
        self._changed = threading.Condition()

    def _take(self, size: int, timeout: float) -> bool:
        with self._changed:
            fits = self._changed.wait_for(lambda: self._reserved + size <= self.for_jobs, timeout)
            if fits:
                self._reserved += size
            return fits

    @contextmanager
    def reservation(self, size: int, progress: Progress) -> Iterator[None]:
        """Hold `size` bytes for a job, once other jobs have left that much free."""
        taken = self._take(size, 0)
        try:
            if not taken:
                with waiting():
                    while not taken:
                        progress(0)
                        taken = self._take(size, _POLL_SECONDS)
            yield
        finally:
            if taken:
                with self._changed:
                    self._reserved -= size
                    self._changed.notify_all()
