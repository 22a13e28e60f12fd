"""Writing files so that a crash leaves the old one whole."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_NAME_LETTERS = 48  # Of the file's name in the partial file's, whose length the file system limits too.


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))


def _take_permissions(partial: Path, old: os.stat_result) -> None:
    if hasattr(os, "chown"):  # Windows has none.
        with suppress(PermissionError):
            os.chown(partial, -1, old.st_gid)
        with suppress(PermissionError):
            os.chown(partial, old.st_uid, -1)
    partial.chmod(stat.S_IMODE(old.st_mode))


@contextmanager
def write_atomically(path: Path, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Open a hidden file that takes the place of `path`, and its permissions, once the block has ended well.

    Without `overwrite`, raises `FileExistsError` if `path` exists before the block or after it.
    """
    if not overwrite:
        _refuse_existing(path)
    path = Path(os.path.realpath(path))  # A link stays a link, and its target is replaced.
    path.parent.mkdir(parents=True, exist_ok=True)
    old = path.stat() if path.exists() else None
    partial = path.with_name(f".{path.name[:_NAME_LETTERS]}.{secrets.token_hex(4)}.partial")
    try:
        partial.touch(0o600 if old else 0o666, exist_ok=False)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            _take_permissions(partial, old)
        if not overwrite:
            _refuse_existing(path)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
