"""Time in which a job is stopped counts against no time limit and no lease."""
import os
import signal
import time

import pytest

from harness import MARGIN_S, await_files, launcher, wait_until
from harness.faults import HEARTBEAT_TIMEOUT_S, IMPATIENT, suspended
from harness.processes import is_stopped

WAITS = "echo $$ > {id}.$RANK; " + await_files("go")
# The span that the tests are about: longer than every limit of the run.
STOP_S = 2 * MARGIN_S + HEARTBEAT_TIMEOUT_S / 2


def start_tasks(mt, ranks=3, launches=False):
    mt.job([{"id": "plain", "command": WAITS},
            {"id": "wide", "command": WAITS, "procs": 2, "launch": "each"}],
           defaults={"time_limit": 2 * MARGIN_S})
    options = ["--slots=3", IMPATIENT]
    run = mt.launch("-n", ranks, *options) if launches else mt.start(*options, ranks=ranks)
    run.wait_until(lambda: all(map(mt.lines, ["plain.", "wide.0", "wide.1"])), "the tasks")
    return run


def finish(mt, run):
    mt.write("go")
    assert "lost" not in run.wait().text
    assert [task["attempts"] for task in mt.report().tasks] == [1, 1]


def test_suspended_job_goes_on(mt):
    run = start_tasks(mt, ranks=3)
    with suspended(mt):
        time.sleep(STOP_S)
    finish(mt, run)


@pytest.mark.parametrize("ranks", [None, 3])
def test_stopping_only_the_ranks_stops_their_tasks_too(mt, ranks):
    """That is what Ctrl-Z does."""
    run = start_tasks(mt, ranks=ranks)
    pids = [process.pid for process in mt.ranks().values()] if ranks else [run.pid]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: is_stopped(int(mt.read("plain."))), "the task to be stopped")
    time.sleep(STOP_S)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
    finish(mt, run)


@pytest.mark.parametrize("how", ["suspended", "Ctrl-Z"])
def test_launch_does_not_take_a_stopped_job_for_a_dead_one(mt, how):
    if how == "Ctrl-Z" and not launcher().is_open_mpi:
        pytest.skip("MPICH's mpirun stops alone, and its ranks go on")
    run = start_tasks(mt, launches=True)
    if how == "suspended":
        with suspended(mt):
            time.sleep(STOP_S)
    else:
        run.signal(signal.SIGTSTP)
        wait_until(lambda: is_stopped(int(mt.read("plain."))), "the task to be stopped")
        time.sleep(STOP_S)
        run.signal(signal.SIGCONT)
    finish(mt, run)
