"""Runs across hosts that share only an NFS: see programs/libnfs.c."""
import json
import re
import time

import pytest

from harness import MTSCHED, await_files, wait_until
from harness.faults import HANGS_ONCE, LOG, await_first_attempts, suspended

HOSTS = {"h1": 1, "h2": 1, "h3": 1}


@pytest.fixture(autouse=True)
def on_nfs(mt):
    mt.use_nfs()


def on_host(mt, host, *arguments, code=0):
    return mt.spawn(["bed-host", "run", host, MTSCHED, *arguments]).wait(code)


def start_on(mt, host, *options):
    return mt.spawn(["bed-host", "run", host, MTSCHED, "jobs.json", *options])


def kill_host(mt, host, run):
    mt.spawn(["bed-host", "kill", host]).wait()
    run.wait(None)
    wait_until(lambda: not mt.processes(), "the host's processes to go")


def backdate_lock(mt, seconds):
    renewed_us = int((time.time() - seconds) * 1e6)
    for unsent in mt.nfs.glob("*.older"):
        unsent.unlink()
    mt.write("jobs.run/lock", re.sub(r"\d+", str(renewed_us), mt.read("jobs.run/lock"), count=1))


def test_hosts_that_looked_too_early_still_find_the_run(mt):
    mt.job([{"id": "t", "array": "1-6", "command": LOG + "; echo {item}"}])
    for host in ("h2", "h3", "h4"):
        on_host(mt, host, "status", "jobs.run", code=2)
    mt.run(hosts={"h1": 1, "h2": 1})
    assert on_host(mt, "h3", "output", "jobs.run", "t.4").stdout == "4\n"
    start_on(mt, "h4").wait()
    assert len(mt.lines("ran.log")) == 6


def test_task_finds_the_input_and_folder_that_another_host_has_just_made(mt):
    mt.job([{"id": "reads", "stdin": "made/input", "command": "cat"},
            {"id": "enters", "cwd": "folder/inner", "command": "true"}])
    mt.write("made/other")
    mt.write("folder/other")
    mt.run(hosts={"h1": 1, "h2": 1}, code=1)
    mt.write("made/input", "data\n")
    mt.write("folder/inner/other")
    mt.run(hosts={"h1": 1, "h2": 1})
    assert mt.output("reads") == "data\n"


def test_output_from_all_hosts_arrives_whole_through_one_writer(mt):
    mt.job([{"id": "wide", "hosts": 2, "launch": "each", "stdout": "log",
             "command": "seq -f $RANK-%g 500"},
            {"id": "t", "array": "1-30", "stdout": "all", "command": "seq -f {item}-%g 50"},
            {"id": "count", "after": ["wide", "t"], "command": "cat log all | wc -l"}])
    for options in ([], ["--fresh"]):
        mt.run(*options, hosts=HOSTS)
        assert sorted(mt.lines("log")) == sorted(f"{r}-{n + 1}" for r in (0, 1) for n in range(500))
        assert len(set(mt.lines("all"))) == 1500
        assert on_host(mt, "h4", "output", "jobs.run", "count").stdout == "2500\n"


def test_full_quota_on_another_host_fails_the_task(mt):
    (mt.nfs / "quota").write_text("-1.out")
    mt.job([{"id": "wide", "hosts": 2, "launch": "each", "command": "echo data"}])
    mt.run(hosts=HOSTS, code=1)
    assert "Disk quota exceeded" in mt.report()["wide"]["reason"]


def test_stalled_server_costs_no_agent_and_no_attempt(mt):
    mt.job([{"id": "t", "array": "1-8", "command": "touch {id}; echo a; " + await_files("go")}])
    run = mt.start("--slots=1", "--heartbeat-timeout=4s", hosts=HOSTS)
    run.wait_until(lambda: mt.exists("t.1", "t.2"))
    (mt.nfs / "stall").touch()
    mt.write("go")
    ends = time.monotonic() + 5
    run.wait_until(lambda: time.monotonic() > ends, "the stall to outlast the heartbeat time-out")
    (mt.nfs / "stall").unlink()
    assert "lost" not in run.wait().text
    assert {(task["state"], task["attempts"]) for task in mt.report().tasks} == {("succeeded", 1)}


def test_without_locks_a_run_is_steered_guarded_and_continued(mt):
    mt.use_nfs("no-locks")
    mt.job([{"id": "a", "command": LOG}, {"id": "b", "after": "a", "command": HANGS_ONCE}])
    run = start_on(mt, "h2")
    run.wait_until(lambda: mt.lines("b.1"))
    assert "in use by a live run" in start_on(mt, "h3").wait(2).stderr
    on_host(mt, "h4", "submit", "jobs.run", mt.job([{"id": "c", "command": LOG}], file="c.json"))
    run.wait_until(lambda: mt.report().states["a"] == "succeeded")
    kill_host(mt, "h2", run)
    start_on(mt, "h3").wait()
    assert mt.lines("ran.log").count("a") == 1 and mt.report().summary["succeeded"] == 3


def test_lock_that_outlived_its_host_is_taken_over(mt):
    mt.use_nfs("keeps-locks")
    mt.job([{"id": "a", "command": LOG}, {"id": "b", "after": "a", "command": HANGS_ONCE}])
    run = start_on(mt, "h2")
    run.wait_until(lambda: mt.lines("b.1"))
    await_first_attempts(mt, run, ["b"])
    assert "in use by a live run" in start_on(mt, "h3").wait(2).stderr
    kill_host(mt, "h2", run)
    waiting = start_on(mt, "h3")
    waiting.wait_until(lambda: "shows no sign of life" in waiting.stderr)
    waiting.signal(15)
    waiting.wait(75)
    backdate_lock(mt, 3600)
    assert "no run is live" in on_host(mt, "h4", "cancel", "jobs.run", code=2).stderr
    start_on(mt, "h3").wait()
    assert mt.lines("ran.log") == ["a"]
    assert json.loads(on_host(mt, "h4", "report", "jobs.run", "--json").stdout)[
        "summary"]["succeeded"] == 2


def test_lock_on_a_shared_file_that_outlived_its_host_holds_nothing_up(mt):
    mt.use_nfs("keeps-locks")
    (mt.nfs / "stall").write_text("/all")
    mt.job([{"id": "t", "array": "1-3", "stdout": "all", "command": "echo {item}"}])
    run = start_on(mt, "h2")
    run.wait_until(lambda: mt.lines("all"), "the first append")
    kill_host(mt, "h2", run)
    (mt.nfs / "stall").unlink()
    backdate_lock(mt, 3600)
    start_on(mt, "h3").wait()
    assert sorted(mt.lines("all")) == ["1", "2", "3"]


def test_frozen_run_whose_directory_was_taken_over_stops_when_it_wakes(mt):
    mt.job([{"id": "a", "command": "touch started; [ $(uname -n) = h3 ] || exec sleep 999"}])
    run = start_on(mt, "h2")
    run.wait_until(lambda: mt.exists("started") and mt.report().states["a"] == "running")
    with suspended(mt):
        backdate_lock(mt, 3600)
        start_on(mt, "h3").wait()
    run.wait(75)
    assert mt.report().states == {"a": "succeeded"}
