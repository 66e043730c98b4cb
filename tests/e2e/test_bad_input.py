"""Bad input gets exit code 2 and one message with the place and the cause, and nothing runs."""
import pytest

from harness import PROGRAMS

# Each follows a good task, and so stands on line 3 of the file.
BAD_TASKS = {
    "json": ('{"command" "true"}', "bad JSON"),
    "unknown-key": ('{"comand": "true"}', 'unknown key "comand"; did you mean "command"?'),
    "duplicate-key": ('{"command": "true", "cpus": 1, "cpus": 2}', 'duplicate key "cpus"'),
    "duplicate-id": ('{"id": "good", "command": "true"}', 'duplicate id "good"'),
    "unknown-dependency": ('{"command": "true", "after": ["goood"]}', 'unknown task "goood"'),
    "cycle": ('{"id": "a", "command": "true", "after": ["b"]}, '
              '{"id": "b", "command": "true", "after": ["a"]}', "cycle"),
    "cpus": ('{"command": "true", "cpus": 0}', "cpus"),
    "memory": ('{"command": "true", "memory": "lots"}', "not a size"),
    "duration": ('{"command": "true", "time_limit": "1:30"}', "ambiguous"),
    "range": ('{"command": "true", "array": "9-1"}', "runs backwards"),
    "items-file": ('{"command": "true", "items_from": "absent.txt"}', "absent.txt"),
    "conflict": ('{"command": "true", "nodes": 2, "cpus": 2}', "cannot be used with"),
    "call-with-cwd": (f'{{"call": ["{PROGRAMS}/libcalls.so", "describe"], "cwd": "."}}', "cwd"),
}


def write_job(mt, second_task):
    mt.write("jobs.json", f'[\n{{"id": "good", "command": "touch ran"}},\n{second_task}\n]\n')


def assert_refused_once(mt, command, cause):
    assert len([line for line in command.stderr.splitlines() if cause in line]) == 1, command
    assert [path.name for path in mt.dir.iterdir()] == ["jobs.json"]


@pytest.mark.parametrize("name", BAD_TASKS)
def test_check_names_the_line_and_the_cause(mt, name):
    task, cause = BAD_TASKS[name]
    write_job(mt, task)
    check = mt.cli("check", "jobs.json", code=2)
    assert_refused_once(mt, check, cause)
    assert "jobs.json:3" in check.stderr


def test_cycle_is_shown_once_however_many_ranks_there_are(mt):
    write_job(mt, BAD_TASKS["cycle"][0])
    assert_refused_once(mt, mt.run(ranks=4, code=2), "a -> b -> a")


@pytest.mark.parametrize("arguments, ranks, cause", [
    (["absent.json"], 3, "absent.json"),
    (["jobs.json", "--slot"], 3, "--slot"),
    (["jobs.json", "--policy=fastest"], 3, "fastest"),
    (["jobs.json", "--rerun=nobody"], None, "nobody"),
    (["jobs.json", "--run-dir=jobs.json/run"], None, "run directory"),
    (["jobs.json"], [(2, []), (2, ["--slots=many"])], "many"),
    (["jobs.json"], [(2, ["--memory=1G"]), (2, ["--memory=2G"])], "--memory"),
])
def test_bad_usage_is_said_once(mt, arguments, ranks, cause):
    write_job(mt, '"true"')
    assert_refused_once(mt, mt.run(*arguments, file=None, ranks=ranks, code=2), cause)


def test_only_run_needs_a_command(mt):
    write_job(mt, '{"id": "a"}')
    assert '"command"' in mt.cli("check", "jobs.json").text
    assert_refused_once(mt, mt.run(ranks=3, code=2), 'no "command"')


def test_bad_variable_is_named(mt):
    write_job(mt, '"true"')
    assert_refused_once(mt, mt.run(ranks=3, env={"MTSCHED_SLOTS": 0}, code=2), "MTSCHED_SLOTS")


@pytest.mark.parametrize("arguments, cause", [
    ([], "mtsched"), (["check"], "FILE"), (["report", "absent.run"], "does not exist"),
    (["report", "."], "no journal"), (["output", "absent.run", "a"], "does not exist")])
def test_bad_usage_of_other_commands(mt, arguments, cause):
    command = mt.cli(*arguments, code=2)
    assert cause in command.stderr and command.stdout == ""
