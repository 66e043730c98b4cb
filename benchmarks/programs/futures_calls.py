"""Makes N empty calls through mpi4py.futures and prints the calls per second."""
import importlib
import sys
import time


def nothing(_: int) -> None:
    pass


def main() -> None:
    count = int(sys.argv[1])
    with importlib.import_module("mpi4py.futures").MPIPoolExecutor() as pool:
        pool.submit(nothing, 0).result()
        began = time.perf_counter()
        for _ in pool.map(nothing, range(count)):
            pass
        print(count / (time.perf_counter() - began))


if __name__ == "__main__":
    main()
