"""A job takes the run over when its leader goes."""
import json
import os
import signal

import pytest

from harness import MARGIN_S, MTSCHED, await_files
from harness.faults import bad_disk
from harness.jobs import Job, is_live
from harness.scripts import start_script

STARTS = "echo $E2E_JOB >> {id}.starts; "
# Keeps the first job's only slot busy, and ends at once elsewhere.
BLOCKER = {"id": "blocker", "priority": 9,
           "command": "exec 9> lock; flock -n 9 || exit 9; " + STARTS
           + "[ $E2E_JOB != first ] || { " + await_files("never") + "; }"}
LONG = STARTS + "echo before; " + await_files("go") + "; echo after"


def starts(mt, task):
    return mt.lines(f"{task}.starts")


def start_two(mt, *options, started="long", **second_options):
    first = Job(mt, "first", *options).await_agents(1)
    second = Job(mt, "second", *options, **second_options)
    second.wait_until(lambda: not started or starts(mt, started))
    return first, second


def await_takeover(job):
    job.wait_until(lambda: "takes the run over" in job.text, "the takeover")


@pytest.mark.parametrize("fate", ["terminated", "killed", "stopped"])
def test_task_of_a_joined_job_goes_on_whatever_becomes_of_the_leader(mt, fate):
    mt.job([{"id": "fails", "command": STARTS + "false", "priority": 10}, BLOCKER,
            {"id": "long", "command": LONG},
            {"id": "last", "command": "echo last", "after": "long"}])
    first, second = start_two(mt)
    waiter = mt.spawn([MTSCHED, "wait", "jobs.run", "last"])
    if fate == "stopped":
        with first.stopped(only_rank0=True):
            await_takeover(second)
    elif fate == "killed":
        first.kill()
    else:
        first.signal_rank0(signal.SIGTERM)
    assert first.wait(75 if fate == "terminated" else None).code != 0
    assert is_live(mt)
    await_takeover(second)
    second.wait_until(lambda: mt.report().states["long"] == "running")
    mt.write("go")
    second.wait(1), waiter.wait()
    assert starts(mt, "long") == ["second"] and starts(mt, "fails") == ["first"]
    assert starts(mt, "blocker") == ["first", "second"]
    assert mt.report()["long"]["attempts"] == 1
    assert mt.output("long") == "before\nafter\n" and mt.output("last") == "last\n"


@pytest.mark.parametrize("text", ["[{", '[{"id": "a", "command": "true", "after": "typo"}]', None])
def test_job_file_that_has_become_unusable_costs_no_job_and_no_task(mt, text):
    mt.job([BLOCKER, {"id": "long", "command": LONG},
            {"id": "last", "command": "echo last", "after": "long"}])
    first, second = start_two(mt)
    if text:
        mt.write("jobs.json", text)
    else:
        (mt.dir / "jobs.json").unlink()
    first.signal_rank0(signal.SIGTERM)
    first.wait(75)
    await_takeover(second)
    mt.write("go")
    assert "as the last leader read it" in second.wait().text
    assert starts(mt, "long") == ["second"] and mt.output("last") == "last\n"


def test_job_without_a_file_takes_over_with_that_of_the_run(mt):
    mt.job([BLOCKER, {"id": "long", "command": LONG}])
    first, second = start_two(mt, "--stay", "--run-dir=jobs.run", file=None)
    first.signal_rank0(signal.SIGTERM)
    first.wait(75)
    await_takeover(second)
    mt.write("go")
    mt.cli("wait", "jobs.run", "long", "blocker")
    mt.cli("cancel", "jobs.run")
    second.wait()
    assert starts(mt, "long") == ["second"]


def test_max_failures_counts_over_all_leaders(mt):
    mt.job([{"id": "fails", "command": "false", "priority": 10}, BLOCKER,
            {"id": "long", "command": LONG + "; false"},
            {"id": "last", "command": STARTS + "true", "after_any": "long"}])
    first, second = start_two(mt, "--max-failures=2")
    first.signal_rank0(signal.SIGTERM)
    first.wait(75)
    await_takeover(second)
    mt.write("go")
    assert "max-failures" in second.wait(None).text.replace("_", "-")
    assert mt.report().states["last"] == "waiting"


