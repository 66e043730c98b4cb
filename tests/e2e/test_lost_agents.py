"""Ranks that die or freeze while the rest of the MPI job lives on."""
import os
import signal

from harness import MTSCHED, PROGRAMS, await_files, launcher, wait_until
from harness.faults import (HANGS_ONCE, HEARTBEAT_TIMEOUT_S, IMPATIENT, LOG, await_first_attempts,
                            bad_disk, recovery)


def test_tasks_die_with_their_agent_and_then_run_on_the_survivors(mt):
    singles = ["killed", "frozen", "keeperless", "frozen-keeper"]
    mt.job([{"id": "wide", "nodes": 2, "launch": "root", "priority": 1, "command": HANGS_ONCE},
            *({"id": name, "command": HANGS_ONCE} for name in singles),
            {"id": "last", "nodes": 2, "after": ["wide", *singles],
             "call": [str(PROGRAMS / "libcalls.so"), "await_file", "ending", "go"]}])
    run = mt.start("--slots=1", IMPATIENT, ranks=8, mpirun=recovery())
    rank_of = await_first_attempts(mt, run, ["wide", *singles])
    # The member that runs nothing dies, so the task has to be stopped on the other.
    member, = set(mt.report()["wide"]["ranks"]) - {rank_of["wide"]}
    ranks, keepers = mt.ranks(), mt.keepers()
    os.kill(keepers[rank_of["keeperless"]].pid, signal.SIGKILL)
    os.kill(keepers[rank_of["frozen-keeper"]].pid, signal.SIGSTOP)
    os.kill(ranks[member].pid, signal.SIGKILL)
    os.kill(ranks[rank_of["killed"]].pid, signal.SIGKILL)
    os.kill(ranks[rank_of["frozen"]].pid, signal.SIGSTOP)
    run.wait_until(lambda: mt.exists("ending"), "the survivors to do the work")
    # What it has to say now comes too late.
    os.kill(ranks[rank_of["frozen"]].pid, signal.SIGCONT)
    mt.write("go")
    run.wait(None)

    report = mt.report()
    lost = {member, *(rank_of[name] for name in singles)}
    assert set(report.states.values()) == {"succeeded"}
    assert [task["attempts"] for task in report.tasks] == [2, 2, 2, 2, 2, 1]
    assert not any(lost & set(task["ranks"]) for task in report.tasks)
    assert all(f"lost rank {rank} " in run.text for rank in lost)


def test_run_that_loses_every_agent_ends_and_can_be_continued(mt):
    mt.job([{"id": "a", "command": LOG}, {"id": "b", "after": ["a"], "command": HANGS_ONCE}])
    run = mt.start(IMPATIENT, ranks=3, mpirun=recovery())
    await_first_attempts(mt, run, ["b"])
    for rank, process in mt.ranks().items():
        if rank > 0:
            os.kill(process.pid, signal.SIGKILL)
    run.wait(None)
    assert mt.report().summary["stop_reason"] == "agents_lost"
    assert "the same command continues" in run.text
    mt.run()
    assert mt.lines("ran.log") == ["a"]


def test_task_does_not_fail_for_awaiting_one_that_needs_a_lost_agent(mt):
    mt.job([{"id": "a", "priority": 1, "command":
             f'touch began; {await_files("go")}; '
             f'{MTSCHED} wait "$MTSCHED_RUN" wide'},
            {"id": "wide", "nodes": 2, "launch": "root", "command": "true"}])
    run = mt.start("--slots=1", IMPATIENT, ranks=3, mpirun=recovery())
    run.wait_until(lambda: mt.exists("began") and mt.report()["a"]["ranks"])
    os.kill(mt.ranks()[3 - mt.report()["a"]["ranks"][0]].pid, signal.SIGKILL)
    mt.write("go")
    run.wait(None)
    assert mt.report().states == {"a": "waiting", "wide": "waiting"}
    assert mt.report().summary["stop_reason"] == "unplaceable"


def test_plain_mpirun_fails_when_an_agent_dies_and_leaves_no_task(mt):
    mt.job([{"id": "a", "command": HANGS_ONCE}])
    run = mt.start()
    await_first_attempts(mt, run, ["a"])
    os.kill(mt.ranks()[1].pid, signal.SIGKILL)
    assert run.wait(None).code != 0
    wait_until(lambda: not mt.processes(), "every process to end")
    assert mt.report().states == {"a": "waiting"}


def test_agents_that_lose_rank_0_end_their_tasks_and_exit(mt):
    mt.job([{"id": name, "command": HANGS_ONCE} for name in "ab"])
    run = mt.start("--slots=1", IMPATIENT, ranks=3, mpirun=recovery())
    await_first_attempts(mt, run, "ab")
    rank0 = mt.ranks()[0].pid
    os.kill(rank0, signal.SIGSTOP)
    wait_until(lambda: {process.pid for process in mt.processes()} <= {run.pid, rank0},
               "the agents and their tasks to end")
    os.kill(rank0, signal.SIGKILL)
    assert "has lost rank 0" in run.wait(None).text


def test_long_call_and_slow_disk_are_not_taken_for_death(mt):
    mt.job([{"id": "call", "call": [str(PROGRAMS / "libcalls.so"), "await_file", "began", "go"]},
            {"id": "timer", "command":
             f"{await_files('began')}; sleep {1.5 * HEARTBEAT_TIMEOUT_S}; touch go"}])
    run = mt.run("--slots=1", IMPATIENT, ranks=3,
                 env=bad_disk("/journal", delay_ms=1250 * HEARTBEAT_TIMEOUT_S))
    assert "lost" not in run.text
    assert [task["attempts"] for task in mt.report().tasks] == [1, 1]


def test_task_that_kills_its_agents_fails_at_its_crash_limit_alone(mt):
    # Both innocents are there at the first loss, and would be at every later one if they could.
    mt.job([{"id": "killer", "priority": 1, "command":
             await_files("in.1", "in.2") + "; kill -KILL $PPID; sleep 99"},
            {"id": "innocent", "array": "1-2", "command": "touch in.{item}; sleep 0.5"}],
           defaults={"crash_limit": 2})
    mt.run("--slots=3", IMPATIENT, ranks=4, mpirun=recovery(), code=None)
    report = mt.report()
    assert report.states == {"killer": "failed",
                             "innocent.1": "succeeded", "innocent.2": "succeeded"}
    assert report["killer"]["attempts"] == 2
    assert "crash_limit" in report["killer"]["reason"]


def test_rank_that_never_joins_does_not_hang_the_others(mt):
    mt.job([LOG])
    apps = [(1, [MTSCHED, "jobs.json", "--heartbeat-timeout=1s"]), (1, ["sleep", "99"])]
    run = mt.spawn(launcher().command(apps))
    assert run.wait(None).code != 0
    assert "MPI did not start" in run.text
