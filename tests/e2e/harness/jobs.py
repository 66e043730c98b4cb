"""Several MPI jobs on one run."""
import contextlib
import json
import os
import signal

from .faults import IMPATIENT, kill_together
from .processes import ranks_among

NAME = "E2E_JOB"


class Job:
    """One `mtsched --join`. Its tasks find its name in $E2E_JOB."""

    def __init__(self, mt, name, *options, joins=True, launched=False, env=None, **start_options):
        self.mt, self.name = mt, name
        options = ["--slots=1", IMPATIENT, "--kill-grace=1s", *["--join"] * joins, *options]
        # Two launchers that start at once must not race to make one session folder.
        folder = mt.dir.parent / "mpi" / name
        folder.mkdir(exist_ok=True)
        env = {NAME: name, "OMPI_MCA_orte_tmpdir_base": folder,
               "PRTE_MCA_prte_tmpdir_base": folder, **(env or {})}
        self.command = (mt.launch(*options, env=env) if launched
                        else mt.start(*options, env=env, **start_options))

    def __getattr__(self, name):
        return getattr(self.command, name)

    def __str__(self):
        return str(self.command)

    def processes(self):
        return [process for process in self.mt.processes() if process.env.get(NAME) == self.name]

    def ranks(self):
        """Its live ranks' processes by rank."""
        return ranks_among(self.processes())

    def signal_rank0(self, number):
        os.kill(self.ranks()[0].pid, number)

    def kill(self):
        """Kills its ranks, and leaves it to their keepers to end the tasks."""
        kill_together(list(self.ranks().values()))

    def await_agents(self, count):
        """Waits until the run has had that many."""
        self.wait_until(lambda: self.mt.exists("jobs.run/journal")
                        and len(self.mt.report().agents) >= count, f"{count} agents")
        return self

    @contextlib.contextmanager
    def stopped(self, only_rank0=False):
        pids = [process.pid for process in ([self.ranks()[0]] if only_rank0 else self.processes())]
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)


def is_live(mt):
    return json.loads(mt.cli("status", "jobs.run", "--json", code=None).stdout)["live"]
