"""Planning, preemption and replays in live runs."""
import os
import signal

import pytest

from harness import await_files, wait_until
from harness.faults import HANGS_ONCE, IMPATIENT, await_first_attempts, recovery
from harness.processes import is_stopped

TWO_SPEEDS = [(1, []), (1, ["--slots=1"]), (1, ["--slots=1", "--speed=4"])]


@pytest.mark.parametrize("policy", ["heft", "cpop", "peft", "search", "learned"])
def test_a_plan_uses_the_fast_agent_and_survives_wrong_estimates(mt, policy):
    mt.job([{"id": "first", "estimate": 400},
            {"id": "slow", "estimate": "1ms", "after": ["first"], "command": "sleep 0.2"},
            {"id": "fan", "array": "1-8", "estimate": 1000, "after": ["first"]},
            {"id": "unknown"},
            {"id": "threads", "cpus": 2, "estimate": 50, "after": ["slow"]},
            {"id": "nodes", "nodes": 2, "launch": "each", "estimate": 50, "after": ["fan"]},
            {"id": "flaky", "retries": 1, "estimate": 9, "after": ["threads", "nodes"],
             "command": "[ {attempt} = 2 ]"}], defaults={"command": "true"})
    mt.run("--policy", policy, ranks=TWO_SPEEDS)
    report = mt.report()
    assert report["first"]["ranks"] == [2]
    assert report["nodes"]["start_s"] >= max(task["end_s"] for task in report.elements("fan"))
    assert sorted(report["nodes"]["ranks"]) == sorted(report["threads"]["ranks"]) == [1, 2]


def test_a_plan_does_not_wait_for_a_task_that_overruns(mt):
    mt.job([{"id": "stuck", "command": await_files(*(f"t.{n}" for n in range(1, 7)))},
            {"id": "t", "array": "1-6", "command": "touch {id}"}], defaults={"estimate": "50ms"})
    mt.run("--policy=heft", "--slots=1", ranks=3)
    report = mt.report()
    assert report["stuck"]["ranks"] not in [task["ranks"] for task in report.elements("t")]


def test_a_plan_outlives_its_best_agent(mt):
    mt.job([{"id": "a", "command": HANGS_ONCE}, {"id": "b", "after": ["a"], "command": "true"}],
           defaults={"estimate": 1000})
    run = mt.start("--policy=heft", IMPATIENT, ranks=TWO_SPEEDS, mpirun=recovery())
    assert await_first_attempts(mt, run, ["a"]) == {"a": 2}
    os.kill(mt.ranks()[2].pid, signal.SIGKILL)
    run.wait(None)
    assert [(task["state"], task["ranks"]) for task in mt.report().tasks] == [
        ("succeeded", [1])] * 2


# It is surely under way when "short" arrives: that waits for "gate", which waits for it.
def long_task(mode, **keys):
    return {"id": "long", "preempt": mode, "estimate": 1000, **keys, "command":
            "trap 'echo saved >> log; exit 0' USR1; echo began >> log; echo $$ >> pids; "
            + await_files("done")}


def arrival(processes=1, **keys):
    return [{"id": "gate", "estimate": 1, "priority": 5, "command":
             f"until [ $(cat pids | wc -l) = {processes} ]; do sleep 0.02; done"},
            {"id": "short", "after": ["gate"], "estimate": 1, "cpus": 2, **keys,
             "command": f"touch arrived; {await_files('go')}; touch done"}]


def suspended(mt):
    return [is_stopped(int(pid)) for pid in mt.lines("pids")]


@pytest.mark.parametrize("policy, priority", [("srtf", 0), ("blevel", 1), ("heft", 1)])
def test_a_short_or_urgent_task_makes_a_long_one_checkpoint(mt, policy, priority):
    mt.job([long_task("checkpoint"), *arrival(priority=priority)])
    mt.write("go")
    mt.run("--policy", policy, "--slots=2")
    report = mt.report()
    assert mt.lines("log") == ["began", "saved", "began"]
    assert report["short"]["end_s"] <= report["long"]["start_s"]
    assert (report["long"]["attempts"], report.summary["preemptions"]) == (2, 1)


def test_a_suspended_task_keeps_its_memory(mt):
    mt.job([long_task("suspend", memory="600M"), *arrival(),
            {"id": "hungry", "after": ["gate"], "estimate": 2, "memory": "600M",
             "command": "true"}])
    run = mt.start("--policy=srtf", "--slots=2", "--memory=1G")
    run.wait_until(lambda: mt.exists("arrived") and suspended(mt) == [True], "the suspension")
    mt.write("go")
    run.wait()
    report = mt.report()
    assert (report["long"]["attempts"], report.summary["preemptions"]) == (1, 1)
    assert report["long"]["end_s"] <= report["hungry"]["start_s"]


