"""Usage: python_calls.py POOL WORK COUNT. Prints the seconds that the work takes on two workers,
which have started beforehand."""
import contextlib
import importlib
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, Iterator

NUMPY_CODE = "import numpy; numpy.linalg.eigvalsh(numpy.eye(20)).sum()"


def nothing(_: int) -> None:
    pass


def use_numpy(_: int) -> float:
    numpy = importlib.import_module("numpy")
    return float(numpy.linalg.eigvalsh(numpy.eye(20)).sum())


class Dask:
    def __init__(self, client: Any) -> None:
        self.client = client

    def submit(self, function: Any, argument: int) -> Any:
        return self.client.submit(function, argument, pure=False)


class Parsl:
    def __init__(self, app: Any) -> None:
        self.app = app

    def submit(self, _: Any, argument: int) -> Any:
        return self.app(argument)


@contextlib.contextmanager
def open_pool(name: str) -> Iterator[Any]:
    load = importlib.import_module
    if name == "dask":
        with load("distributed").Client(n_workers=2, threads_per_worker=1, host="127.0.0.1",
                                        dashboard_address=None) as client:
            yield Dask(client)
    elif name == "parsl":
        parsl = load("parsl")
        executor = parsl.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=2,
                                                cores_per_worker=0.1, prefetch_capacity=100)
        with parsl.load(parsl.Config(executors=[executor], usage_tracking=0,
                                     initialize_logging=False)):
            yield Parsl(parsl.python_app(nothing))
    else:
        with (load("mtsched").Executor("calls.run", n=3, slots=1) if name == "mtsched"
              else load("mpi4py.futures").MPIPoolExecutor() if name == "mpi4py"
              else ProcessPoolExecutor(2)) as pool:
            yield pool


def work_on(pool: Any, work: str, count: int) -> None:
    if work == "map":
        assert sum(1 for _ in pool.map(nothing, range(count))) == count
    elif work == "one-by-one":
        for number in range(count):
            pool.submit(nothing, number).result()
    elif work == "commands":
        for future in [pool.command([sys.executable, "-c", NUMPY_CODE], check=True)
                       for _ in range(count)]:
            future.result()
    else:
        function = use_numpy if work == "numpy" else nothing
        for future in [pool.submit(function, number) for number in range(count)]:
            future.result()


def main() -> None:
    name, work, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
    with open_pool(name) as pool:
        work_on(pool, "submit", 50)
        began = time.perf_counter()
        work_on(pool, work, count)
        print(time.perf_counter() - began)


if __name__ == "__main__":
    main()
