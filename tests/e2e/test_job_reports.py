"""Each job's span and use, in every report."""
import json
import re
import signal

import pytest

from harness import await_files, wait_until
from harness.page import page


def hold(name, **keys):
    return {"id": name, "command": f"touch {name}.began; " + await_files(f"{name}.go"), **keys}


def about(value):
    """A new leader learns the start of a running attempt only roughly."""
    return pytest.approx(value, rel=0.2)


def check_sums(report):
    assert sum(job["slot_s"] for job in report.jobs) == about(report.summary["slot_s"])
    offered = sum(job["slots"] * (job["end_s"] - job["start_s"]) for job in report.jobs)
    assert report.summary["utilization"] == about(report.summary["slot_s"] / offered)


@pytest.fixture(scope="module")
def three_jobs(module_mt):
    """Job 1 joins job 0 and takes the run over from it. Job 2 is a later start."""
    mt = module_mt
    tasks = [hold("small"), hold("wide", cpus=2)]
    mt.job(tasks)
    first = mt.start("--join", "--slots=1", ranks=None)
    first.wait_until(lambda: mt.exists("small.began"))
    second = mt.start("--join", "--slots=2", ranks=None)
    second.wait_until(lambda: mt.exists("wide.began"))
    mt.await_running(2)
    live = json.loads(mt.cli("status", "jobs.run", "--json", code=75).stdout)
    assert [(job["end"], job["end_s"]) for job in live["jobs"]] == [(None, None)] * 2
    assert [agent["job"] for agent in mt.report().agents] == [0, 1]
    wait_until(lambda: mt.report().jobs[1]["slot_s"] > 2, "time that could be counted twice")
    first.signal(signal.SIGUSR1)
    mt.write("small.go")
    first.wait(75)
    mt.write("wide.go")
    second.wait()
    mt.job([*tasks, {"id": "late", "array": "1-3", "command": "true"}])
    mt.run("--slots=3", ranks=None)
    return mt


def test_json_keeps_each_jobs_share_over_a_handover_and_a_new_start(three_jobs):
    report = three_jobs.report()
    first, second, third = report.jobs
    assert [(job["job"], job["slots"], job["finished"], job["end"]) for job in report.jobs] == [
        (0, 1, 1, "signal"), (1, 2, 1, "run_ended"), (2, 3, 3, "run_ended")]
    assert first["start_s"] < second["start_s"] < first["end_s"] < second["end_s"]
    assert first["start_epoch_s"] < second["start_epoch_s"] < third["start_epoch_s"]
    for job, task in ((first, "small"), (second, "wide")):
        assert job["slot_s"] == about(report[task]["slot_s"])
    assert [agent["job"] for agent in report.agents] == [2]
    check_sums(report)


@pytest.mark.parametrize("command", ["report", "status"])
def test_tables_have_a_row_for_each_job(three_jobs, command):
    text = three_jobs.cli(command, "jobs.run").stdout
    rows = re.findall(r"^(\d) +1 +(\d) +\d{4}-.*% +(\d) +(\w+) +-$", text, re.MULTILINE)
    assert rows == [("0", "1", "1", "signal"), ("1", "2", "1", "run_ended"),
                    ("2", "3", "3", "run_ended")]


def test_page_has_a_row_for_each_job(three_jobs, browser):
    browser.open(page(three_jobs, "jobs.run"))
    assert browser.texts("#jobs td:nth-child(4)") == ["1", "2", "3"]
    assert browser.texts("#jobs td:last-child") == ["signal", "run ended", "run ended"]
    assert browser.evaluate("offers.map(offer => offer.slots)") == [1, 3, 2, 3]
    assert browser.evaluate("run.tasks.map(task => task.blocks.length)") == [1] * 5


def test_job_that_was_killed_keeps_its_use(mt):
    mt.job([hold("a")])
    killed = mt.start(ranks=None)
    wait_until(lambda: mt.exists("a.began") and mt.report().jobs[0]["slot_s"] > 0)
    assert "JOB " not in mt.cli("status", "jobs.run", code=75).stdout
    mt.kill()
    killed.wait(None)
    [before] = mt.report().jobs
    mt.write("a.go")
    mt.run(ranks=None)
    assert before["end"] == "lost" and mt.report().jobs[0] == pytest.approx(before)
    check_sums(mt.report())
