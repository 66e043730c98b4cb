"""An executor for Parsl."""
from __future__ import annotations

import concurrent.futures
import os
from typing import Any, Callable, Mapping

from parsl.executors.base import ParslExecutor  # type: ignore

from ._executor import Executor

# Parsl's own names for what an app needs. Any other name is a key of a job file.
_KEYS = {"cores": "cpus"}


class MtschedExecutor(ParslExecutor):  # type: ignore[misc]
    """Takes the arguments of mtsched.Executor, or one that exists. The run directory is by default
    mtsched.run in Parsl's own."""

    def __init__(self, run: str | os.PathLike[str] | Executor | None = None, *,
                 label: str = "mtsched", **launch_options: Any) -> None:
        super().__init__()
        self.label = label
        self._run, self._launch_options = run, launch_options
        self._executor = run if isinstance(run, Executor) else None

    def start(self) -> None:
        if not isinstance(self._run, Executor):
            self._executor = Executor(self._run or os.path.join(self.run_dir, "mtsched.run"),
                                      **self._launch_options)

    def submit(self, func: Callable[..., Any], resource_specification: Mapping[str, Any],
               /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[Any]:
        if self._executor is None:
            raise RuntimeError("the executor has not been started")
        keys = {_KEYS.get(name, name): value for name, value in resource_specification.items()}
        if isinstance(keys.get("memory"), (int, float)):  # Parsl counts in megabytes
            keys["memory"] = f"{keys['memory']}M"
        executor = self._executor.options(**keys) if keys else self._executor
        return executor.submit(func, *args, **kwargs)

    def shutdown(self) -> None:
        if self._executor is not None and self._executor is not self._run:
            self._executor.terminate()
        super().shutdown()

    def monitor_resources(self) -> bool:
        return False
