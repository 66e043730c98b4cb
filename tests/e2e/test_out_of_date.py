"""Inputs, outputs and stale results: what a continued run does about files that have changed."""
import os
import shutil
import signal
import time

import pytest

from harness import PROGRAMS, await_files

LOG = "echo {id} >> ran.log; "
LARGE = "x" * (2 << 20)


def ran_by(mt, *options, **run_options):
    mt.write("ran.log")
    mt.run(*options, **{"ranks": None, **run_options})
    return sorted(mt.lines("ran.log"))


def redate(mt, name, seconds):
    then = time.time() + seconds
    os.utime(mt.dir / name, (then, then))


def copy_job(mt, **keys):
    mt.write("a.in", "a")
    mt.write("b.in", "b")
    mt.job([{"id": "copy", "items": ["a", "b"], "command": LOG + "cp {item}.in {item}.out",
             "inputs": ["{item}.in"], "outputs": ["{item}.out"], **keys},
            {"id": "join", "after": "copy", "command": LOG + "cat ?.out > all"}])
    assert ran_by(mt) == ["copy.1", "copy.2", "join"]


def test_case_63_an_edited_input_runs_its_task_again(mt):
    copy_job(mt)
    assert ran_by(mt) == []
    mt.write("b.in", "B")
    redate(mt, "b.in", -86400)
    assert 'the input "b.in" has changed: copy.2' in mt.run(ranks=2).text
    assert mt.read("all") == "aB"
    assert '"b.in" has changed' in mt.cli("explain", "jobs.run", "copy.2").stdout
    assert ran_by(mt) == []


def test_case_63_a_deleted_output_is_made_again(mt):
    copy_job(mt)
    (mt.dir / "a.out").unlink()
    assert ran_by(mt) == ["copy.1", "join"]


def test_case_63_an_edited_stdin_runs_its_task_again(mt):
    mt.write("in", "1")
    mt.job([{"id": "t", "command": LOG + "cat", "stdin": "in"}])
    mt.run()
    mt.write("in", "2")
    assert ran_by(mt) == ["t"]
    assert mt.output("t") == "2"


def test_equal_content_overrules_the_time_of_small_files_only(mt):
    copy_job(mt)
    mt.write("b.in", LARGE)
    mt.run()
    redate(mt, "a.in", 100)
    redate(mt, "b.in", 100)
    assert ran_by(mt) == ["copy.2", "join"]


def test_a_folder_is_an_input_with_all_below_it(mt):
    mt.write("ref/deep/one", "1")
    mt.job([{"id": "t", "command": LOG, "inputs": "ref/"}])
    mt.run()
    redate(mt, "ref/deep/one", 100)
    mt.write("ref/__pycache__/one.pyc")
    assert ran_by(mt) == []
    mt.write("ref/deep/one", "2")
    assert ran_by(mt) == ["t"]
    mt.write("ref/two")
    assert ran_by(mt) == ["t"]


@pytest.mark.parametrize("keys", [{}, {"procs": 2, "launch": "each"}, {"call": True}])
def test_every_kind_of_task_has_its_files_checked(mt, keys):
    def job(made):
        action = ({"call": [str(PROGRAMS / "libcalls.so"), "await_file", made, "in"]}
                  if "call" in keys else {"command": f"date +%N > {made}", **keys})
        mt.job([{"id": "t", "inputs": ["in"], "outputs": ["out"], **action}])
    job("out")
    assert 'its input "in" is missing' in mt.run("--slots=1", ranks=3, code=1).text
    assert not mt.exists("out")
    mt.write("in", "1")
    mt.run("--slots=1", ranks=3)
    assert "0 of 1 task would run" in mt.cli("jobs.json", "--dry-run").stdout
    mt.write("in", "2")
    assert 'the input "in" has changed' in mt.cli("jobs.json", "--dry-run").stdout


def test_a_task_that_does_not_make_its_output_fails(mt):
    mt.write("old", "from last year")
    mt.job([{"id": "lazy", "command": "true", "outputs": ["new"]},
            {"id": "misses", "command": "true", "outputs": ["old"]},
            {"id": "next", "command": "true", "after": "lazy"}])
    text = mt.run(code=1).text
    assert 'it did not make its output "new"' in text
    assert 'it did not make its output "old": that file is from before' in text
    assert mt.report().states == {"lazy": "failed", "misses": "failed", "next": "skipped"}


