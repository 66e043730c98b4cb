"""What a worker sends back: a letter, and a pickle or the name of a file that holds a reply."""
from __future__ import annotations

import functools
import importlib
import io
import os
import pickle
import sys
import traceback
from typing import Any, BinaryIO, Tuple

import cloudpickle  # type: ignore

from . import _files
from ._errors import RemoteError, RemoteTraceback

VALUE, ERROR, IN_FILE, STORED = b"V", b"E", b"F", b"S"
PROGRESS = b"P"  # what a worker that died had noted: see `entry_of`
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_SMALL_ATOMS = frozenset({type(None), bool, float})

Failure = Tuple[str, str, bytes]  # one line, the traceback, and the pickled exception if any

# Modules with globals for which a copy cannot stand, by the module of those globals' types.
_HOMES = {"random": "random", "numpy.random": "numpy.random.mtrand",
          "numpy.random.mtrand": "numpy.random.mtrand", "dataclasses": "dataclasses"}


def _global(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def by_reference(item: Any) -> Any:
    """Reduces an object of which each process has its own. None for any other."""
    home = _HOMES.get(getattr(type(item), "__module__", ""))
    if home:
        for name, value in vars(sys.modules[home]).items():
            if value is item:
                return _global, (home, name)
    return None


class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def reducer_override(self, item: Any) -> Any:
        return by_reference(item) or super().reducer_override(item)


def dumps(value: Any) -> bytes:
    out = io.BytesIO()
    Pickler(out, protocol=5).dump(value)
    return out.getvalue()


def _script_class(name: str, by_value: bytes) -> Any:
    found: Any = sys.modules["__main__"]
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if isinstance(found, type) else pickle.loads(by_value)


_class_by_value = functools.lru_cache(maxsize=64)(dumps)


class _Pickler(Pickler):
    """Gives instances back to the script's own classes, also in a later run of the script."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, type) and item.__module__ == "__main__":
            return _script_class, (item.__qualname__, _class_by_value(item))
        return super().reducer_override(item)


class _Spill:
    """Collects a reply in memory, and moves it to a file once it is large."""

    def __init__(self, run_dir: str, folder: str, letter: bytes) -> None:
        self.run_dir, self.folder, self.name = run_dir, folder, ""
        self.data = bytearray(letter)
        self.file: BinaryIO | None = None

    def open(self) -> BinaryIO:
        if self.file is None:
            self.name = f"{self.folder}/result-{_files.new_token()}"
            self.file = _files.create(self.run_dir, self.name)
            self.file.write(self.data)
        return self.file

    def write(self, piece: Any) -> None:
        view = piece.raw() if isinstance(piece, pickle.PickleBuffer) else piece
        if self.file is None and len(self.data) + len(view) <= _files.INLINE_BYTES:
            self.data += view
        else:
            self.open().write(view)


def encode(letter: bytes, value: Any, run_dir: str, folder: str, store_as: str = "") -> bytes:
    """With `store_as`, the reply is on disk under that name when this returns. A token follows
    it there, which tells this run of the call from any other."""
    if not store_as and (type(value) in _SMALL_ATOMS or type(value) is int and value < 1 << 64
                         and value > -1 << 64):
        return letter + pickle.dumps(value, 5)
    spill = _Spill(run_dir, os.path.dirname(store_as) or folder, letter)
    try:
        _Pickler(spill, protocol=5).dump(value)
        if store_as:
            spill.write(_files.new_token().encode())
        elif spill.file is None:
            return bytes(spill.data)
        with spill.open() as file:
            file.flush()
            if store_as:
                os.fsync(file.fileno())
    except BaseException:
        if spill.name:
            _files.remove(run_dir, spill.name)
        raise
    if not store_as:
        return IN_FILE + spill.name.encode()
    os.replace(os.path.join(run_dir, spill.name), os.path.join(run_dir, store_as))
    return STORED


def failure_of(error: BaseException) -> Failure:
    """The traceback leaves out the package's own frames at its top."""
    trace = error.__traceback__
    while trace and trace.tb_next and trace.tb_frame.f_globals.get("__package__") == __package__:
        trace = trace.tb_next
    text = "".join(traceback.format_exception(type(error), error, trace))
    line = "".join(traceback.format_exception_only(type(error), error)).strip().split("\n")[0]
    pickled = io.BytesIO()
    try:
        _Pickler(pickled, protocol=5).dump(error)
    except Exception:
        return line, text, b""
    return line, text, pickled.getvalue()


def exception_of(failure: Failure, task_id: str) -> BaseException:
    line, text, pickled = failure
    try:
        error = pickle.loads(pickled)
    except Exception:
        error = None
    if not isinstance(error, BaseException):
        error = RemoteError(line)
    error.__cause__ = RemoteTraceback(f"in task {task_id}\n{text}")
    assert isinstance(error, BaseException)
    return error


def load(run_dir: str, name: str) -> tuple[bytes, Any, bytes]:
    """Returns the letter, the value, and the token if any."""
    with _files.open_own(run_dir, name) as file:
        return file.read(1), pickle.load(file), file.read()


def decode(reply: bytes, run_dir: str) -> tuple[bytes, Any]:
    if reply[:1] != IN_FILE:
        return reply[:1], pickle.loads(reply[1:])
    try:
        return load(run_dir, reply[1:].decode())[:2]
    finally:
        discard(reply, run_dir)


def entry_of(value: Any, run_dir: str, folder: str) -> bytes:
    """One of a chunk's results, which follow each other as pickles. A bytearray holds a reply."""
    kind = type(value)
    if kind in ATOMS or kind in (tuple, list, dict) and ATOMS.issuperset(map(type, value)) and (
            kind is not dict or ATOMS.issuperset(map(type, value.values()))):
        data = pickle.dumps(value, 5)
        if len(data) <= _files.INLINE_BYTES:
            return data
    return pickle.dumps(bytearray(encode(VALUE, value, run_dir, folder)), 5)


def read_entries(entries: bytes, run_dir: str, values: list[Any]) -> None:
    stream = io.BytesIO(entries)
    while stream.tell() < len(entries):
        value = pickle.load(stream)
        values.append(decode(bytes(value), run_dir)[1] if type(value) is bytearray else value)


def discard(reply: bytes, run_dir: str) -> None:
    if reply[:1] == IN_FILE:
        _files.remove(run_dir, reply[1:].decode())
