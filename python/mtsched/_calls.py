"""Turns a call or a command into a request, and its end into the result of its future."""
from __future__ import annotations

import concurrent.futures
import hashlib
import json
import os
import pickle
import subprocess
import sys
from typing import Any, Callable, Mapping, Sequence

from . import _files, _replies, _worker
from ._editions import Editions
from ._errors import RunError, TaskError
from ._options import Options
from ._packing import Functions, Parcel, Store
from ._session import (CANCELLED, IS_RECORDED, JOINS, REFUSED, RUNS_ANEW, SUCCEEDED, Call, Future,
                       Pattern, Session)
from ._stamp import stamp_of

_MOST_IDS_PER_STATUS = 500


class Client:
    """What an executor shares with those that `options` derives from it."""

    def __init__(self, run_dir: str, launch_options: Mapping[str, Any]) -> None:
        self.session = Session(run_dir, launch_options)
        self.run_dir, self.folder = run_dir, self.session.run.folder
        self.store, self.functions = Store(run_dir, self.folder), Functions()
        self.session.on_end = self.store.clear
        self.reporter = _Reporter(self.session)
        self.editions = Editions()
        self._contexts: dict[str | None, tuple[str, list[str], str, int, list[str]]] = {}

    def context(self, cwd: str | None) -> str:
        """Names the file that has the directory and the import path for a call made now."""
        here, known = os.getcwd(), self._contexts.get(cwd)
        edition = self.editions.update()
        if (known is None or known[0] != here or known[1] != sys.path or known[3] != edition
                or known[4] != sys.argv):
            path = list(sys.path)
            data = pickle.dumps((cwd or here, [os.path.join(here, each) for each in path], sys.argv,
                                 self.folder, edition))
            known = self._contexts[cwd] = (here, path, self.store.take(data).name, edition,
                                           list(sys.argv))
        return known[2]

    def for_current_workers(self, pattern: Pattern) -> Pattern:
        edition = self.editions.current
        return Pattern(pattern.json, pattern.kind ^ edition) if edition else pattern


class _Task(Call):
    """A call that is sent once the futures that it needs have succeeded."""
    __slots__ = ("client", "options", "parcel")

    def __init__(self, client: Client, options: Options) -> None:
        super().__init__(Future())
        self.client, self.options, self.parcel = client, options, Parcel(client.store)

    def prepare(self) -> None:
        raise NotImplementedError

    def release(self) -> None:
        self.parcel.release()

    def is_from(self, view: object) -> bool:
        return view in self.options.views

    def start(self, is_follow_up: bool = False) -> Future[Any]:
        session = self.client.session
        awaited = [*self.parcel.inputs, *self.options.after]
        try:
            if not awaited:
                self.prepare()
            session.open_future(self, is_follow_up)
        except BaseException:
            self.release()
            raise
        if not awaited:
            session.send(self)
        unmet = set(awaited)

        def on_done(done: concurrent.futures.Future[Any]) -> None:
            # On the session's thread, where a long chain of failures needs no deep stack.
            session.defer(lambda: self._meet(done, unmet))
        for future in list(unmet):
            future.add_done_callback(on_done)
        return self.future

    def _meet(self, done: concurrent.futures.Future[Any], unmet: set[Any]) -> None:
        unmet.discard(done)
        if done.cancelled():
            self.future.cancel()
        if self.future.done():
            return
        error = done.exception() or getattr(done, "_failure", None)
        if error is None and not unmet:
            try:
                self.prepare()
                self.client.session.send(self)
            except Exception as failure:
                error = failure
        if error is not None:
            self.client.session.settle(self.future, None, error)

    def end_without_reply(self, state: int, task_id: str, reason: str) -> None:
        if state == CANCELLED:
            self.future.cancel()
        elif state == REFUSED:
            raise ValueError(reason)
        else:
            raise TaskError(f"task {task_id} failed: {reason}")


