"""Runs a map in chunks, so that a quick call costs less than a task does.

The first chunks have one call each, and later ones what a worker gets through in a moment. If calls
turn slow, the worker hands the rest of its chunk back. Chunks are sent as earlier ones end."""
from __future__ import annotations

import concurrent.futures
import functools
import heapq
import itertools
import pickle
import threading
import time
from typing import Any, Callable, Iterable, Iterator

from . import _replies, _worker
from ._calls import Client, WarmCall
from ._files import INLINE_BYTES
from ._options import Options
from ._packing import Parcel
from ._session import CANCELLED
from ._worker import Part

_TARGET_S = 0.02
_MOST_CALLS, _MOST_GROWTH = 8192, 8


def _pack_chunk(parcel: Parcel, rows: list[Any]) -> Part:
    """A row is a tuple of plain values, or a list that holds its pickle."""
    data = pickle.dumps(rows, 5)
    if len(data) <= INLINE_BYTES:
        return data, ()
    if {str, bytes}.isdisjoint(map(type, itertools.chain.from_iterable(rows))):
        return parcel.share(data), ()
    # A long text gets a file of its own, since other chunks may have it too.
    return parcel.part([
        [parcel.arguments(row, {})] if isinstance(row, tuple) and any(
            isinstance(each, (str, bytes)) and len(each) > INLINE_BYTES for each in row) else row
        for row in rows])


class _Chunk(WarmCall):
    """Its result is the values so far, the exception of the next call if any, and their time."""
    __slots__ = ("owner",)
    owner: ChunkedMap

    def on_recall(self) -> None:
        self.owner.is_abandoned = True

    def on_end(self, state: int, task_id: str, reason: str, reply: bytes) -> None:
        run_dir, error, took_s = self.client.run_dir, None, _TARGET_S
        values: list[Any] = []
        try:
            if state == CANCELLED or not reply or reply[:1] == _replies.PROGRESS:
                _replies.read_entries(reply[1:] if state != CANCELLED else b"", run_dir, values)
                self.end_without_reply(state, task_id, reason)
                return
            letter, value = _replies.decode(reply, run_dir)
            entries, failure, took_s = (b"", value, took_s) if letter == _replies.ERROR else value
            _replies.read_entries(entries, run_dir, values)
            error = _replies.exception_of(failure, task_id) if failure else None
        except Exception as raised:
            error = raised
        self.client.session.settle(self.future, (values, error, took_s))


