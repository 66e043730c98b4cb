"""Keeps the variables that one call sets from the next call on its worker."""
from __future__ import annotations

import os
import sys
import types
from typing import Any

_Plain: Any = type(os.environ)
changed: dict[str, str | None] = {}  # the earlier values


def _note(name: str) -> None:
    frame: types.FrameType | None = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    if frame:  # a module is imported only once, so later calls need what it sets
        changed.pop(name, None)
    else:
        changed.setdefault(name, os.environ.get(name))


class _Watched(_Plain):  # type: ignore[misc]
    def __setitem__(self, name: str, value: str) -> None:
        _note(name)
        super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        _note(name)
        super().__delitem__(name)


def watch() -> None:
    os.environ.__class__ = _Watched


def put(name: str, value: str) -> None:
    """Sets a variable for good."""
    _Plain.__setitem__(os.environ, name, value)


def restore() -> None:
    while changed:
        name, value = changed.popitem()
        if value is not None:
            put(name, value)
        elif name in os.environ:
            _Plain.__delitem__(os.environ, name)
