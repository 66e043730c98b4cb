"""One rank of each host wakes the others. When it dies, a living one takes over."""
import os
import signal

import pytest

from harness import await_files
from harness.faults import IMPATIENT, recovery


@pytest.mark.parametrize("victims", [(2, 1), (1, 2)])
def test_the_last_ranks_of_a_host_are_still_woken(mt, victims):
    recovery()
    chain = [{"id": f"t{n}", "after": f"t{n - 1}", "procs": 2, "launch": "each", "command": "true"}
             for n in range(1, 4)]
    mt.job([{"id": "t0", "command": f"touch began; {await_files('go')}"},
            {"id": "all", "after": "t3", "nodes": 3, "launch": "each", "command": "true"}, *chain])
    # A rank that nobody wakes looks for messages only after many minutes.
    run = mt.launch("--hosts=h1:1,h2:4", "--slots=1", "--heartbeat-timeout=1h")
    run.wait_until(lambda: mt.exists("began"), "the first task")
    for rank in victims:
        os.kill(mt.ranks()[rank].pid, signal.SIGKILL)
        run.wait_until(lambda: f"lost rank {rank}" in run.stderr, "the loss")
    mt.write("go")
    assert "again" not in run.wait().stderr


def test_frozen_agent_that_passes_pings_on_takes_no_neighbour_with_it(mt):
    recovery()
    mt.job([{"id": "t", "array": "0-9",
             "command": "touch on.$MTSCHED_AGENT; " + await_files("go")}])
    run = mt.launch("--hosts=h1:1,h2:9", "--slots=1", IMPATIENT)
    run.wait_until(lambda: mt.exists(*(f"on.{rank}" for rank in range(10))), "the tasks to start")
    mt.await_running(10)
    before = {task["id"]: task["ranks"] for task in mt.report().tasks}
    first = mt.ranks()[1].pid
    os.kill(first, signal.SIGSTOP)
    run.wait_until(lambda: "lost rank 1 " in run.stderr, "the loss")
    os.kill(first, signal.SIGKILL)
    mt.write("go")
    assert run.wait().stderr.count("mtsched: lost rank") == 1
    assert {task["id"]: task["attempts"] for task in mt.report().tasks} == {
        task: 1 + (ranks == [1]) for task, ranks in before.items()}
