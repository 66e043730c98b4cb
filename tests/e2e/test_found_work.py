"""Tasks that are ordered by their files, and lists of items that a task writes."""
import json

import pytest

from harness import MTSCHED, await_files

SUBMIT = f'"{MTSCHED}" submit "$MTSCHED_RUN"'


def ran(mt):
    """What has run since the last call."""
    lines = sorted(mt.lines("ran"))
    mt.write("ran")
    return lines


def copy(id, source, target, **keys):
    return {"id": id, "command": f"echo {{id}} >> ran; cp {source} {target}",
            "inputs": [source], "outputs": [target], **keys}


def test_an_element_waits_only_for_the_one_that_makes_its_input(mt):
    mt.job([copy("sort", "./{item}.sam", "{item}.bam", items=["c", "b", "a", "given"]),
            {"id": "align", "items": ["a", "b", "c"], "outputs": [f"{mt.dir}/{{item}}.sam"],
             "command": f"case {{item}} in a) {await_files('b.bam')};; c) exit 1;; esac; "
                        "touch {item}.sam"}])
    mt.write("given.sam")
    mt.run("--slots=3", code=1)
    assert ran(mt) == ["sort.2", "sort.3", "sort.4"]
    assert "align.3" in mt.cli("explain", "jobs.run", "sort.1").stdout
    mt.run("--rerun=align.2", code=1)
    assert ran(mt) == ["sort.2"]


def test_single_tasks_folders_and_files_that_are_changed_in_place(mt):
    mt.job([{"id": "last", "inputs": ["b", "log"], "command": "cat b log > result"},
            {"id": "append", "inputs": ["log"], "outputs": ["log"], "command": "echo two >> log"},
            copy("middle", "parts/x/../a", "b") | {"command": "cp parts/a b"},
            {"id": "split", "outputs": ["parts/"],
             "command": "mkdir -p parts/x; echo one > parts/a"}])
    mt.write("log")
    assert "3 dependencies" in mt.cli("check", "jobs.json").stdout
    mt.write("cluster.json", '{"hosts": [{"slots": 4}]}')
    mt.cli("simulate", "jobs.json", "--cluster=cluster.json", "--run-dir=sim")
    assert json.loads(mt.cli("report", "sim", "--json").stdout)["summary"]["makespan_s"] == 3
    mt.run("--slots=4", ranks=None)
    assert mt.lines("result") == ["one", "two"]


@pytest.mark.parametrize("tasks, words", [
    ([copy("p", "a", "b"), copy("q", "b", "a")], 'p (it reads "a") -> q (it reads "b") -> p'),
    ([copy("step", "{item.was}", "{item.now}", items_from="steps.csv")],
     'one element reads "1", which another makes'),
    ([{"items_from": "absent", "command": "true", "outputs": ["x"]}],
     "items_from: absent: No such"),
])
def test_what_cannot_be_ordered_is_refused(mt, tasks, words):
    mt.write("steps.csv", "was,now\n0,1\n1,2\n")
    mt.job(tasks)
    assert words in mt.cli("check", "jobs.json", code=2).stderr


def test_submitted_tasks_are_ordered_both_ways(mt):
    mt.write("more.json", json.dumps([copy("sub", "seed", "grown")]))
    mt.job([{"id": "pick", "command": f"{SUBMIT} more.json; touch sent"},
            {"id": "seed", "outputs": ["seed"], "command": await_files("sent") + "; echo 1 > seed"},
            copy("last", "grown", "result", after="pick")])
    mt.run("--slots=4", ranks=None)
    assert mt.lines("result") == ["1"] and ran(mt) == ["last", "sub"]
    assert "nothing left to do" in mt.run(ranks=None).stderr


def test_a_submitter_cannot_wait_for_what_it_submits(mt):
    mt.write("state")
    mt.write("more.json", json.dumps([{"outputs": ["state"], "command": "true"}]))
    mt.job([{"inputs": ["state"], "command": f"{SUBMIT} more.json"}])
    assert 'makes "state"' in mt.run(code=1, ranks=None).stdout


def scan(text="cp source list"):
    return {"id": "scan", "outputs": ["list"], "command": text}


def each(id, **keys):
    return {"id": id, "items_from": "list", "command": f"echo {id}-{{item}} >> ran", **keys}


def test_a_list_is_read_when_it_has_been_made(mt):
    mt.write("source", "a\nb\n")
    mt.job([each("second", after_each={"id": "first", "on": "item"}), each("first"), scan(),
            {"id": "all", "after": "second", "command": "echo all >> ran"},
            {"id": "any", "after_any": "first.2", "command": "echo any >> ran"}])
    assert 'read from "list" when scan has succeeded' in mt.cli("check", "jobs.json").stderr
    assert "first has 2 tasks" in mt.run().stderr
    assert ran(mt) == ["all", "any", "first-a", "first-b", "second-a", "second-b"]
    assert "nothing left to do: 7 of 7" in mt.run().stderr

    mt.write("source", "c\nb\n")
    mt.run("--rerun=scan")
    assert ran(mt) == ["all", "any", "first-b", "first-c", "second-b", "second-c"]
    assert "nothing left to do: 7 of 7" in mt.run().stderr
    assert {"first.2", "first.3"} < set(mt.report().states)


def test_a_continued_run_keeps_the_elements_results(mt):
    mt.write("source", "a\nb\n")
    mt.job([scan(), {"items_from": "list", "command": "echo {item} >> ran; [ -e {item} ]"}])
    mt.write("a")
    mt.run(code=1, ranks=None)
    assert ran(mt) == ["a", "b"]
    mt.write("b")
    mt.run(ranks=None)
    assert ran(mt) == ["b"]


