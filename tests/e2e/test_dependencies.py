"""The order in which tasks run, and what a failure does to the others."""
import pytest

from harness import MARGIN_S, await_files


def logged(name, **keys):
    return {"id": name, "command": "echo {id} >> ran.log", **keys}


def test_tasks_start_after_what_they_need(mt):
    mt.job([logged("join", after=["left", {"id": "right", "bytes": 1000}]),
            logged("left", after=["fan"]),
            logged("right", after=["fan.2"]),
            logged("fan", array="1-20", after=["root"]),
            logged("root"),
            logged("late", submit_at="400ms")])
    mt.run("--slots=4", ranks=3)
    report = mt.report()
    order = mt.lines("ran.log")
    assert sorted(order) == sorted(report.states)
    fans = [task["id"] for task in report.elements("fan")]
    for parent, child in [*(("root", fan) for fan in fans), *((fan, "left") for fan in fans),
                          ("fan.2", "right"), ("left", "join"), ("right", "join")]:
        assert order.index(parent) < order.index(child)
        assert report[parent]["end_s"] <= report[child]["start_s"]
    assert report["late"]["start_s"] >= 0.4


def test_after_each_does_not_wait_for_the_whole_array(mt):
    mt.job([{"id": "make", "array": "1-3", "command":
             "if [ {item} = 3 ]; then " + await_files("used.1", "used.2") + "; fi; >made.{item}"},
            {"id": "use", "array": "1-3", "after_each": ["make"],
             "command": "test -e made.{item} && touch used.{item}"}])
    mt.run("--slots=4")
    assert mt.exists("used.3")


def test_failure_skips_only_what_needs_success(mt):
    mt.job([{"id": "bad", "command": "exit 3"},
            logged("child", after=["bad"]),
            logged("grandchild", after=["child"]),
            logged("cleanup", after_any=["bad", "grandchild"]),
            {"id": "part", "array": "1-2", "command": "test {item} = 1"},
            logged("next", array="1-2", after_each=["part"]),
            logged("whole", after=["part"]),
            logged("unrelated")])
    mt.run("--slots=2", code=1)
    report = mt.report()
    assert sorted(mt.lines("ran.log")) == ["cleanup", "next.1", "unrelated"]
    assert {name for name, state in report.states.items() if state == "skipped"} == {
        "child", "grandchild", "next.2", "whole"}
    assert (report.summary["failed"], report.summary["stop_reason"]) == (2, "done")
    assert "bad" in report["child"]["reason"]
    assert (report["child"]["attempts"], report["child"]["start_s"]) == (0, None)


@pytest.mark.parametrize("policy, expected", [
    ("fifo", ["urgent", "short", "head", "tail", "humble"]),
    ("blevel", ["urgent", "head", "tail", "short", "humble"])])
def test_priority_outranks_the_policy(mt, policy, expected):
    mt.job([logged("humble", estimate=100, priority=-1),
            logged("short", estimate=2),
            logged("head", estimate=1),
            logged("tail", estimate=5, after=["head"]),
            logged("urgent", estimate=1, priority=1)])
    mt.run("--slots=1", "--policy", policy)
    assert mt.lines("ran.log") == expected


@pytest.mark.parametrize("backfill, expected", [("on", ["small", "wide"]),
                                                ("off", ["wide", "small"])])
def test_short_task_passes_a_blocked_one_only_with_backfill(mt, backfill, expected):
    mt.job([{"id": "long", "command": "sleep 0.2", "estimate": "1h", "priority": 2},
            logged("wide", cpus=2, priority=1),
            logged("small", estimate=1)])
    mt.run("--slots=2", "--backfill", backfill)
    assert mt.lines("ran.log") == expected


def test_retries(mt):
    mt.job([{"id": "third-time", "retries": 5,
             "command": "echo {attempt} $MTSCHED_ATTEMPT | tee -a tries.log; test {attempt} = 3"},
            {"id": "hopeless", "retries": 2, "command": "echo >> hopeless.log; exit 1"},
            {"id": "slow-once", "retries": 1, "time_limit": MARGIN_S,
             "command": "test {attempt} = 2 || sleep 99"},
            logged("child", after=["third-time"])])
    mt.run("--slots=3", code=1)
    assert mt.lines("tries.log") == ["1 1", "2 2", "3 3"]
    assert len(mt.lines("hopeless.log")) == 3
    assert [(task["state"], task["attempts"]) for task in mt.report().tasks] == [
        ("succeeded", 3), ("failed", 3), ("succeeded", 2), ("succeeded", 1)]
    assert mt.output("third-time") == "3 3\n"


def test_max_failures_starts_nothing_new_but_lets_running_tasks_end(mt):
    mt.job([{"id": "running", "priority": 1, "command": await_files("go")},
            {"id": "bad", "array": "1-200", "command": "echo >> ran.log; false"}])
    run = mt.start("--slots=2", "--max-failures=3")
    run.wait_until(lambda: len(mt.lines("ran.log")) >= 3 and mt.report().summary["failed"] >= 3,
                   "three failures")
    mt.write("go")
    run.wait(75)
    report = mt.report()
    assert report["running"]["state"] == "succeeded"
    assert (report.summary["failed"], report.summary["waiting"]) == (3, 197)
    assert report.summary["stop_reason"] == "max_failures"
    assert len(mt.lines("ran.log")) == 3
