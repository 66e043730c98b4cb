"""`status` and `explain`."""
import fcntl
import json
import os
import pty
import re
import signal
import struct
import termios

from harness import MTSCHED, await_files, wait_until
from harness.processes import has_ended

GROUPS = [(1, []), (2, ["--group=g1", "--slots=2"]), (1, ["--group=g2", "--slots=1"])]


def explain(mt, task):
    """Without the commands, which test_task_text.py checks."""
    lines = mt.cli("explain", "jobs.run", task).stdout.splitlines()
    return [line for line in lines if not line.startswith("  $ ")]


def uses(status):
    """(slots, busy, succeeded, failed) by group."""
    rows = (line.split() for line in status.splitlines() if line.startswith("group"))
    return {row[6]: tuple(int(row[at]) for at in (1, 2, 4, 5)) for row in rows}


def test_a_live_run_and_then_a_dead_one(mt):
    mt.job([{"id": "bad", "priority": 2, "cpus": 2, "retries": 1,
             "command": r"printf 'oops\033[2J\n' >&2; exit 3"},
            {"id": "child", "after": "bad"}, {"id": "grandchild", "after": "child"},
            {"id": "hold", "array": "1-7", "after_any": "bad", "command": "sleep 999"},
            {"id": "next", "array": "1-7", "after_each": "hold"},
            {"id": "join", "after": ["hold", "next"]},
            {"id": "wide", "nodes": 3}, {"id": "late", "submit_at": "2h"}],
           defaults={"command": "true"})
    run = mt.start(ranks=GROUPS)
    run.wait_until(lambda: mt.exists("jobs.run/journal") and mt.report().summary["running"] == 5)
    status = mt.cli("status", "jobs.run", code=75).stdout
    assert "jobs.run: live" in status and "bad: exit code 3" in status
    assert "3/20 done: 0 succeeded, 1 failed, 2 skipped, 5 running, 12 waiting" in status
    assert uses(status) == {"g1": (4, 4, 0, 1), "g2": (1, 1, 0, 0)}

    assert explain(mt, "wide") == ["wide waits: needs 3 nodes in one group; the largest, g1, has 2"]
    assert explain(mt, "hold.7") == [
        "hold.7 waits: needs 1 CPU; 0 of 5 slots are free; 1 ready task comes before it"]
    assert explain(mt, "next.7") == ["next.7 waits: hold.7 has yet to succeed",
                                     *explain(mt, "hold.7")]
    assert explain(mt, "join")[0] == (
        "join waits: 7 of the 7 tasks of hold have yet to succeed, and 1 more of its dependencies")
    assert explain(mt, "hold")[0] == "hold has 7 tasks: 0 succeeded, 5 running, 2 waiting"
    assert explain(mt, "late")[0].startswith("late waits: its submit_at is 2h00m, which is ")
    skipped, _, failed, stderr = explain(mt, "grandchild")
    assert skipped == "grandchild was skipped: it needs child, which was skipped"
    assert re.fullmatch(r"bad failed after .* \(rank \d\), in attempt 2: exit code 3", failed)
    assert stderr == r"  | oops\x1b[2J"
    assert 'did you mean "wide"' in mt.cli("explain", "jobs.run", "wid", code=2).stderr

    rank0 = mt.ranks()[0].pid
    os.kill(rank0, signal.SIGKILL)  # first, or it might record the end
    wait_until(lambda: has_ended(rank0))
    mt.kill()
    run.wait(None)
    status = mt.cli("status", "jobs.run", "--watch", code=75).stdout
    assert "jobs.run: dead" in status and "17 waiting" in status and uses(status)["g1"][1] == 0
    assert explain(mt, "hold.7")[0].startswith("hold.7 waits: the run was killed after ")


def test_watching_ends_with_the_run_and_its_code(mt):
    mt.job([{"id": "a", "estimate": "10h", "command": await_files("go") + "; false"}])
    run = mt.start()
    run.wait_until(lambda: mt.exists("jobs.run/journal") and mt.report().summary["running"])
    watch = mt.spawn([MTSCHED, "status", "jobs.run", "--watch"])
    watch.wait_until(lambda: re.search(r"about (10h00m|9h59m) left", watch.stdout))
    mt.write("go")
    run.wait(1)
    assert "jobs.run: finished in" in watch.wait(1).stdout
    assert "not a run directory" in mt.cli("status", "nowhere", code=2).stderr


def test_a_run_that_is_starting_is_not_taken_for_the_one_before(mt):
    mt.job(["true"])
    mt.run(ranks=None)
    os.mkfifo(mt.dir / "jobs.run/journal.new")  # holds the next start back
    run = mt.start(ranks=None)
    run.wait_until(lambda: mt.read("jobs.run/lock"))
    assert mt.cli("status", "jobs.run", code=75).stdout == "jobs.run: live, starting\n"
    mt.kill()
    run.wait(None)


def test_a_suspended_task_is_explained_as_such(mt):
    mt.job([{"id": "low", "preempt": "suspend", "command": "touch began; exec sleep 999"}])
    run = mt.start("--slots=2", ranks=None)
    run.wait_until(lambda: mt.exists("began"))
    mt.job([{"id": "high", "priority": 1, "cpus": 2, "command": "sleep 999"}], file="more.json")
    mt.cli("submit", "jobs.run", "more.json")
    run.wait_until(lambda: mt.report().summary["running"] == 2)
    assert explain(mt, "low")[0].startswith("low is suspended on ")
    assert mt.report().summary["preemptions"] == 1
    # No attempt has ended yet, but from here on every slot is busy.
    run.wait_until(lambda: mt.report().summary["utilization"] > 0.75)
    mt.cli("cancel", "jobs.run", "high")
    run.wait_until(lambda: explain(mt, "low")[0].startswith("low has been running for "))
    mt.cli("cancel", "jobs.run", "low")
    run.wait(1)


def test_watching_fits_the_terminal(mt):
    mt.job([{"array": "1-30", "estimate": 1}])
    mt.write("cluster.json", json.dumps({"hosts": [{"group": f"g{n}"} for n in range(30)]}))
    mt.cli("simulate", "jobs.json", "--cluster=cluster.json", "--run-dir=jobs.run")
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown:
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
        mt.cli("status", "jobs.run", "--watch", stdout=terminal)
        os.close(terminal)
        lines = []
        while not lines or b"more hosts" not in lines[-1]:
            lines.append(shown.readline())
    assert lines[0].startswith(b"\033[H") and len(lines) < 40


def test_the_figures_of_a_simulated_run(mt):
    mt.job([{"id": "t", "array": "1-60", "estimate": 10}, {"id": "wide", "nodes": 3}])
    mt.write("cluster.json", json.dumps({"hosts": [{"group": "fast", "speed": 2}, {}]}))
    mt.cli("simulate", "jobs.json", "--cluster=cluster.json", "--run-dir=jobs.run", code=75)
    status = mt.cli("status", "jobs.run", code=75).stdout
    assert "rate: 20.0 tasks per minute over the last 60s" in status
    assert uses(status) == {"fast": (1, 0, 40, 0), "default": (1, 0, 20, 0)}
    assert explain(mt, "wide") == [
        "wide waits: needs 3 nodes in one group; the largest, fast, has 1"]
