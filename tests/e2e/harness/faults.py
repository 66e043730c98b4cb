"""What the tests of failures share."""
import contextlib
import os
import signal

import pytest

from .launcher import launcher
from .settings import MARGIN_S, PROGRAMS

HEARTBEAT_TIMEOUT_S = MARGIN_S
IMPATIENT = f"--heartbeat-timeout={HEARTBEAT_TIMEOUT_S}s"
LOG = "echo {id} >> ran.log"

# Writes its agent's rank to ID.ATTEMPT. The first attempt then hangs, in a descendant that has left
# its process group. A later attempt fails if anything of an earlier one still lives.
HANGS_ONCE = ("exec 9> {id}.lock; flock -n 9 || exit 9; echo $MTSCHED_AGENT > {id}.{attempt}; "
              "[ $MTSCHED_ATTEMPT -gt 1 ] || { setsid sleep 99 & wait; }")


def await_first_attempts(mt, run, tasks):
    """Returns the ranks on which these HANGS_ONCE tasks hang, once the journal shows them."""
    run.wait_until(lambda: all(mt.lines(f"{task}.1") for task in tasks), "the tasks to start")
    run.wait_until(lambda: {"running"} == set(map(mt.report().states.get, tasks)), "their records")
    return {task: int(mt.read(f"{task}.1")) for task in tasks}


def _send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_together(processes):
    """They are stopped first, so that none can react to another's death."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        _send([process.pid for process in processes], number)


@contextlib.contextmanager
def suspended(mt):
    """Stops every process of the test, as a batch system does with a job that it suspends."""
    stopped = set()
    while running := {process.pid for process in mt.processes()} - stopped:
        _send(running, signal.SIGSTOP)
        stopped |= running
    yield
    _send(stopped, signal.SIGCONT)


def recovery():
    """The launcher's options under which the job outlives a rank."""
    return launcher().recovery_options or pytest.skip("this launcher's jobs die with any rank")


def bad_disk(file, **settings):
    """The environment for programs/libbaddisk.c."""
    return {"LD_PRELOAD": PROGRAMS / "libbaddisk.so", "DISK_FILE": file,
            **{f"DISK_{name.upper()}": value for name, value in settings.items()}}
