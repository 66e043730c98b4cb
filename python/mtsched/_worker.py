"""Runs calls on a host: one after another as a warm worker (see src/exec/warm.h), or the single
one in a file, for a task that needs processes of its own."""
from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
import pickle
import resource
import struct
import sys
import threading
import time
from typing import Any, Callable, NamedTuple, Tuple, Union

from . import _files, _replies

# A pickle or the name of its file, and the names of the files that hold its buffers.
Part = Tuple[Union[bytes, str], Tuple[str, ...]]

FAMILY_VARIABLE = "MTSCHED_PYTHON_FOLDER"
SINGLE, CHUNK, MPI, ONE_OF_SEVERAL = range(4)
CHUNK_BUDGET_S = 0.2  # then the rest of a chunk goes back, for other workers to share

_LIBC = ctypes.PyDLL(None)
_SOCKET = 3
_CALL = struct.Struct("<IBIBH")
_RETURNED = struct.Struct("<IBQQH")
_MOST_KEPT_FUNCTIONS = 32

# What the futures among the arguments stand for, while those are loaded.
_inputs: list[Any] = []
# The executors that the running call has received. They are shut down when it ends.
executors: dict[str, Any] = {}
executors_lock = threading.Lock()


class Arguments(NamedTuple):
    """Arguments that were pickled one by one, so that calls can share the large ones."""
    parts: list[Part]
    args: list[int]
    kwargs: dict[str, int]


def input_at(index: int) -> Any:
    return _inputs[index]


class _Worker:
    def __init__(self) -> None:
        self.run_dir = os.environ["MTSCHED_RUN"]
        self.context, self.cwd, self.folder = "", "", ""
        self.functions: dict[Part, Callable[..., Any]] = {}

    def load(self, part: Part) -> Any:
        data, buffers = part
        return pickle.loads(_files.read_own(self.run_dir, data) if isinstance(data, str) else data,
                            buffers=[_files.read_own(self.run_dir, name) for name in buffers])

    def enter(self, context: str) -> None:
        if context != self.context:
            self.cwd, sys.path[:], sys.argv[:], self.folder = self.load((context, ()))
            os.environ[FAMILY_VARIABLE] = self.folder
            os.environ["PWD"] = self.cwd
            importlib.invalidate_caches()
            self.context = context
        os.chdir(self.cwd)

    def function(self, part: Part, is_kept: bool) -> Any:
        function: Any = self.functions.get(part)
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

    def run_chunk(self, function: Callable[..., Any], rows: list[Any]) -> tuple[Any, str]:
        values: list[Any] = []
        clock = time.perf_counter
        began, failure = clock(), None
        try:
            for row in rows:
                values.append(function(*(row if type(row) is tuple else self.arguments(row[0])[0])))
                if clock() - began > CHUNK_BUDGET_S:
                    break
        except BaseException as error:
            failure = _replies.failure_of(error)
        return (values, failure, clock() - began), _report(failure) if failure else ""

    def run(self, payload: bytes) -> tuple[str, bytes]:
        """Returns why the call failed, or nothing, and the reply."""
        mode, store_as, reason, pid = SINGLE, "", "", os.getpid()
        try:
            try:
                call = pickle.loads(payload)
                call = self.load((call, ())) if isinstance(call, str) else call
                context, mode, code, is_kept, packed, inputs, store_as = call
                self.enter(context)
                store_as += _suffix(mode)
                _inputs[:] = [self.load(part) for part in inputs]
                function = self.function(code, is_kept)
                if mode == CHUNK:
                    value, reason = self.run_chunk(function, self.load(packed))
                else:
                    args, kwargs = self.arguments(packed)
                    value = function(*args, **kwargs)
                    del args, kwargs
            finally:
                if os.getpid() != pid:  # the call has forked, and the copy must not answer too
                    os._exit(0)
                _inputs.clear()
                while executors:
                    executors.popitem()[1].shutdown(cancel_futures=sys.exc_info()[0] is not None)
            return reason, _replies.encode(_replies.VALUE, value, self.run_dir, self.folder,
                                           store_as)
        except BaseException as error:
            failure = _replies.failure_of(error)
        return _report(failure), _replies.encode(_replies.ERROR, failure, self.run_dir, self.folder)

    def serve(self) -> None:
        os.set_inheritable(_SOCKET, False)
        requests, environ, last_cpu_s, last_attempt = open(_SOCKET, "rb"), os.environ, 0.0, 0
        while True:
            head = requests.read(_CALL.size)
            if len(head) < _CALL.size:
                return
            size, _, attempt, has_moved, id_size = _CALL.unpack(head)
            body = requests.read(size + 5 - _CALL.size)
            environ["MTSCHED_TASK_ID"] = body[:id_size].decode()
            if attempt != last_attempt:
                environ["MTSCHED_ATTEMPT"], last_attempt = str(attempt), attempt
            if has_moved:
                environ["MTSCHED_CPU_LIST"] = ",".join(map(str, sorted(os.sched_getaffinity(0))))
            reason, reply = self.run(body[id_size:])
            _flush_streams()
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
    if os.environ.pop("MTSCHED_WORKER", None):
        os.environ.pop("MTSCHED_ITEM", None)
        _Worker().serve()
    else:
        _Worker().run_once(sys.argv[-1])
