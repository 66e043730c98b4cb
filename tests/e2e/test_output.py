"""Captured and redirected output."""
import random
import signal

import pytest

from harness import await_files, wait_until

BYTES = random.Random(1).randbytes(3_000_000)


@pytest.fixture(scope="module")
def ran(module_mt):
    mt = module_mt
    (mt.dir / "input.bin").write_bytes(BYTES)
    mt.write("old.txt", "from an earlier run, and longer\n")
    mt.job([
        {"id": "both", "command": "echo out; echo err >&2; printf unfinished"},
        {"id": "binary", "command": "cat input.bin & cat input.bin >&2; wait"},
        {"id": "silent", "command": ["true"]},
        {"id": "reopens", "command": "echo one; echo two > /dev/stdout; echo three"},
        {"id": "chatty", "array": "1-8",
         "command": "for i in $(seq 2000); do echo {item} $i; done"},
        {"id": "many", "array": "1-300", "command": ["echo", "{item}"]},
        {"id": "to-files", "command": "cat; echo err >&2", "stdin": "input.bin",
         "stdout": "new/folder/copy.bin", "stderr": "other/err.txt"},
        {"id": "half", "command": "echo out; echo err >&2", "stdout": "old.txt"},
        {"id": "one-file", "command": "echo 1; echo 2 >&2; echo 3",
         "stdout": "both.txt", "stderr": "both.txt"}])
    mt.console = mt.run("--slots=4", ranks=3).text
    return mt


def test_streams_are_kept_apart_and_off_the_console(ran):
    assert ran.output("both") == "out\nunfinished"
    assert ran.output("both", "--stderr") == "err\n"
    assert ran.output("silent") == ""
    assert "unfinished" not in ran.console


@pytest.mark.parametrize("options", [[], ["--stderr"]])
def test_large_binary_output_is_kept_exactly(ran, options):
    assert ran.cli("output", "jobs.run", "binary", *options).stdout_bytes == BYTES


def test_reopening_dev_stdout_loses_nothing(ran):
    assert ran.output("reopens") == "one\ntwo\nthree\n"


def test_tasks_that_print_at_once_are_not_mixed(ran):
    for item in range(1, 9):
        assert ran.output(f"chatty.{item}") == "".join(f"{item} {i}\n" for i in range(1, 2001))


def test_there_is_no_file_per_task(ran):
    assert [ran.output(f"many.{item}") for item in (1, 150, 300)] == ["1\n", "150\n", "300\n"]
    assert len(list((ran.dir / "jobs.run").rglob("*"))) < 15


def test_redirection_makes_missing_folders(ran):
    assert (ran.dir / "new/folder/copy.bin").read_bytes() == BYTES
    assert ran.read("other/err.txt") == "err\n"


def test_redirection_replaces_the_file_and_leaves_the_other_stream_captured(ran):
    assert ran.read("old.txt") == "out\n"
    assert ran.output("half", "--stderr") == "err\n"


def test_both_streams_may_share_a_file(ran):
    assert ran.read("both.txt") == "1\n2\n3\n"


def test_output_of_a_redirected_stream_comes_from_its_file(ran):
    assert ran.cli("output", "jobs.run", "to-files").stdout_bytes == BYTES
    assert ran.output("half") == "out\n"


@pytest.mark.parametrize("keys", [{}, {"stdout": "out", "stderr": "err"}])
def test_each_attempt_keeps_its_output_also_when_the_run_is_continued(mt, keys):
    mt.job([{"id": "t", "retries": 1, **keys,
             "command": "echo out {attempt}; echo err {attempt} >&2; [ {attempt} = 3 ]"}])
    mt.run(ranks=None, code=1)
    mt.run(ranks=None)
    mt.run(ranks=None)
    assert mt.output("t") == "out 3\n"
    for attempt in "123":
        assert mt.output("t", "--attempt", attempt) == f"out {attempt}\n"
        assert mt.output("t", "--attempt", attempt, "--stderr") == f"err {attempt}\n"
    assert "has had 3 attempts" in mt.cli("output", "jobs.run", "t", "--attempt=4", code=2).stderr
    assert not keys or mt.read("out") == "out 3\n"


@pytest.mark.parametrize("ending", ["drained", "killed"])
def test_checkpointing_task_that_is_continued_keeps_all_its_parts(mt, ending):
    command = ("echo part {attempt}; echo part {attempt} >&${OUT:-2}; touch {id}.{attempt}; "
               "[ {attempt} = 3 ] || { " + await_files("never") + "; }")
    keys = {"captured": {}, "own": {"stdout": "own.txt"}, "shared": {"stdout": "shared.txt"},
            "wide": {"stdout": "wide.txt", "procs": 1},
            "forwards": {"pipe_forward": {"OUT": "forwarded.txt"}}}
    mt.job([{"id": "other", "command": "echo other", "stdout": "shared.txt"},
            *({"id": name, "command": command, "preempt": "checkpoint", "after": "other", **own}
              for name, own in keys.items())])
    mt.write("own.txt", "from another run\n")
    for attempt in (1, 2):
        run = mt.start("--slots=5", ranks=None)
        run.wait_until(lambda: mt.exists(*(f"{name}.{attempt}" for name in keys)), "the tasks")
        run.wait_until(lambda: mt.report().summary["running"] == len(keys), "their records")
        run.signal(signal.SIGUSR1 if ending == "drained" else signal.SIGKILL)
        run.wait(None)
        wait_until(lambda: not mt.processes(), "the keeper to end")
    mt.run("--slots=5", ranks=None)
    whole = "part 1\npart 2\npart 3\n"
    assert {name: mt.output(name) for name in keys} == dict.fromkeys(keys, whole)
    assert [mt.read(f"{name}.txt") for name in ("own", "wide", "forwarded")] == [whole] * 3
    assert mt.read("shared.txt") == "other\n" + whole
    assert [mt.output("own", "--attempt=3"), mt.output("captured", "--attempt=2")] == [
        "part 3\n", "part 2\n"]


def test_unknown_task_is_a_usage_error(ran):
    assert 'did you mean "silent"' in ran.cli("output", "jobs.run", "silnet", code=2).stderr
