"""A file to which several tasks send their output gets that of each task whole and once."""
import itertools
import json
import os
import shutil
import signal

import pytest

from harness import MTSCHED, await_files, wait_until

NUMBERS = [str(number) for number in range(1, 101)]
FORWARDS = {"id": "t", "command": "echo {item} >&$OUT", "pipe_forward": {"OUT": "all.txt"}}
PRINTS = {"id": "t", "command": "echo {item}", "stdout": "all.txt"}


def test_shared_stdout_replaces_the_file_and_is_there_for_dependents(mt):
    mt.write("all.txt", "from another run\n")
    mt.job([{**PRINTS, "array": "1-100"},
            {"id": "count", "after": "t", "command": "wc -l < all.txt"}])
    for options in ([], [], ["--fresh"], ["--rerun", "t.7"]):
        mt.run("--slots=2", *options, ranks=3)
        assert sorted(mt.lines("all.txt")) == sorted(NUMBERS)
        assert mt.output("count") == "100\n"


@pytest.mark.parametrize("task", [FORWARDS, PRINTS])
def test_output_that_an_edit_cut_out_is_made_again_when_the_edit_is_undone(mt, task):
    mt.job([{**task, "array": "1-3"}])
    mt.run()
    mt.job([{**task, "array": "1-3", "env": {"EDITED": 1}, "cpus": 999}])
    mt.run(code=75)
    assert mt.lines("all.txt") == []
    mt.job([{**task, "array": "1-3"}])
    mt.run()
    assert sorted(mt.lines("all.txt")) == ["1", "2", "3"]


def test_large_outputs_are_not_mixed(mt):
    mt.job([{**PRINTS, "array": "1-8", "command": "yes {item} | head -n 200000"}])
    mt.run("--slots=4", ranks=3)
    runs = [(line, len(list(same))) for line, same in itertools.groupby(mt.lines("all.txt"))]
    assert sorted(runs) == [(str(number), 200000) for number in range(1, 9)]


def test_sharing_is_seen_however_the_path_is_written(mt):
    (mt.dir / "real").mkdir()
    (mt.dir / "link").symlink_to("real")
    mt.write("rows.csv", "name,group\na,x\nb,y\nc,x\n")
    spellings = ["real/all", "./real//all", "link/all", str(mt.dir / "real/../real/all")]
    mt.job([*({"command": f"echo {n}", "stdout": path} for n, path in enumerate(spellings)),
            {"command": "echo 4 >&2", "stderr": "real/all"},
            {"items_from": "rows.csv", "command": "echo {item.name}", "stdout": "{item.group}.txt"},
            {"array": "1-3", "command": "echo quiet", "stdout": "/dev/null"},
            {"array": "1-3", "command": "true", "stdout": "empty.txt"}])
    mt.run("--slots=2")
    assert sorted(mt.lines("real/all")) == list("01234")
    assert (sorted(mt.lines("x.txt")), mt.lines("y.txt")) == (["a", "c"], ["b"])
    assert mt.read("empty.txt") == ""


def test_a_failed_task_has_its_last_attempt_there_until_it_is_run_again(mt):
    mt.job([{"id": "t", "array": "1-2", "retries": 1, "stderr": "errors",
             "command": "echo {item} {attempt} >&2; [ {item} = 1 -o -e mended ]"}])
    mt.run(ranks=None, code=1)
    assert sorted(mt.lines("errors")) == ["1 1", "2 2"]
    mt.write("mended")
    mt.run(ranks=None)
    assert sorted(mt.lines("errors")) == ["1 1", "2 3"]


@pytest.mark.parametrize("task", [FORWARDS, PRINTS])
def test_crashes_of_rank_0_repeat_nothing(mt, task):
    mt.job([{**task, "array": "1-3000"}, {"id": "end", "command": await_files("go")}])
    for lines in (500, 1500):
        run = mt.start("--slots=2", ranks=3)
        run.wait_until(lambda: len(mt.lines("all.txt")) >= lines and 0 in mt.ranks(), "progress")
        os.kill(mt.ranks()[0].pid, signal.SIGKILL)
        run.wait(None)
        wait_until(lambda: not mt.processes(), "the rest to end")
    mt.write("go")
    mt.run("--slots=2", ranks=3)
    assert sorted(map(int, mt.lines("all.txt"))) == list(range(1, 3001))


def test_edits_and_fresh_replace_forwarded_data_and_cut_nothing_else(mt):
    def run_with(items, *options, command=FORWARDS["command"]):
        mt.job([{**FORWARDS, "items": items, "command": command}])
        mt.run("--slots=1", *options, ranks=None)
        return mt.lines("all.txt")

    mt.write("all.txt", "header\n")
    os.link(mt.dir / "all.txt", mt.dir / "linked")
    assert run_with(["a", "b", "c"]) == ["header", "a", "b", "c"]
    with open(mt.dir / "all.txt", "a") as file:
        file.write("b\n")
    assert run_with(["a", "B", "c"]) == ["header", "a", "c", "b", "B"]
    assert run_with(["a", "B", "c"], "--rerun", "t.1") == ["header", "c", "b", "B", "a"]
    assert run_with(["a", "B"], command="echo {item}! >&$OUT") == ["header", "b", "a!", "B!"]
    assert run_with(["d"], "--fresh") == ["header", "b", "d"]
    assert mt.lines("linked") == ["header", "b", "d"]


