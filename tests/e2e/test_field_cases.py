"""Situations in which other task runners have failed their users."""
import time

import pytest

from harness import MARGIN_S, await_files, most_at_once


@pytest.mark.parametrize("dispatch", ["auto", "push", "pull"])
def test_fewer_tasks_than_slots_run_once_each(mt, dispatch):
    mt.job([f"echo {number} >> ran.log" for number in range(12)])
    mt.run("--slots=4", "--dispatch", dispatch, ranks=5)
    assert sorted(map(int, mt.lines("ran.log"))) == list(range(12))


def test_task_too_wide_for_any_host_is_named_at_once_and_blocks_nothing(mt):
    mt.job([{"id": "wide", "command": "true", "cpus": 9, "priority": 1},
            {"id": "child", "command": "true", "after": ["wide"]},
            {"id": "fits", "command": await_files("go"), "cpus": 8}])
    run = mt.start("--slots=4", ranks=3)
    run.wait_until(lambda: "needs 9 CPUs on one host; the largest has 8" in run.text, "a warning")
    assert "wide" in run.text
    mt.write("go")
    run.wait(75)

    report = mt.report()
    assert report.states == {"wide": "waiting", "child": "waiting", "fits": "succeeded"}
    assert report.summary["stop_reason"] == "unplaceable"


def test_a_thousand_blocked_tasks_do_not_hide_two_runnable_ones(mt):
    licensed = {"resources": {"licence": 1}}
    # The one licence stays taken until both runnable tasks have started.
    mt.job([{"id": "holder", "command": await_files("a", "b"), "priority": 2, **licensed},
            *({"command": ["true"], "priority": 1, "memory": f"{1 + number % 50}M", **licensed}
              for number in range(1000)),
            {"id": "a", "command": "touch a; " + await_files("b")},
            {"id": "b", "command": "touch b; " + await_files("a")}])
    mt.run("--slots=3", "--shared-resource=licence=1")
    assert mt.report().summary["succeeded"] == 1003


def test_tasks_waiting_for_gpus_leave_the_cpus_to_others(mt):
    command = "echo {id} >> started.log; " + await_files("go")
    mt.job([{"id": "gpu", "array": "1-100", "gpus": 1, "command": command},
            {"id": "cpu", "array": "1-3", "cpus": 16, "priority": -1, "command": command}])
    run = mt.start("--slots=16", "--resource=gpus=4", ranks=5)
    run.wait_until(lambda: len(mt.lines("started.log")) >= 7, "seven tasks to start")
    assert sorted(name[:3] for name in mt.lines("started.log")) == ["cpu"] * 3 + ["gpu"] * 4
    mt.write("go")
    run.wait()
    assert most_at_once(mt.report().elements("gpu")) <= 4


@pytest.mark.parametrize("policy, position", [("fifo", 0), ("blevel", 0), ("blevel", 1)])
def test_two_node_task_starts_amid_a_stream_of_small_ones(mt, policy, position):
    # Their lengths differ, so both agents are never idle together by luck. The stream costs
    # nothing once the wide task has run.
    tasks = [{"id": "small", "array": "1-100",
              "command": "[ -e wide ] || { echo >> before.log; sleep 0.1$((MTSCHED_ITEM % 7)); }"}]
    tasks.insert(position,
                 {"id": "wide", "nodes": 2, "after": ["small.3"], "command": ["touch", "wide"]})
    mt.job(tasks)
    mt.run("--slots=2", "--policy", policy, ranks=3)
    assert 4 <= len(mt.lines("before.log")) <= 40


def test_waiting_ranks_use_next_to_no_cpu(mt):
    mt.job(["touch started; exec sleep 99"])
    run = mt.start(ranks=8)
    run.wait_until(lambda: mt.exists("started"), "the task to start")
    ranks = mt.ranks().values()
    assert len(ranks) == 8

    def is_quiet():
        before_s = sum(rank.cpu_s for rank in ranks)
        time.sleep(1.5)  # The span that is measured. A single spinning rank would use most of it.
        return sum(rank.cpu_s for rank in ranks) - before_s < 0.15
    run.wait_until(is_quiet, "the ranks to fall quiet")
    mt.kill("1")
    run.wait(1)


def test_time_limit_leaves_no_descendant(mt):
    trees = {
        "plain": "sleep 99 & wait",
        "deaf": "trap '' TERM; sleep 99 & wait",
        "deaf-child": "(trap '' TERM; sleep 99) & wait",
        "own-session": "setsid sleep 99 & wait",
        "daemon": "(setsid sleep 99 &); sleep 99",
        "stopped": "sleep 99 & kill -STOP $! $$",
    }
    mt.job([*({"id": name, "command": tree, "time_limit": MARGIN_S}
              for name, tree in trees.items()),
            {"id": "last", "after_any": list(trees),
             "command": "touch ended; " + await_files("go")}])
    run = mt.start("--slots=8", "--kill-grace=1s")
    # Looked at while the agent lives, so that its exit cannot be what cleans up.
    run.wait_until(lambda: mt.exists("ended"), "the time limits")
    run.wait_until(lambda: not any(map(mt.processes, trees)), "the descendants to go")
    mt.write("go")
    run.wait(1)

    report = mt.report()
    for name in trees:
        assert report[name]["state"] == "failed"
        assert "time" in report[name]["reason"]
    assert (report["plain"]["signal"], report["deaf"]["signal"]) == (15, 9)
