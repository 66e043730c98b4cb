"""Notices when the user's modules have changed, so that no warm worker runs their old code."""
from __future__ import annotations

import math
import operator
import os
import sys
import threading
import time
import types
from typing import Any

from . import _files, _worker
from ._sources import is_users_file

_spec_in = operator.itemgetter("__spec__")


class _ImportTimes:
    """A finder that finds nothing, and notes when it was asked."""

    def __init__(self) -> None:
        self.by_name: dict[str, int] = {}
        with open("/proc/self/stat", "rb") as file:
            ticks = int(file.read().rpartition(b")")[2].split()[19]) + 1
        age_ns = (time.clock_gettime_ns(time.CLOCK_BOOTTIME)
                  - ticks * 10**9 // os.sysconf("SC_CLK_TCK"))
        self.earliest_ns = time.time_ns() - age_ns  # when the process began

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if target or name not in sys.modules:
            self.by_name[name] = time.time_ns()


_import_times = _ImportTimes()
sys.meta_path.insert(0, _import_times)


def import_time_ns(name: str) -> float:
    """The script has imported the module no earlier than this."""
    times = _import_times
    return times.by_name.get(name, times.earliest_ns) if name in sys.modules else math.inf


def users_modules() -> dict[str, dict[str, Any]]:
    """The globals of those that are imported, by name."""
    # This way, a module that is loaded lazily stays unloaded.
    scopes = {name: object.__getattribute__(module, "__dict__")
              for name, module in sys.modules.copy().items()
              if issubclass(type(module), types.ModuleType) and name != "__main__"}
    return {name: scope for name, scope in scopes.items()
            if "__spec__" in scope and is_users_file(str(scope.get("__file__")))}


class Editions:
    """A worker serves the calls of one edition, which is 0 until something has changed."""

    def __init__(self) -> None:
        self.current = _worker.edition
        self._lock = threading.Lock()
        self._began_ns = time.time_ns()
        self._times_ns: dict[str, int] = {}
        self._module_count = 0
        self._specs: dict[str, Any] = {}
        self._modules: list[Any] = []
        self._scopes: list[dict[str, Any]] = []

    def note_file(self, path: str) -> None:
        """For a file whose present content the next call expects."""
        try:
            time_ns = os.stat(path).st_mtime_ns
        except OSError:
            return
        if time_ns != self._times_ns.get(path, min(time_ns, self._began_ns)):
            self.current = int(_files.new_token(), 16)
        self._times_ns[path] = time_ns

    def update(self) -> int:
        with self._lock:
            # Reloading gives a module a new spec.
            if not (len(sys.modules) == self._module_count
                    and all(map(operator.is_, map(sys.modules.get, self._specs), self._modules))
                    and all(map(operator.is_, map(_spec_in, self._scopes), self._specs.values()))):
                self._scan()
            return self.current

    def _scan(self) -> None:
        self._module_count, scopes = len(sys.modules), users_modules()
        for name, scope in scopes.items():
            if name not in self._specs:
                self.note_file(scope["__file__"])
            elif self._specs[name] is not _spec_in(scope):
                self.current = int(_files.new_token(), 16)
        self._specs = {name: _spec_in(scope) for name, scope in scopes.items()}
        self._modules, self._scopes = list(map(sys.modules.get, scopes)), list(scopes.values())
