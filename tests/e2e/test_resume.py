"""Continuing a run from its journal."""
import signal

import pytest

from harness import await_files, wait_until

LOG = "echo {id} >> ran.log"


def ran_by(mt, *options, **run_options):
    """The tasks that one more run executes."""
    mt.write("ran.log")
    mt.run(*options, **run_options)
    return sorted(mt.lines("ran.log"))


def test_only_unfinished_work_runs_again(mt):
    mt.job([{"id": "a", "command": LOG + "; echo kept"},
            {"id": "b", "command": LOG + "; test -e fixed", "after": ["a"]},
            {"id": "c", "command": LOG, "after": ["b"]}])
    assert ran_by(mt, code=1) == ["a", "b"]
    mt.write("fixed")
    assert ran_by(mt, ranks=3) == ["b", "c"]
    assert mt.report().summary["finished_this_run"] == 2

    assert "nothing left to do" in mt.run().text
    summary = mt.report().summary
    assert (summary["succeeded"], summary["finished_this_run"]) == (3, 0)
    assert mt.output("a") == "kept\n"

    assert ran_by(mt, "--rerun", "b") == ["b", "c"]
    mt.write("jobs.run/notes.txt", "mine")
    assert ran_by(mt, "--fresh") == ["a", "b", "c"]
    assert mt.read("jobs.run/notes.txt") == "mine"


def test_items_and_unnamed_tasks_are_matched_by_content(mt):
    def job(items, words):
        mt.job([{"id": "item", "items": items, "command": "echo {id}={item} >> ran.log"},
                *(f"echo {word} >> ran.log" for word in words)])
    job(["x", "y"], ["old"])
    assert ran_by(mt) == ["item.1=x", "item.2=y", "old"]
    job(["z", "y", "x"], ["new", "old"])
    assert ran_by(mt) == ["item.3=z", "new"]


def test_after_each_pairs_lines_where_they_stand_now(mt):
    def job(reads, calls):
        mt.job([{"id": "align", "items": reads, "command": "echo {item} >> ran.log"},
                {"id": "call", "items": calls, "after_each": "align",
                 "command": "echo {item} >> ran.log"}])
    job(["a", "b", "c"], ["A", "B", "C"])
    mt.run()
    job(["a", "b2", "c"], ["A", "B", "C"])
    assert ran_by(mt) == ["B", "b2"]
    job(["c", "b2", "a"], ["A", "B", "C"])
    assert ran_by(mt) == ["A", "C"]


def test_an_edit_that_is_undone_costs_only_what_ran(mt):
    def job(word):
        mt.job([{"id": "first", "command": LOG},
                {"id": "second", "after": "first", "command": f"{LOG}; echo {word}"},
                {"id": "huge", "command": LOG, "cpus": 1 if word == "old" else 999,
                 "env": {"WORD": word}}])
    job("old")
    mt.run()
    job("new")
    assert ran_by(mt, code=75) == ["second"]
    job("old")
    assert ran_by(mt) == ["second"]
    assert mt.report()["huge"]["attempts"] == 1


@pytest.mark.parametrize("stop", ["killed", "terminated"])
def test_interrupted_run_continues(mt, stop):
    mt.job([{"id": "a", "command": LOG},
            {"id": "b", "after": ["a"], "command": "touch started; test -e go || sleep 99; " + LOG},
            {"id": "c", "after": ["b"], "command": LOG}])
    run = mt.start(ranks=2 if stop == "killed" else None)
    run.wait_until(lambda: mt.exists("started") and mt.report()["a"]["state"] == "succeeded",
                   "the first task to be recorded")
    if stop == "killed":
        mt.kill()
        run.wait(None)
    else:
        run.signal(signal.SIGTERM)
        run.wait(75)
        assert mt.report().summary["stop_reason"] == "signal"
    wait_until(lambda: not mt.processes(), "every process to end")
    assert mt.report().states == {"a": "succeeded", "b": "waiting", "c": "waiting"}

    mt.write("go")
    mt.run()
    assert mt.lines("ran.log") == ["a", "b", "c"]


def test_live_run_is_reported_and_cannot_be_taken_over(mt):
    mt.job([{"id": "a", "command": LOG + "; " + await_files("go")}])
    run = mt.start()
    run.wait_until(lambda: mt.exists("ran.log") and mt.report()["a"]["state"] == "running",
                   "the task to be reported as running")
    for options in ([], ["--fresh"]):
        assert "in use by a live run" in mt.run(*options, code=2).stderr
    mt.write("go")
    run.wait()
    assert mt.lines("ran.log") == ["a"]


def test_default_directory_of_another_file_is_refused(mt):
    mt.job([{"id": "first", "command": LOG}])
    mt.job([{"id": "second", "command": LOG}], file="other/jobs.json")
    assert ran_by(mt) == ["first"]
    assert "--run-dir" in mt.run(file="other/jobs.json", code=2).stderr
    assert ran_by(mt, "--run-dir=runs/second", file="other/jobs.json") == ["second"]
    assert mt.report().states == {"first": "succeeded"}
    assert mt.report("runs/second").states == {"second": "succeeded"}
