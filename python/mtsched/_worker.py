"""Runs calls on a host: one after another as a warm worker (see src/exec/warm.h), or the single
one in a file, for a task that needs processes of its own."""
from __future__ import annotations

import contextlib
import ctypes
import importlib
import mmap
import os
import pickle
import resource
import struct
import sys
import threading
import time
from typing import Any, Callable, NamedTuple, Tuple, Union

from . import _environment, _files, _replies, _sources

# A pickle or the name of its file, and the names of the files that hold its buffers.
Part = Tuple[Union[bytes, str], Tuple[str, ...]]

FAMILY_VARIABLE = "MTSCHED_PYTHON_FOLDER"
SINGLE, CHUNK, MPI, ONE_OF_SEVERAL = range(4)
FOR_ONE_CALL, FOR_ONE_TASK, FOR_GOOD = range(3)  # how long a copy of a function is used
CHUNK_BUDGET_S = 0.2  # then the rest of a chunk goes back, for other workers to share

_LIBC = ctypes.PyDLL(None)
_SOCKET = 3
_CALL = struct.Struct("<IBIBH")
_RETURNED = struct.Struct("<IBQQH")
_MOST_KEPT_FUNCTIONS = 32
_SILENT_JOIN_S = 5

# What the futures among the arguments stand for, while those are loaded.
_inputs: list[Any] = []
# The executors that the running call has received. They are shut down when it ends.
executors: dict[str, Any] = {}
executors_lock = threading.Lock()
edition = 0  # of the user's modules: see _editions


class Arguments(NamedTuple):
    """Arguments that were pickled one by one, so that calls can share the large ones."""
    parts: list[Part]
    args: list[int]
    kwargs: dict[str, int]


def input_at(index: int) -> Any:
    return _inputs[index]


def read_only(array: Any) -> Any:
    array.flags.writeable = False
    return array


class _Worker:
    progress: mmap.mmap

    def __init__(self) -> None:
        self.run_dir = os.environ["MTSCHED_RUN"]
        self.context, self.cwd, self.folder = "", "", ""
        self.functions: dict[Part, Callable[..., Any]] = {}
        self.is_fork = False
        os.register_at_fork(after_in_child=lambda: setattr(self, "is_fork", True))

    def load(self, part: Part, read: Callable[[str, str], Any] = _files.read_own) -> Any:
        data, buffers = part
        return pickle.loads(_files.read_own(self.run_dir, data) if isinstance(data, str) else data,
                            buffers=[read(self.run_dir, name) for name in buffers])

    def enter(self, context: str) -> None:
        global edition
        if context != self.context:
            self.cwd, sys.path[:], sys.argv[:], self.folder, edition = self.load((context, ()))
            _environment.put(FAMILY_VARIABLE, self.folder)
            _environment.put("PWD", self.cwd)
            importlib.invalidate_caches()
            self.context = context
        os.chdir(self.cwd)

    def function(self, part: Part, lifetime: int) -> Any:
        function: Any = self.functions.get(part)
        is_kept = lifetime == FOR_GOOD
        if function is None:
            try:
                function = self.load(part)
            except ImportError:  # the script may have written the module a moment ago
                importlib.invalidate_caches()
                function = self.load(part)
            if is_kept and (part[1] or len(self.functions) >= _MOST_KEPT_FUNCTIONS):
                self.functions.clear()
            if is_kept:
                self.functions[part] = function
        return function

    def arguments(self, packed: Part | Arguments) -> Any:
        if not isinstance(packed, Arguments):
            return self.load(packed)
        values = [self.load(part) for part in packed.parts]
        return ([values[index] for index in packed.args],
                {name: values[index] for name, index in packed.kwargs.items()})

    def run_chunk(self, code: Part, lifetime: int, rows: list[Any]) -> tuple[Any, str]:
        """Notes each result where it outlives a crash, so that its call need not run again."""
        is_shared, progress = lifetime != FOR_ONE_CALL, self.progress
        function = self.function(code, lifetime) if is_shared else self.load(code, _files.map_own)
        size = memoryview(progress).cast("I")
        room = len(progress) - 2 * _files.INLINE_BYTES
        progress.seek(size.itemsize)
        written = progress.write(_replies.PROGRESS)
        clock, here = time.perf_counter, os.getcwd()
        began, failure = clock(), None
        try:
            for number, row in enumerate(rows):
                if number > 0 and not is_shared:
                    function = self.load(code, _files.map_own)
                value = function(*(row if type(row) is tuple else self.arguments(row[0])[0]))
                if self.is_fork:
                    break
                written += progress.write(_replies.entry_of(value, self.run_dir, self.folder))
                size[0] = written
                if written > room or clock() - began > CHUNK_BUDGET_S:
                    break
                if _environment.changed:
                    _environment.restore()
                try:
                    has_moved = os.getcwd() != here
                except OSError:
                    has_moved = True
                if has_moved:
                    os.chdir(here)
        except BaseException as error:
            failure = _replies.failure_of(error)
        entries = progress[size.itemsize + 1:size.itemsize + written]
        return (entries, failure, clock() - began), _report(failure) if failure else ""

    def run(self, payload: bytes) -> tuple[str, bytes]:
        """Returns why the call failed, or nothing, and the reply."""
        mode, store_as, reason, pid = SINGLE, "", "", os.getpid()
        try:
            try:
                call = pickle.loads(payload)
                call = self.load((call, ())) if isinstance(call, str) else call
                context, mode, code, lifetime, packed, inputs, store_as, versions = call
                self.enter(context)
                store_as += _suffix(mode)
                _inputs[:] = [self.load(part) for part in inputs]
                if mode == CHUNK:
                    value, reason = self.run_chunk(code, lifetime, self.load(packed))
                else:
                    function = self.function(code, lifetime)
                    args, kwargs = self.arguments(packed)
                    if versions:
                        _sources.check(versions)
                    value = function(*args, **kwargs)
                    del args, kwargs
                    if versions:  # the call may have imported more
                        _sources.check(versions)
                if threading.active_count() > 1 and os.getpid() == pid:
                    _join_own_threads()
            finally:
                if os.getpid() != pid:  # the call has forked, and the copy must not answer too
                    os._exit(0)
                _inputs.clear()
                while executors:
                    executor = executors.popitem()[1]
                    (executor.terminate if sys.exc_info()[0] else executor.shutdown)()
            return reason, _replies.encode(_replies.VALUE, value, self.run_dir, self.folder,
                                           store_as)
        except BaseException as error:
            failure = _replies.failure_of(error)
        return _report(failure), _replies.encode(_replies.ERROR, failure, self.run_dir, self.folder)

    def receive_progress(self) -> bytes:
        """Returns the byte with which the shared memory comes."""
        link = importlib.import_module("_socket").socket(fileno=_SOCKET)  # quicker than `socket`
        first, passed, _, _ = link.recvmsg(1, 64)
        link.detach()
        if first:
            fd, = struct.unpack("i", passed[0][2])
            self.progress = mmap.mmap(fd, 0)
            os.close(fd)
        return bytes(first)

    def serve(self) -> None:
        os.set_inheritable(_SOCKET, False)
        _environment.watch()
        first, streams = self.receive_progress(), (sys.stdout, sys.stderr)
        requests, put, last_cpu_s, last_attempt = open(_SOCKET, "rb"), _environment.put, 0.0, 0
        while True:
            head, first = first + requests.read(_CALL.size - len(first)), b""
            if len(head) < _CALL.size:
                return
            size, _, attempt, has_moved, id_size = _CALL.unpack(head)
            body = requests.read(size + 5 - _CALL.size)
            put("MTSCHED_TASK_ID", body[:id_size].decode())
            if attempt != last_attempt:
                put("MTSCHED_ATTEMPT", str(attempt))
                last_attempt = attempt
            if has_moved:
                put("MTSCHED_CPU_LIST", ",".join(map(str, sorted(os.sched_getaffinity(0)))))
            reason, reply = self.run(body[id_size:])
            _flush_streams()
            sys.stdout, sys.stderr = streams
            _environment.restore()
            usage = resource.getrusage(resource.RUSAGE_SELF)
            cpu_s, why = usage.ru_utime + usage.ru_stime, reason.encode(errors="replace")
            frame = _RETURNED.pack(_RETURNED.size - 5 + len(why) + len(reply), 2,
                                   int((cpu_s - last_cpu_s) * 1e6), usage.ru_maxrss << 10,
                                   len(why)) + why + reply
            last_cpu_s = cpu_s
            while frame:
                frame = frame[os.write(_SOCKET, frame):]

    def run_once(self, name: str) -> None:
        try:
            payload = bytes(_files.read_own(self.run_dir, f"{name}.call"))
        except FileNotFoundError:
            sys.exit("mtsched: only its script has this call's arguments; run the script again")
        reason, reply = self.run(payload)
        if reason:
            with _files.create(self.run_dir, f"{name}.error-{_files.new_token()}") as file:
                file.write(reply)
            _flush_streams()
            os._exit(1)  # MPI_Finalize would wait for the other processes