def test_a_file_that_was_rearranged_is_refused_and_one_that_was_replaced_is_not(mt):
    mt.job([{**FORWARDS, "items": ["second", "first"]}])
    mt.run("--slots=1", ranks=None)
    mt.write("all.txt", "first\nsecond\n")
    mt.run(ranks=None)
    assert "rearranged" in mt.run("--fresh", ranks=None, code=2).stderr
    assert mt.lines("all.txt") == ["first", "second"]
    mt.write("all.txt", "a new header\n")
    mt.run("--slots=1", ranks=None)
    assert mt.lines("all.txt") == ["a new header", "second", "first"]


@pytest.mark.parametrize("options", [[], ["--rerun", "part.b"]])
def test_a_file_that_was_deleted_is_made_whole_again(mt, options):
    mt.job([{"id": "part", "items": ["a", "b", "c"], "command": "echo {item}", "stdout": "all"}])
    mt.run(ranks=None)
    (mt.dir / "all").unlink()
    assert "a shared file was deleted" in mt.run(*options, ranks=None).text
    assert sorted(mt.lines("all")) == ["a", "b", "c"]
    assert "deleted" not in mt.run("--rerun", "part.a", ranks=None).text
    assert sorted(mt.lines("all")) == ["a", "b", "c"]


def test_a_file_that_becomes_shared_keeps_what_its_first_task_wrote(mt):
    for array, options in [("1-1", []), ("1-3", []), ("1-3", ["--rerun", "t.1"])]:
        mt.job([{**PRINTS, "array": array}])
        mt.run("--slots=1", *options, ranks=None)
    assert mt.lines("all.txt") == ["2", "3", "1"]


def test_a_submitted_task_waits_with_its_output_for_the_files_first_writer(mt):
    mt.job([{"id": "first", "stdout": "all.txt",
             "command": "echo one; " + await_files("second") + "; sleep 1; echo two"}])
    run = mt.start("--slots=2")
    run.wait_until(lambda: mt.lines("all.txt"), "the first task")
    more = [{"id": "second", "command": "echo three; touch second", "stdout": "all.txt"}]
    mt.cli("submit", "jobs.run", mt.write("more.json", json.dumps(more)))
    run.wait()
    assert mt.lines("all.txt") == ["one", "two", "three"]


def test_tasks_that_forward_the_same_source_take_turns(mt):
    mt.job([{"array": "1-12", "command": "echo {item} >> part; sleep 0.05; echo {item} >> part",
             "file_forward": {"part": "all.txt"}}])
    mt.run("--slots=3", ranks=3)
    lines = mt.lines("all.txt")
    assert lines[::2] == lines[1::2] and sorted(map(int, lines[::2])) == list(range(1, 13))


@pytest.mark.parametrize("key, value", [("stdout", "{}.txt"), ("pipe_forward", {"OUT": "{}.txt"})])
def test_a_file_that_no_task_names_any_more_keeps_its_results(mt, key, value):
    for name, items in [("old", ["a", "b"]), ("new", ["c", "d"]), ("old", ["e", "f"])]:
        mt.job([{"items": items, "command": "echo {item} >&${OUT:-1}",
                 key: json.loads(json.dumps(value).replace("{}", name))}])
        mt.run("--slots=1", ranks=None)
        assert mt.lines("old.txt") == (items if name == "old" else ["a", "b"])
    assert mt.lines("new.txt") == ["c", "d"]


def test_data_of_submitted_tasks_is_replaced_after_fresh(mt):
    mt.write("more.json", json.dumps([{**FORWARDS, "array": "1-3"}]))
    mt.job([f'"{MTSCHED}" submit "$MTSCHED_RUN" more.json'])
    for options in ([], ["--fresh"]):
        mt.run("--slots=1", *options, ranks=None)
        assert mt.lines("all.txt") == ["1", "2", "3"]


def test_a_copied_project_has_files_of_its_own(mt):
    mt.job([{**FORWARDS, "array": "1-3"}], file="a/jobs.json")
    mt.run("--slots=1", ranks=None, cwd=mt.dir / "a")
    shutil.copytree(mt.dir / "a", mt.dir / "b")
    mt.run("--slots=1", "--run-dir=jobs.run", "--rerun=t.2", ranks=None, cwd=mt.dir / "b")
    assert (mt.lines("a/all.txt"), mt.lines("b/all.txt")) == (list("123"), list("132"))


