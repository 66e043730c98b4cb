"""What a run has used so far, and how long it still needs."""
import os
import re
import signal

import pytest

from harness import MTSCHED, await_files, wait_until
from harness.processes import has_ended


def is_running(mt, count):
    return mt.exists("jobs.run/journal") and mt.report().summary["running"] == count


def status(mt):
    return mt.cli("status", "jobs.run", code=75).stdout


def test_case_69_every_allocation_counts(mt):
    mt.job([{"id": "t", "array": "1-2", "cpus": 2, "command": await_files("go")}])
    used_s = 0
    for allocation in range(3):
        run = mt.start("--slots=4", ranks=None)
        run.wait_until(lambda: is_running(mt, 2) and mt.report().summary["slot_s"] > used_s + 1)
        if allocation < 2:
            mt.cli("cancel", "jobs.run")
        else:
            mt.write("go")
        run.wait(75 if allocation < 2 else 0)
        used_s += sum(2 * (task["end_s"] - task["start_s"]) for task in mt.report().tasks)
    report = mt.report()
    for total_s in (report.summary["slot_s"], report.arrays["t"]["slot_s"],
                    sum(task["slot_s"] for task in report.tasks)):
        assert total_s == pytest.approx(used_s, abs=0.01)
    assert report["t.1"]["total_cpu_s"] > report["t.1"]["cpu_s"]
    table = mt.cli("report", "jobs.run").stdout
    assert re.search(r"the array t used [\d.]+ core-.*\nthe run used [\d.]+ core-", table)


def test_retries_edits_and_removed_tasks_count(mt):
    mt.job([{"id": "bad", "command": "sleep 0.1; false", "retries": 2},
            {"id": "gone", "command": "sleep 0.1"}])
    mt.run("--slots=1", code=1)
    first = mt.report()
    assert first["bad"]["slot_s"] >= 0.3
    assert first.summary["slot_s"] == pytest.approx(sum(t["slot_s"] for t in first.tasks), abs=1e-4)
    mt.job([{"id": "bad", "command": "true"}])
    mt.run(ranks=None)
    second = mt.report()
    added_s = second["bad"]["end_s"] - second["bad"]["start_s"]
    assert second["bad"]["slot_s"] == pytest.approx(first["bad"]["slot_s"] + added_s, abs=0.002)
    assert second.summary["slot_s"] == pytest.approx(first.summary["slot_s"] + added_s, abs=0.002)


def test_an_allocation_that_is_killed_counts(mt):
    mt.job([{"id": "t", "cpus": 4, "command": await_files("go")}])
    run = mt.start("--slots=4", ranks=None)
    run.wait_until(lambda: is_running(mt, 1))
    journal = mt.dir / "jobs.run/journal"
    size = journal.stat().st_size
    run.wait_until(lambda: journal.stat().st_size > size)
    rank0 = next(p.pid for p in mt.processes() if p.argv[:1] == [str(MTSCHED)])
    os.kill(rank0, signal.SIGKILL)
    wait_until(lambda: has_ended(rank0))
    mt.kill()
    run.wait(None)
    mt.write("go")
    mt.run("--slots=4", ranks=None)
    report = mt.report()
    last_s = 4 * (report["t"]["end_s"] - report["t"]["start_s"])
    assert report["t"]["slot_s"] > last_s + 2
    assert report.summary["slot_s"] == pytest.approx(report["t"]["slot_s"], abs=0.01)


def test_quick_tasks_say_nothing_about_a_slow_one(mt):
    mt.job([{"id": "quick", "array": "1-20", "command": "true"},
            {"id": "slow", "after": "quick", "command": await_files("go")}])
    run = mt.start(ranks=None)
    run.wait_until(lambda: is_running(mt, 1) and mt.report()["slow"]["state"] == "running")
    assert "left" not in status(mt)
    mt.write("go")
    run.wait(0)


def test_finished_elements_and_estimates_give_the_time_left(mt):
    mt.job([{"id": "last", "after": "wide", "estimate": "1h"},
            {"id": "wide", "array": "1-6", "after": "first", "estimate": "10h"},
            {"id": "first", "array": "1-2",
             "command": await_files("go{item}") + "; sleep 0.05"}], defaults={"command": "true"})
    run = mt.start("--slots=2", ranks=None)
    run.wait_until(lambda: is_running(mt, 2))
    assert "left" not in status(mt)
    mt.write("go1")
    run.wait_until(lambda: mt.report().summary["succeeded"] == 1)
    assert re.search(r"about (31h00m|1d07h) left", status(mt))
    mt.write("go2")
    run.wait(0)


def test_estimates_from_a_column_count_and_cancelled_tasks_do_not(mt):
    mt.write("t.csv", "time\n1h\n2h\n9h\n")
    mt.job([{"id": "t", "items_from": "t.csv", "header": True, "estimate": "{item.time}"},
            {"id": "unknown", "array": "1-3", "after": "t"}],
           defaults={"command": await_files("go")})
    run = mt.start("--slots=1", ranks=None)
    run.wait_until(lambda: is_running(mt, 1))
    assert "left" not in status(mt)
    mt.cli("cancel", "jobs.run", "unknown")
    assert re.search(r"about (12h00m|11h59m) left", status(mt))
    mt.write("go")
    run.wait(1)
