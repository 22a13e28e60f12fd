"""Memory that finished work has freed, but that the allocators keep from the system and no request claims."""

import ctypes
import platform

import psutil

from pdvision.runtime.sessions import shrink_arena

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Before threads start. glibc would give each a heap of its own, whose free top nothing hands back."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def release_leftovers(above: int = 0) -> None:
    """Only if the process holds more than `above` bytes, since fresh pages cost time."""
    if resident_bytes() > above:
        shrink_arena()
        if _GLIBC:
            _GLIBC.malloc_trim(0)
