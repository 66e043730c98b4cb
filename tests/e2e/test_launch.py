"""`mtsched launch`, which starts mpirun and starts it again after a crash."""
import os
import signal

import pytest

from harness import MARGIN_S, MTSCHED, PROGRAMS, await_files, launcher
from harness.faults import HANGS_ONCE, IMPATIENT, LOG, await_first_attempts

RESTART = "starting it again"


@pytest.mark.parametrize("task, code", [
    ({"command": "true"}, 0), ({"command": "false"}, 1), ({"comand": "true"}, 2),
    ({"command": "true", "gpus": 99}, 75)])
def test_exit_code_is_the_runs_own(mt, task, code):
    mt.job([task])
    run = mt.launch("-n", 2).wait(code)
    assert RESTART not in run.text and "aborted" not in run.text


def test_flag_from_a_variable_is_passed_on(mt):
    mt.job([{"command": "touch ran"}])
    assert "succeeded" in mt.launch("-n", 2, env={"MTSCHED_STAY": "no"}).wait(0).text
    run = mt.launch("-n", 2, "--fresh", env={"MTSCHED_STAY": "1"})
    run.wait_until(lambda: "no deadline" in run.stdout, "the run to start")
    run.wait_until(lambda: mt.report().summary["succeeded"] == 1, "the task to end")
    assert "stopping" in mt.cli("cancel", "jobs.run").stdout
    run.wait(0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_signal_reaches_the_tasks_and_is_not_taken_for_a_crash(mt, number):
    mt.job([{"id": "a", "preempt": "checkpoint", "crash_limit": 1, "command":
             "trap 'echo TERM > got; exit 1' TERM; trap 'echo USR1 > got; exit 1' USR1; "
             "touch started; sleep 99 & wait"}])
    run = mt.launch("-n", 2, f"--kill-grace={MARGIN_S}s", f"--drain={MARGIN_S}s")
    run.wait_until(lambda: mt.exists("started") and "no deadline" in run.stdout,
                   "the task to start, and launch to have heard from rank 0")
    run.signal(number)
    assert RESTART not in run.wait(75).text
    assert mt.lines("got") == ["USR1" if number == signal.SIGUSR1 else "TERM"]
    report = mt.report()
    assert (report.states, report.summary["stop_reason"]) == ({"a": "waiting"}, "signal")


def test_restart_neither_starts_afresh_nor_revives_failed_tasks(mt):
    tasks = [{"id": "good", "command": LOG}, {"id": "bad", "command": LOG + "; false"}]
    mt.job(tasks)
    mt.run("--slots=1", ranks=None, code=1)
    mt.job([*tasks, {"id": "last", "after_any": ["good", "bad"], "command": HANGS_ONCE}])
    run = mt.launch("-n", 2, "--fresh", IMPATIENT)
    await_first_attempts(mt, run, ["last"])
    os.kill(mt.ranks()[0].pid, signal.SIGKILL)
    assert run.wait(1).text.count(RESTART) == 1
    assert sorted(mt.lines("ran.log")) == ["bad", "bad", "good", "good"]
    assert mt.report().states == {"good": "succeeded", "bad": "failed", "last": "succeeded"}


def test_crashing_call_fails_at_its_crash_limit_and_the_rest_finishes(mt):
    # With one agent, each crash ends the job, and the first catches both innocents as well.
    mt.job([{"id": "innocent", "array": "1-2", "command":
             "touch in.{item}; [ $MTSCHED_ATTEMPT -gt 1 ] || sleep 99"},
            {"id": "ready", "command": await_files("in.1", "in.2")},
            {"id": "crash", "after": ["ready"], "call": [str(PROGRAMS / "libcrash.so"), "crash"]},
            {"id": "child", "after": ["crash"], "command": "true"}],
           defaults={"crash_limit": 3})
    assert RESTART in mt.launch("-n", 2, "--slots=3", IMPATIENT).wait(1).text
    report = mt.report()
    assert list(report.states.values()) == ["succeeded"] * 3 + ["failed", "skipped"]
    assert report["crash"]["attempts"] == 3
    assert "crash_limit" in report["crash"]["reason"]


@pytest.mark.parametrize("good_starts, code", [(0, 2), (1, 75)])
def test_gives_up_when_restarts_bring_no_progress(mt, good_starts, code):
    mpirun = mt.write("flaky-mpirun", mode=0o755, text=f"""#!/bin/sh
        [ "$1" = --version ] || {{ echo >> starts; [ $(wc -l < starts) -le {good_starts} ]; }} &&
            exec {launcher().path} "$@"
        """)
    mt.job([{"id": "a", "command": HANGS_ONCE}])
    run = mt.launch("-n", 2, IMPATIENT, env={"MTSCHED_MPIRUN": mpirun})
    if good_starts:
        await_first_attempts(mt, run, ["a"])
        os.kill(mt.ranks()[0].pid, signal.SIGKILL)
    assert "giving up" in run.wait(code).text
    assert 3 <= len(mt.lines("starts")) <= 3 + good_starts


def test_restart_that_is_refused_leaves_the_run_unfinished(mt):
    mt.job([{"id": "a", "command": HANGS_ONCE}])
    run = mt.launch("-n", 2, IMPATIENT)
    await_first_attempts(mt, run, ["a"])
    mt.write("jobs.json", "[half an edit")
    os.kill(mt.ranks()[0].pid, signal.SIGKILL)
    assert "giving up" in run.wait(75).text


def test_watching_and_steering_carry_on_between_two_starts(mt):
    mpirun = mt.write("held-mpirun", mode=0o755, text=f"""#!/bin/sh
        if [ -e a.1 ]; then touch held; {await_files("go")}; fi
        exec {launcher().path} "$@"
        """)
    mt.job([{"id": "a", "command": "echo 1 > a.1; exec sleep 999"}])
    run = mt.launch("-n", 2, env={"MTSCHED_MPIRUN": mpirun})
    await_first_attempts(mt, run, ["a"])
    run.wait_until(lambda: mt.lines("jobs.run/launch.lock"), "the launch to leave its mark")
    os.kill(mt.ranks()[0].pid, signal.SIGKILL)
    run.wait_until(lambda: mt.exists("held"), "the second start")
    cancel = mt.spawn([MTSCHED, "cancel", "jobs.run", "a"])
    watch = mt.spawn([MTSCHED, "status", "jobs.run", "--watch"])
    watch.wait_until(lambda: "launch is there to start it again" in watch.stdout)
    mt.write("go")
    cancel.wait()
    run.wait(1)
    assert "1 cancelled" in watch.wait(1).stdout
