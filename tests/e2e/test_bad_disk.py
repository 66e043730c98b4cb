"""A disk that is full or broken, and journals that have been damaged."""
import errno
import os

import pytest

from harness import MTSCHED
from harness.faults import LOG, bad_disk

# Each task waits to see its own start in the journal, so that each costs a write of its own.
SEE_OWN_START = (f'until "{MTSCHED}" explain "$MTSCHED_RUN" {{id}} | grep -q "been running"; '
                 "do sleep 0.02; done")
CHAIN = [{"id": f"t{n}", "command": f"{LOG}; {SEE_OWN_START}", "after": [f"t{n - 1}"] if n else []}
         for n in range(5)]


def succeeded(mt):
    return {task for task, state in mt.report().states.items() if state == "succeeded"}


def continue_run(mt, everything):
    """Checks that exactly the tasks that are not recorded as succeeded run."""
    recorded = succeeded(mt) if mt.exists("jobs.run/journal") else set()
    mt.write("ran.log")
    run = mt.run(ranks=None)
    assert sorted(mt.lines("ran.log")) == sorted(everything - recorded)
    assert succeeded(mt) == everything
    return run


@pytest.mark.parametrize("file, nth, cause, code", [
    ("/journal.new", 1, errno.ENOSPC, 2), ("/journal.new", 2, errno.EIO, 2),
    ("/journal", 1, errno.EIO, 75), ("/journal", 2, errno.ENOSPC, 75),
    ("/journal", 3, errno.EIO, 75), ("/journal", 4, errno.ENOSPC, 75)])
def test_journal_that_cannot_be_written_stops_the_run(mt, file, nth, cause, code):
    mt.job(CHAIN)
    run = mt.run(env=bad_disk(file, nth=nth, errno=cause), code=code)
    assert "cannot write the journal" in run.text and os.strerror(cause) in run.text
    assert code == 75 or not mt.exists("ran.log")
    continue_run(mt, {task["id"] for task in CHAIN})


@pytest.mark.parametrize("nth, cause", [(1, errno.ENOSPC), (3, errno.EIO)])
def test_task_whose_output_cannot_be_saved_fails(mt, nth, cause):
    mt.job([{"id": "say", "array": "1-4", "command": "echo line {item}"}])
    run = mt.run("--slots=1", env=bad_disk("-1.out", nth=nth, errno=cause), code=1)
    assert os.strerror(cause) in run.text
    for number, task in enumerate(mt.report().tasks, 1):
        assert task["state"] == ("failed" if number == nth else "succeeded")
        assert mt.output(task["id"]) == ("" if number == nth else f"line {number}\n")


@pytest.mark.parametrize("damage", ["cut tail", "zeroed block"])
def test_damaged_journal_keeps_every_intact_record(mt, damage):
    mt.job([{"id": "t", "array": "1-100", "command": LOG}])
    mt.run(ranks=None)
    path = mt.dir / "jobs.run/journal"
    journal = bytearray(path.read_bytes())
    if damage == "cut tail":
        del journal[-301:]
    else:
        journal[len(journal) // 2:len(journal) // 2 + 300] = bytes(300)
    path.write_bytes(journal)
    # No record is shorter than 20 bytes.
    assert 100 - 300 // 20 <= len(succeeded(mt)) < 100
    assert "warning" in continue_run(mt, {f"t.{n}" for n in range(1, 101)}).stderr
