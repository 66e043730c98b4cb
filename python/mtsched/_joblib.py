"""The backend for joblib, and so for scikit-learn."""
from __future__ import annotations

import concurrent.futures
import functools
import importlib
import multiprocessing
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from ._executor import Executor


class _Job:
    def __init__(self, future: concurrent.futures.Future[Any]) -> None:
        self.future = future

    def get(self, timeout: float | None = None) -> Any:
        try:
            return self.future.result(timeout)
        except concurrent.futures.TimeoutError:
            if self.future.done():
                raise
            raise multiprocessing.TimeoutError from None


class _Backend:
    """Has the methods of both joblib 1.2 and later versions."""
    supports_timeout = supports_retrieve_callback = True
    default_n_jobs = -1

    def __init__(self, executor: Executor, **keys: Any) -> None:
        super().__init__(**keys)
        self._executor = executor
        self._futures: set[concurrent.futures.Future[Any]] = set()

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs is not None and n_jobs > 0:
            return n_jobs
        # With 1, joblib would run the calls in the script's own process.
        return max(self._executor._max_workers + 1 + (n_jobs or -1), 2)

    def submit(self, func: Any, callback: Callable[[Any], Any] | None = None) -> _Job:
        future = self._executor.submit(func)
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        if callback:
            future.add_done_callback(lambda done: done.cancelled() or callback and callback(done))
        return _Job(future)

    apply_async = submit

    def retrieve_result_callback(self, out: concurrent.futures.Future[Any]) -> Any:
        return out.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future in list(self._futures):
            future.cancel()


def register_joblib(executor: Executor) -> None:
    """Gives joblib the backend "mtsched", which runs its calls in this executor."""
    parallel = importlib.import_module("joblib.parallel")
    backend = type("MtschedBackend",
                   (_Backend, parallel.AutoBatchingMixin, parallel.ParallelBackendBase), {})
    parallel.register_parallel_backend("mtsched", functools.partial(backend, executor))
