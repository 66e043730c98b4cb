"""Pickles functions and arguments. What is large goes into a file that is named by its content, so
that calls share it, each host reads it once, and a changed value can never pass for the old one."""
from __future__ import annotations

import concurrent.futures
import functools
import hashlib
import io
import mmap
import operator
import pickle
import sys
import threading
import types
from typing import Any, Callable, Iterator, Mapping, Sequence

import cloudpickle  # type: ignore

from . import _files, _worker
from ._replies import ATOMS, Pickler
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


def _writes_to_file(item: Any) -> bool:
    """Whether it is a writable numpy.memmap, or a view of one."""
    array = getattr(sys.modules.get("numpy"), "ndarray", None)
    if array is None or not isinstance(item, array) or not item.flags.writeable:
        return False
    while isinstance(item.base, array):
        item = item.base
    return isinstance(item.base, mmap.mmap) and getattr(item, "mode", "") in ("r+", "w+")


class _Pickler(Pickler):
    parcel: Parcel

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, concurrent.futures.Future):
            return _worker.input_at, (self.parcel.place_of(item),)
        if _writes_to_file(item):  # writes to a copy would be lost without a word
            view = item.view()
            view.flags.writeable = False
            return _worker.read_only, (view,)
        return super().reducer_override(item)


class Parcel:
    """Pickles the parts of one call, and notes the files and the futures that they need."""
    __slots__ = ("store", "files", "inputs", "stamper", "is_released")

    def __init__(self, store: Store) -> None:
        self.store = store
        self.files: list[_File] = []
        self.inputs: dict[concurrent.futures.Future[Any], Input] = {}
        self.stamper: Callable[[Any], str] | None = None  # for the inputs of a named call
        self.is_released = False

    def place_of(self, future: concurrent.futures.Future[Any]) -> int:
        if future not in self.inputs:
            self.inputs[future] = Input(self, future)
        return self.inputs[future].place

    def release(self) -> None:
        self.is_released = True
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


class Input(Parcel):
    """A future's result, pickled as soon as there is one, since the script may then change it.

    A done callback would come too late. So this is one of the future's waiters, like those of
    `concurrent.futures.wait`, which are told before anybody can get the result."""
    __slots__ = ("owner", "place", "stamp", "packed")
    packed: Part | Exception

    def __init__(self, owner: Parcel, future: Any) -> None:
        super().__init__(owner.store)
        self.owner, self.files, self.place, self.stamp = owner, owner.files, len(owner.inputs), ""
        with future._condition:
            if not future.done():
                future._waiters.append(self)
                return
        if not future.cancelled() and future.exception() is None:
            self.add_result(future)

    def place_of(self, future: concurrent.futures.Future[Any]) -> int:
        raise TypeError("the result of a future among the arguments holds another future")

    def add_result(self, future: Any) -> None:
        if self.owner.is_released:
            return
        try:
            self.packed = self.part(future.result())
            if self.owner.stamper:
                self.stamp = self.owner.stamper(future.result())
        except Exception as error:
            self.packed = error
        if self.owner.is_released:  # it was cancelled meanwhile
            self.release()

    def add_exception(self, future: Any) -> None:
        """The call fails with the future, and needs nothing."""

    add_cancelled = add_exception

    def take(self) -> Part:
        if isinstance(self.packed, Exception):
            raise self.packed
        return self.packed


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
    for name in str(item.__qualname__).split("."):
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


def _brings_data(item: Any, depth: int = 0) -> bool:
    """Whether a callable holds anything, apart from globals, that a call could change in place."""
    kind = type(item)
    if kind in ATOMS or isinstance(item, (type, types.ModuleType)):
        return False
    if kind.__name__ == "ufunc" or (
            callable(item) and hasattr(item, "__qualname__") and is_importable(item)):
        return False
    held: Sequence[Any]
    if kind is tuple:
        held = item
    elif kind is functools.partial:
        held = item.func, *item.args, *item.keywords.values()
    elif kind is types.FunctionType:
        try:
            held = [*(item.__defaults__ or ()), *(item.__kwdefaults__ or {}).values(),
                    *(cell.cell_contents for cell in item.__closure__ or ())]
        except ValueError:  # an empty cell
            return True
    else:
        return True
    return depth > 4 or any(each is not item and _brings_data(each, depth + 1) for each in held)


def _lifetime(function: Any, data: bytes) -> int:
    """For how long a worker may use one copy of a function, with its globals."""
    if _brings_data(function):
        return _worker.FOR_ONE_CALL
    # All copies of a class that travels by value are one on the worker, with the last one's state.
    if getattr(function, "__closure__", None) or b"_make_skeleton_" in data:
        return _worker.FOR_ONE_TASK
    return _worker.FOR_GOOD


class Functions:
    """Pickles a function again only if it may have changed, and shares one that is used again."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[list[Any], int, bytes, int]] = {}
        self._sent: set[int] = set()

    def pack(self, function: Callable[..., Any], parcel: Parcel) -> tuple[Part, int]:
        state: list[Any] = []
        is_steady = _gather(function, state) and not cloudpickle.list_registry_pickle_by_value()
        known = self._known.get(id(function)) if is_steady else None
        buffers: tuple[str, ...] = ()
        if (known and known[1] == len(sys.modules) and len(known[0]) == len(state)
                and all(map(operator.is_, known[0], state))):
            data, lifetime = known[2:]
        else:
            inputs = len(parcel.inputs)
            data, buffers = parcel.dump(function)
            lifetime = _lifetime(function, data)
            if len(parcel.inputs) > inputs:
                lifetime = min(lifetime, _worker.FOR_ONE_TASK)
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            if is_steady and len(data) <= _files.INLINE_BYTES:
                self._known[id(function)] = state, len(sys.modules), data, lifetime
        if len(data) <= _SHARED_FUNCTION_BYTES:
            return (data, buffers), lifetime
        if len(data) > _files.INLINE_BYTES or hash(data) in self._sent:
            return (parcel.share(data), buffers), lifetime
        if len(self._sent) >= _MOST_REMEMBERED:
            self._sent.clear()
        self._sent.add(hash(data))
        return (data, buffers), lifetime
