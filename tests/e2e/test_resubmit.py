"""A task that runs again replaces what it submitted."""
import fcntl
import json
import shutil

import pytest

from harness import MTSCHED, await_files

SUBMIT = f'"{MTSCHED}" submit "$MTSCHED_RUN"'
NOTE = "echo {id} >> ran"


def offer(mt, tasks, file="more.json"):
    mt.write(file, json.dumps(tasks))


def ran(mt):
    """What has run since the last call."""
    lines = sorted(mt.lines("ran"))
    mt.write("ran")
    return lines


def pick(mt, rest="true", **keys):
    mt.job([{"id": "pick", "command": f"{SUBMIT} more.json && {rest}", **keys}])


def test_a_new_definition_replaces_the_old(mt):
    """Field case 67."""
    pick(mt)
    for answer in "first", "second":
        offer(mt, [{"id": "round2", "command": f"echo {answer} > result; echo {answer}"}])
        mt.run("--rerun=pick")
        assert mt.lines("result") == [answer] and mt.output("round2") == answer + "\n"
        assert mt.report().states == {"pick": "succeeded", "round2": "succeeded"}
    assert "nothing left to do: 2 of 2" in mt.run().stderr


def test_only_what_differs_runs_again(mt):
    def tasks(items, anonymous, memory):
        return [{"id": "each", "items": items, "command": "echo {item} >> ran; echo {item}"},
                {"id": "next", "items": items, "command": "echo next-{item} >> ran",
                 "after_each": "each"},
                {"id": "all", "after": "next", "command": NOTE},
                {"id": "same", "command": NOTE, "memory": memory},
                *(f"echo {word} >> ran" for word in anonymous)]
    pick(mt)
    offer(mt, [*tasks(["a", "b", "c"], ["x", "y", "y"], "50M"), {"id": "old", "command": NOTE}])
    mt.run(ranks=None)
    assert len(ran(mt)) == 12
    offer(mt, tasks(["d", "c", "a"], ["y", "z"], "60M"))
    assert "3 tasks left the run" in mt.run("--rerun=pick", ranks=None).stderr
    assert ran(mt) == ["all", "d", "next-d", "z"]
    for _ in range(2):
        states = mt.report().states
        assert set(states.values()) == {"succeeded"} and len(states) == 11
        assert [mt.output(f"each.{number}") for number in (1, 3, 4)] == ["a\n", "c\n", "d\n"]
        mt.run("--rerun=pick", ranks=None)
        assert ran(mt) == []


def test_an_unchanged_task_runs_again_if_its_submitter_has_changed_its_input(mt):
    offer(mt, [{"id": "each", "items": ["a", "b"], "inputs": ["{item}"],
                "command": "cat {item} >> ran"}, {"id": "all", "after": "each", "command": NOTE}])
    mt.job([{"id": "pick", "inputs": ["data"],
             "command": f"cp data a; echo same > b; {SUBMIT} more.json"}])
    for data, expected in ("1", ["1", "all", "same"]), ("2", ["2", "all"]), ("2", []):
        mt.write("data", data + "\n")
        mt.run(ranks=None)
        assert ran(mt) == expected


def test_a_row_with_another_value_is_not_unchanged(mt):
    pick(mt)
    offer(mt, [{"id": "each", "items_from": "rows.csv", "command": "echo {item.name} >> ran"}])
    for rows, expected in (("name,x\na,1\nb,1", ["a", "b"]), ("name,x,y\na,1,1\nb,2,1", ["b"])):
        mt.write("rows.csv", rows)
        mt.run("--rerun=pick", ranks=None)
        assert ran(mt) == expected
    assert "nothing left to do" in mt.run(ranks=None).stderr


def test_a_retry_ends_the_old_task_before_the_new_one_starts(mt):
    offer(mt, [{"id": "work", "command": "trap 'sleep 0.2; echo ended >> log; exit 1' TERM; "
                "touch began; sleep 999 & wait"}, {"id": "gone", "command": "exit 1"}], "1.json")
    offer(mt, [{"id": "work", "command": "echo new >> log"}], "2.json")
    mt.job([{"id": "pick", "retries": 1, "command":
             f"{SUBMIT} {{attempt}}.json && {await_files('began')}; [ {{attempt}} = 2 ]"}])
    done = mt.run("--slots=4")
    assert mt.lines("log") == ["ended", "new"] and "gone" not in done.stdout
    assert mt.report().states == {"pick": "succeeded", "work": "succeeded"}


