"""A run outlives a terminal that hangs up under nohup, and one that takes no output."""
import contextlib
import fcntl
import os
import pty
import signal
import struct
import termios

import pytest

from harness import MARGIN_S, MTSCHED, await_files, launcher, poll
from harness.faults import IMPATIENT, HEARTBEAT_TIMEOUT_S, LOG


def command(starter, *options):
    argv = [MTSCHED, "jobs.json", *options]
    return {"bare": argv, "mpirun": launcher().command([(2, argv)]),
            "launch": [MTSCHED, "launch", "-n", "2", *argv[1:]]}[starter]


def hang_up_session(mt, leader):
    for process in mt.processes():
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(process.pid) == leader:
                os.kill(process.pid, signal.SIGHUP)


@pytest.mark.parametrize("starter", ["bare", "mpirun", "launch"])
def test_a_run_under_nohup_goes_on_after_a_hangup(mt, starter):
    if starter == "mpirun" and launcher().is_open_mpi:
        pytest.skip("Open MPI's mpirun ends its job on SIGHUP, even under nohup")
    mt.job([{"id": "a", "command": f"{LOG}; {await_files('go')}"},
            {"id": "b", "after": "a", "command": LOG}])
    run = mt.spawn(["nohup", *command(starter)])
    run.wait_until(lambda: mt.exists("ran.log"), "the first task")
    hang_up_session(mt, run.pid)
    # The answer comes from a turn of the loop after the signal.
    mt.cli("explain", "jobs.run", "b")
    mt.write("go")
    assert "again" not in run.wait().text and mt.lines("ran.log") == ["a", "b"]


@pytest.mark.parametrize("starter", ["bare", "launch"])
def test_a_hangup_stops_a_run_that_does_not_ignore_it(mt, starter):
    mt.job([{"id": "a", "command": f"{LOG}; {await_files('never')}"}])
    run = mt.spawn(command(starter),
                   preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    run.wait_until(lambda: mt.exists("ran.log"), "the task")
    run.signal(signal.SIGHUP)
    assert "stopped early (signal)" in run.wait(75).stdout


@contextlib.contextmanager
def stalled(kind):
    """Yields a descriptor that takes no output, and a function that frees it and reads it."""
    reader, writer = pty.openpty() if kind == "terminal" else os.pipe()
    if kind == "terminal":
        fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
        termios.tcflow(writer, termios.TCOOFF)
    else:
        os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096))
    os.set_blocking(reader, False)
    text = bytearray()

    def read():
        if kind == "terminal":
            termios.tcflow(writer, termios.TCOON)
        with contextlib.suppress(BlockingIOError):
            text.extend(os.read(reader, 1 << 16))
        return text.decode()
    try:
        yield writer, read
    finally:
        os.close(reader)
        os.close(writer)


def has_finished(mt):
    return mt.exists("jobs.run/journal") and mt.cli("status", "jobs.run", code=None).code == 0


@pytest.mark.parametrize("kind, starter", [("terminal", "bare"), ("pipe", "bare"),
                                           ("terminal", "mpirun"), ("terminal", "launch")])
def test_output_that_is_not_taken_holds_up_no_task_and_loses_no_summary(mt, kind, starter):
    # The first task outlasts the agents' lease. The second task's shape brings a note on stderr.
    mt.job([{"id": "a", "command": f"{LOG}; sleep {HEARTBEAT_TIMEOUT_S + 1}"},
            {"id": "b", "after": "a", "nodes": 1, "procs_per_node": 2, "launch": "root",
             "command": LOG}])
    with stalled(kind) as (output, read):
        run = mt.spawn(command(starter, IMPATIENT, "--slots=1"), stdout=output, stderr=output)
        run.wait_until(lambda: mt.lines("ran.log")[-1:] == ["b"] and has_finished(mt), "the end")
        run.wait_until(lambda: "2 succeeded, in" in read(), "the summary")
        run.wait()
        assert "outnumber" in read() and "again" not in read()
    assert mt.lines("ran.log") == ["a", "b"]


def test_mpichs_mpirun_may_be_held_up_for_longer_than_mpi_finalize_is_given(mt):
    if launcher().is_open_mpi:
        pytest.skip("Open MPI's mpirun does not block on its output")
    mt.job(["true"])
    with stalled("terminal") as (output, read):
        run = mt.spawn(command("mpirun"), stdout=output, stderr=output)
        run.wait_until(lambda: has_finished(mt), "the end")
        # Ranks that gave up meanwhile would make mpirun report a crash.
        poll(lambda: not mt.ranks(), timeout=20 + MARGIN_S)
        run.wait_until(lambda: "1 succeeded, in" in read(), "the summary")
        run.wait()


def test_a_signal_ends_the_wait_for_a_stopped_terminal(mt):
    mt.job(["true"])
    with stalled("terminal") as (output, _):
        run = mt.spawn(command("bare"), stdout=output)
        run.wait_until(lambda: has_finished(mt), "the end")
        run.wait_until(lambda: run.signal(signal.SIGTERM) or run.code is not None, "its exit")
    assert run.code == 0
