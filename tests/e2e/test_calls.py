"""Tasks that call a function inside the agents, with a communicator."""
import json

import pytest

from harness import PROGRAMS, await_files, launcher

LIBRARY = str(PROGRAMS / "libcalls.so")


def members(mt, file):
    return [json.loads(line) for line in mt.lines(file)]


@pytest.fixture(scope="module")
def ran(module_mt):
    module_mt.job([
        {"id": "one", "array": "1-12", "call": [LIBRARY, "describe", "one.log", "item {item}"]},
        {"id": "pair", "array": "1-10", "nodes": 2, "call": [LIBRARY, "describe", "{id}"]},
        {"id": "all", "nodes": 4, "call": [LIBRARY, "describe", "{id}"]},
        {"id": "fails", "call": [LIBRARY, "fail_on_rank", "0"], "retries": 1},
        {"id": "last-fails", "nodes": 3, "call": [LIBRARY, "fail_on_rank", "2"]},
        {"id": "no-library", "call": ["./absent.so", "describe"]},
        {"id": "no-function", "nodes": 2, "call": [LIBRARY, "absent_function"]},
        {"id": "afterwards", "nodes": 4, "call": [LIBRARY, "describe", "{id}"],
         "after_any": ["fails", "last-fails", "no-library", "no-function"]}])
    module_mt.run("--slots=2", ranks=5, code=1)
    return module_mt


def test_single_call_gets_its_arguments_and_a_communicator_of_one(ran):
    calls = members(ran, "one.log")
    assert sorted(call["last"] for call in calls) == sorted(f"item {n}" for n in range(1, 13))
    assert {(call["name"], call["argc"], call["size"]) for call in calls} == {("describe", 3, 1)}


def test_library_is_loaded_once_in_each_agent(ran):
    calls = [(call["pid"], call["calls"]) for call in members(ran, "one.log")]
    assert len({pid for pid, _ in calls}) <= 4
    assert len(set(calls)) == 12


def test_communicator_holds_exactly_the_tasks_agents(ran):
    report = ran.report()
    for task, size in [*((pair, 2) for pair in report.elements("pair")),
                       (report["all"], 4), (report["afterwards"], 4)]:
        seen = members(ran, task["id"])
        assert sorted(member["rank"] for member in seen) == list(range(size))
        assert {(member["size"], member["bits"]) for member in seen} == {
            (size, sum(1 << rank for rank in task["ranks"]))}


def test_result_other_than_zero_on_any_member_fails_the_task(ran):
    report = ran.report()
    assert (report["fails"]["exit_code"], report["fails"]["attempts"]) == (7, 2)
    assert (report["last-fails"]["state"], report["last-fails"]["exit_code"]) == ("failed", 7)


def test_missing_library_or_function_is_named(ran):
    report = ran.report()
    assert "absent.so" in report["no-library"]["reason"]
    assert "absent_function" in report["no-function"]["reason"]


def test_agent_runs_commands_during_a_call(mt):
    mt.job([{"id": "call", "call": [LIBRARY, "await_file", "called", "answered"]},
            {"id": "first", "command": await_files("called")},
            {"id": "second", "after": ["first"], "command": "touch answered"}])
    mt.run("--slots=2", ranks=None)
    assert mt.report().summary["succeeded"] == 3


def test_overrunning_call_fails_and_retires_its_agent(mt):
    mt.job([{"id": "stuck", "call": [LIBRARY, "await_file", "called", "never"],
             "time_limit": "200ms"},
            {"id": "later", "array": "1-6", "after_any": ["stuck"], "command": ["true"]}])
    run = mt.run("--slots=1", "--kill-grace=100ms", ranks=3, code=None)
    assert run.code in ((1,) if launcher().is_open_mpi else (1, 9)), str(run)
    report = mt.report()
    assert "time" in report["stuck"]["reason"]
    for task in report.elements("later"):
        assert task["state"] == "succeeded"
        assert task["ranks"] != report["stuck"]["ranks"]