def test_an_id_is_refused_twice_in_one_attempt_and_from_another_task(mt):
    offer(mt, [{"id": "x", "command": "true"}])
    mt.job([{"id": "one", "command": f"{SUBMIT} more.json && ! {SUBMIT} more.json"},
            {"id": "two", "after": "one", "command": f"! {SUBMIT} more.json"}])
    mt.run(ranks=None)
    assert all("duplicate id" in mt.output(task, "--stderr") for task in ("one", "two"))


def test_what_a_submitted_task_submitted_leaves_with_it(mt):
    pick(mt)
    offer(mt, [{"id": "mid", "items": ["a", "b"], "command": f"{SUBMIT} {{item}}.json"}])
    for name in "ab":
        offer(mt, [{"id": name, "command": NOTE}], f"{name}.json")
    mt.run(ranks=None)
    assert ran(mt) == ["a", "b"]
    offer(mt, [{"id": "mid", "items": ["b"], "command": f"{SUBMIT} {{item}}.json"}])
    mt.run("--rerun=pick", ranks=None)
    assert set(mt.report().states) == {"pick", "mid.2", "b"}
    offer(mt, [])
    mt.run("--rerun=pick", ranks=None)
    assert "1 of 1" in mt.run(ranks=None).stderr and ran(mt) == []


def test_an_interrupted_submitter_costs_no_finished_task(mt):
    pick(mt, "[ ! -e stall ] || { touch stalled; sleep 999; }")
    offer(mt, [{"id": "each", "items": ["a", "b"], "command": "echo {item} >> ran"},
               {"id": "late", "command": NOTE}])
    mt.run(ranks=None)
    ran(mt)
    mt.write("stall")
    offer(mt, [{"id": "each", "items": ["b", "c"], "command": "echo {item} >> ran"}])
    run = mt.start("--rerun=pick", "--slots=2", ranks=None)
    run.wait_until(lambda: mt.exists("stalled") and mt.report().states["each.3"] == "succeeded")
    mt.kill()
    run.wait(None)
    (mt.dir / "stall").unlink()
    offer(mt, [{"id": "each", "items": ["b", "c"], "command": "echo {item} >> ran"},
               {"id": "late", "command": NOTE}])
    mt.run(ranks=None)
    assert ran(mt) == ["c"]


def test_unfinished_tasks_wait_for_their_submitter_and_fall_with_it(mt):
    pick(mt)
    offer(mt, [{"id": "sub", "command": NOTE + "; exit 1"}])
    mt.run(code=1, ranks=None)
    ran(mt)
    mt.job([{"id": "pick", "command": await_files("go") + "; exit 1"}])
    run = mt.start("--slots=2", ranks=None)
    run.wait_until(lambda: "no deadline" in run.stdout)
    assert "pick submitted it and runs again" in mt.cli("explain", "jobs.run", "sub").stdout
    mt.write("go")
    run.wait(1)
    assert mt.report().states == {"pick": "failed", "sub": "skipped"} and ran(mt) == []


def test_a_task_that_is_continued_keeps_what_it_submitted(mt):
    offer(mt, [{"id": "sub", "command": NOTE}])
    mt.job([{"id": "long", "preempt": "checkpoint", "command":
             f"[ -e saved ] || {{ {SUBMIT} more.json; touch saved; sleep 999; }}"}])
    run = mt.start("--slots=1", ranks=None)
    run.wait_until(lambda: mt.exists("saved"))
    mt.kill()
    run.wait(None)
    mt.run(ranks=None)
    assert ran(mt) == ["sub"]
    mt.run("--rerun=long", ranks=None)
    assert list(mt.report().states) == ["long"]


def test_tasks_leave_with_their_submitters_row_and_come_back_with_it(mt):
    def run_with(items):
        mt.job([{"id": "pick", "items": items, "command": f"{SUBMIT} {{item}}.json"}])
        mt.run(ranks=None)
        return {task for task in mt.report().states if "pick" not in task}
    for name in "ab":
        offer(mt, [{"id": name, "command": NOTE}], f"{name}.json")
    assert run_with(["a", "b"]) == {"a", "b"}
    assert run_with(["a"]) == run_with(["a"]) == {"a"}
    assert run_with(["a", "b"]) == {"a", "b"}
    assert ran(mt) == ["a", "b"]


def test_a_submitter_mends_what_no_longer_fits_the_job_file(mt):
    for items in ["a", "b"], ["b"]:
        mt.job([{"id": "base", "items": items, "command": "true"},
                {"id": "pick", "after": "base", "command": f"{SUBMIT} more.json"}])
        offer(mt, [{"id": "sub", "items": items, "command": "true",
                    "after_each": {"id": "base", "on": "item"}}])
        mt.run(ranks=None)
    assert set(mt.report().states) == {"base.2", "pick", "sub.2"}


