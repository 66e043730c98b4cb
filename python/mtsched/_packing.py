"""Pickles functions and arguments. What is large goes into a file that is named by its content, so
that calls share it, each host reads it once, and a changed value can never pass for the old one."""
from __future__ import annotations

import concurrent.futures
import hashlib
import io
import operator
import pickle
import sys
import threading
import types
from typing import Any, Callable, Iterator, Mapping, Sequence

import cloudpickle  # type: ignore

from . import _files, _worker
from ._replies import ATOMS
from ._worker import Arguments, Part

_SHARED_FUNCTION_BYTES = 1 << 10
_MOST_REMEMBERED = 256
# Files that no call needs now are kept up to these limits, since the next call may.
_MOST_IDLE_FILES, _MOST_IDLE_BYTES = 16, 256 << 20


class _File:
    def __init__(self, digest: bytes, name: str, size: int) -> None:
        self.digest, self.name, self.size, self.users = digest, name, size, 0


class Store:
    """One executor's files, each for as long as a call needs it."""

    def __init__(self, run_dir: str, folder: str) -> None:
        self.run_dir, self.folder = run_dir, folder
        self._lock = threading.Lock()
        self._by_digest: dict[bytes, _File] = {}
        self._idle: dict[bytes, _File] = {}

    def take(self, data: bytes | memoryview) -> _File:
        digest = hashlib.sha256(data).digest()
        with self._lock:
            file = self._by_digest.get(digest)
            if file is None:
                file = _File(digest, f"{self.folder}/data-{_files.new_token()}", len(data))
                try:
                    with _files.create(self.run_dir, file.name) as stream:
                        stream.write(data)
                except BaseException:
                    _files.remove(self.run_dir, file.name)
                    raise
                self._by_digest[digest] = file
            self._idle.pop(digest, None)
            file.users += 1
            return file

    def release(self, files: list[_File]) -> None:
        with self._lock:
            for file in files:
                file.users -= 1
                if file.users == 0:
                    self._idle[file.digest] = file
            while len(self._idle) > _MOST_IDLE_FILES or (
                    len(self._idle) > len(files)
                    and sum(file.size for file in self._idle.values()) > _MOST_IDLE_BYTES):
                oldest = self._idle.pop(next(iter(self._idle)))
                del self._by_digest[oldest.digest]
                _files.remove(self.run_dir, oldest.name)
            files.clear()

    def clear(self) -> None:
        with self._lock:
            for file in self._by_digest.values():
                _files.remove(self.run_dir, file.name)


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    parcel: Parcel

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, concurrent.futures.Future):
            inputs = self.parcel.inputs
            return _worker.input_at, (inputs.setdefault(item, len(inputs)),)
        return super().reducer_override(item)


class Parcel:
    """Pickles the parts of one call, and notes the files and the futures that they need."""
    __slots__ = ("store", "files", "inputs")

    def __init__(self, store: Store) -> None:
        self.store = store
        self.files: list[_File] = []
        self.inputs: dict[concurrent.futures.Future[Any], int] = {}

    def release(self) -> None:
        if self.files:
            self.store.release(self.files)

    def share(self, data: bytes | memoryview) -> str:
        self.files.append(self.store.take(data))
        return self.files[-1].name

    def dump(self, value: Any) -> tuple[bytes, tuple[str, ...]]:
        names = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes <= _files.INLINE_BYTES:
                return True
            names.append(self.share(buffer.raw()))
            return False
        out = io.BytesIO()
        pickler = _Pickler(out, protocol=5, buffer_callback=stays_inside)
        pickler.parcel = self
        pickler.dump(value)
        return out.getvalue(), tuple(names)

    def part(self, value: Any) -> Part:
        data, buffers = self.dump(value)
        return data if len(data) <= _files.INLINE_BYTES else self.share(data), buffers

    def arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Part | Arguments:
        if ATOMS.issuperset(map(type, args)) and ATOMS.issuperset(map(type, kwargs.values())):
            whole: tuple[bytes, tuple[str, ...]] = pickle.dumps((args, kwargs), 5), ()
        else:
            whole = self.dump((args, kwargs))
        if len(whole[0]) <= _files.INLINE_BYTES:
            return whole
        values = {id(value): value for value in (*args, *kwargs.values())}
        if len(values) == 1:
            return self.share(whole[0]), whole[1]
        # Values that hold the same object must stay together, or the call would see two.
        seen: set[int] = set()
        for value in values.values():
            held = _mutable_objects(value)
            if not seen.isdisjoint(held):
                return self.share(whole[0]), whole[1]
            seen.update(held)
        places = {key: place for place, key in enumerate(values)}
        return Arguments([self.part(value) for value in values.values()],
                         [places[id(value)] for value in args],
                         {name: places[id(value)] for name, value in kwargs.items()})


