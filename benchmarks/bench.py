"""Running one measurement: programs, launchers and mtsched itself, each in a fresh folder."""
import json
import os
import shlex
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Sequence, Union

HERE = Path(__file__).resolve().parent
TIMEOUT_S = 900
CANNOT_MAKE_HOSTS = 77

Task = dict[str, object]
Word = Union[str, int, float, Path]


class Unavailable(Exception):
    """This machine lacks what a measurement needs."""


@dataclass(frozen=True)
class Case:
    """One point of a plot. `measure` gets an empty folder."""
    series: str
    x: Union[int, float, str]
    measure: Callable[[Path], float]


@dataclass(frozen=True)
class Suite:
    name: str
    unit: str
    x_label: str
    cases: list[Case]
    # The median at the first (series, x) over that at the second.
    ratios: list[tuple[tuple[str, object], tuple[str, object]]] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    wall_s: float
    stdout: str


def execute(words: Sequence[Word], folder: Path, codes: Sequence[int] = (0,)) -> Outcome:
    command = [str(word) for word in words]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True,
                          text=True, timeout=TIMEOUT_S, check=False)
    wall_s = time.perf_counter() - began
    if done.returncode == CANNOT_MAKE_HOSTS:
        raise Unavailable(done.stderr.strip())
    if done.returncode not in codes:
        raise RuntimeError(f"{shlex.join(command)} exited {done.returncode}\n"
                           f"{done.stdout}{done.stderr}")
    return Outcome(wall_s, done.stdout)


@dataclass(frozen=True)
class Bench:
    build: Path
    data: Path
    launcher: str
    hosts_launcher: str
    scale: float

    def size(self, tasks: int) -> int:
        return max(int(tasks * self.scale), 8)

    def program(self, name: str) -> Path:
        return self.build / "benchmarks" / name

    def launch_words(self, ranks: int, hosts: int = 0) -> list[str]:
        """Without `hosts`, the launcher places the ranks."""
        if hosts == 0:
            return shlex.split(self.launcher.format(ranks=ranks))
        host_list = ",".join(f"h{index + 1}:{ranks // hosts + (index < ranks % hosts)}"
                             for index in range(hosts))
        return shlex.split(self.hosts_launcher.format(ranks=ranks, hosts=hosts,
                                                      host_list=host_list))

    def empty_job_s(self, folder: Path, ranks: int) -> float:
        return execute([*self.launch_words(ranks), self.program("empty_mpi")], folder).wall_s

    def wall_s(self, folder: Path, tasks: Sequence[Task], ranks: int, *options: Word,
               hosts: int = 0) -> float:
        """Runs the tasks as a user would, journal and output capture included."""
        with (folder / "jobs.json").open("w") as file:
            json.dump(tasks, file)
            file.flush()
            os.fsync(file.fileno())  # or the journal's first sync would pay for this file
        return execute([*self.launch_words(ranks, hosts), self.build / "mtsched", "jobs.json",
                        *options], folder).wall_s

    def net_s(self, folder: Path, tasks: Sequence[Task], ranks: int, *options: Word) -> float:
        return self.wall_s(folder, tasks, ranks, *options) - self.empty_job_s(folder, ranks)

    def makespan_s(self, folder: Path, tasks: Sequence[Task], ranks: int, *options: Word,
                   hosts: int = 0) -> float:
        """From the first scheduling round to the last result, by the run's own record."""
        self.wall_s(folder, tasks, ranks, *options, hosts=hosts)
        return self.makespan_in(folder, "report", "jobs.run")

    def makespan_in(self, folder: Path, *command: Word) -> float:
        report = execute([self.build / "mtsched", *command, "--json"], folder).stdout
        return float(json.loads(report)["summary"]["makespan_s"])

    def output(self, folder: Path, task: str) -> str:
        return execute([self.build / "mtsched", "output", "jobs.run", task], folder).stdout


def array(count: int, **keys: object) -> Task:
    return {"array": f"1-{count}", **keys}


def trues(count: int) -> list[Task]:
    return [array(count, command=["/bin/true"])]


def sleeps(count: int, seconds: float) -> list[Task]:
    return [array(count, command=["sleep", f"{seconds:.6f}"])]