def test_a_task_that_loses_its_dependency_fails(mt):
    offer(mt, [{"id": "x", "command": "true"}])
    offer(mt, [{"id": "y", "after": "x", "command": "true"}], "other.json")
    mt.job([{"id": "pick", "command": f"{SUBMIT} more.json; touch there"},
            {"id": "other", "command": f"{await_files('there')}; {SUBMIT} other.json"}])
    mt.run("--slots=2", ranks=None)
    offer(mt, [])
    for options in ["--rerun=pick"], []:
        assert 'y failed: after: unknown task "x"' in mt.run(*options, code=1, ranks=None).stdout


def test_files_hold_only_the_output_of_what_stays(mt):
    pick(mt)
    for items, word in (["a"], "old"), (["a", "b", "c"], "new"), (["c", "a", "d"], "newer"):
        offer(mt, [{"id": "each", "items": items, "command": "echo {item}", "stdout": "all"},
                   {"id": "own", "command": f"echo {word}", "stdout": "own"},
                   {"id": word, "command": f"echo {word}", "stdout": "all"}])
        mt.run("--rerun=pick")
        assert sorted(mt.lines("all")) == sorted([*items, word]) and mt.lines("own") == [word]


def share(mt, items, *others):
    offer(mt, [{"id": "each", "items": list(items), "command": "echo {item}", "stdout": "all"},
               *others])


@pytest.mark.parametrize("reader", ["dependent", "submitter"])
def test_nobody_reads_a_shared_file_before_a_removed_item_is_cut_out(mt, reader):
    copy = "sort all > copy"
    others = [{"id": "total", "after": "each", "command": copy}] if reader == "dependent" else []
    pick(mt, "true" if others else f'"{MTSCHED}" wait "$MTSCHED_RUN" each; {copy}')
    share(mt, "abc", *others)
    mt.run(ranks=None)
    share(mt, "bc", *others)
    mt.write("copy", "old\n")
    with open(mt.dir / "all", "a") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        run = mt.start("--rerun=pick", ranks=None)
        run.wait_until(lambda: "each.1" not in mt.report().states)
        # A task that does not wait for the file shows that the others have had their turn.
        mt.cli("exec", "jobs.run", "--", "true")
        assert mt.lines("copy") == ["old"]
    run.wait()
    assert mt.lines("copy") == ["b", "c"]


def test_a_run_stops_if_a_removed_item_cannot_be_cut_out(mt):
    total = {"id": "total", "after": "each", "command": "cat all > copy"}
    mt.job([{"id": "pick", "command": f"sh meddle; {SUBMIT} more.json"}])
    mt.write("meddle")
    share(mt, "abc", total)
    mt.run(ranks=None)
    (mt.dir / "copy").unlink()
    mt.write("meddle", "mv all kept; mkdir all")
    share(mt, "bc", total)
    assert "cannot take old output out of all" in mt.run("--rerun=pick", ranks=None, code=75).text
    assert not mt.exists("copy")
    (mt.dir / "all").rmdir()
    (mt.dir / "kept").rename(mt.dir / "all")
    mt.write("meddle")
    mt.run("--rerun-changed", ranks=None)
    assert sorted(mt.lines("copy")) == ["b", "c"]


WAIT = f'"{MTSCHED}" wait "$MTSCHED_RUN"'
PART = {"id": "part", "command": f"{NOTE}; cp a b", "inputs": ["a"], "outputs": ["b"]}


@pytest.mark.parametrize("depth", [1, 2])
def test_a_task_runs_again_with_those_that_it_waited_for(mt, depth):
    offer(mt, [{"id": "inner", "command": f"{SUBMIT} more.json && {WAIT}"}], "outer.json")
    offer(mt, [PART, {"id": "other", "command": NOTE}])
    file = "more.json" if depth == 1 else "outer.json"
    mt.job([{"id": "gather", "command": f"{NOTE}; {SUBMIT} {file} && {WAIT} && cp b c"},
            {"id": "last", "after": "gather", "command": f"{NOTE}; cp c d"}])
    mt.write("a", "1\n")
    mt.run(ranks=None)
    assert ran(mt) == ["gather", "last", "other", "part"]
    assert "nothing left to do" in mt.run(ranks=None).text
    mt.write("a", "22\n")
    assert "it waited for a task that runs again" in mt.run("--dry-run", ranks=None).text
    mt.run(ranks=None)
    assert ran(mt) == ["gather", "last", "part"] and mt.lines("d") == ["22"]
    mt.run("--rerun=other", ranks=None)
    assert ran(mt) == ["gather", "last", "other"]
    assert "nothing left to do" in mt.run(ranks=None).text


