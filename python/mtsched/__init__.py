"""Runs Python calls and commands in a batch allocation. See docs/python.md.

    _executor   the Executor; _options makes tasks of its options
    _calls      from a call to a request, and from its end to a future's result
    _chunks     map
    _session    the calls that are in flight, and the thread that talks to the run
    _run        finding, starting and reaching the run; _guard outlives the script to end it
    _packing    pickling calls; _stamp says whether a named one has changed
    _editions   which workers have the user's modules as they are now; _sources checks that
                for a named call
    _files      the package's folder in the run directory
    _worker     what runs on the hosts; _replies is what it sends back, and _environment
                undoes what a call has set
"""
from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ._errors import RemoteError, RemoteTraceback, RunError, TaskError

if TYPE_CHECKING:
    from ._executor import Executor
    from ._joblib import register_joblib
    from ._session import Future

__version__ = "0.1.0"
__all__ = ["Executor", "Future", "RemoteError", "RemoteTraceback", "RunError", "TaskError",
           "register_joblib"]

# These are imported on first use, since a worker starts sooner without them.
_HOMES = {"Executor": "._executor", "Future": "._session", "register_joblib": "._joblib"}


def __getattr__(name: str) -> Any:
    if name == "parsl":
        return importlib.import_module(".parsl", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
