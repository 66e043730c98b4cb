"""What the tests of failures share."""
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


def recovery():
    """The launcher's options under which the job outlives a rank."""
    return launcher().recovery_options or pytest.skip("this launcher's jobs die with any rank")


def bad_disk(file, **settings):
    """The environment for programs/libbaddisk.c."""
    return {"LD_PRELOAD": PROGRAMS / "libbaddisk.so", "DISK_FILE": file,
            **{f"DISK_{name.upper()}": value for name, value in settings.items()}}
