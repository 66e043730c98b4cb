"""The Python package beside its peers, each on two workers."""
import os
import subprocess
from pathlib import Path

from bench import HERE, Bench, Unavailable, Word, execute
from peers import SYSTEM_PYTHON

PARSL_PYTHON = HERE.parent / "build-conda/parsl/bin/python"
MODULES = {"mtsched": "cloudpickle", "mpi4py": "mpi4py", "dask": "distributed", "parsl": "parsl",
           "processes": "concurrent.futures"}
# Dask and Parsl listen on ports and may contact outside addresses, so they get only loopback.
LOOPBACK_ONLY = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def succeeds(*words: Word) -> bool:
    try:
        return subprocess.run([str(word) for word in words], capture_output=True,
                              check=False).returncode == 0
    except FileNotFoundError:
        return False


def seconds(bench: Bench, pool: str, work: str, count: int, folder: Path) -> float:
    """See programs/python_calls.py for the pools and the kinds of work."""
    python = PARSL_PYTHON if pool == "parsl" else Path(SYSTEM_PYTHON)
    modules = MODULES[pool] + (", numpy" if work in ("numpy", "commands") else "")
    if not succeeds(python, "-c", f"import {modules}"):
        raise Unavailable(f"{python} cannot import {modules}")
    start: list[Word] = [python]
    if pool == "mpi4py":
        start = [*bench.launch_words(3), python, "-m", "mpi4py.futures"]
    elif pool in ("dask", "parsl"):
        if not succeeds(*LOOPBACK_ONLY, "true"):
            raise Unavailable("cannot make a network namespace; that takes root")
        start = [*LOOPBACK_ONLY, python]
    variables = [f"PATH={bench.build}:{python.parent}:{os.environ['PATH']}",
                 f"PYTHONPATH={HERE.parent / 'python'}"]
    return float(execute(["env", *variables, *start, HERE / "programs/python_calls.py", pool, work,
                          count], folder).stdout)
