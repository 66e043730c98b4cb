"""`mtsched map`: one task per item, with the output in the items' order."""
import os
import signal

import pytest

from harness import SANITIZED, await_files, wait_until


def start_map(mt, *words, ranks=None, items=None, **options):
    (mt.dir.parent / "tmp").mkdir(exist_ok=True)
    (mt.dir.parent / "items").write_bytes(items or b"")
    with open(mt.dir.parent / "items", "rb") as stdin:
        return mt.start("map", *words, file=None, ranks=ranks, stdin=stdin,
                        env={"TMPDIR": mt.dir.parent / "tmp", **options.pop("env", {})}, **options)


def temporary_runs(mt):
    return list(mt.dir.parent.glob("*/.mtsched-map-*"))


@pytest.mark.parametrize("ranks", [None, 3])
def test_output_comes_in_order_as_soon_as_it_can(mt, ranks):
    command = (f"case {{item}} in a) {await_files('b')};; c) {await_files('go')};; esac; "
               "echo out {item}; echo err {item} >&2; touch {item}")
    run = start_map(mt, "--slots=3", command, ranks=ranks, items=b"a\r\n\nb\nc\nd",
                    env={"MTSCHED_RUN_DIR": "other.run", "MTSCHED_STAY": "1"})
    run.wait_until(lambda: run.stdout == "out a\nout b\n" and mt.exists("d"), "the first two")
    assert len(temporary_runs(mt)) == 1
    mt.write("go")
    assert run.wait().stdout == "out a\nout b\nout c\nout d\n"
    assert run.stderr == "err a\nerr b\nerr c\nerr d\n"
    assert not temporary_runs(mt) and not mt.exists("other.run")


def test_odd_names_and_binary_output_arrive_as_they_are(mt):
    names = [b"a b", b"$(touch ran);*", b"-n", b"two\nlines\r", b"caf\xe9", b"{item}", b"a b"]
    expected = b"".join(name + b"\0" for name in names)
    assert start_map(mt, "--null", r"printf '%s\0'", items=expected,
                     ranks=2).wait().stdout_bytes == expected
    words = [os.fsdecode(name) for name in names]
    assert start_map(mt, r"printf '%s\0' {item}", "--", *words).wait().stdout_bytes == expected
    assert not mt.exists("ran")


def test_failure_is_named_and_a_kept_run_continues(mt):
    words = ["--run-dir=kept", "--set=retries=1",
             "echo {item} >> ran; echo {item}; test {item} != b -o -d mended"]
    run = start_map(mt, *words, "a", "b", "c").wait(1)
    assert run.stdout == "a\nb\nc\n" and "map.2 (b) failed: exit" in run.stderr
    (mt.dir / "mended").mkdir()
    assert start_map(mt, *words, "new", "c", "b", "a").wait().stdout == "new\nc\nb\na\n"
    assert sorted(mt.lines("ran")) == ["a", "b", "b", "b", "c", "new"]


def test_ctrl_c_ends_the_tasks_and_prints_what_has_finished(mt):
    command = "touch began.{item}; test {item} = 2 || sleep 600; echo {item}"
    run = start_map(mt, "--slots=2", command, "1", "2", "3", "4")
    run.wait_until(lambda: mt.exists("began.3"), "the third task")
    run.signal(signal.SIGINT)
    assert run.wait(75).stdout == "2\n" and "3 did not finish" in run.stderr
    assert not temporary_runs(mt)


def test_killed_run_leaves_no_temporary_directory(mt):
    run = start_map(mt, "touch began; sleep", "600")
    run.wait_until(lambda: mt.exists("began"), "the task")
    run.signal(signal.SIGKILL)
    run.wait(None)
    wait_until(lambda: not temporary_runs(mt), "the directory to go")


def test_closed_pipe_stops_the_run_quietly(mt):
    reading, writing = os.pipe()
    os.close(reading)
    run = start_map(mt, "--slots=1", "echo {item}; sleep {item}", "0", "600", stdout=writing)
    os.close(writing)
    assert run.wait(75).stderr == "" and not temporary_runs(mt)


def test_full_disk_is_a_failure(mt):
    with open("/dev/full", "wb") as full:
        assert "No space left" in start_map(mt, "echo", "a", stdout=full).wait(1).stderr


def test_slow_reader_holds_up_no_task_and_costs_no_memory(mt):
    reading, writing = os.pipe()
    run = start_map(mt, "head -c 20000000 /dev/zero; touch {item}", *"abcde", stdout=writing)
    os.close(writing)
    run.wait_until(lambda: mt.exists(*"abcde"), "all tasks")

    def peak_kb():
        with open(f"/proc/{run.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    before_kb = peak_kb()
    with open(reading, "rb") as pipe:
        assert len(pipe.read(99_000_000)) == 99_000_000
        assert peak_kb() - before_kb < 20_000
        assert SANITIZED or peak_kb() < 80_000
        assert len(pipe.read()) == 1_000_000
    run.wait()


def test_items_may_be_none_or_come_from_a_setting(mt):
    assert start_map(mt, "false").wait().text == ""
    assert start_map(mt, "--set=array=08-10", "echo").wait().stdout == "08\n09\n10\n"
    assert "2 of 2 tasks would run" in start_map(mt, "--dry-run", "touch", "a", "b").wait().stdout
    assert os.listdir(mt.dir) == []
    mt.write("rows.csv", "a,b\n1,2\n")
    assert start_map(mt, "--set=items-from=rows.csv", "echo {item.b}").wait().stdout == "2\n"


@pytest.mark.parametrize("words, cause", [
    ([], "missing the COMMAND"), ([" "], "empty"), (["touch {}", "a"], "write {item}"),
    (["touch a;", "b"], "write {item}"), (["touch", "{item}", "a"], "quote it"),
    (["touch", ":::", "a"], "without :::"), (["gzip", "-9", "a"], "put -- before"),
    (["--set=array=1-2", "touch", "a"], "either"),
    (["touch a; (({item}))", "x[$(id)]"], "x[$(id)]")])
def test_mistakes_are_named_before_anything_runs(mt, words, cause):
    run = start_map(mt, *words).wait(2)
    assert cause in run.stderr and run.stdout == ""
    assert os.listdir(mt.dir) == [] and not temporary_runs(mt)