class WarmCall(_Task):
    __slots__ = ("head",)

    def pack(self, function: Callable[..., Any], args: Sequence[Any],
             kwargs: Mapping[str, Any]) -> None:
        try:
            self.head: tuple[Any, ...] = (
                self.client.context(self.options.cwd), self.options.mode,
                *self.client.functions.pack(function, self.parcel),
                self.parcel.arguments(args, kwargs))
        except BaseException:
            self.release()
            raise

    def make_payload(self, store_as: str, versions: dict[str, Any] | None = None) -> bytes:
        parts = [each.take() for each in self.parcel.inputs.values()]
        self.parcel.inputs.clear()
        payload, self.head = pickle.dumps((*self.head, parts, store_as, versions), 5), ()
        if len(payload) <= 4 * _files.INLINE_BYTES:
            return payload
        return pickle.dumps(self.parcel.share(payload))

    def prepare(self) -> None:
        self.pattern = self.client.for_current_workers(self.options.pattern)
        self.payload = self.make_payload("")

    def on_end(self, state: int, task_id: str, reason: str, reply: bytes) -> None:
        self.future.task_id = task_id
        if not reply:
            self.end_without_reply(state, task_id, reason)
            return
        letter, value = _replies.decode(reply, self.client.run_dir)
        if letter == _replies.ERROR:
            self.client.session.settle(self.future, None, _replies.exception_of(value, task_id))
        elif state == SUCCEEDED:
            self.client.session.settle(self.future, value)
        else:
            self.end_without_reply(state, task_id, reason)


class FiledCall(WarmCall):
    """A call whose results go to files: one with a name, or one with processes of its own.

    The files are STEM.call, STEM.result or STEM.result.RANK, and STEM.error-TOKEN."""
    __slots__ = ("stamp", "stem", "versions")

    def pack(self, function: Callable[..., Any], args: Sequence[Any],
             kwargs: Mapping[str, Any]) -> None:
        self.stem = ""
        self.versions: dict[str, Any] = {}
        if self.options.id is not None:
            self.parcel.stamper = self._stamp_of
        super().pack(function, args, kwargs)
        if self.options.id is None:
            return
        try:
            cwd = os.path.relpath(self.options.cwd or os.getcwd(), self.client.run_dir)
            self.stamp = self._stamp_of((function, tuple(args), sorted(kwargs.items()),
                                         self.options.layout, cwd, self.options.keys.get("env")))
        except BaseException:
            self.release()
            raise

    def _stamp_of(self, value: Any) -> str:
        stamp, versions = stamp_of(value, self.parcel.inputs)
        for path, version in versions.items():
            self.client.editions.note_file(path)
            self.versions.setdefault(path, version)
        return stamp

    def prepare(self) -> None:
        client, name = self.client, self.options.id
        if name is None:
            folder, stem = f"{client.folder}/{_files.new_token()}", "call"
        else:
            folder = f"{_files.FOLDER}/named/{hashlib.sha256(name.encode()).hexdigest()[:32]}"
            inputs = [each.stamp for each in self.parcel.inputs.values()]
            stem = self._stamp_of((self.stamp, inputs, self.options.stamp_of_after()))
        _files.make_folder(client.run_dir, folder)
        self.stem = f"{folder}/{stem}"
        self.flags = 0 if name is None else IS_RECORDED
        self.pattern = client.for_current_workers(self.options.pattern_for(self.stem))
        payload = self.make_payload(f"{self.stem}.result", self.versions)
        if self.options.is_warm:
            self.payload = payload
            return
        self._remove(lambda file: file.startswith(f"{stem}.error"))
        draft = f"{self.stem}.call-{_files.new_token()}"
        with _files.create(client.run_dir, draft) as file:
            file.write(payload)
        os.replace(f"{client.run_dir}/{draft}", f"{client.run_dir}/{self.stem}.call")

    def _list(self) -> list[str]:
        try:
            return os.listdir(os.path.join(self.client.run_dir, os.path.dirname(self.stem)))
        except FileNotFoundError:
            return []

    def _remove(self, is_unwanted: Callable[[str], bool]) -> None:
        for name in filter(is_unwanted, self._list()):
            _files.remove(self.client.run_dir, f"{os.path.dirname(self.stem)}/{name}")

    def _load(self) -> Any:
        def load(suffix: str) -> Any:
            _, value, self.future._origin = _replies.load(self.client.run_dir,
                                                          f"{self.stem}.result{suffix}")
            return value
        if self.options.mode == _worker.SINGLE:
            return load("")
        return [load(f".{rank}") for rank in range(self.options.processes)]

    def _first_exception(self, task_id: str) -> BaseException | None:
        run_dir, (folder, stem) = self.client.run_dir, os.path.split(self.stem)
        names = [f"{folder}/{name}" for name in self._list() if name.startswith(f"{stem}.error")]
        for name in sorted(names, key=lambda name: os.stat(f"{run_dir}/{name}").st_mtime_ns):
            reply = bytes(_files.read_own(run_dir, name))
            if reply:
                return _replies.exception_of(_replies.decode(reply, run_dir)[1], task_id)
        return None

    def on_end(self, state: int, task_id: str, reason: str, reply: bytes) -> None:
        self.future.task_id = task_id
        if state != SUCCEEDED:
            error = None if reply or state == CANCELLED else self._first_exception(task_id)
            if error:
                raise error
            super().on_end(state, task_id, reason, reply if reply != _replies.STORED else b"")
            return
        try:
            value = self._load()
        except (FileNotFoundError, EOFError, pickle.UnpicklingError):
            if self.options.id is None or self.flags is None or self.flags & RUNS_ANEW:
                raise
            self.flags |= RUNS_ANEW
            self.client.session.send(self)
            return
        stem = os.path.basename(self.stem)
        self._remove(lambda name: ".result" in name and not name.startswith(stem))
        self.client.session.settle(self.future, value)

    def release(self) -> None:
        super().release()
        if not self.stem:
            return
        if self.options.id is not None:
            stem = os.path.basename(self.stem)
            self._remove(lambda name: name.startswith(stem) and ".result" not in name)
            return
        self._remove(lambda name: True)
        try:
            os.rmdir(os.path.join(self.client.run_dir, os.path.dirname(self.stem)))
        except OSError:  # a process that is being ended has added a file, which goes later
            pass


