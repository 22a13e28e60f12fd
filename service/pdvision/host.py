"""The cores and the memory that this process may use, inside a container too."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def _group_folders(controller: str, root: Path) -> Iterator[Path]:
    """This process's control groups under v1 and v2, and all above them: the tightest limit holds."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount, own = root / "sys/fs/cgroup" / (controller if controllers else ""), Path(path.lstrip("/"))
                yield from (mount / part for part in (own, *own.parents))


def _limits(controller: str, spellings: list[tuple[str, ...]], root: Path) -> Iterator[list[int]]:
    for folder in _group_folders(controller, root):
        for files in spellings:
            with suppress(OSError, ValueError):  # No limit is "max" under v2, and -1 under v1.
                numbers = [int(word) for name in files for word in (folder / name).read_text().split()]
                if min(numbers) > 0:
                    yield numbers


def cpu_quota(root: Path = Path("/")) -> int | None:
    """In whole cores."""
    found = _limits("cpu", [("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")], root)
    return min((math.ceil(quota / period) for quota, period in found), default=None)


def memory_limit(root: Path = Path("/")) -> int:
    found = _limits("memory", [("memory.max",), ("memory.limit_in_bytes",)], root)
    return min([psutil.virtual_memory().total, *(size for (size,) in found)])