def _stays_for_good(thread: threading.Thread) -> bool:
    """A library's thread may idle until the process ends, and so does one that looks for that."""
    module, target = type(thread).__module__, getattr(thread, "_target", None) or thread.run
    if "main_thread" in getattr(getattr(target, "__code__", None), "co_names", ()):
        return True
    if module == "threading":
        return getattr(target, "__module__", None) == "concurrent.futures.thread"
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return module != "__main__" and not _sources.is_users_file(path)


def _join_own_threads() -> None:
    """A worker is killed in the end, so a call waits for its threads as a program does at exit."""
    while threads := [thread for thread in threading.enumerate()
                      if not thread.daemon and thread is not threading.current_thread()
                      and not _stays_for_good(thread)]:
        for thread in threads:
            thread.join(_SILENT_JOIN_S)
            if thread.is_alive():
                print(f"mtsched: the call has returned, and waits for its thread {thread.name}; "
                      "make that a daemon if it need not finish", file=sys.stderr)
                thread.join()


def _suffix(mode: int) -> str:
    """Tells the results of one task's processes apart."""
    if mode == MPI:
        world = importlib.import_module("mpi4py.MPI").COMM_WORLD
        if world.Get_size() != int(os.environ["WORLD_SIZE"]):
            raise RuntimeError(f"mpi4py's COMM_WORLD has {world.Get_size()} of the task's "
                               f"{os.environ['WORLD_SIZE']} processes; see `mtsched doctor`")
    return f".{os.environ.get('RANK', 0)}" if mode in (MPI, ONE_OF_SEVERAL) else ""


def _report(failure: _replies.Failure) -> str:
    with contextlib.suppress(Exception):
        sys.stderr.write(failure[1])
    return "raised " + "".join(c if c.isprintable() else " " for c in failure[0][:300])


def _flush_streams() -> None:
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except Exception:  # the call has closed or replaced it
            pass
    # What compiled code has printed would otherwise appear under a later call, or never.
    _LIBC.fflush(None)


def main() -> None:
    # A crash must not take the last lines with it.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[attr-defined]
    sys.stderr.reconfigure(line_buffering=True)  # type: ignore[attr-defined]
    _sources.watch()
    if os.environ.pop("MTSCHED_WORKER", None):
        os.environ.pop("MTSCHED_ITEM", None)
        _Worker().serve()
    else:
        _Worker().run_once(sys.argv[-1])
