"""Which agents get which tasks: slot policies, groups, and rank 0 as an agent."""
import collections
import os
import socket

import pytest

from harness import await_files


@pytest.mark.parametrize("policy, expected", [("bias", [0, 2, 7]), ("round-robin", [3, 3, 3])])
def test_nine_tasks_on_agents_of_3_5_and_7_slots(mt, policy, expected):
    mt.job([{"array": "1-9", "command": "echo $MTSCHED_AGENT >> agents.log; " + await_files("go")}])
    run = mt.start("--slot-policy", policy,
                   ranks=[(1, []), (1, ["--slots=3"]), (1, ["--slots=5"]), (1, ["--slots=7"])])
    run.wait_until(lambda: len(mt.lines("agents.log")) == 9, "all nine to start")
    mt.write("go")
    run.wait()

    counts = collections.Counter(mt.lines("agents.log"))
    assert [counts[rank] for rank in "123"] == expected
    assert [(agent["rank"], agent["slots"]) for agent in mt.report().agents] == [
        (1, 3), (2, 5), (3, 7)]


def test_three_node_task_waits_for_a_group_of_three(mt):
    mt.job([{"id": "wide", "nodes": 3, "priority": 1, "command": "echo $MTSCHED_AGENT >> wide.log"},
            {"id": "small", "array": "1-8", "command": "echo {item} >> small.log"}])
    first = mt.run(ranks=[(3, ["--group=g1"]), (2, ["--group=g2"])], code=75)
    assert "needs 3 nodes in one group" in first.text
    report = mt.report()
    assert [agent["group"] for agent in report.agents] == ["g1", "g1", "g2", "g2"]
    assert (report.summary["succeeded"], report.summary["stop_reason"]) == (8, "unplaceable")
    assert (report["wide"]["state"], report["wide"]["start_s"]) == ("waiting", None)
    assert "3 nodes" in report["wide"]["reason"]

    mt.run(ranks=[(3, ["--group=g1"]), (3, ["--group=g2"])])
    report = mt.report()
    assert sorted(report["wide"]["ranks"]) == [3, 4, 5]
    assert sorted(mt.lines("wide.log")) == ["3", "4", "5"]
    assert len(mt.lines("small.log")) == 8
    assert report.summary["finished_this_run"] == 1


def test_multi_node_tasks_never_span_groups(mt):
    mt.job([{"id": "pair", "array": "1-12", "nodes": 2, "command": ["true"]}])
    # Interleaved, so that neighbouring ranks are in different groups.
    mt.run(ranks=[(2, ["--group=odd"]), (1, ["--group=even"]), (1, ["--group=odd"]),
                  (1, ["--group=even"]), (1, ["--group=odd"])])
    pairs = [task["ranks"] for task in mt.report().tasks]
    assert all(len(set(pair)) == 2 and sum(pair) % 2 == 0 for pair in pairs)
    assert {pair[0] % 2 for pair in pairs} == {0, 1}


def test_group_is_the_allocation_or_the_host(mt):
    mt.job(["true"])
    mt.run("--fresh", env={"PBS_JOBID": "4711"})
    assert mt.report().agents[0]["group"] == "4711"
    mt.run("--fresh", "--group-by=HOST", env={"PBS_JOBID": "4711"})
    assert mt.report().agents[0]["group"] == socket.gethostname()


@pytest.mark.parametrize("ranks, agents", [(None, [0]), (1, [0]), (2, [1]), (4, [1, 2, 3])])
def test_rank_0_is_an_agent_only_when_alone_on_its_host(mt, ranks, agents):
    mt.job(["true"])
    mt.run(ranks=ranks)
    report = mt.report()
    assert [agent["rank"] for agent in report.agents] == agents
    assert all(agent["slots"] >= 1 and agent["group"] == "default" for agent in report.agents)
    assert sum(agent["slots"] for agent in report.agents) <= max(os.cpu_count(), len(agents))


def test_without_a_launcher_the_cpu_mask_bounds_the_slots(mt):
    mt.job(["true"])
    one_cpu = {min(os.sched_getaffinity(0))}
    mt.run(ranks=None, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    assert mt.report().agents[0]["slots"] == 1
