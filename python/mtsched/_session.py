"""Keeps an executor's calls until they have ended, and talks to the run: see src/rank0/callers.h.

A thread reads the results and sets the futures. It also sends what has piled up meanwhile, as one
request. If the connection breaks and the run comes back, all unfinished calls are sent again."""
from __future__ import annotations

import collections
import concurrent.futures
import contextlib
import itertools
import os
import select
import socket
import struct
import threading
import time
from typing import TYPE_CHECKING, Any, Callable, Mapping, NamedTuple, TypeVar

from . import _replies
from ._errors import RunError
from ._run import HEAD, Run, frame, receive_frame

T = TypeVar("T")

SUCCEEDED, FAILED, SKIPPED, CANCELLED, REFUSED = 2, 3, 4, 5, 255
RUNS_ANEW, JOINS, IS_RECORDED = 1, 2, 4

_STOP, _LEND = 4, 7
_CALLER, _PATTERN, _CALLS, _TASK, _DROP, _LEAVE, _RECALL = range(32, 39)
_REFUSAL, _SLOTS, _ENDED, _RUNNING = 128, 160, 161, 163
_LEFT = frame(162, 0)
_RUN_ENDED = 9
_ENTRY = struct.Struct("<II")
# Rank 0 holds the payloads of unfinished calls. Beyond this much, calls wait here.
_WINDOW_BYTES, _WINDOW_BYTES_PER_SLOT, _CALL_BYTES = 16 << 20, 64 << 10, 200
_STOP_PATIENCE_S = 60
_RECALL_INTERVAL_S = 0.02


class Pattern(NamedTuple):
    """A task as in a job file, and which workers can run it."""
    json: bytes
    kind: int


class Call:
    """What is sent for one future. With `flags`, it is a task of its own, and not in an array."""
    __slots__ = ("future", "pattern", "payload", "flags", "tag", "is_sent")

    def __init__(self, future: Future[Any]) -> None:
        self.future = future
        self.pattern = Pattern(b"", 0)
        self.payload = b""
        self.flags: int | None = None
        self.tag, self.is_sent = 0, False

    def on_end(self, state: int, task_id: str, reason: str, reply: bytes) -> None:
        raise NotImplementedError

    def release(self) -> None:
        """Comes once, however the future has ended."""

    def on_recall(self) -> None:
        """Comes when it is wanted only if it has started."""

    def is_from(self, view: object) -> bool:
        raise NotImplementedError


if TYPE_CHECKING:
    _Base = concurrent.futures.Future
else:
    from typing import Generic

    class _Base(concurrent.futures.Future, Generic[T]):  # Python 3.8 cannot subscript a Future
        pass


class Future(_Base[T]):
    """`cancel` also ends a call that has started."""
    task_id: str | None = None  # for `mtsched output`, once the call has ended
    _session: Session | None = None
    _failure: BaseException | None = None  # of a command, which has a result all the same
    _origin: object = None  # changes whenever a named call or command really runs

    def running(self) -> bool:
        session = self._session
        return session is not None and session.is_running(self) and not self.done()

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        token = object()  # those in `wait` must be told, and only once
        if vars(self).setdefault("_canceller", token) is token:
            self.set_running_or_notify_cancel()
        if self._session:
            self._session.close_future(self)
        return True