def test_an_output_may_show_late(mt):
    mt.job([{"id": "t", "command": ["touch", "ended"], "outputs": ["out"]}])
    run = mt.start()
    run.wait_until(lambda: mt.exists("ended") and not mt.processes("t"))
    mt.write("out")
    run.wait()


def test_nfs_does_not_hide_an_output_or_an_input(mt):
    mt.use_nfs()
    mt.job([{"id": "make", "command": "mkdir -p d; echo 1 > d/f", "outputs": ["d/f"]},
            {"id": "use", "command": "cat d/f", "inputs": ["d/f"], "after": "make"}])
    mt.run(ranks=3)
    shutil.rmtree(mt.dir / "d")
    mt.run(ranks=3)
    assert mt.output("use") == "1\n"


def test_a_missing_input_costs_no_result(mt):
    copy_job(mt)
    (mt.dir / "a.in").rename(mt.dir / "away")
    assert ran_by(mt, code=1) == []
    assert mt.read("a.out") == "a"
    (mt.dir / "away").rename(mt.dir / "a.in")
    assert ran_by(mt) == []


def test_files_that_the_run_uses_up_or_tidies_away_are_not_missed(mt):
    for name in ("big", "raw", "notes"):
        mt.write(name, name)
    mt.write("tidy.sh", "rm raw notes")
    mt.job([{"id": "pack", "command": LOG + "gzip big", "inputs": "big", "outputs": "big.gz"},
            {"id": "read", "command": LOG + "cat notes -", "stdin": "raw"},
            {"id": "tidy", "command": LOG + "sh tidy.sh", "after": "read"}])
    mt.run()
    assert ran_by(mt) == []
    assert ran_by(mt) == []
    mt.write("raw", "other")
    mt.write("notes", "notes")
    assert ran_by(mt) == ["read", "tidy"]


def test_a_file_may_be_both_input_and_output(mt):
    mt.write("f", "a")
    mt.job([{"id": "t", "command": LOG + "echo b >> f", "inputs": "f", "outputs": "f"},
            {"id": "all", "array": "1-3", "command": LOG + "echo {item} >> db",
             "inputs": "db", "outputs": "db"}])
    mt.write("db")
    mt.run()
    redate(mt, "f", 100)
    assert ran_by(mt) == []
    mt.write("f", "corrected ")
    assert ran_by(mt) == ["t"]
    assert ran_by(mt) == []
    assert mt.read("f") == "corrected b\n"
    mt.write("f", "by hand")
    assert ran_by(mt, "--keep-done") == []
    assert ran_by(mt) == []


@pytest.mark.parametrize("items", [{"items": ["a", "b"]}, {"items_from": "list"}])
def test_a_folder_as_an_input_waits_for_the_files_below_it(mt, items):
    for name in "ab":
        mt.write(name, name)
    mt.job([{"id": "all", "command": LOG + "cat qc/*/text", "inputs": "qc"},
            {"id": "each", "items": ["b", "a"], "command": LOG, "inputs": "qc/{item}"},
            {"id": "qc", **items, "command": LOG + "mkdir -p qc/{item}; cp {item} qc/{item}/text",
             "inputs": "{item}", "outputs": "qc/{item}/text"},
            {"id": "list", "command": "printf 'a\\nb\\n' > list", "outputs": "list"}])
    mt.run()
    assert ran_by(mt) == []
    mt.write("b", "B")
    assert ran_by(mt) == ["all", "each.1", "qc.2"]
    assert mt.output("all") == "aB"


def test_a_task_may_write_into_the_folder_that_it_reads(mt):
    for name in "ab":
        mt.write(f"{name}/reads", name)
    mt.job([{"id": "t", "items": ["a", "b"], "command": LOG + "date +%N > {item}/result",
             "inputs": "{item}", "outputs": "{item}/result"}])
    mt.run()
    assert ran_by(mt) == []
    mt.write("b/reads", "B")
    assert ran_by(mt) == ["t.2"]
    mt.job([{"id": "t", "array": "1-2", "command": "true", "inputs": "a", "outputs": "a/{item}"}])
    assert "would never be up to date" in mt.run(ranks=None, code=2).text