def test_a_task_that_went_on_after_a_failure_runs_again_when_that_is_mended(mt):
    pick(mt, f"{{ {WAIT}; cp b c || echo none > c; }}")
    offer(mt, [PART])
    mt.run(ranks=None, code=1)
    assert mt.lines("c") == ["none"]
    mt.write("a", "1\n")
    mt.run(ranks=None)
    assert mt.lines("c") == ["1"]


def test_a_task_that_only_submitted_does_not_run_again_with_its_tasks(mt):
    pick(mt, NOTE)
    offer(mt, [PART])
    for content, expected in ("1", ["part", "pick"]), ("22", ["part"]):
        mt.write("a", content)
        mt.run(ranks=None)
        assert ran(mt) == expected


def test_a_submitted_task_follows_a_file_that_the_run_makes_again(mt):
    mt.job([{"id": "make", "command": "cp a b", "inputs": ["a"], "outputs": ["b"]},
            {"id": "pick", "after": "make", "command": f"{SUBMIT} more.json"}])
    offer(mt, [{"id": "use", "command": "cat b > c"}])
    for content in "1", "22":
        mt.write("a", content)
        mt.run(ranks=None)
        assert mt.lines("c") == [content]


def offer_sharers(mt, items):
    offer(mt, [{"id": item, "command": f"echo {item}", "stdout": "all"} for item in items])


def test_a_wait_for_all_leaves_only_their_output_in_a_shared_file(mt):
    pick(mt, f"{WAIT} && sort all > copy")
    for items in "abc", "ab":
        offer_sharers(mt, items)
        mt.run("--rerun=pick", ranks=None)
        assert mt.lines("copy") == list(items)


def test_a_submitters_dependents_start_after_what_it_dropped_is_cut_out(mt):
    mt.job([{"id": "pick", "command": f"{SUBMIT} more.json && {WAIT} a b"},
            {"id": "last", "after": "pick", "command": "sort all > copy"}])
    offer_sharers(mt, "abc")
    mt.run(ranks=None)
    offer_sharers(mt, "ab")
    with open(mt.dir / "all", "a") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        run = mt.start("--rerun=pick", ranks=None)
        run.wait_until(lambda: "did not submit it again" in run.text)
        run.wait_until(lambda: mt.report().states["pick"] == "succeeded")
        assert mt.report().states["last"] == "waiting"
    run.wait()
    assert mt.lines("copy") == ["a", "b"]


def test_a_task_can_wait_for_one_that_has_the_same_log(mt):
    pick(mt, WAIT, stdout="log")
    offer(mt, [{"id": "part", "command": "echo part", "stdout": "log"}])
    mt.run(ranks=None)
    assert mt.lines("log").count("part") == 1


def test_a_submitted_program_follows_a_copy_of_its_project(mt):
    (mt.dir / "old/data").mkdir(parents=True)
    mt.write("old/data/a", "1")
    mt.write("old/data/pick.sh", f"{SUBMIT} --inputs a --outputs b -- cp a b")
    mt.write("old/jobs.json", json.dumps([{"id": "pick", "cwd": "data", "command": "sh pick.sh"}]))
    start = ["sh", "-c", 'cd "$1" && exec "$0" jobs.json --run-dir jobs.run', MTSCHED]
    mt.spawn([*start, "old"]).wait()
    shutil.copytree(mt.dir / "old", mt.dir / "new")
    mt.write("new/data/a", "22")
    mt.spawn([*start, "new"]).wait()
    assert mt.lines("old/data/b") == ["1"] and mt.lines("new/data/b") == ["22"]


def test_a_driver_that_is_continued_keeps_the_results_of_all_its_rounds(mt):
    for number in "12":
        offer(mt, [{"id": f"train{number}", "command": f"echo {number} > model",
                    "outputs": ["model"]},
                   {"id": f"score{number}", "after": f"train{number}",
                    "command": f"{NOTE}; cat model", "stdout": "scores"}], f"{number}.json")
    mt.job([{"id": "drive", "command": f"{SUBMIT} 1.json; {WAIT}; {SUBMIT} 2.json; {WAIT}; "
                                       "[ {attempt} = 2 ]"}])
    mt.run(ranks=None, code=1)
    assert ran(mt) == ["score1", "score2"]
    mt.run(ranks=None)
    assert ran(mt) == [] and mt.lines("scores") == ["1", "2"]