def test_leader_waits_for_the_last_results_of_a_job_that_ends_with_it(mt):
    saves = f"trap 'touch told; {await_files('go')}; exit 0' TERM; " + STARTS + await_files("never")
    mt.job([BLOCKER, {"id": "long", "command": saves}])
    first, second = start_two(mt, "--kill-grace=20s")
    second.signal_rank0(signal.SIGTERM)
    second.wait_until(lambda: mt.exists("told"))
    first.signal_rank0(signal.SIGTERM)
    first.wait_until(lambda: "stopping" in first.text and not mt.processes("blocker"))
    mt.write("go")
    assert "the same command continues" in first.wait(75).text
    second.wait(75)
    assert "dead" not in mt.cli("status", "jobs.run", code=75).stdout


@pytest.mark.parametrize("is_killed", [False, True])
def test_leader_that_leaves_only_draining_jobs_records_a_stop(mt, is_killed):
    mt.job([BLOCKER, {"id": "long", "command": LONG},
            {"id": "saves", "preempt": "checkpoint", "command": STARTS + await_files("never")}])
    first, second = start_two(mt, started="saves", ranks=3)
    second.signal_rank0(signal.SIGUSR1)
    second.wait_until(lambda: not mt.processes("saves"))
    with second.stopped(only_rank0=True):
        first.signal_rank0(signal.SIGTERM)
        assert "ending too" in first.wait(75).text
        if is_killed:
            second.kill()
    mt.write("go")
    second.wait(None if is_killed else 75)
    assert "dead" not in mt.cli("status", "jobs.run", code=75).stdout
    assert starts(mt, "long") == ["second"]
    assert is_killed or mt.report().states["long"] == "succeeded"


def test_leader_drains_alone_at_its_deadline(mt):
    mt.job([BLOCKER, {"id": "long", "command": LONG, "estimate": "1h"}])
    first = Job(mt, "first", "--walltime=4s", "--stay").await_agents(1)
    second = Job(mt, "second")
    first.wait(75)
    mt.write("go")
    second.wait()
    assert starts(mt, "long") == ["second"]


def test_results_that_no_leader_recorded_count_and_shared_output_is_there_once(mt):
    mt.job([BLOCKER, {"id": "t", "array": "1-2", "command": LONG, "stdout": "shared"},
            {"id": "saves", "command": LONG, "stdout": "shared", "preempt": "checkpoint"}])
    first, second = start_two(mt, started="saves", ranks=4)
    with first.stopped(only_rank0=True):
        mt.write("go")
        second.wait_until(lambda: not any(mt.processes(task) for task in ("t.1", "t.2", "saves")))
        first.kill()
    first.wait(None), second.wait()
    assert [starts(mt, task) for task in ("t.1", "t.2", "saves")] == [["second"]] * 3
    assert mt.lines("shared") == ["before", "after"] * 3


def test_multi_node_task_goes_on_through_two_handovers_and_a_renumbering(mt):
    tasks = [BLOCKER, {"id": "long", "nodes": 2, "launch": "each", "command": LONG}]
    mt.job(tasks)
    first, third = start_two(mt, "--stay", ranks=3)
    other = Job(mt, "other", "--stay").await_agents(4)
    mt.job([{"id": "new", "array": "1-3", "command": "echo {id}"}, *tasks])
    with third.stopped(only_rank0=True):
        first.signal_rank0(signal.SIGTERM)
        await_takeover(other)
    other.wait_until(lambda: mt.report().states["new.3"] == "succeeded")
    other.signal_rank0(signal.SIGUSR1)
    first.wait(75), other.wait(75)
    mt.write("go")
    mt.cli("wait", "jobs.run")
    mt.cli("cancel", "jobs.run")
    third.wait()
    assert starts(mt, "long") == ["second"] * 2
    assert mt.output("long") == "before\nafter\n" * 2 and mt.output("new.2") == "new.2\n"


def hand_over(first, second):
    first.signal_rank0(signal.SIGTERM)
    first.wait(75)
    await_takeover(second)


@pytest.mark.parametrize("names", ["long", ""])
def test_task_that_waits_for_what_it_submitted_goes_on(mt, names):
    mt.write("child.json", json.dumps([{"id": "long", "command": LONG + "; touch done"}]))
    parent = f"{MTSCHED} submit $MTSCHED_RUN child.json && {MTSCHED} wait $MTSCHED_RUN {names}"
    mt.job([BLOCKER, {"id": "parent", "command": STARTS + parent + " && test -e done"}])
    first, second = start_two(mt)
    hand_over(first, second)
    second.wait_until(lambda: mt.report().states["long"] == "running")
    mt.write("go")
    second.wait()
    assert starts(mt, "parent") == starts(mt, "long") == ["second"]