def test_a_pattern_is_no_input(mt):
    mt.write("a.fq")
    mt.job([{"id": "t", "command": "cat *.fq", "inputs": "*.fq"}])
    assert "patterns and variables are not expanded" in mt.run(ranks=None, code=1).text


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_result_from_a_checkpoint_rests_on_the_input_that_it_began_with(mt, is_edited):
    mt.write("in", "1")
    mt.job([{"id": "t", "preempt": "checkpoint", "inputs": "in", "outputs": "out",
             "command": "test -e saved || cp in saved; touch began; " + await_files("go")
                        + "; mv saved out"}])
    run = mt.start(ranks=None)
    run.wait_until(lambda: mt.exists("began"))
    run.signal(signal.SIGTERM)
    run.wait(75)
    mt.write("go")
    if is_edited:
        mt.write("in", "2")
        assert 'the input "in" has changed' in mt.run(ranks=None, code=1).text
    mt.run(ranks=None)
    assert mt.read("out") == mt.read("in")


def test_an_edit_that_is_undone_before_anything_ran_costs_nothing(mt):
    copy_job(mt)
    mt.write("a.in", "A")
    assert ran_by(mt, "--set", "cpus=9999", code=75) == []
    mt.write("a.in", "a")
    assert ran_by(mt) == []


def test_a_task_that_is_put_back_runs_if_another_has_overwritten_its_output(mt):
    for name in ("first", "second", "first"):
        mt.job([{"id": name, "command": "echo {id} > out", "outputs": "out"}])
        mt.run()
        assert mt.read("out") == name + "\n"


def stale_job(mt):
    mt.write("sim.sh", "#!/bin/sh\necho $1 one\n", 0o755)
    mt.job([{"id": "sim", "array": "1-3", "command": LOG + "./sim.sh {item} > {item}.out"},
            {"id": "plot", "after": "sim", "command": LOG + "cat ?.out"},
            {"id": "other", "command": LOG + "test -e ready"}])
    mt.run(code=1)
    mt.write("sim.sh", "#!/bin/sh\necho $1 two\n")
    mt.write("ready")


def test_case_63_an_edited_script_makes_results_stale_until_they_are_rerun(mt):
    stale_job(mt)
    assert 'is stale: "sim.sh" has changed' in mt.cli("explain", "jobs.run", "sim").stdout
    assert ran_by(mt, code=1) == ["other"]
    text = mt.run(code=1).text
    assert '3 tasks stale, since "sim.sh" has changed: sim.1, sim.2, sim.3' in text
    assert "--rerun-changed" in text and "nothing left to do" not in text
    report = mt.report()
    assert report.summary["stale"] == 3
    assert [task["id"] for task in report.tasks if task["stale"]] == ["sim.1", "sim.2", "sim.3"]
    assert "sim.sh" in mt.cli("status", "jobs.run", code=1).stdout
    assert 'is stale: "sim.sh" has changed' in mt.cli("explain", "jobs.run", "sim.2").stdout
    assert ran_by(mt, "--rerun-changed") == ["plot", "sim.1", "sim.2", "sim.3"]
    assert mt.output("plot") == "1 two\n2 two\n3 two\n"
    assert ran_by(mt) == []
    mt.cli("status", "jobs.run")


def test_keep_done_accepts_files_as_they_are_now(mt):
    stale_job(mt)
    assert ran_by(mt, "--keep-done") == ["other"]
    assert ran_by(mt) == []
    mt.write("sim.sh", "#!/bin/sh\necho $1 three\n")
    assert ran_by(mt, code=1) == []
    assert "contradict" in mt.run("--keep-done", "--rerun-changed", code=2).text


def test_keep_done_covers_inputs_and_outputs(mt):
    copy_job(mt)
    mt.write("a.in", "A")
    (mt.dir / "b.out").unlink()
    assert ran_by(mt, "--keep-done") == []
    assert ran_by(mt) == []
    mt.write("a.in", "AA")
    assert ran_by(mt) == ["copy.1", "join"]


@pytest.mark.parametrize("task", [
    {"command": ["cat", "sub/my data"]},
    {"command": "wc -c <'sub/my data'"},
    {"command": "cd sub && cat my\\ data"},
    {"command": "cat my\\ {item}", "items": ["data"], "cwd": "sub"},
    {"command": 'echo "$(cat "$D/my data")"', "env": {"D": "sub"}},
    {"command": ["dd", "if=sub/my data"]},
    {"command": ["sh", "-c", "cat './sub/my data'"]},
])
def test_a_data_file_is_found_however_the_command_names_it(mt, task):
    mt.write("sub/my data", "1")
    mt.job([task])
    mt.run(ranks=None)
    mt.write("sub/my data", "2")
    assert '"sub/my data" has changed' in mt.cli("jobs.json", "--dry-run").stdout