class ChunkedMap:
    def __init__(self, client: Client, options: Options, function: Callable[..., Any],
                 rows: Iterable[tuple[Any, ...]], chunk_size: int | None) -> None:
        self._client, self._options = client, options.for_chunks()
        self._parcel = Parcel(client.store)  # the function's
        self._changed = threading.Condition()
        self._size, self._is_size_fixed = chunk_size or 1, chunk_size is not None
        self._rows: list[Any] = []
        self._needs: dict[int, Parcel] = {}  # by row, if it has files or futures
        self._flying: set[concurrent.futures.Future[Any]] = set()
        self._ended: dict[int, tuple[list[Any], BaseException | None]] = {}  # by first row
        self.is_abandoned = False
        try:
            code, lifetime = client.functions.pack(function, self._parcel)
            if chunk_size:  # the calls of such a chunk share their function, as in other executors
                lifetime = max(lifetime, _worker.FOR_ONE_TASK)
            self._head = client.context(options.cwd), self._options.mode, code, lifetime
            self._pack(rows)
        except BaseException:
            self._release()
            raise
        self._unsent = [(0, len(self._rows))] if self._rows else []  # a heap of spans
        self._count = self._unsent_count = len(self._rows)
        self._feed(False)

    def _pack(self, rows: Iterable[tuple[Any, ...]]) -> None:
        """Arguments that could change later are pickled now."""
        are_atoms, append = _replies.ATOMS.issuperset, self._rows.append
        for row in rows:
            if are_atoms(map(type, row)):
                append(row)
                continue
            parcel = Parcel(self._client.store)
            parcel.inputs.update(self._parcel.inputs)
            self._needs[len(self._rows)] = parcel
            packed = parcel.arguments(row, {})
            if not parcel.files and len(parcel.inputs) == len(self._parcel.inputs):
                del self._needs[len(self._rows)]
            append([packed])

    def _release(self) -> None:
        for parcel in (self._parcel, *self._needs.values()):
            parcel.release()
        self._needs.clear()
        self._rows.clear()

    def _has_own_futures(self, row: int) -> bool:
        return row in self._needs and len(self._needs[row].inputs) > len(self._parcel.inputs)

    def _next_chunk(self) -> tuple[WarmCall, int, int]:
        first, last = heapq.heappop(self._unsent)
        share = self._unsent_count // (2 * self._client.session.slots) + 1
        end = min(last, first + (self._size if self._is_size_fixed else min(self._size, share)))
        if self._needs:  # a row with futures goes alone
            end = next((max(row, first + 1) for row in range(first, end)
                        if self._has_own_futures(row)), end)
        if end < last:
            heapq.heappush(self._unsent, (end, last))
        self._unsent_count -= end - first
        chunk = _Chunk(self._client, self._options)
        chunk.owner = self
        chunk.parcel.inputs.update(self._needs.get(first, self._parcel).inputs)
        chunk.head = (*self._head, _pack_chunk(chunk.parcel, self._rows[first:end]))
        return chunk, first, end

    def _feed(self, is_follow_up: bool) -> None:
        with self._changed:
            while self._unsent and not self.is_abandoned and (
                    len(self._flying) < 2 * self._client.session.slots + 2
                    or self._has_own_futures(self._unsent[0][0])):
                first = self._unsent[0][0]
                try:
                    chunk, first, end = self._next_chunk()
                    future = chunk.start(is_follow_up)
                except Exception as error:
                    self._unsent.clear()
                    if not is_follow_up:
                        raise
                    self._ended[first] = [], error
                    break
                is_follow_up = True
                self._flying.add(future)
                future.add_done_callback(functools.partial(self._on_done, first, end))
            if not self._flying:
                self._release()
            self._changed.notify_all()

    def _on_done(self, first: int, end: int, future: Any) -> None:
        with self._changed:
            self._flying.discard(future)
            if future.cancelled():
                self.is_abandoned = True
            elif future.exception():
                self._ended[first] = [], future.exception()
            else:
                self._take(first, end, future)
            self._feed(True)

    def _send_again(self, first: int, end: int) -> None:
        heapq.heappush(self._unsent, (first, end))
        self._unsent_count += end - first

    def _take(self, first: int, end: int, future: Any) -> None:
        values, error, took_s = future.result()
        if len(values) == end - first:  # its worker may have died after the last call
            error = None
        self._ended[first] = values, error
        done = first + len(values) + (error is not None)
        self._rows[first:done] = [None] * (done - first)
        for row in range(first, done) if self._needs else ():
            if row in self._needs:
                self._needs.pop(row).release()
        if done < end:
            self._send_again(done, end)
        if not self._is_size_fixed:
            fitting = int((done - first) * _TARGET_S / max(took_s, 1e-9))
            growth = _MOST_GROWTH if done == end else 1
            self._size = max(min(fitting, (done - first) * growth, _MOST_CALLS), 1)

    def results(self, deadline: float | None) -> Iterator[Any]:
        row = 0
        try:
            while row < self._count:
                with self._changed:
                    if not self._changed.wait_for(
                            lambda: row in self._ended or not self._flying,
                            None if deadline is None else deadline - time.monotonic()):
                        raise concurrent.futures.TimeoutError
                    if row not in self._ended:
                        raise concurrent.futures.CancelledError
                    values, error = self._ended.pop(row)
                row += len(values)
                yield from values
                if error is not None:
                    raise error
        finally:
            self.is_abandoned = True
            if row < self._count:
                self._client.session.recall(lambda: list(self._flying), False)