def test_a_suspension_does_not_count_against_the_time_limit(mt):
    mt.job([long_task("suspend", time_limit=1),
            {"id": "gate", "estimate": 1, "command": "true"},
            {"id": "short", "after": ["gate"], "estimate": 1, "cpus": 2,
             "command": "sleep 1.1; touch done"}])
    mt.run("--policy=srtf", "--slots=2", code=None)
    report = mt.report()
    long, short = report["long"], report["short"]
    assert short["state"] == "succeeded"
    if long["state"] == "succeeded":
        assert report.summary["preemptions"] == 1
    else:  # a machine can be so slow that the limit passes outside the suspension
        before_s, after_s = short["start_s"] - long["start_s"], long["end_s"] - short["end_s"]
        assert max(before_s, 0) + max(after_s, 0) > 0.5


@pytest.mark.parametrize("mode", ["suspend", "checkpoint"])
def test_a_task_on_several_nodes_is_preempted_whole(mt, mode):
    mt.job([long_task(mode, nodes=2, launch="each"), *arrival(processes=2, cpus=3)])
    run = mt.start("--policy=srtf", "--slots=1", ranks=4)
    run.wait_until(lambda: mt.exists("arrived"), "the short task")
    if mode == "suspend":
        wait_until(lambda: suspended(mt) == [True, True], "both processes to stop")
    mt.write("go")
    run.wait()
    assert mt.lines("log") == ["began"] * 2 + (mode == "checkpoint") * (
        ["saved"] * 2 + ["began"] * 2)


def test_a_stopped_run_ends_its_suspended_tasks(mt):
    mt.job([long_task("suspend"), *arrival()])
    run = mt.start("--policy=srtf", "--slots=2", "--kill-grace=1h")
    run.wait_until(lambda: mt.exists("arrived") and suspended(mt) == [True], "the suspension")
    os.kill(mt.ranks()[0].pid, signal.SIGTERM)
    run.wait(75)
    assert mt.report().states == {"long": "waiting", "gate": "succeeded", "short": "waiting"}


@pytest.mark.parametrize("policy, keys", [
    ("srtf", {"restart_overhead": 2000}), ("srtf", {"preempt": "never"}), ("blevel", {})])
def test_no_preemption_without_gain_or_leave(mt, policy, keys):
    mt.job([long_task("checkpoint", **keys), *arrival()])
    run = mt.start("--policy", policy, "--slots=2")
    run.wait_until(lambda: mt.lines("pids") and mt.report().states["gate"] == "succeeded")
    mt.write("done")
    mt.write("go")
    run.wait()
    assert mt.lines("log") == ["began"]
    assert mt.report().summary["preemptions"] == 0


def test_a_replay_sleeps_for_the_scaled_durations(mt):
    # The other agent would take minutes, so no delay makes the plan give up the fast one.
    mt.write("chain.xml", '<adag><job id="a" runtime="1000000"/><job id="b" runtime="2000000"/>'
             '<child ref="b"><parent ref="a"/></child></adag>')
    mt.run("--replay=0.0001", "--policy=heft", file="chain.xml",
           ranks=[*TWO_SPEEDS[:2], (1, ["--slots=1", "--speed=1000"])])
    a, b = mt.report("chain.run").tasks
    assert a["ranks"] == b["ranks"] == [2] and a["end_s"] <= b["start_s"]
    assert a["end_s"] - a["start_s"] >= 0.1 and b["end_s"] - b["start_s"] >= 0.2


def test_a_replay_preempts_and_runs_no_command(mt):
    mt.job([{"id": "long", "estimate": "100h", "preempt": "checkpoint"},
            {"id": "gate", "estimate": 1},
            {"id": "short", "estimate": 1, "cpus": 2, "after": ["gate"]}],
           defaults={"command": "touch ran"})
    run = mt.start("--replay=0.01", "--policy=srtf", "--slots=2")
    run.wait_until(lambda: mt.exists("jobs.run/journal")
                   and mt.report().states["short"] == "succeeded", "the short task")
    os.kill(mt.ranks()[0].pid, signal.SIGTERM)
    run.wait(75)
    assert mt.report().summary["preemptions"] == 1 and not mt.exists("ran")


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_run_that_plans_for_long_shows_life_and_heeds_a_signal(mt, ranks):
    mt.job([{"id": "t", "array": "1-2000", "estimate": 1, "command": "touch ran"}])
    run = mt.start("--model=built-in", "--rollouts=1000000", ranks=ranks)
    first_sign = run.wait_until(lambda: mt.lines("jobs.run/lock"))
    run.wait_until(lambda: mt.lines("jobs.run/lock") != first_sign, "the lock's renewal")
    assert "starting" in mt.cli("status", "jobs.run", code=75).stdout
    os.kill(mt.ranks()[0].pid if ranks else run.pid, signal.SIGTERM)
    assert "while loading or planning" in run.wait(75).stderr and not mt.exists("ran")