class Command(_Task):
    __slots__ = ("checks", "task")

    def pack(self, command: str | Sequence[Any], checks: bool) -> None:
        self.checks = checks
        self.task = self.options.task_of_command(command)
        self.flags = JOINS | IS_RECORDED

    def prepare(self) -> None:
        self.pattern = self.options.pattern_of_command(self.task)

    def on_end(self, state: int, task_id: str, reason: str, reply: bytes) -> None:
        self.future.task_id = task_id
        if state in (CANCELLED, REFUSED) or state != SUCCEEDED and self.checks:
            self.end_without_reply(state, task_id, reason)
            return
        if state != SUCCEEDED:
            self.future._failure = TaskError(f"task {task_id} failed: {reason}")
        self.client.reporter.add(self.future)


class _Reporter:
    """Fetches the reports of the commands that have ended, many at a time."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._futures: list[Future[Any]] = []

    def add(self, future: Future[Any]) -> None:
        self._futures.append(future)
        self._session.defer(self._report)

    def _report(self) -> None:
        batch = self._futures[:_MOST_IDS_PER_STATUS]
        del self._futures[:_MOST_IDS_PER_STATUS]
        if not batch:
            return
        run = self._session.run
        status = subprocess.run([run.program, "status", "--json", run.dir, "--",
                                 *{future.task_id or "" for future in batch}],
                                stdin=subprocess.DEVNULL, capture_output=True)
        tasks = json.loads(status.stdout)["tasks"] if status.stdout else []
        by_id = {task["id"]: task for task in tasks}
        for future in batch:
            if future.task_id in by_id:
                task = by_id[future.task_id]
                future._origin = [task[key] for key in ("id", "command", "start_s", "end_s")]
                self._session.settle(future, task)
            else:
                self._session.settle(future, None, RunError(
                    f"task {future.task_id} has ended, but its report cannot be read: "
                    + status.stderr.decode(errors="replace").strip()))