def test_files_that_tasks_write_make_nothing_stale(mt):
    mt.write("shared", "0\n")
    mt.job([{"id": "read", "command": "cat shared"},
            {"id": "write", "command": "echo 1 | tee -a shared made", "after": "read"},
            {"id": "print", "command": "echo 1", "stdout": "printed"},
            {"id": "use", "command": "cat made printed", "after": ["write", "print"]}])
    mt.run()
    for name in ("shared", "made", "printed"):
        mt.write(name, "edited")
    assert "nothing left to do" in mt.run().text


def test_edits_during_a_run_keep_it_from_exiting_0(mt):
    mt.write("wait.sh", await_files("go") + "\n")
    mt.write("in", "1")
    mt.job([{"id": "early", "command": LOG + "cat in", "inputs": "in"},
            {"id": "long", "command": LOG + "sh wait.sh", "after": "early"}])
    run = mt.start()
    run.wait_until(lambda: "long" in mt.lines("ran.log"))
    mt.write("in", "2")
    with (mt.dir / "wait.sh").open("a") as script:
        script.write("# edited\n")
    mt.write("go")
    text = run.wait(1).text
    assert 'the input "in" has changed: early' in text and '"wait.sh" has changed: long' in text
    mt.cli("status", "jobs.run", code=1)
    assert ran_by(mt) == ["early", "long"]


def test_an_input_that_a_later_task_changes_keeps_the_run_from_exiting_0(mt):
    mt.write("in", "1")
    mt.job([{"id": "read", "command": "cat in", "inputs": "in"},
            {"id": "write", "command": "echo 2 >> in", "after": "read"}])
    assert 'the input "in" has changed: read' in mt.run(code=1).text


@pytest.mark.parametrize("command", ["cat /dev/null | sh wait.sh", "uname && bash -e wait.sh"])
def test_a_script_is_not_taken_for_the_work_of_the_program_before_it(mt, command):
    mt.write("wait.sh", "touch began; " + await_files("go") + "\n")
    mt.job([{"id": "t", "command": command}])
    run = mt.start(ranks=None)
    run.wait_until(lambda: mt.exists("began"))
    with (mt.dir / "wait.sh").open("a") as script:
        script.write("# edited\n")
    mt.write("go")
    assert '"wait.sh" has changed: t' in run.wait(1).text


def test_a_task_may_build_its_own_program(mt):
    mt.write("new/sim", "#!/bin/sh\necho new\n", 0o755)
    mt.write("sim", "#!/bin/sh\necho older\n", 0o755)
    mt.job([{"id": "t", "command": LOG + "cp new/* . && ./sim"}])
    assert ran_by(mt) == ["t"]
    assert ran_by(mt) == []


def sheet_job(mt, sheet):
    mt.write("samples.csv", sheet)
    mt.job([{"id": "fit", "items_from": "samples.csv", "command": LOG + "echo {item.name}",
             "stdout": "fits.txt"},
            {"id": "sum", "after": "fit", "command": LOG + "sort fits.txt"}])


def test_case_64_a_removed_row_leaves_the_summary_and_may_come_back(mt):
    sheet_job(mt, "name\na\noutlier\nb\n")
    mt.run()
    sheet_job(mt, "name\na\nb\n")
    assert ran_by(mt) == ["sum"]
    assert mt.output("sum") == "a\nb\n"
    sheet_job(mt, "name\na\noutlier\nb\n")
    assert ran_by(mt) == ["sum"]
    assert mt.output("sum") == "a\nb\noutlier\n"


def test_a_value_in_a_column_that_is_not_named_makes_its_row_stale(mt):
    sheet_job(mt, "name,depth\na,10\nb,20\n")
    mt.run()
    sheet_job(mt, "note,depth,name\nx,10,a\ny,21,b\nz,30,c\n")
    assert ran_by(mt, code=1) == ["fit.3", "sum"]
    assert 'the column "depth" has changed: fit.2' in mt.run(code=1).text
    sheet_job(mt, "name,depth\na,10\nb,20\nc,30\n")
    assert ran_by(mt) == []
    sheet_job(mt, "name,depth\na,11\nb,20\nc,30\n")
    assert ran_by(mt, "--rerun-changed") == ["fit.1", "sum"]
    sheet_job(mt, "name,depth\na,12\nb,20\nc,30\n")
    assert ran_by(mt, "--keep-done") == []
    assert ran_by(mt) == []


