"""Finds the processes of one test in /proc, however far they strayed from their parent."""
import contextlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .settings import MTSCHED

# Every process of a test inherits this variable, whose value is the test's folder.
MARK = "E2E_WORKSPACE"
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK")


@dataclass
class Process:
    pid: int
    argv: list
    env: dict
    cwd: Path

    @property
    def rank(self):
        """The rank that the launcher gave it, or None."""
        return next((int(self.env[name]) for name in RANK_VARIABLES if name in self.env), None)

    @property
    def parent(self):
        return int(_stat(self.pid)[1])

    @property
    def cpu_s(self):
        """Used by all its threads so far, without its children."""
        fields = _stat(self.pid)
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _states_of_children(parent):
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            state, its_parent = _stat(name)[:2]
            if int(its_parent) == parent:
                yield state


def is_stopped(pid):
    """A shell that is stopped inside vfork stays in state D, behind its stopped child."""
    state = _stat(pid)[0]
    return state == "T" or (state == "D" and "T" in _states_of_children(pid))


def has_ended(pid):
    """A killed process keeps its files and locks until the last of its threads has gone."""
    try:
        return _stat(pid)[0] == "Z" and len(os.listdir(f"/proc/{pid}/task")) == 1
    except OSError:
        return True


def _strings(path):
    return os.fsdecode(path.read_bytes()).split("\0")[:-1]


def read_process(pid):
    """None for a process that has ended, or that is another user's."""
    entry = Path(f"/proc/{pid}")
    try:
        env = dict(text.partition("=")[::2] for text in _strings(entry / "environ"))
        return Process(pid, _strings(entry / "cmdline"), env, (entry / "cwd").readlink())
    except OSError:
        return None


def processes_of(folder):
    """The working directory gives away those that cleared their environment."""
    everyone = (read_process(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [process for process in everyone if process and process.pid != os.getpid()
            and (process.env.get(MARK) == str(folder) or process.cwd.is_relative_to(folder))]


def ranks_among(processes):
    """The ranks' processes by rank, without any copies that they forked."""
    own = {process.pid: process for process in processes
           if process.argv[:1] == [str(MTSCHED)] and process.rank is not None}
    ranks = {}
    for process in own.values():
        with contextlib.suppress(OSError):
            if process.parent not in own:
                ranks[process.rank] = process
    return ranks
