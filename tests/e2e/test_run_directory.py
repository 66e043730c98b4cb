"""A run directory over time: edits, many resumes, and other versions of mtsched."""
import os
import shutil
import signal

from harness import TESTS, await_files
from harness.faults import LOG


def test_chain_stopped_and_resumed_after_each_task_runs_each_once(mt):
    mt.job([{"id": name, "after": list(parent),
             "command": f"touch {name}.began; {await_files(name + '.go')}; {LOG}"}
            for name, parent in [("a", ""), ("b", "a"), ("c", "b")]])
    for name, ranks in [("a", 3), ("b", 2)]:
        run = mt.start(ranks=ranks)
        run.wait_until(lambda: mt.exists(name + ".began"), "the task to start")
        os.kill(mt.ranks()[0].pid, signal.SIGUSR1)
        run.wait_until(lambda: "starting nothing new" in run.text, "the run to drain")
        mt.write(name + ".go")
        run.wait(75)
        assert mt.lines("ran.log")[-1] == name
    mt.write("c.go")
    mt.run(ranks=None)
    assert mt.lines("ran.log") == ["a", "b", "c"]
    assert [task["attempts"] for task in mt.report().tasks] == [1, 1, 1]


def test_edits_rerun_what_they_touch_and_say_so(mt):
    tasks = {"a": {}, "b": {"after": ["a"]}, "c": {"after": ["b"]},
             "line": {"items_from": "items"}, "each": {"after": ["line.1"]},
             "all": {"after": ["line"]}}

    def run(*options):
        mt.job([{"id": name, "command": LOG, **keys} for name, keys in tasks.items()])
        mt.write("ran.log")
        return mt.run(*options, ranks=None).stderr, sorted(mt.lines("ran.log"))

    mt.write("items", "x\ny\n")
    run()
    tasks["a"].update(time_limit="1h", priority=3, memory="50M", retries=2)
    said, ran = run()
    assert ran == [] and "nothing left to do" in said

    tasks["b"]["command"] = LOG + "; true"
    tasks["d"] = {}
    mt.write("items", "w\nx\ny\n")
    said, ran = run()
    assert ran == ["all", "b", "c", "d", "line.3"]
    assert "1 task changed: b\n" in said and "2 tasks new: line.3, d\n" in said
    assert "2 tasks to run again because of those: c, all\n" in said

    said, ran = run("--rerun=line.1", "--rerun=d")
    assert ran == ["all", "d", "each", "line.1"] and "2 tasks to rerun: line.1, d\n" in said
    assert "--rerun" in mt.run("--rerun=nobody", ranks=None, code=2).stderr


def test_journal_of_a_newer_version_is_refused_untouched(mt):
    mt.job([LOG])
    text = "mtsched journal 999\nwhat the future holds"
    mt.write("jobs.run/journal", text)
    for options in ([], ["--fresh"]):
        assert "newer mtsched" in mt.run(*options, ranks=None, code=2).stderr
    assert "newer mtsched" in mt.cli("report", "jobs.run", code=2).stderr
    assert mt.read("jobs.run/journal") == text and not mt.exists("ran.log")


def test_run_directory_of_format_version_1_still_opens(mt):
    shutil.copytree(TESTS / "fixtures" / "format-1", mt.dir, dirs_exist_ok=True)
    assert (mt.dir / "run/journal").read_bytes().startswith(b"mtsched journal 1\n")
    assert mt.report("run").states == {
        "hello": "succeeded", "word.1": "succeeded", "word.2": "succeeded", "broken": "failed",
        "child": "skipped"}
    assert mt.output("word.2", run="run") == "two\n"
    assert mt.output("broken", "--stderr", run="run") == "not mended\n"

    mt.write("mended")
    mt.run("--run-dir=run")
    assert mt.lines("ran.log") == ["broken", "child"]
    assert mt.output("hello", run="run") == "hello\n"


def test_submissions_and_cancellations_of_format_1_are_continued(mt):
    shutil.copytree(TESTS / "fixtures" / "format-1-steered", mt.dir, dirs_exist_ok=True)
    mt.write("open")
    mt.run("--run-dir=run", "--slots=1", code=1, ranks=None)
    assert mt.lines("ran.log") == ["liver 30", "skin 7", "1.1", "1.2"]
    assert mt.report("run")["row.2"]["state"] == "cancelled"


def test_a_removed_item_of_format_1_comes_back_with_its_number_and_result(mt):
    # "all" last ran while "two" was left out.
    shutil.copytree(TESTS / "fixtures" / "format-1-edited", mt.dir, dirs_exist_ok=True)
    assert "1 task out of date" in mt.run("--run-dir=run", ranks=None).stderr
    assert mt.lines("ran.log") == ["all"]
    assert mt.report("run")["word.2"]["attempts"] == 1
    assert mt.output("word.2", run="run") == "word.2 two\n"
