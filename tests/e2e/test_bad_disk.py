"""A disk that is full or broken, and journals that have been damaged."""
import errno
import os

import pytest

from harness import MARGIN_S, MTSCHED, await_files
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


def one_after_another(count, **keys):
    return [{"id": f"t{n}", "command": f"echo line {n}", **keys,
             "after_any": [f"t{n - 1}"] if n > 1 else []} for n in range(1, count + 1)]


# Each of these tasks costs one write and then one sync.
@pytest.mark.parametrize("nth, culprit, cause", [
    (1, "t1", errno.ENOSPC), (5, "t3", errno.EIO), (4, "t2", errno.EDQUOT)])
def test_task_whose_output_cannot_be_saved_fails(mt, nth, culprit, cause):
    mt.job(one_after_another(4))
    run = mt.run(env=bad_disk("-1.out", nth=nth, errno=cause), code=1)
    assert os.strerror(cause) in run.text
    assert succeeded(mt) == {"t1", "t2", "t3", "t4"} - {culprit}
    assert all(mt.output(task) == f"line {task[1]}\n" for task in succeeded(mt))


@pytest.mark.parametrize("keys, file", [
    ({"stdout": "{id}.txt"}, "/t2.txt"), ({"stdout": "all.txt"}, "/all.txt"),
    ({"stdout": "{id}.txt", "procs": 2, "launch": "each"}, "/t2.txt"),
    ({"command": "echo line >&$OUT", "pipe_forward": {"OUT": "all.txt"}}, "/all.txt")])
def test_quota_that_shows_only_at_the_sync_fails_the_task(mt, keys, file):
    mt.job([*one_after_another(3, **keys), {"id": "child", "command": "true", "after": "t2"}])
    nth = 2 if file == "/all.txt" else 1
    run = mt.run("--slots=2", env=bad_disk(file, syncs_only=1, nth=nth, errno=errno.EDQUOT), code=1)
    assert os.strerror(errno.EDQUOT) in run.text
    assert mt.report().states == {
        "t1": "succeeded", "t2": "failed", "t3": "succeeded", "child": "skipped"}
    mt.run("--slots=2")
    assert file != "/all.txt" or len(mt.lines("all.txt")) == 3


def test_late_error_also_fails_a_running_task_that_has_written(mt):
    mt.job([{"id": "long", "command": "echo early; touch began; " + await_files("never")},
            {"id": "silent", "command": await_files("failed")},
            {"id": "short", "command": await_files("began") + "; echo late"},
            {"id": "last", "after_any": "long", "command": "touch failed"}])
    mt.run("--slots=3", env=bad_disk("-1.out", syncs_only=1, nth=1, errno=errno.EIO), code=1)
    assert succeeded(mt) == {"silent", "last"}


def test_no_success_is_recorded_while_its_output_is_not_on_disk(mt):
    # The slot goes on to the next task, which sees the first one still running.
    mt.job([{"id": "first", "command": "echo result", "priority": 1},
            {"id": "next",
             "command": f'{SEE_OWN_START}; "{MTSCHED}" report jobs.run --json > seen'}])
    run = mt.start("--slots=1", env=bad_disk("-1.out", syncs_only=1, delay_ms=10 ** 6))
    run.wait_until(lambda: mt.lines("seen"), "the next task")
    run.wait_until(lambda: mt.report()["next"]["state"] == "succeeded", "its result")
    assert mt.report()["first"]["state"] == "running"
    mt.kill()
    run.wait(None)


@pytest.mark.parametrize("command", ["rm -r jobs.run", "echo gone; rm -r jobs.run/output"])
def test_removing_the_run_directory_is_a_visible_failure(mt, command):
    mt.job([{"id": "a", "command": "echo first"}, {"id": "b", "after": "a", "command": command}])
    run = mt.run(code=None)
    assert run.code != 0 and os.strerror(errno.ENOENT) in run.text


def test_slow_opens_count_against_no_time_limit(mt):
    # Starting them all takes the keeper longer than the limit, and meanwhile it reads no output.
    mt.job([{"id": "t", "array": "1-32", "command": "seq 50000 >&2; sleep 0.5",
             "stdout": "{item}.log", "time_limit": MARGIN_S}])
    mt.run("--slots=32", env=bad_disk(".log", open_ms=MARGIN_S * 1500 // 32))


def test_a_time_limit_holds_while_many_tasks_start_slowly(mt):
    count = 40 * MARGIN_S
    for item in range(1, count + 1):
        mt.write(f"{item}.in", "x")
    mt.job([{"id": "hog", "priority": 1, "time_limit": 1,
             "command": "trap 'cp started seen; exit' TERM; sleep 1000 & wait"},
            {"id": "t", "array": f"1-{count}", "inputs": ["{item}.in"],
             "command": "echo {item} >> started"}])
    mt.run(f"--slots={count + 1}", ranks=None, env=bad_disk(".in", open_ms=40), code=1)
    assert "time limit" in mt.report()["hog"]["reason"]
    assert len(mt.lines("seen")) < len(mt.lines("started")) == count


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
