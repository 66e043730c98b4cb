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
        _sessions.difference_update([each for each in list(_sessions) if each.has_ended])
        _sessions.add(self._client.session)

    @property
    def run_dir(self) -> str:
        return self._client.run_dir

    @property
    def _view(self) -> object:
        """None for the executor that the script has opened."""
        return self._options.views[-1] if self._options.views else None

    @property
    def _max_workers(self) -> int:
        """How many calls can run at once. Dask reads it."""
        cpus = self._options.keys.get("cpus", 1)
        return max(self._client.session.slots // (cpus if isinstance(cpus, int) else 1), 1)

    def options(self, **keys: Any) -> Executor:
        """Returns an executor for the same run, whose tasks have these keys of a job file."""
        view = copy.copy(self)
        view._options = Options({**self._options.keys, **keys}, (*self._options.views, object()))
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
        futures = [(self if name is None else self.options(id=f"{name}-{number}")).submit(fn, *row)
                   for number, row in enumerate(zip(*iterables), 1)]
        return _results(self._client.session, futures, deadline)

    def command(self, command: str | Sequence[Any], *, check: bool = False,
                **keys: Any) -> Future[dict[str, Any]]:
        """Runs a program, or a string in the shell. The result is the task as in the JSON report,
        also if it failed; with `check`, a failure raises TaskError."""
        call = Command(self._client, Options({**self._options.keys, **keys}, self._options.views))
        call.pack(command, check)
        return call.start()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """`cancel_futures` cancels the calls that have not started. On an executor that came from
        `options`, this concerns only its own calls, and the run goes on."""
        session, view = self._client.session, self._view
        if view is None:
            session.close(False)
        try:
            if cancel_futures:
                session.recall(lambda: session.futures(view), True)
            if view is None:
                session.close(wait)
            while wait and not session.is_own_thread and (futures := session.futures(view)):
                concurrent.futures.wait(futures)
        except KeyboardInterrupt:
            self.terminate()
            raise

    def terminate(self) -> None:
        """Shuts down at once, and also ends the calls that have started."""
        _terminate(self._client.session, self._view)

    def __enter__(self) -> Executor:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 trace: TracebackType | None) -> None:
        if isinstance(error, KeyboardInterrupt):
            self.terminate()
        else:
            self.shutdown()

    def __copy__(self) -> Executor:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return _within_call, (self.run_dir, self._options.keys)


def _within_call(run_dir: str, keys: dict[str, Any]) -> Executor:
    view = object.__new__(_Received)
    view._run_dir, view._options = run_dir, Options(keys, (object(),))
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


def _results(session: Session, futures: list[Future[T]], deadline: float | None) -> Iterator[T]:
    futures.reverse()
    try:
        while futures:
            value = futures[-1].result(None if deadline is None else deadline - time.monotonic())
            futures.pop()
            yield value
    finally:
        if futures:
            session.recall(futures.copy, False)


def _terminate(session: Session, view: object = None) -> None:
    if view is None:
        session.close(False)
    session.cancel_all(view)
    if view is None:
        session.close(True)


@atexit.register
def _close_all() -> None:
    was_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    try:
        for session in [] if was_interrupted else list(_sessions):
            session.close(True)
    finally:
        for session in list(_sessions):
            _terminate(session)


def _disown_all() -> None:
    while _sessions:
        _sessions.pop().disown()


os.register_at_fork(after_in_child=_disown_all)