def test_task_adds_what_it_submits_before_and_after_and_waits_for_both(mt):
    submit = f"{MTSCHED} submit $MTSCHED_RUN -- sh -c 'echo x >> replicates'; "
    mt.job([BLOCKER, {"id": "long", "command": f"{submit}{LONG}; {submit}"
                      f"{MTSCHED} wait $MTSCHED_RUN && cp replicates seen"}])
    first, second = start_two(mt)
    hand_over(first, second)
    mt.write("go")
    second.wait()
    assert starts(mt, "long") == ["second"] and mt.lines("seen") == ["x", "x"]


def test_tasks_do_not_count_as_unplaceable_when_all_jobs_drain(mt):
    saver = {"preempt": "checkpoint", "command": STARTS + await_files("never")}
    mt.write("child.json", json.dumps([{"id": "child", "priority": 9, **saver}]))
    parent = f"{MTSCHED} submit $MTSCHED_RUN child.json && {MTSCHED} wait $MTSCHED_RUN"
    mt.job([{"id": "parent", "priority": 9, "command": parent},
            {"id": "long", "command": LONG}, {"id": "saves", **saver}])
    first = Job(mt, "first")
    first.wait_until(lambda: starts(mt, "child"))
    second = Job(mt, "second", ranks=3)
    second.wait_until(lambda: starts(mt, "long") and starts(mt, "saves"))
    second.signal_rank0(signal.SIGUSR1)
    second.wait_until(lambda: not mt.processes("saves"))
    first.signal_rank0(signal.SIGUSR1)
    first.wait_until(lambda: not mt.processes("child"))
    mt.write("go")
    assert "unplaceable" not in first.wait(75).text + second.wait(75).text


def test_submitted_task_goes_on_while_its_submitter_runs_again(mt):
    mt.write("child.json", json.dumps([{"id": "long", "command": LONG}]))
    mt.job([{"id": "parent", "command": f"{STARTS}{MTSCHED} submit $MTSCHED_RUN child.json && "
             f"{{ [ $E2E_JOB != first ] || {{ {await_files('never')}; }}; }}"}])
    first = Job(mt, "first")
    first.wait_until(lambda: starts(mt, "parent"))
    second = Job(mt, "second")
    second.wait_until(lambda: starts(mt, "long"))
    hand_over(first, second)
    second.wait_until(lambda: mt.report().states["long"] == "running")
    mt.write("go")
    second.wait()
    assert starts(mt, "parent") == ["first", "second"] and starts(mt, "long") == ["second"]


def test_wait_that_ended_under_the_old_leader_still_ties_a_task_to_its_own(mt):
    mt.write("child.json", json.dumps([{"id": "child", "command": "cp a b", "inputs": ["a"]}]))
    mt.write("a", "1")
    parent = f"{MTSCHED} submit $MTSCHED_RUN child.json && {MTSCHED} wait $MTSCHED_RUN && "
    mt.job([BLOCKER, {"id": "long", "command": parent + f"cp b c; {LONG}"}])
    first, second = start_two(mt)
    hand_over(first, second)
    mt.write("go")
    second.wait()
    assert starts(mt, "long") == ["second"] and mt.lines("c") == ["1"]
    mt.write("a", "22")
    mt.run(ranks=None)
    assert mt.lines("c") == ["22"]


