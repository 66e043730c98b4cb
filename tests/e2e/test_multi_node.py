"""Commands that take several agents. One run serves all the tests."""
import socket
from pathlib import Path

import pytest

from harness import await_files

MEET = ('touch "$MTSCHED_TASK_DIR/$RANK"; '
        + await_files(*(f"$MTSCHED_TASK_DIR/{rank}" for rank in range(3))))


@pytest.fixture(scope="module")
def ran(module_mt):
    module_mt.job([
        {"id": "each", "nodes": 3, "launch": "each", "command":
         "echo $RANK $WORLD_SIZE $MTSCHED_NUM_NODES $MTSCHED_CPUS $MTSCHED_AGENT "
         "$MASTER_ADDR:$MASTER_PORT $MTSCHED_TASK_DIR >> each.log; " + MEET},
        {"id": "prints", "nodes": 3, "command": "echo line $RANK"},
        {"id": "to-file", "nodes": 3, "command": "echo line $RANK", "stdout": "lines.txt"},
        {"id": "root", "nodes": 3, "launch": "root",
         "command": 'echo $MTSCHED_AGENT; cat "$MTSCHED_NODE_FILE"'},
        {"id": "dirty", "nodes": 2, "launch": "root", "retries": 1, "command":
         'echo $MTSCHED_TASK_DIR > dirty.txt; cd "$MTSCHED_TASK_DIR"; ls -A; touch clue; false'},
        {"id": "one-fails", "nodes": 3,
         "command": MEET + "; if [ $RANK = 2 ]; then exit 5; fi; sleep 999"},
        {"id": "overruns", "nodes": 2, "time_limit": "200ms", "command": "sleep 999 & wait"},
        {"id": "missing", "nodes": 2, "command": ["no-such-program"]},
        {"id": "small", "array": "1-30", "command": ["true"]}])
    module_mt.console = module_mt.run("--slots=2", ranks=5, code=1).text
    return module_mt


@pytest.fixture(scope="module")
def report(ran):
    return ran.report()


def test_each_agent_starts_one_process(ran, report):
    ranks, sizes, nodes, cpus, agents, masters, _ = zip(*sorted(
        line.split() for line in ran.lines("each.log")))
    assert ranks == ("0", "1", "2")
    assert (set(sizes), set(nodes), set(cpus)) == ({"3"}, {"3"}, {"2"})
    assert sorted(map(int, agents)) == sorted(set(report["each"]["ranks"]))
    assert len(set(masters)) == 1 and int(masters[0].rpartition(":")[2]) >= 1024


def test_task_directory_is_shared_and_removed_on_success(ran, report):
    assert report["each"]["state"] == "succeeded"
    folders = {line.split()[-1] for line in ran.lines("each.log")}
    assert len(folders) == 1 and not Path(folders.pop()).exists()


def test_task_directory_is_fresh_for_each_attempt_and_kept_on_failure(ran, report):
    assert (report["dirty"]["attempts"], ran.output("dirty")) == (2, "")
    assert Path(ran.read("dirty.txt").strip(), "clue").exists()


def test_root_launch_runs_once_and_finds_the_nodes_in_a_file(ran, report):
    assert ran.output("root").split() == [str(report["root"]["ranks"][0]),
                                          *[socket.gethostname()] * 3]


def test_output_of_every_process_is_kept(ran):
    expected = ["line 0", "line 1", "line 2"]
    assert sorted(ran.output("prints").splitlines()) == expected
    assert sorted(ran.lines("lines.txt")) == expected


def test_one_failing_process_ends_the_task(report):
    assert (report["one-fails"]["state"], report["one-fails"]["exit_code"]) == ("failed", 5)


def test_failures_have_reasons(report):
    assert "time" in report["overruns"]["reason"]
    assert "no-such-program" in report["missing"]["reason"]


def test_nodes_are_whole_agents(report):
    for wide in (task for task in report.tasks if len(task["ranks"]) > 1):
        for other in report.tasks:
            if other is not wide and set(other["ranks"]) & set(wide["ranks"]):
                assert other["end_s"] <= wide["start_s"] or wide["end_s"] <= other["start_s"]


def test_nodes_sharing_a_host_are_pointed_out_once(ran):
    assert len([line for line in ran.console.splitlines() if "procs" in line]) == 1
