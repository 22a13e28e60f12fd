"""numba's compiler as the kernels use it, with a disk cache that follows all the source of each."""

import functools
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

_SOLVERS = Path(__file__).parent
_IMPORTED = re.compile(rb"^from pdvision\.solvers\.([\w.]+) import (\w+)?", re.MULTILINE)
_caches: list["_SourceCache"] = []


@functools.cache
def _source_digest(path: Path) -> bytes:
    """Return a hash of a module and of the solver modules that it imports, whose code its kernels may inline."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module, name in _IMPORTED.findall(source):
        stem = _SOLVERS.joinpath(*module.decode().split("."))
        for imported in (stem.with_suffix(".py"), stem / f"{name.decode()}.py"):
            if imported.is_file():
                digest.update(_source_digest(imported))
    return digest.digest()


class _SourceCache(FunctionCache):
    """A disk cache that goes stale when an imported module changes. numba's own watches only the kernel's file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _source_digest(Path(function.__code__.co_filename))
        self._cache_file = IndexDataCacheFile(self._cache_path, self._impl.filename_base, stamp)

    def is_filled(self) -> bool:
        return bool(self._cache_file._load_index())


def _cached(**options: Any) -> Any:
    """Return a decorator that compiles a function with these options of numba's, and keeps the result on disk."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
            dispatcher._cache = _SourceCache(function)
            _caches.append(dispatcher._cache)
        return dispatcher

    return decorate


def cache_is_cold() -> bool:
    """Return whether there is a disk cache, and most kernels are not in it."""
    filled = sum(cache.is_filled() for cache in _caches)
    return filled < len(_caches) / 2


# Serial and free of the GIL: `threads` runs kernels side by side.
allocating = _cached()
# For code that allocates nothing: counting references to its arrays would cost more than its work.
kernel = _cached(_nrt=False)
# For the small functions that kernels call.
inlined: Any = numba.njit(forceinline=True, error_model="numpy", _nrt=False)