def _mutable_objects(value: Any) -> set[int]:
    """The ids of the containers and instances that a value holds in items and attributes."""
    found: set[int] = set()
    pending = [value]
    while pending:
        item = pending.pop()
        if type(item) in ATOMS or id(item) in found or isinstance(
                item, (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)):
            continue
        if not isinstance(item, (tuple, frozenset)):
            found.add(id(item))
        inner = (item.values() if isinstance(item, dict)
                 else item if isinstance(item, (list, tuple, set, frozenset))
                 else getattr(item, "__dict__", {}).values())
        if not ATOMS.issuperset(map(type, inner)):
            pending.extend(inner)
    return found


def names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def is_importable(item: Any) -> bool:
    module = getattr(item, "__module__", None)
    found = sys.modules.get(module) if module and module != "__main__" else None
    for name in item.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is item


def _gather(item: Any, state: list[Any]) -> bool:
    """Lists all that an item's pickle depends on. False if any of that could change in place."""
    kind = type(item)
    state.append(item)
    if kind in ATOMS or kind is types.ModuleType and sys.modules.get(item.__name__) is item:
        return True
    if len(state) > 200:
        return False
    if kind is tuple:
        return all(_gather(each, state) for each in item)
    if (kind is types.FunctionType or kind is types.BuiltinFunctionType
            or isinstance(item, type)) and is_importable(item):
        return True
    if kind is not types.FunctionType or item.__dict__ or item.__kwdefaults__:
        return False
    state += item.__code__, item.__name__, item.__qualname__, item.__doc__
    scope = item.__globals__
    for name in names_in(item.__code__):
        if name in scope:
            state.append(name)
            if not _gather(scope[name], state):
                return False
    try:
        return _gather(item.__defaults__, state) and all(
            _gather(cell.cell_contents, state) for cell in item.__closure__ or ())
    except ValueError:  # an empty cell
        return False


def _may_be_kept(function: Any) -> bool:
    """A worker keeps a function, with its globals, unless it brings data that a call may change."""
    if type(function) is types.FunctionType:
        return (not function.__closure__ and not function.__kwdefaults__
                and ATOMS.issuperset(map(type, function.__defaults__ or ())))
    return type(function) is types.BuiltinFunctionType and is_importable(function)


class Functions:
    """Pickles a function again only if it may have changed, and shares one that is used again."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[list[Any], int, bytes, bool]] = {}
        self._sent: set[int] = set()

    def pack(self, function: Callable[..., Any], parcel: Parcel) -> tuple[Part, bool]:
        state: list[Any] = []
        is_steady = _gather(function, state) and not cloudpickle.list_registry_pickle_by_value()
        known = self._known.get(id(function)) if is_steady else None
        buffers: tuple[str, ...] = ()
        if (known and known[1] == len(sys.modules) and len(known[0]) == len(state)
                and all(map(operator.is_, known[0], state))):
            data, is_kept = known[2:]
        else:
            inputs = len(parcel.inputs)
            data, buffers = parcel.dump(function)
            is_kept = _may_be_kept(function) and len(parcel.inputs) == inputs
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            if is_steady and len(data) <= _files.INLINE_BYTES:
                self._known[id(function)] = state, len(sys.modules), data, is_kept
        if len(data) <= _SHARED_FUNCTION_BYTES:
            return (data, buffers), is_kept
        if len(data) > _files.INLINE_BYTES or hash(data) in self._sent:
            return (parcel.share(data), buffers), is_kept
        if len(self._sent) >= _MOST_REMEMBERED:
            self._sent.clear()
        self._sent.add(hash(data))
        return (data, buffers), is_kept
