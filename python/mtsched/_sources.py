"""Keeps a named call from storing the result of other code than its stamp stands for.

The script notes the versions of the user's files that a call needs, and the worker holds them
against those that it has imported."""
from __future__ import annotations

import functools
import importlib
import importlib.machinery
import os
from typing import Any, Mapping

_imported: dict[str, Any] = {}  # on a worker, the versions by path


@functools.lru_cache(maxsize=None)
def is_users_file(path: str) -> bool:
    return (path.endswith((".py", ".so"))
            and not path.startswith(os.path.dirname(os.__file__) + os.sep)
            and "site-packages" not in path and "dist-packages" not in path
            and not path.startswith(os.path.dirname(__file__) + os.sep))


@functools.lru_cache(maxsize=1024)
def _digest(path: str, *status: int) -> Any:
    with open(path, "rb") as file:
        return importlib.import_module("hashlib").sha256(file.read()).digest()


def version_of(path: str) -> Any:
    """A library may be too large for every worker to read."""
    try:
        status = os.stat(path)
        if path.endswith(".so"):
            return status.st_mtime_ns, status.st_size
        return _digest(path, status.st_ctime_ns, status.st_size)
    except OSError:
        return None


def _watch(kind: type, method: str) -> None:
    load = getattr(kind, method)

    def note_and_load(loader: Any, *args: Any, **kwargs: Any) -> Any:
        if is_users_file(path := str(loader.path)):
            _imported[os.path.abspath(path)] = version_of(path)
        return load(loader, *args, **kwargs)
    setattr(kind, method, note_and_load)


def watch() -> None:
    _watch(importlib.machinery.SourceFileLoader, "get_code")
    _watch(importlib.machinery.ExtensionFileLoader, "create_module")


def check(versions: Mapping[str, Any]) -> None:
    for path, version in versions.items():
        if _imported.get(path, version) != version:
            raise ImportError(f"{path} has changed while this named call waited; "
                              "submit it again", path=path)