class Session:
    def __init__(self, run_dir: str, options: Mapping[str, Any]) -> None:
        self.run = Run(run_dir)
        self.slots = 1
        self.is_closing = False
        self.on_end: Callable[[], None] | None = None
        self._lock = threading.RLock()  # the collector may close a map's iterator at any moment
        self._open: dict[Future[Any], Call] = {}
        self._in_flight: dict[int, Call] = {}
        self._unsent: collections.deque[Call] = collections.deque()
        self._chores: collections.deque[Callable[[], None]] = collections.deque()
        self._recalled: set[Call] = set()  # not known to run, and not yet cancelled
        self._questions: collections.deque[threading.Event] = collections.deque()
        self._running: set[int] = set()  # tags, as of the last answer
        self._answered_s = self._trusted_until_s = 0.0
        self._tags = itertools.count()
        self._patterns: dict[Pattern, int] = {}
        self._out, self._in = bytearray(), b""
        self._sent_bytes = 0
        self._is_woken = self._is_lending = False
        self._broken: str | None = None
        self._link: socket.socket | None = None
        self._has_ended = threading.Event()
        try:
            if not self._introduce(self.run.open(options)):
                raise RunError(f"the run in {run_dir} has just ended{self.run.last_words()}")
        except BaseException:
            self.run.close(0)
            raise
        self._wakeups = os.pipe()
        self._thread = threading.Thread(target=self._serve, name="mtsched", daemon=True)
        self._thread.start()

    # Any thread calls these.

    @property
    def has_ended(self) -> bool:
        return self._has_ended.is_set()

    @property
    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def open_future(self, call: Call, is_follow_up: bool = False) -> None:
        with self._lock:
            if self._broken:
                raise RunError(self._broken)
            if self.is_closing and not is_follow_up:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._open[call.future] = call
            call.future._session = self

    def send(self, call: Call) -> None:
        with self._lock:
            if call.future not in self._open:
                return
            call.tag, call.is_sent = next(self._tags) & 0xFFFFFFFF, False
            self._in_flight[call.tag] = call
            self._unsent.append(call)
            # A lone call goes at once, which saves it the change of threads.
            if len(self._in_flight) > 1 or not self._flush():
                self._wake()

    def defer(self, chore: Callable[[], None]) -> None:
        with self._lock:
            self._chores.append(chore)
            self._wake()

    def settle(self, future: Future[Any], value: Any, error: BaseException | None = None) -> None:
        try:
            if error is None:
                future.set_result(value)
            else:
                future.set_exception(error)
        except concurrent.futures.InvalidStateError:  # it was cancelled meanwhile
            pass
        self.close_future(future)

    def close_future(self, future: Future[Any]) -> None:
        with self._lock:
            call = self._open.pop(future, None)
            future._session = None
            if call is None:
                return
            if self._in_flight.get(call.tag) is call and self._forget(call.tag) and call.is_sent:
                self._out += frame(_DROP, call.tag)
            was_last = not self._open and (self.is_closing or self._is_lending)
            if self._out or self._unsent or was_last:
                self._wake()
        call.release()

    def futures(self, view: object = None) -> list[Future[Any]]:
        """The unfinished ones, or those of them that came from a view."""
        with self._lock:
            return [future for future, call in self._open.items()
                    if view is None or call.is_from(view)]

    def cancel_all(self, view: object = None) -> None:
        while futures := self.futures(view):
            for future in reversed(futures):
                if not future.cancel():
                    self.close_future(future)

    def recall(self, choose: Callable[[], list[Any]], waits: bool) -> None:
        """Cancels those of the chosen futures whose calls have not started."""
        answered = threading.Event()
        self.defer(lambda: self._begin_recall(choose(), answered))
        while waits and not self.is_own_thread and not self.has_ended and not answered.wait(0.1):
            pass

    def is_running(self, future: Future[Any]) -> bool:
        call, asked_s = self._open.get(future), time.monotonic()
        if call is None or not call.is_sent:
            return False
        if asked_s > self._trusted_until_s:
            self.recall(list, True)
            # A loop over many futures spends only a part of its time on asking.
            now_s = time.monotonic()
            self._trusted_until_s = now_s + min(4 * (now_s - asked_s), 0.1)
        return call.tag in self._running

    def close(self, waits: bool) -> None:
        """The thread ends the run when the last future has ended."""
        with self._lock:
            self.is_closing = True
            self._wake()
        if waits and not self.is_own_thread:
            self._has_ended.wait()

    def disown(self) -> None:
        """In a forked copy of the script, which must not keep the run or the calls alive."""
        self._lock = threading.RLock()
        self._broken = "an executor cannot be used after a fork"
        self._open.clear()
        self._is_woken = True
        self._has_ended = threading.Event()
        self._has_ended.set()
        self.run.let_go()
        if self._link:
            self._link.close()

    # These need the lock.

    def _wake(self) -> None:
        if not self._is_woken:
            self._is_woken = True
            os.write(self._wakeups[1], b"\0")

    def _forget(self, tag: int) -> Call | None:
        call = self._in_flight.pop(tag, None)
        if call and call.is_sent:
            self._sent_bytes -= len(call.payload) + _CALL_BYTES
        return call

    def _encode_unsent(self) -> None:
        window = _WINDOW_BYTES + self.slots * _WINDOW_BYTES_PER_SLOT
        batches: dict[Pattern, list[bytes]] = {}
        while self._unsent and self._sent_bytes < window:
            call = self._unsent.popleft()
            if self._in_flight.get(call.tag) is not call:
                continue
            call.is_sent = True
            self._sent_bytes += len(call.payload) + _CALL_BYTES
            if call.flags is None:
                batch = batches.get(call.pattern) or batches.setdefault(call.pattern, [])
                batch += _ENTRY.pack(call.tag, len(call.payload)), call.payload
                continue
            self._encode_batches(batches)
            self._out += frame(_TASK, call.tag, struct.pack("<BQ", call.flags, call.pattern.kind)
                               + call.pattern.json + b"\0" + call.payload)
        self._encode_batches(batches)

    def _encode_batches(self, batches: dict[Pattern, list[bytes]]) -> None:
        for pattern, entries in batches.items():
            if pattern not in self._patterns:
                self._patterns[pattern] = len(self._patterns)
                self._out += frame(_PATTERN, self._patterns[pattern],
                                   struct.pack("<Q", pattern.kind) + pattern.json + b"\0")
            self._out += frame(_CALLS, self._patterns[pattern], b"".join(entries))
        batches.clear()

    def _flush(self) -> bool:
        """Sends what the socket takes now. Returns whether that was all."""
        if not self._link:
            return False
        # A task that waits for calls lends them its slots, or they might never start.
        if self.run.task_id and self._is_lending != bool(self._open):
            self._is_lending = not self._is_lending
            self._out += frame(_LEND, 0, bytes([self._is_lending]))
        if self._unsent:
            self._encode_unsent()
        if self._out:
            with contextlib.suppress(OSError):  # reading finds out if the run has gone
                del self._out[:self._link.send(self._out,
                                               socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)]
        return not self._out

    # The thread.

    def _begin_recall(self, futures: list[Future[Any]], answered: threading.Event) -> None:
        with self._lock:
            calls = [self._open[future] for future in futures if future in self._open]
            unsent = [call for call in calls if not call.is_sent]
            for call in unsent:
                if self._in_flight.get(call.tag) is call:
                    self._forget(call.tag)
            self._recalled.update(call for call in calls if call.is_sent)
        for call in calls:
            call.on_recall()
        for call in reversed(unsent):
            call.future.cancel()
        self._ask(answered)

    def _ask(self, answered: threading.Event) -> None:
        with self._lock:
            self._recalled = {call for call in self._recalled
                              if self._in_flight.get(call.tag) is call}
            self._out += frame(_RECALL, 0, struct.pack(
                f"<{len(self._recalled)}I", *(call.tag for call in self._recalled)))
            self._questions.append(answered)

    def _take_answer(self, body: bytes) -> None:
        self._running = set(struct.unpack(f"<{len(body) // 4}I", body))
        self._recalled = {call for call in self._recalled if call.tag not in self._running}
        self._answered_s = time.monotonic()
        self._questions.popleft().set()

    def _introduce(self, link: socket.socket) -> bool:
        try:
            link.sendall(frame(_CALLER, 0,
                               struct.pack("<QB", self.run.family, not self.run.is_nested)))
            kind, body = receive_frame(link)
        except OSError:
            kind, body = _REFUSAL, bytes([_RUN_ENDED])
        if kind != _SLOTS:
            link.close()
            if body[0] == _RUN_ENDED:
                return False
            raise RunError(f"the run in {self.run.dir} takes no calls: "
                           + (body[1:-1].decode() or "it is of an older version of mtsched"))
        with self._lock:
            self.slots = max(struct.unpack_from("<I", body)[0], 1)
            self._link, self._in, self._sent_bytes, self._is_lending = link, b"", 0, False
            self._out.clear()
            self._patterns.clear()
            while self._questions:
                self._questions.pop().set()
            self._unsent = collections.deque(self._in_flight.values())
            for call in self._unsent:
                call.is_sent = False
        return True

    def _reconnect(self) -> None:
        with self._lock:
            assert self._link
            self._link.close()
            self._link = None
        while True:
            link = self.run.connect()
            if not link:
                raise RunError(f"the run in {self.run.dir} has ended{self.run.last_words()}")
            if self._introduce(link):
                return

    def _take(self, data: bytes) -> None:
        data, at, ended, answers = self._in + data, 0, [], []
        with self._lock:
            while len(data) - at >= HEAD.size:
                size, kind, tag = HEAD.unpack_from(data, at)
                if at + size + 5 > len(data):
                    break
                body, at = data[at + HEAD.size:at + size + 5], at + size + 5
                if kind == _ENDED:
                    ended.append((self._forget(tag), body))
                elif kind == _RUNNING:
                    answers.append(body)
                elif kind == _REFUSAL and body[0] != _RUN_ENDED and tag != 0:
                    raise RunError(f"the run in {self.run.dir} refused a request, with cause "
                                   f"{body[0]}: {body[1:-1].decode(errors='replace')}")
        self._in = data[at:]
        for call, body in ended:
            task_id, reason, reply = body[1:].split(b"\0", 2)
            if call is None:
                _replies.discard(reply, self.run.dir)
                continue
            try:
                call.on_end(body[0], task_id.decode(), reason.decode(errors="replace"), reply)
            except BaseException as error:
                self.settle(call.future, None, error)
        for body in answers:
            self._take_answer(body)

    def _converse(self) -> None:
        """Returns when the executor is shut down and has no future left."""
        while True:
            while self._chores:
                self._chores.popleft()()
            # A call that waits on an agent can be cancelled once rank 0 has taken it back.
            asks_again = bool(self._recalled) and not self._questions
            if asks_again and time.monotonic() >= self._answered_s + _RECALL_INTERVAL_S:
                self._ask(threading.Event())
            with self._lock:
                if self.is_closing and not self._open and not self._chores:
                    return
                has_sent_all = self._flush()
            assert self._link
            poller = select.poll()
            poller.register(self._wakeups[0], select.POLLIN)
            poller.register(self._link, select.POLLIN | (0 if has_sent_all else select.POLLOUT))
            for fd, events in poller.poll(_RECALL_INTERVAL_S * 1000 if asks_again else None):
                if fd == self._wakeups[0]:
                    os.read(fd, 1)
                    self._is_woken = False
                elif events != select.POLLOUT:
                    try:
                        data = self._link.recv(1 << 16)
                    except OSError:
                        data = b""
                    if data:
                        self._take(data)
                    else:
                        self._reconnect()

    def _fail_all(self, why: str) -> None:
        with self._lock:
            self._broken = why
            futures = list(self._open)
        for future in futures:
            self.settle(future, None, RunError(why))
        while self._chores:
            self._chores.popleft()()

    def _serve(self) -> None:
        try:
            self._converse()
        except BaseException as error:
            self._fail_all(str(error) if isinstance(error, RunError) else repr(error))
        with self._lock:
            self._is_woken = True
            link, self._link = self._link, None
        try:
            stops_run = link is not None and self.run.is_launching
            if link:
                with link, contextlib.suppress(OSError):
                    # Through files, the run would take half a minute to notice that it has gone.
                    link.sendall(self._out + frame(_STOP if stops_run else _LEAVE, 0))
                    while (data := link.recv(1 << 16)) and (stops_run or not data.endswith(_LEFT)):
                        pass
            if self.on_end:
                self.on_end()
            self.run.close(_STOP_PATIENCE_S if stops_run else 0)
        finally:
            for fd in self._wakeups:
                os.close(fd)
            self._has_ended.set()
