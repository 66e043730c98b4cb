"""Turns the options of a call into a task as a job file has it."""
from __future__ import annotations

import concurrent.futures
import copy
import datetime
import functools
import hashlib
import json
import os
import re
import sys
from typing import Any, Mapping, Sequence

import cloudpickle  # type: ignore

from . import _files, _worker
from ._session import Pattern

# It finds the two packages where the script found them, and leaves sys.path to the call.
_BOOTSTRAP = ("import sys; sys.path[:1] = sys.argv[1:3]; "
              "from mtsched._worker import main; main()")
_PLACEHOLDER = re.compile(r"\{(item(\.[^{}]*)?|id|attempt)\}")

_NOT_FOR_CALLS = ("command", "call", "array", "items", "items_from", "header", "product",
                  "max_parallel", "after_each")
_PATH_KEYS = ("cwd", "stdin", "stdout", "stderr", "inputs", "outputs")
_LAYOUT_KEYS = ("procs", "nodes", "hosts", "procs_per_node", "launch")
# A worker that outlives its call could not honour these.
_OWN_PROCESS_KEYS = frozenset({*_LAYOUT_KEYS, *_PATH_KEYS[1:], "pipe_forward", "file_forward",
                               "background", "preempt", "pmc"})
# These mean the same for a chunk of calls as for one.
_CHUNK_KEYS = frozenset({"cpus", "gpus", "resources", "priority", "env", "cwd", "category"})


def _literal(text: str) -> str:
    return _PLACEHOLDER.sub(r"{\g<0>}", text)


def _import_root(module: Any) -> str:
    return os.path.dirname(os.path.dirname(os.path.abspath(str(module.__file__))))


def _absolute(path: Any) -> Any:
    if isinstance(path, (list, tuple)):
        return [_absolute(each) for each in path]
    return os.path.join(os.getcwd(), os.path.expanduser(path))


def _to_json(value: Any) -> Any:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "item"):  # a number from numpy
        return value.item()
    raise TypeError(f"an option cannot be of the type {type(value).__name__}")


def _with_default(task: Mapping[str, Any], name: str, value: str) -> dict[str, Any]:
    """Adds a variable. An `env` that is wrong stays so, for the run to refuse it."""
    env = task.get("env", {})
    return {**task, "env": {name: value, **env} if isinstance(env, dict) else env}


def _encode(task: Mapping[str, Any]) -> bytes:
    return os.fsencode(json.dumps({"tasks": [task]}, default=_to_json, ensure_ascii=False))


class Options:
    def __init__(self, keys: Mapping[str, Any], views: tuple[object, ...] = ()) -> None:
        self.views = views  # a token for each use of `options` that has led to these
        self.keys = {name: value for name, value in keys.items() if value is not None}
        for name in _NOT_FOR_CALLS:
            if name in self.keys:
                raise TypeError(f"a call cannot have the option {name!r}")
        for name in self.keys.keys() & _PATH_KEYS:
            self.keys[name] = _absolute(self.keys[name])
        self._task = dict(self.keys)
        after = self._task.pop("after", ())
        after = [after] if isinstance(after, (str, concurrent.futures.Future)) else list(after)
        self.after = [each for each in after if isinstance(each, concurrent.futures.Future)]
        if len(after) > len(self.after):
            self._task["after"] = [each for each in after if each not in self.after]
        self._task = json.loads(os.fsdecode(_encode(self._task)))["tasks"][0]
        self.id: str | None = self._task.get("id")
        if self.id is not None and not isinstance(self.id, str):
            raise TypeError("the option 'id' must be a string")
        self.cwd: str | None = self._task.get("cwd")
        self.is_warm = _OWN_PROCESS_KEYS.isdisjoint(self.keys)
        self.is_filed = self.id is not None or not self.is_warm
        self.allows_chunks = _CHUNK_KEYS.issuperset(self.keys)
        self.layout: list[Any] = [self._task.get(name) for name in _LAYOUT_KEYS]
        has_several = any(self.layout[:3]) and self._task.get("launch") != "root"
        self.mode = (_worker.SINGLE if not has_several else
                     _worker.ONE_OF_SEVERAL if self._task.get("launch") == "each" else _worker.MPI)

    @property
    def processes(self) -> int:
        procs, nodes, hosts, per_node, _ = self.layout
        return int(procs or int(nodes or hosts) * int(per_node or 1))

    def for_chunks(self) -> Options:
        options = copy.copy(self)
        options.mode = _worker.CHUNK
        return options

    @functools.cached_property
    def pattern(self) -> Pattern:
        return self.pattern_for()

    def pattern_for(self, *arguments: str) -> Pattern:
        """The arguments name the files of one call."""
        words = [_literal(sys.executable), "-c", _BOOTSTRAP, _literal(_import_root(_worker)),
                 _literal(_import_root(cloudpickle))]
        # Dask's shuffles need all workers to agree on the hash of a string.
        task = _with_default(self._task, "PYTHONHASHSEED", os.environ.get("PYTHONHASHSEED") or "0")
        task.pop("cwd", None)
        kind = hashlib.sha256(_encode({"command": words, "env": task.get("env")})).digest()
        return Pattern(_encode({**task, "command": [*words, *arguments]}),
                       int.from_bytes(kind[:8], "little"))

    def task_of_command(self, command: str | Sequence[Any]) -> dict[str, Any]:
        words = command if isinstance(command, str) else [
            os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in command]
        return {"cwd": _literal(os.getcwd()), **self._task, "command": words}

    def stamp_of_after(self) -> str:
        """Changes when a future in `after` has run again, as one without a name always has."""
        origins = {repr(getattr(future, "_origin", None) or _files.new_token())
                   for future in self.after}
        return hashlib.sha256(repr(sorted(origins)).encode()).hexdigest()[:32]

    def pattern_of_command(self, task: Mapping[str, Any]) -> Pattern:
        if self.after and self.id is not None:  # to the run, another variable is another command
            task = _with_default(task, "MTSCHED_PYTHON_AFTER", self.stamp_of_after())
        return Pattern(_encode(task), 0)