def test_a_dropped_task_does_not_wait_for_the_other_writer_of_its_file(mt):
    offer(mt, [{"id": "part", "command": "echo part; touch printed", "stdout": "log"}])
    mt.job([{"id": "long", "stdout": "log", "command": "echo long; " + await_files("go")},
            {"id": "pick", "retries": 1, "command":
             f"[ {{attempt}} = 2 ] || {{ {SUBMIT} more.json; {await_files('printed')}; false; }}"},
            {"id": "last", "after": "pick", "command": "touch go"}])
    mt.run("--slots=3", ranks=None)
    assert mt.lines("log") == ["long"]


def test_a_missing_input_costs_no_task_that_waited_its_result(mt):
    pick(mt, f"{WAIT} && {NOTE}")
    offer(mt, [PART, {"id": "next", "after": "part", "command": NOTE}])
    mt.write("a", "1")
    mt.run(ranks=None)
    (mt.dir / "a").rename(mt.dir / "away")
    for _ in range(2):
        mt.run(ranks=None, code=1)
    (mt.dir / "away").rename(mt.dir / "a")
    assert "nothing left to do" in mt.run(ranks=None).text
    assert ran(mt) == ["next", "part", "pick"]


def drive(mt, script, **keys):
    """Returns a task whose command does not name the files that it submits."""
    (mt.dir / "sub").mkdir(exist_ok=True)
    mt.write("drive.sh", f"cd sub && {script}")
    offer(mt, [{"id": "each", "items_from": "list", "command": "echo {item} >> ran"}],
          "sub/more.json")
    return {"id": "drive", "command": "sh drive.sh", **keys}


@pytest.mark.parametrize("file, old, new", [("sub/list", "a", "c"),
                                            ("sub/more.json", "echo", "echo c")])
def test_an_edit_of_what_a_task_submitted_makes_it_stale(mt, file, old, new):
    mt.job([drive(mt, f"{SUBMIT} more.json")])
    mt.write("sub/list", "a\n")
    mt.run(ranks=None)
    assert ran(mt) == ["a"] and "nothing left to do" in mt.run(ranks=None).text
    mt.write(file, (mt.dir / file).read_text().replace(old, new))
    assert file in mt.run(ranks=None, code=1).text and ran(mt) == []
    mt.run("--rerun-changed", ranks=None)
    assert ran(mt) == ["c" if file == "sub/list" else "c a"]
    assert "nothing left to do" in mt.run(ranks=None).text


def test_a_submitted_list_is_still_watched_after_keep_done(mt):
    mt.job([drive(mt, f"{SUBMIT} more.json")])
    for items, options, code in [("a", [], 0), ("bb", ["--keep-done"], 0), ("bb", [], 0),
                                 ("ccc", [], 1)]:
        mt.write("sub/list", items)
        mt.run(*options, ranks=None, code=code)
    assert ran(mt) == ["a"]


def test_a_list_that_its_submitters_write_in_turn_makes_nothing_stale(mt):
    script = "sed s/each/each$MTSCHED_ITEM/ more.json > own.json && " \
             f"echo $MTSCHED_ITEM > list && {SUBMIT} own.json"
    mt.job([drive(mt, script, array="1-3", max_parallel=1)])
    mt.run(ranks=None)
    assert ran(mt) == ["1", "2", "3"] and "nothing left to do" in mt.run(ranks=None).text


def test_a_plan_that_other_tasks_write_in_rounds_makes_nothing_stale(mt):
    mt.write("plan.sh", """echo '[{"id": "'$1'", "command": "true"}]' > next.json""")
    mt.write("go.sh", f"{SUBMIT} next.json")
    commands = ["sh plan.sh a", "sh go.sh", "sh plan.sh b", "sh go.sh", "sh plan.sh c"]
    mt.job([{"id": f"s{n}", "command": command, "after": [f"s{n - 1}"] if n else []}
            for n, command in enumerate(commands)])
    mt.run(ranks=None)
    assert "nothing left to do" in mt.run(ranks=None).text


def test_a_task_that_is_continued_waits_for_what_it_submitted_before(mt):
    offer(mt, [{"id": "sub", "command": "touch made"}])
    mt.job([{"id": "long", "preempt": "checkpoint", "priority": 1, "command":
             f"[ -e saved ] || {{ {SUBMIT} more.json; touch saved; sleep 999; }}; "
             f"{WAIT} && test -e made"}])
    run = mt.start("--slots=1", ranks=None)
    run.wait_until(lambda: mt.exists("saved"))
    mt.kill()
    run.wait(None)
    mt.run("--slots=1", ranks=None)
    assert mt.report().states == {"long": "succeeded", "sub": "succeeded"}
