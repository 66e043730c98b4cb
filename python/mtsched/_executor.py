"""The Executor."""
from __future__ import annotations

import atexit
import concurrent.futures
import copy
import os
import sys
import time
from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator, Sequence, TypeVar

from . import _worker
from ._calls import Client, Command, FiledCall, WarmCall
from ._chunks import ChunkedMap
from ._options import Options
from ._session import Future, Session

if TYPE_CHECKING:
    from types import TracebackType

T = TypeVar("T")

_sessions: set[Session] = set()


class Executor(concurrent.futures.Executor):
    """Runs calls and commands in the run of that directory.

    It attaches to the run if that is live. Otherwise it starts one, with the keyword arguments as
    options of `mtsched launch`, and ends that when it is shut down."""

    def __init__(self, run_dir: str | os.PathLike[str], **launch_options: Any) -> None:
        self._client = Client(os.path.abspath(os.path.expanduser(run_dir)), launch_options)
        self._options = Options({})
        self._is_view = False
        _sessions.difference_update([each for each in list(_sessions) if each.has_ended])
        _sessions.add(self._client.session)

    @property
    def run_dir(self) -> str:
        return self._client.run_dir

    @property
    def _max_workers(self) -> int:
        """How many calls can run at once. Dask reads it."""
        cpus = self._options.keys.get("cpus", 1)
        return max(self._client.session.slots // (cpus if isinstance(cpus, int) else 1), 1)

    def options(self, **keys: Any) -> Executor:
        """Returns an executor for the same run, whose tasks have these keys of a job file."""
        view = copy.copy(self)
        view._options = Options({**self._options.keys, **keys})
        view._is_view = True
        return view

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """A future among the arguments is waited for, and stands for its result."""
        call = (FiledCall if self._options.is_filed else WarmCall)(self._client, self._options)
        call.pack(fn, args, kwargs)
        return call.start()

    def map(self, fn: Callable[..., T], *iterables: Iterable[Any], timeout: float | None = None,
            chunksize: int | None = None) -> Iterator[T]:
        """Quick calls go in chunks whose size adapts, unless `chunksize` fixes it. With an option
        that is about one call, such as a limit, each is a task; with an id, task N is ID-N."""
        if chunksize is not None and chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        deadline = None if timeout is None else time.monotonic() + timeout
        if self._options.allows_chunks:
            chunks = ChunkedMap(self._client, self._options, fn, zip(*iterables), chunksize)
            return chunks.results(deadline)
        name = self._options.id
        return _results([(self if name is None else self.options(id=f"{name}-{number}"))
                         .submit(fn, *row) for number, row in enumerate(zip(*iterables), 1)],
                        deadline)

    def command(self, command: str | Sequence[Any], *, check: bool = False,
                **keys: Any) -> Future[dict[str, Any]]:
        """Runs a program, or a string in the shell. The result is the task as in the JSON report,
        also if it failed; with `check`, a failure raises TaskError."""
        call = Command(self._client, Options({**self._options.keys, **keys}))
        call.pack(command, check)
        return call.start()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """`cancel_futures` also ends the calls that have started. This does nothing on an executor
        that came from `options`."""
        if not self._is_view:
            _close(self._client.session, wait, cancel_futures)

    def __enter__(self) -> Executor:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 trace: TracebackType | None) -> None:
        self.shutdown(cancel_futures=isinstance(error, KeyboardInterrupt))

    def __copy__(self) -> Executor:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return _within_call, (self.run_dir, self._options.keys)


def _within_call(run_dir: str, keys: dict[str, Any]) -> Executor:
    view = object.__new__(_Received)
    view._run_dir, view._options, view._is_view = run_dir, Options(keys), True
    return view


class _Received(Executor):
    """An executor that has been passed to a call. Each call that uses it connects anew."""
    _run_dir: str

    @property
    def _client(self) -> Client:  # type: ignore[override]
        with _worker.executors_lock:
            if self._run_dir not in _worker.executors:
                _worker.executors[self._run_dir] = Executor(self._run_dir)
            client: Client = _worker.executors[self._run_dir]._client
            return client

    @property
    def run_dir(self) -> str:
        return self._run_dir


def _results(futures: list[Future[T]], deadline: float | None) -> Iterator[T]:
    futures.reverse()
    try:
        while futures:
            value = futures[-1].result(None if deadline is None else deadline - time.monotonic())
            futures.pop()
            yield value
    finally:
        for future in futures:
            future.cancel()


def _close(session: Session, waits: bool, cancels: bool) -> None:
    session.close(False)
    if cancels:
        session.cancel_all()
    try:
        session.close(waits)
    except KeyboardInterrupt:
        session.cancel_all()
        session.close(True)
        raise


@atexit.register
def _close_all() -> None:
    was_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for session in list(_sessions):
        _close(session, True, was_interrupted)


def _disown_all() -> None:
    while _sessions:
        _sessions.pop().disown()


os.register_at_fork(after_in_child=_disown_all)
