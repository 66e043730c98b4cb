"""In bulk, the first agent of each host starts the tasks on the slots of all."""
import fcntl
import os
import signal
from collections import Counter

import pytest

from harness.faults import recovery

SLOTS, AGENTS, TASKS = 36, 8, 400
FIRST_AGENTS = {"h1": 1, "h2": 3, "h3": 5, "h4": 7}


@pytest.mark.parametrize("victim", [None, 3, 4], ids=["nobody", "first agent", "other agent"])
def test_every_task_succeeds_once_whoever_dies(mt, victim):
    recovery()
    mt.job([{"id": "t", "array": f"1-{TASKS}", "estimate": 0.25,
             "command": "echo $MTSCHED_AGENT >> began; flock -s gate echo {item}"}])
    with (mt.dir / "gate").open("w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        run = mt.launch("--hosts=h1:3,h2:2,h3:2,h4:2", f"--slots={SLOTS}")
        run.wait_until(lambda: len(mt.lines("began")) == SLOTS * AGENTS, "all slots to be busy")
        assert Counter(mt.lines("began")) == {str(n): 2 * SLOTS for n in FIRST_AGENTS.values()}
        if victim:
            os.kill(mt.ranks()[victim].pid, signal.SIGKILL)
            run.wait_until(lambda: f"lost rank {victim} " in run.stderr, "the loss")
    run.wait()
    assert mt.output("t").split() == [str(item) for item in range(1, TASKS + 1)]
    again = len(mt.lines("began")) - TASKS
    assert again == {None: 0, 3: 2 * SLOTS, 4: 0}[victim]