def test_two_runs_share_a_file_and_its_user_edits_around_them(mt):
    def run(name, array, *options):
        command = f"printf '{name}%s\\n' {{item}} {{item}}! >&$OUT"
        file = mt.job([{**FORWARDS, "array": array, "command": command}], file=f"{name}.json")
        mt.run("--slots=1", *options, ranks=None, file=file)
        return " ".join(mt.lines("all.txt"))

    run("a", "1-3")
    run("b", "1-2")
    assert run("a", "1-1", "--fresh") == "b1 b1! b2 b2! a1 a1!"
    assert run("b", "1-3") == "b1 b1! b2 b2! a1 a1! b3 b3!"
    mt.write("all.txt", "title\n" + mt.read("all.txt").replace("b1\nb1!\n", ""))
    assert run("b", "1-3", "--rerun=t.2") == "title a1 a1! b3 b3! b2 b2!"
    mt.write("all.txt", "\n".join(sorted(mt.lines("all.txt"), key=len)) + "\n")
    assert "rearranged" in mt.run("--fresh", ranks=None, file="b.json", code=2).stderr


def test_a_link_to_a_file_that_is_not_there_yet_is_the_same_file(mt):
    (mt.dir / "link").symlink_to("real")
    mt.job([{"command": "echo a", "stdout": "real"}, {"command": "echo b", "stdout": "link"}])
    mt.run("--slots=1", ranks=None)
    assert mt.lines("real") == ["a", "b"]


def test_dev_stdout_is_the_tasks_own(mt):
    mt.job([{"id": "t", "array": "1-2", "command": "echo {item}", "stdout": "/dev/stdout"},
            {"command": "echo out; echo err >&2", "stdout": "both", "stderr": "/dev/stdout"}])
    with open(mt.write("log", "precious\n"), "a") as log:
        mt.run(ranks=None, stdout=log)
    assert mt.lines("log")[0] == "precious"
    assert (mt.output("t"), mt.read("both")) == ("1\n2\n", "out\nerr\n")


def test_a_task_may_wait_for_what_follows_a_submitted_task_with_its_stdout(mt):
    mt.write("more.json", json.dumps([{"id": "c", "command": "echo child", "stdout": "log"},
                                      {"command": "touch done", "after": "c"}]))
    mt.job([{"stdout": "log", "command": f'echo parent; "{MTSCHED}" submit "$MTSCHED_RUN" '
             "more.json >&2; " + await_files("done")}])
    mt.run("--slots=2")
    assert mt.lines("log") == ["parent", "child"]


def start_parent_that_outlasts_its_child(mt):
    """Returns once the child, and what depends on it, are recorded as successes."""
    child = {"id": "c", "command": "echo child; echo data >&$OUT; echo c >> ran", "stdout": "log",
             "pipe_forward": {"OUT": "data"}}
    mt.write("more.json", json.dumps([child, {"id": "d", "command": "cat data", "after": "c"}]))
    mt.job([{"id": "parent", "stdout": "log",
             "command": f'echo begins; "{MTSCHED}" submit "$MTSCHED_RUN" more.json >&2; '
             + await_files("go") + "; echo ends"}])
    run = mt.start("--slots=2")
    run.wait_until(lambda: mt.exists("ran") and mt.report().states.get("d") == "succeeded")
    assert mt.output("d") == "data\n"
    return run


def kill_run(mt, run):
    os.kill(mt.ranks()[0].pid, signal.SIGKILL)
    run.wait(None)
    wait_until(lambda: not mt.processes(), "the run's processes to go")


@pytest.mark.parametrize("is_killed", [False, True])
def test_nothing_is_appended_while_a_task_writes_the_file_by_itself(mt, is_killed):
    run = start_parent_that_outlasts_its_child(mt)
    if is_killed:
        kill_run(mt, run)
    mt.write("go")
    (mt.start() if is_killed else run).wait()
    expected = ["child", "begins", "ends"] if is_killed else ["begins", "ends", "child"]
    assert (mt.lines("log"), mt.lines("data"), mt.lines("ran")) == (expected, ["data"], ["c"])
    mt.write("log", mt.read("log") + "note\n")
    mt.run()
    assert mt.lines("log") == [*expected, "note"]


def test_owed_output_arrives_even_if_the_file_is_no_longer_shared(mt):
    kill_run(mt, start_parent_that_outlasts_its_child(mt))
    mt.job([{"id": "parent", "command": f'"{MTSCHED}" submit "$MTSCHED_RUN" more.json'}])
    mt.run()
    assert (mt.lines("log")[-1], mt.lines("ran")) == ("child", ["c"])


def test_run_does_not_succeed_while_output_is_owed(mt):
    run = start_parent_that_outlasts_its_child(mt)
    (mt.dir / "log").rename(mt.dir / "aside")
    (mt.dir / "log").mkdir()
    mt.write("go")
    assert "not yet in its shared file" in run.wait(75).text
    (mt.dir / "log").rmdir()
    (mt.dir / "aside").rename(mt.dir / "log")
    mt.run()
    assert (mt.lines("log"), mt.lines("ran")) == (["begins", "ends", "child"], ["c"])