@pytest.mark.parametrize("fate", ["terminated", "killed"])
def test_exec_and_python_carry_on(mt, fate):
    mt.job([BLOCKER])
    first, second = start_two(mt, "--stay", started=None, ranks=3)
    second.await_agents(3)
    reading, writing = os.pipe()
    client = mt.spawn([MTSCHED, "exec", "jobs.run", "--", "sh", "-c",
                       LONG.replace("{id}", "long") + "; seq $(cat); exit 7"], stdin=reading)
    os.close(reading)
    script = start_script(mt, """
        def slow():
            note("call.starts")
            await_file("go")
            return 42
        with mtsched.Executor("jobs.run") as pool:
            assert pool.submit(slow).result() == 42
            assert pool.submit(abs, -1).result() == 1
        """)
    second.wait_until(lambda: client.stdout and starts(mt, "call"))
    mt.await_running(3)
    first.kill() if fate == "killed" else first.signal_rank0(signal.SIGTERM)
    first.wait(None)
    await_takeover(second)
    mt.write("go")
    os.write(writing, b"100000")
    os.close(writing)
    assert client.wait(7).stdout.split() == ["before", "after", *map(str, range(1, 100001))]
    script.wait()
    assert len(starts(mt, "long")) == 1
    mt.cli("cancel", "jobs.run")
    second.wait(None)


def test_task_of_an_exec_that_died_during_the_handover_is_ended(mt):
    mt.job([BLOCKER])
    first, second = start_two(mt, "--stay", started=None)
    second.await_agents(2)
    client = mt.spawn([MTSCHED, "exec", "jobs.run", "--id", "long", "--", "sh", "-c",
                       "echo begun; exec sleep 999"])
    second.wait_until(lambda: mt.report().states.get("long") == "running" and client.stdout)
    with first.stopped(only_rank0=True):
        client.signal(signal.SIGKILL)
        first.kill()
    first.wait(None), client.wait(None)
    mt.cli("wait", "jobs.run")
    assert not mt.processes("long")
    mt.cli("cancel", "jobs.run")
    second.wait()


def test_leader_that_was_stopped_while_it_appended_adds_nothing_when_it_wakes(mt):
    mt.job([{"id": "t", "command": "echo once; " + await_files("go"), "stdout": "shared"},
            {"id": "u", "command": "true", "stdout": "shared", "after": "t"}])
    first = Job(mt, "first", env=bad_disk("ledger", delay_ms=MARGIN_S * 1000)).await_agents(1)
    second = Job(mt, "second").await_agents(2)
    mt.write("go")
    first.wait_until(lambda: mt.exists("jobs.run/ledger"))
    with first.stopped():
        second.wait()
    assert "no longer holds the lock" in first.wait(75).text
    assert mt.lines("shared") == ["once"] and mt.report().summary["succeeded"] == 2


def test_output_of_finished_calls_stays_through_two_handovers(mt):
    mt.job([BLOCKER])
    first, second = start_two(mt, "--stay", started=None)
    second.await_agents(2)
    script = start_script(mt, """
        with mtsched.Executor("jobs.run") as pool:
            for n in range(3):
                pool.command(f"echo {n} >&$OUT", pipe_forward={"OUT": "all"}).result()
                note(f"done{n}")
                await_file(f"go{n}")
        """)
    script.wait_until(lambda: mt.exists("done0"))
    hand_over(first, second)
    mt.write("go0")
    script.wait_until(lambda: mt.exists("done1"))
    third = Job(mt, "third", "--stay")
    third.wait_until(lambda: "joined the run" in third.text)
    hand_over(second, third)
    mt.write("go1"), mt.write("go2")
    script.wait()
    mt.cli("cancel", "jobs.run")
    third.wait(None)
    assert mt.lines("all") == ["0", "1", "2"]


def test_shared_file_that_a_task_has_moved_is_not_made_again(mt):
    mt.job([BLOCKER, {"id": "adds", "command": "echo a >&$OUT", "pipe_forward": {"OUT": "all"}},
            {"id": "long", "after": "adds", "command": "mv all moved; " + LONG}])
    first, second = start_two(mt)
    hand_over(first, second)
    mt.write("go")
    second.wait()
    assert mt.lines("moved") == ["a"] and not mt.exists("all")


def test_file_that_became_shared_keeps_what_its_first_task_is_writing(mt):
    submit = f"{MTSCHED} submit $MTSCHED_RUN --stdout all -- sh -c 'echo other; touch ran'"
    mt.job([BLOCKER, {"id": "long", "stdout": "all",
                      "command": f"echo first; {submit} > /dev/null; {LONG}"}])
    first, second = start_two(mt, ranks=3)
    second.wait_until(lambda: mt.exists("ran"))
    hand_over(first, second)
    second.wait_until(lambda: "other" in mt.lines("all"))
    mt.write("go")
    second.wait()
    assert sorted(mt.lines("all")) == ["after", "before", "first", "other"]
