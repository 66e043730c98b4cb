"""Other task runners on the same work: N times /bin/true on two slots. Each returns seconds."""
import shutil
import subprocess
import time
from pathlib import Path

from bench import HERE, Bench, Unavailable, execute

SYSTEM_PYTHON = "/usr/bin/python3"
HQ_START_TIMEOUT_S = 30


def require(program: str) -> None:
    if not shutil.which(program):
        raise Unavailable(f"{program} is not on the PATH")


def write_lines(path: Path, template: str, count: int) -> None:
    path.write_text("".join(template.format(number) + "\n" for number in range(count)))


def bare_loop(bench: Bench, folder: Path, count: int, workers: int = 2) -> float:
    return execute([bench.program("spawn_loop"), count, workers], folder).wall_s


def xargs(_: Bench, folder: Path, count: int) -> float:
    write_lines(folder / "items", "{}", count)
    return execute(["xargs", "-a", "items", "-P2", "-I{}", "/bin/true"], folder).wall_s


def gnu_parallel(_: Bench, folder: Path, count: int) -> float:
    require("parallel")
    write_lines(folder / "items", "{}", count)
    return execute(["parallel", "-j2", "-a", "items", "/bin/true"], folder).wall_s


def makeflow(_: Bench, folder: Path, count: int) -> float:
    """Its rules must each make a file."""
    require("makeflow")
    write_lines(folder / "Makeflow", "out{0}:\n\t/bin/true > out{0}\n", count)
    return execute(["makeflow", "-j", 2, "--local-cores", 2, "Makeflow"], folder).wall_s


def pegasus_mpi_cluster(bench: Bench, folder: Path, count: int) -> float:
    require("pegasus-mpi-cluster")
    write_lines(folder / "tasks.dag", "TASK t{} /bin/true", count)
    return execute([*bench.launch_words(3), "pegasus-mpi-cluster", "tasks.dag"], folder).wall_s


def hyperqueue(_: Bench, folder: Path, count: int) -> float:
    """With a journal and streamed output, as mtsched has. Its start-up is not counted."""
    require("hq")
    hq = ["hq", "--server-dir", str(folder / "server")]
    daemons = []
    try:
        for role, ready in ((["server", "start", "--host", "127.0.0.1", "--journal", "journal"],
                             ["server", "info"]),
                            (["worker", "start", "--cpus", "2"], ["worker", "wait", "1"])):
            daemons.append(subprocess.Popen([*hq, *role], cwd=folder, stdout=subprocess.DEVNULL,
                                            stderr=subprocess.DEVNULL))
            give_up_at = time.monotonic() + HQ_START_TIMEOUT_S
            while subprocess.run([*hq, *ready], capture_output=True, check=False,
                                 timeout=HQ_START_TIMEOUT_S).returncode != 0:
                if time.monotonic() > give_up_at:
                    raise RuntimeError(f"hq {role[0]} did not start")
                time.sleep(0.05)
        return execute([*hq, "submit", "--wait", "--array", f"1-{count}", "--stream", "streams",
                        "/bin/true"], folder).wall_s
    finally:
        for daemon in reversed(daemons):
            daemon.kill()
            daemon.wait()


def mpi4py_futures_rate(bench: Bench, folder: Path, count: int) -> float:
    """Empty calls per second on three ranks, start-up not counted."""
    if subprocess.run([SYSTEM_PYTHON, "-c", "import mpi4py"], capture_output=True,
                      check=False).returncode != 0:
        raise Unavailable("mpi4py is not installed")
    return float(execute([*bench.launch_words(3), SYSTEM_PYTHON, "-m", "mpi4py.futures",
                          HERE / "programs/futures_calls.py", count], folder).stdout)