def test_what_follows_a_failure_runs_again_when_that_task_does(mt):
    mt.job([{"id": "a", "command": LOG + "test -e fixed"},
            {"id": "b", "command": LOG, "after": "a"},
            {"id": "tally", "command": LOG, "after_any": "b"},
            {"id": "apart", "command": LOG}])
    assert ran_by(mt, code=1) == ["a", "apart", "tally"]
    mt.write("fixed")
    assert ran_by(mt) == ["a", "b", "tally"]
    assert ran_by(mt) == []


def test_a_task_that_keeps_failing_does_not_undo_the_work_after_it_for_ever(mt):
    mt.job([{"id": "bad", "command": LOG + "false"},
            {"id": "one", "command": LOG, "after_any": "bad"},
            {"id": "two", "command": LOG, "after": "one", "resources": {"licence": 1}}])
    assert ran_by(mt, code=75) == ["bad", "one"]
    assert ran_by(mt, code=75) == ["bad", "one"]
    assert ran_by(mt, code=75) == []
    assert ran_by(mt, "--resource", "licence=1", code=1) == ["two"]
    assert ran_by(mt, "--resource", "licence=1", code=1) == ["bad", "one", "two"]


def files_of(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def test_dry_run_says_what_would_run_and_writes_nothing(mt):
    mt.job([{"id": "many", "array": "1-1000", "command": "true"}])
    assert mt.cli("jobs.json", "--dry-run").stdout.splitlines() == [
        "many.1 would run: it has not run yet", "  and so do the next 999, up to many.1000",
        "mtsched: 1000 of 1000 tasks would run"]
    assert not mt.exists("jobs.run")
    copy_job(mt)
    mt.write("b.in", "B")
    before = files_of(mt.dir)
    expected = ['copy.2 (b) would run: the input "b.in" has changed',
                "join would run: something that it depends on runs again",
                "mtsched: 2 of 3 tasks would run"]
    assert mt.run("--dry-run", ranks=3).stdout.splitlines() == expected
    assert mt.launch("--dry-run").wait().stdout.splitlines() == expected
    assert "3 of 3" in mt.cli("jobs.json", "--dry-run", "--fresh").stdout
    assert "0 of 3" in mt.cli("jobs.json", "--dry-run", "--keep-done").stdout
    assert files_of(mt.dir) == before


def test_dry_run_works_beside_a_live_run(mt):
    mt.job([{"id": "t", "command": "touch began; " + await_files("never")}])
    run = mt.start(ranks=None)
    run.wait_until(lambda: mt.exists("began"))
    assert "1 of 1 task would run" in mt.cli("jobs.json", "--dry-run").stdout
    run.signal(signal.SIGTERM)
    run.wait(75)


def test_a_change_in_place_is_never_applied_to_its_own_result(mt):
    def mark_with(letter):
        each = {"items": ["a", "b"], "outputs": ["{item}.out"]}
        mt.job([{"id": "make", "command": LOG + "echo 1 > {item}.out", **each},
                {"id": "side", "command": LOG + "touch side", "outputs": ["side"]},
                {"id": "mark", "command": LOG + f"sed -i s/^/{letter}/ {{item}}.out", **each,
                 "inputs": ["{item}.out", "{item}.rule", "side"]}])

    for item in "ab":
        mt.write(f"{item}.rule")
    mark_with("x")
    assert len(ran_by(mt)) == 5 and ran_by(mt) == []
    mark_with("y")
    assert ran_by(mt) == ["make.1", "make.2", "mark.1", "mark.2"]
    mt.write("b.rule", "new")
    assert ran_by(mt) == ["make.2", "mark.2"]
    assert ran_by(mt, "--rerun=mark.1") == ["make.1", "mark.1"]
    assert mt.lines("a.out") == mt.lines("b.out") == ["y1"] and ran_by(mt) == []
    (mt.dir / "a.rule").rename(mt.dir / "away")
    assert ran_by(mt, code=1) == []
    (mt.dir / "away").rename(mt.dir / "a.rule")
    assert ran_by(mt) == []
    mt.write("a.out", "by hand\n")
    assert ran_by(mt) == ["mark.1"] and mt.lines("a.out") == ["yby hand"]
