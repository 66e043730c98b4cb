"""Finds the processes of one test in /proc, however far they strayed from their parent."""
import os
from dataclasses import dataclass
from pathlib import Path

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
        return int(self._stat()[1])

    @property
    def cpu_s(self):
        """Used by all its threads so far, without its children."""
        fields = self._stat()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _stat(self):
        return Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()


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
