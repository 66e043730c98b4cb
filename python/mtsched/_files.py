"""The package's files. Their names are relative to the run directory.

    python/client-TOKEN/    one executor's large functions, arguments and results, while in use
    python/named/HASH/      the stored result of a named call
"""
from __future__ import annotations

import contextlib
import mmap
import os
from typing import BinaryIO

from ._errors import RunError

FOLDER = "python"
INLINE_BYTES = 16 << 10  # anything larger goes through a file, and not through rank 0


def check_owner(status: os.stat_result, path: str) -> None:
    """Loading a pickle runs code, so nothing is taken from another user."""
    if status.st_uid != os.geteuid():
        raise RunError(f"{path} belongs to another user, so its pickles are not read")


def _refresh(run_dir: str, name: str) -> None:
    """An NFS client sees what another host has made only once it opens the folder again."""
    for part in name.split("/"):
        with contextlib.suppress(OSError):
            os.close(os.open(run_dir, os.O_RDONLY))
        run_dir = os.path.join(run_dir, part)


def _open(run_dir: str, name: str, flags: int) -> int:
    path = os.path.join(run_dir, name)
    try:
        return os.open(path, flags | os.O_NOFOLLOW, 0o600)
    except FileNotFoundError:
        _refresh(run_dir, name)
        return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def open_own(run_dir: str, name: str) -> BinaryIO:
    fd = _open(run_dir, name, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(fd)
        check_owner(status, os.path.join(run_dir, name))
        if status.st_mode & 0o022:
            raise RunError(f"other users can write to {os.path.join(run_dir, name)}, "
                           "so its pickles are not read")
    except BaseException:
        os.close(fd)
        raise
    return open(fd, "rb")


def read_own(run_dir: str, name: str) -> bytearray:
    with open_own(run_dir, name) as file:
        data = bytearray(os.fstat(file.fileno()).st_size)
        if file.readinto(data) != len(data):  # type: ignore[attr-defined]
            raise RunError(f"{os.path.join(run_dir, name)} is cut short")
        return data


def map_own(run_dir: str, name: str) -> mmap.mmap:
    """A copy that costs only the pages that are used."""
    with open_own(run_dir, name) as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


def create(run_dir: str, name: str) -> BinaryIO:
    return open(_open(run_dir, name, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb")


def make_folder(run_dir: str, name: str) -> None:
    path = run_dir
    for part in name.split("/"):
        path = os.path.join(path, part)
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)
        check_owner(os.lstat(path), path)


def remove(run_dir: str, name: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(os.path.join(run_dir, name))


def new_token() -> str:
    return os.urandom(8).hex()
