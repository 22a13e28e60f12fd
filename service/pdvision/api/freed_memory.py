"""Returns memory to the system that finished work has freed, but that the allocators would keep."""

import ctypes
import platform

import psutil

from pdvision.runtime.sessions import shrink_arena

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Make all threads allocate from one heap. Call it before they start.

    glibc would give each a heap of its own, whose free top nothing hands back.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def resident_bytes() -> int:
    """Return the memory that the process holds now."""
    return psutil.Process().memory_info().rss


def return_freed_memory(above: int = 0) -> None:
    """Return freed memory to the system if the process holds more than `above` bytes. Fresh pages cost time."""
    if resident_bytes() > above:
        shrink_arena()
        if _GLIBC:
            _GLIBC.malloc_trim(0)
