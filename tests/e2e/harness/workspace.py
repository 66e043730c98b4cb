"""A test's folder, and everything that is started in it."""
import contextlib
import json
import os
import re
import signal

import pytest

from .command import Command
from .launcher import launcher
from .processes import MARK, has_ended, processes_of, ranks_among
from .report import Report
from .settings import MARGIN_S, MTSCHED, PROGRAMS, TIMEOUT_S
from .waiting import poll, wait_until

SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|:\d+: runtime error: ")
# The tests may themselves be running in a batch job, on a GPU host or as a task.
NOT_INHERITED = re.compile(
    r"MTSCHED_|SLURM_(?!CONF$|PMIX_FENCE$)|PBS_|LSB_|OMP_NUM_THREADS|\w+_VISIBLE_DEVICES|ZE_")


class Workspace:
    def __init__(self, folder):
        self._folder = folder.resolve()
        self._logs = self._folder / "logs"
        self._commands = []
        self.dir = self._folder / "work"
        self.dir.mkdir()
        self._logs.mkdir()
        (self._folder / "mpi").mkdir()
        self.nfs, self._nfs_variables = self._folder / "nfs", {}
        if os.environ.get("E2E_ON_NFS"):
            self.use_nfs()

    def use_nfs(self, *faults):
        """Puts the folder on the NFS of programs/libnfs.c. Its faults are files in `self.nfs`."""
        self.nfs.mkdir(exist_ok=True)
        for fault in faults:
            (self.nfs / fault).touch()
        self._nfs_variables = {"E2E_NFS_MOUNT": self.dir, "E2E_NFS_STATE": self.nfs,
                               "LD_PRELOAD": PROGRAMS / "libnfs.so"}

    # Files, named relative to the folder that commands start in.

    def write(self, name, text="", mode=None):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if mode is not None:
            path.chmod(mode)
        return path

    def job(self, tasks, file="jobs.json", **top_keys):
        return self.write(file, json.dumps({**top_keys, "tasks": tasks}, indent=1))

    def read(self, name):
        return (self.dir / name).read_text()

    def exists(self, *names):
        return all((self.dir / name).exists() for name in names)

    def lines(self, name):
        """A file that is not there yet has none."""
        return self.read(name).splitlines() if self.exists(name) else []

    # Commands. `env` adds variables, and removes those whose value is None.

    def spawn(self, argv, env=None, find_leaks=False, **popen_options):
        """Starts any program in the background."""
        def has_lost_its_ranks():
            return argv[0] == launcher().path and all(
                process.rank is None for process in self.processes())
        command = Command(argv, self._logs / str(len(self._commands)), has_lost_its_ranks,
                          env=self._environment(env or {}, find_leaks),
                          **{"cwd": self.dir, **popen_options})
        self._commands.append(command)
        return command

    def start(self, *options, file="jobs.json", ranks=2, hosts=None, mpirun=(), on=None,
              **spawn_options):
        """Starts `mtsched FILE OPTIONS` in the background.

        ranks:  a count; None for no launcher; or (count, own options) pairs for MPMD
        hosts:  in a bed, the ranks of each host, as in {"h1": 2, "h2": 2}
        mpirun: more options for the launcher
        on:     in a bed, the host on which the launcher runs
        """
        argv = [MTSCHED, *([] if file is None else [file]), *options]
        if ranks is None:
            return self.spawn(argv, **spawn_options)
        if isinstance(ranks, int):
            ranks = [(sum(hosts.values()) if hosts else ranks, [])]
        apps = [(count, [*argv, *own]) for count, own in ranks]
        there = ["bed-host", "run", on] if on else []
        return self.spawn([*there, *launcher().command(apps, hosts, mpirun)], **spawn_options)

    def run(self, *options, code=0, timeout=TIMEOUT_S, **start_options):
        """Like start, but waits for the end and checks the exit code; None accepts any."""
        return self.start(*options, **start_options).wait(code, timeout)

    def launch(self, *options, **spawn_options):
        """Starts `mtsched launch jobs.json OPTIONS` in the background."""
        return self.spawn([MTSCHED, "launch", "jobs.json", *options], **spawn_options)

    def cli(self, *arguments, code=0, timeout=TIMEOUT_S, **spawn_options):
        """Runs a subcommand that does not start MPI, such as `check`."""
        spawn_options.setdefault("find_leaks", True)
        return self.spawn([MTSCHED, *arguments], **spawn_options).wait(code, timeout)

    def report(self, run="jobs.run"):
        return Report(self.cli("report", run, "--json").stdout)

    def await_running(self, count):
        """A task can be at work a moment before the journal says so."""
        wait_until(lambda: self.report().summary["running"] == count, f"{count} recorded starts")

    def output(self, task, *options, run="jobs.run"):
        return self.cli("output", run, task, *options).stdout

    def _environment(self, changes, find_leaks):
        inherited = {name: value for name, value in os.environ.items()
                     if not NOT_INHERITED.match(name)}
        log = f"log_path={self._logs}/sanitizer"
        env = {
            **launcher().defaults(self._folder / "mpi"), **inherited, **self._nfs_variables,
            MARK: self._folder,
            "PWD": self.dir,
            # MPI libraries leak by design.
            "ASAN_OPTIONS": f"{log}:detect_leaks={int(find_leaks)}:verify_asan_link_order=0",
            "UBSAN_OPTIONS": f"{log}:print_stacktrace=1",
            **changes,
        }
        return {name: str(value) for name, value in env.items() if value is not None}

    # Processes.

    def processes(self, task=None):
        """The live processes of this test, or of one of its tasks."""
        return [process for process in processes_of(self._folder)
                if task is None or process.env.get("MTSCHED_TASK_ID") == task]

    def ranks(self):
        """The live ranks' processes by rank, without any copies that they forked."""
        return ranks_among(self.processes())

    def keepers(self):
        """The processes that start and watch the tasks, by their agent's rank."""
        return {process.rank or 0: process for process in self.processes()
                if process.argv[:1] == ["task-keeper"]}

    def kill(self, task=None):
        """Kills every process of this test, as a power cut would, or those of one task."""
        killed = set()

        def none_was_left():
            left = self.processes(task)
            killed.update(process.pid for process in left)
            for process in left:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            return not left
        assert poll(none_was_left, TIMEOUT_S), "processes survive SIGKILL"
        assert poll(lambda: all(map(has_ended, killed)), TIMEOUT_S), "threads survive SIGKILL"

    def close(self, patience_s=4 * MARGIN_S):
        problems = [f"was not waited for: {command}"
                    for command in self._commands if command.code is None]
        if problems or not poll(lambda: not self.processes(), patience_s):
            problems += [f"left running: {left.pid} {left.argv}" for left in self.processes()]
            self.kill()
        if (self.nfs / "overlaps").exists():
            problems.append(f"two hosts appended to {(self.nfs / 'overlaps').read_text()} at once")
        # GCC's UBSan ignores log_path beside ASan, so the commands' own output counts too.
        for log in sorted(self._logs.iterdir()):
            text = log.read_text(errors="replace")
            if found := SANITIZER_REPORT.search(text):
                start = text.rfind("\n", 0, found.start()) + 1
                problems.append(f"a sanitizer reported in {log}:\n{text[start:start + 6000]}")
        if problems:
            pytest.fail("\n".join(problems), pytrace=False)
