"""Finished runs from before command strings became bash's and values were kept as typed."""
import shutil

import pytest

from harness import TESTS


@pytest.fixture
def earlier(mt):
    shutil.copytree(TESTS / "fixtures" / "before-bash", mt.dir, dirs_exist_ok=True)

    def run(file, *options):
        return mt.run(f"--run-dir={file.partition('.')[0]}-run", *options, file=file,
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
