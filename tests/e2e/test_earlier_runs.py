"""Run directories that earlier versions wrote.

`before-bash` is from before command strings became bash's and values were kept as typed. In
`format-1-trimmed` and `format-2`, whole.json ran and then jobs.json, which lacks some of its tasks.
Their task `maker` submitted more.json and then failed, as did that of `format-1-words`.
"""
import shutil

import pytest

from harness import MTSCHED, TESTS


@pytest.fixture
def earlier(mt):
    shutil.copytree(TESTS / "fixtures" / "before-bash", mt.dir, dirs_exist_ok=True)

    def run(file, *options, code=0):
        return mt.run(f"--run-dir={file.partition('.')[0]}-run", *options, file=file, code=code,
                      env={"HOME": mt.dir / "home"})
    return run


@pytest.mark.parametrize("file", ["list.txt", "jobs.json", "flow.dag"])
def test_nothing_runs_again(mt, earlier, file):
    for options in [], [], ["--set", "retries=1"]:
        assert "nothing left to do" in earlier(file, *options).stderr
    assert not mt.exists("ran.log")


def test_only_an_added_line_runs(mt, earlier):
    mt.write("list.txt", "echo new >> ran.log\n" + mt.read("list.txt"))
    earlier("list.txt")
    assert mt.lines("ran.log") == ["new"]


def test_what_is_added_or_rerun_gets_its_values_as_typed(mt, earlier):
    mt.write("jobs.json", mt.read("jobs.json").replace("[2.50,", "[7.0, 2.50,"))
    earlier("jobs.json", "--rerun=padded.9")
    assert sorted(mt.lines("ran.log")) == ["009 10", "1.10", "7.0 0.50 1.0 3.0", "plain"]


def test_an_edit_of_a_number_is_seen_once_the_run_has_been_continued(mt, earlier):
    earlier("jobs.json")
    mt.write("jobs.json", mt.read("jobs.json").replace("0.50]", "0.5]"))
    earlier("jobs.json", "--set", "cpus=999", code=75)
    earlier("jobs.json")
    assert sorted(mt.lines("ran.log")) == ["0.10 0.5 1.0 3.0", "1.10", "1e3 0.5 1.0 3.0",
                                           "2.50 0.5 1.0 3.0"]


def stored(mt, name):
    """Returns a function that continues the stored run with a file, and gives what that ran."""
    shutil.copytree(TESTS / "fixtures" / name, mt.dir, dirs_exist_ok=True)
    mt.write("mended")

    def ran_by(file, *options):
        mt.write("ran.log")
        mt.run("--run-dir=run", *options, file=file, env={"SUBMIT": f"{MTSCHED} submit"})
        return sorted(mt.lines("ran.log"))
    return ran_by


@pytest.mark.parametrize("name", ["format-1-trimmed", "format-2"])
def test_reading_a_stored_run_leaves_it_as_it_is(mt, name):
    stored(mt, name)
    journal = (mt.dir / "run/journal").read_bytes()
    states = mt.report("run").states
    assert states.pop("maker") == "failed" and set(states.values()) == {"succeeded"}
    assert {"a.3", "made.1"} <= set(states)
    assert mt.output("a.1", run="run") == "p\n"
    assert "exit code 1" in mt.cli("explain", "run", "maker").stdout
    mt.cli("status", "run", code=1)
    for form in "--csv", "--html=page.html", "--trace=trace.json":
        mt.cli("report", "run", form)
    assert (mt.dir / "run/journal").read_bytes() == journal


@pytest.mark.parametrize("name", ["format-1-trimmed", "format-2"])
def test_removed_and_submitted_tasks_do_not_run_again(mt, name):
    ran_by = stored(mt, name)
    assert ran_by("jobs.json") == ["anyway"]  # it comes after_any a failure that is tried again
    assert mt.report("run")["maker"]["state"] == "succeeded"
    assert (mt.dir / "run/journal").read_bytes().startswith(b"mtsched journal 2\n")
    assert ran_by("whole.json") == ["all", "last"]
    assert mt.output("a.2", run="run") == "q\n"
    assert ran_by("whole.json", "--rerun=a.2") == ["a q", "all", "e Q", "last"]


def test_tasks_that_are_put_back_at_once_cost_nothing(mt):
    ran_by = stored(mt, "format-1-trimmed")
    assert ran_by("whole.json") == ["anyway"]
    assert ran_by("whole.json") == []


def test_a_migration_that_was_cut_short_has_lost_nothing(mt):
    ran_by = stored(mt, "format-1-trimmed")
    mt.write("run/journal.new", "mtsched journal 2\n")
    assert ran_by("jobs.json") == ["anyway"]


def test_numbers_that_were_reformatted_are_recognised_at_every_start(mt):
    ran_by = stored(mt, "format-1-words")
    assert ran_by("jobs.json") == ran_by("jobs.json") == []


def test_an_edit_of_text_that_looks_like_a_number_is_seen_at_once(mt):
    ran_by = stored(mt, "format-1-words")
    mt.write("lines.txt", "3.10\n007\n")
    mt.write("jobs.json", mt.read("jobs.json").replace('"2.2"', '"2.20"'))
    assert ran_by("jobs.json") == ["line 007", "line 3.10", "quoted 2.20"]


def test_removing_an_element_runs_what_comes_after_its_array(mt):
    ran_by = stored(mt, "format-1-words")
    mt.write("jobs.json", mt.read("jobs.json").replace(', "z"', ""))
    assert ran_by("jobs.json") == ["sum"]
    assert ran_by("jobs.json") == []


@pytest.mark.parametrize("widened", ["sample,depth,new\nA,1,\nB,\"2,5\",x\nC,3,\n",
                                     "new,sample,depth\n,A,1\nx,B,\"2,5\"\n,C,3\n"])
def test_rows_are_recognised_when_their_table_gains_a_column(mt, widened):
    ran_by = stored(mt, "format-1-table")
    mt.write("samples.csv", widened)
    assert ran_by("jobs.json") == ["align C", "call C"]
    mt.write("samples.csv", "depth,sample\n3,C\n\"2,5\",B\n1,A\n")
    assert ran_by("jobs.json") == []


def test_a_rerun_does_not_submit_named_tasks_twice(mt):
    assert stored(mt, "format-1-words")("jobs.json", "--rerun=maker") == []


def test_a_first_start_with_a_setting_runs_nothing_again(mt, earlier):
    assert "nothing left to do" in earlier("flow.dag", "--set", "retries=1").stderr