def test_status_and_explain_before_the_list_is_there(mt):
    mt.job([scan(await_files("go") + "; : > list"), each("work"),
            {"id": "last", "after": "work", "command": "touch last"}])
    run = mt.start()
    run.wait_until(lambda: "no deadline" in run.stdout)
    assert 'read from "list"' in mt.cli("explain", "jobs.run", "work").stdout
    assert "work" in mt.report().states and mt.cli("status", "jobs.run", code=75)
    mt.write("go")
    run.wait()
    assert mt.report().states == {"scan": "succeeded", "last": "succeeded"}


@pytest.mark.parametrize("had_list", [False, True])
def test_a_bad_list_fails_with_its_cause(mt, had_list):
    mt.job([scan(), each("work", command="echo {item.name}"),
            {"id": "last", "after": "work", "command": "true"},
            {"id": "anyway", "after_any": "work", "command": "true"}])
    if had_list:
        mt.write("source", "name\na\nb\n")
        mt.run(ranks=None)
    mt.write("source", "other\na\n")
    for options in ["--rerun=scan"], []:
        assert 'work failed: items_from: list' in mt.run(*options, code=1, ranks=None).stdout
        assert mt.report().states == {"scan": "succeeded", "work": "failed", "last": "skipped",
                                      "anyway": "succeeded"}
    assert '"name"' in mt.cli("explain", "jobs.run", "work").stdout
    assert '"name"' in mt.cli("status", "jobs.run", code=1).stdout
    mt.write("source", "name\nc\n")
    mt.run("--rerun=scan", ranks=None)


def test_a_list_whose_maker_fails_is_not_read(mt):
    mt.job([scan("echo half > list; exit 1"), each("work")])
    for _ in range(2):
        mt.run(code=1, ranks=None)
        assert set(mt.report().states.values()) == {"failed", "skipped"} and ran(mt) == []


def test_found_tasks_make_lists_and_inputs_in_turn(mt):
    mt.write("source", "a\nb\n")
    mt.job([{"id": "sum", "inputs": ["b-y.2"], "command": "cat b-y.2 >> ran"},
            {"id": "fine", "product": {"s": {"from": "b.parts"}, "n": "1-2"},
             "outputs": ["{item.s}.{item.n}"], "command": "echo {id} > {item.s}.{item.n}"},
            each("split", outputs=["{item}.parts"],
                 command="printf '%s-x\\n%s-y\\n' {item} {item} > {item}.parts"), scan()])
    mt.run("--slots=4")
    assert ran(mt) == ["fine.4"]
    assert "nothing left to do: 8 of 8" in mt.run().stderr


def test_a_submitted_task_may_take_its_list_from_its_submitter(mt):
    mt.write("more.json", json.dumps([each("work")]))
    mt.write("source", "a\nb\n")
    mt.job([scan(f"{SUBMIT} more.json && cp source list")])
    for _ in range(2):
        mt.run(ranks=None)
    assert ran(mt) == ["work-a", "work-b"]
    mt.write("source", "c\n")
    for options in ["--rerun=scan"], []:
        mt.run(*options, ranks=None)
    assert ran(mt) == ["work-c"]


def test_a_shared_file_follows_the_list(mt):
    mt.job([scan(), each("work", command="echo {item}", stdout="all")])
    for items in "a", "ab", "cb":
        mt.write("source", "\n".join(items))
        mt.run("--rerun=scan", ranks=None)
        assert sorted(mt.lines("all")) == sorted(items)


@pytest.mark.parametrize("leftover", ["", "a\n"])
def test_a_list_that_changes_unannounced_is_no_success(mt, leftover):
    mt.write("list", leftover)
    mt.job([{"id": "scan", "command": "echo b > list"}, each("work", after="scan")])
    assert '"list" has changed since it was read' in mt.run(ranks=None, code=75).text
    ran(mt)
    mt.run(ranks=None)
    assert ran(mt) == ["work-b"]
    mt.run("--rerun=scan", ranks=None)


@pytest.mark.parametrize("keys", [{"cpus": "{item}"}, {"command": "(( {item} > 0 ))"}])
def test_a_bad_value_in_a_made_list_does_not_keep_its_maker_from_running(mt, keys):
    mt.job([{**scan(), "inputs": ["source"]}, each("work", **keys)])
    mt.write("source", "x\n")
    assert '"x"' in mt.run(ranks=None, code=1).text
    mt.write("source", "1\n")
    mt.run(ranks=None)
    assert mt.report().states == {"scan": "succeeded", "work.1": "succeeded"}


def test_a_list_that_is_emptied_takes_its_output_out_of_a_shared_file(mt):
    mt.job([each("work", command="echo {item}", stdout="all"),
            {"id": "last", "after": "work", "command": "cat all > copy"}])
    for items in ["a", "b"], [], ["c"]:
        mt.write("list", "\n".join(items))
        mt.run(ranks=None)
        assert sorted(mt.lines("copy")) == items


@pytest.mark.parametrize("command", ["sort -o list list", "sed -i /{item}/d list"])
def test_tasks_may_sort_their_list_or_use_it_up(mt, command):
    mt.write("list", "b\na\n")
    mt.job([each("work", command=command, max_parallel=1)])
    mt.run(ranks=None)
    assert mt.report().summary["succeeded"] == 2


def test_a_submitted_array_may_fail_for_its_list_while_its_submitter_runs(mt):
    mt.write("more.json", json.dumps([scan("echo a > list"), each("work", cpus="{item}")]))
    mt.job([{"id": "pick", "command": f'{SUBMIT} more.json; "{MTSCHED}" wait "$MTSCHED_RUN"; :'}])
    mt.run(ranks=None, code=1)
    assert mt.report().states == {"pick": "succeeded", "scan": "succeeded", "work": "failed"}
