"""The JSON Schema of job files says what the reader does, as far as a schema can."""
import json

import pytest
from jsonschema import Draft7Validator

from harness import REPOSITORY, SANITIZED

SCHEMA = json.loads((REPOSITORY / "share/job.schema.json").read_text())
KEYS = SCHEMA["definitions"]["keys"]["properties"]

BAD_TIMES = [-1, "1:30", "soon", "1h30", "00:61:00", 1e10, True]
PATHS = ["a b/é.txt"], ["", " ", 3]
EDGES = (["all", ["all"], [], {"id": "all", "bytes": "10", "_why": 1}, [{"id": "all"}]],
         [[["all"]], True, [None], {"bytes": 1}, {"id": "all", "size": 1},
          {"id": "all", "bytes": -1}])


def counts(least, most):
    return [least, most, "2", 2.0], [least - 1, str(least - 1), most + 1, 1.5, "two", True]


# For each key, values to accept and values to refuse.
VALUES = {
    "id": (["é x", 7.5], ["", "a\tb", "a" * 4097, ["a"]]),
    "command": (["echo a", ["sleep", 1, ""]], [" ", [], [""], ["a", None], 1]),
    "shell": ([["/bin/sh", "-c"]], ["sh", [], [""], ["sh", None]]),
    "visible_gpus": (["own", "Task"], ["all", True]),
    "background": (["fail", "Wait", "kill"], ["ignore", True]),
    "call": ([["./a.so", "f", 1]], ["f", ["./a.so"], ["", "f"]]),
    "array": (["7", "1-3", "0-20:5, 99"], [3, "", "1-", "1-9:0", "1-9%2", "a-b"]),
    "items": ([["a", 1]], ["a", [["a"]], [None]]),
    "items_from": (["items.txt"], ["", ["items.txt"]]),
    "header": ([False, True], [1, []]),
    "max_parallel": counts(1, 10**9),
    "after": EDGES,
    "after_any": (EDGES[0], [True]),
    "after_each": (["all", ["all"], {"id": "all", "on": "item"}, [{"id": "all", "on": "position"}]],
                   [True, *({"id": "all", "on": on} for on in ([], "", 1))]),
    "product": ([{"a": [1, "x"], "b": "1-3", "c": {"from": "items.txt", "header": False}, "_d": 1}],
                [[], {}, {"a": 1}, {"a": None}, {"a": "x"}, {"a": [[1]]}, {"a}": [1]}, {"a": {}},
                 {"a": {"from": "items.txt", "sep": ","}}]),
    "cpus": counts(1, 10**6),
    "memory": ([0, 1.5, "512", "4G", "4 GiB", "1.5gb", "100B"], [-1, "4X", "G", "4iB", 2**33]),
    "gpus": ([0, 0.25, "0.5", "2", 1024], [-1, 1.5, "1.5", 0.0001, 1025, "all"]),
    "resources": ([{}, {"a": 0, "b": "2", "_c": "x"}], [[], {"gpus": 1}, {"a": -1}, {"a": None}]),
    "procs": counts(1, 10**6),
    "nodes": ([1, 10**6], [0, 10**6 + 1]),
    "hosts": ([1, 10**6], [0, 10**6 + 1]),
    "procs_per_node": ([1, 4096], [0, 4097]),
    "launch": (["all", "root", "Each"], ["some", 1]),
    "priority": ([-2**31, 2**31 - 1, "-3"], [2**31, -2**31 - 1, 0.5, "high"]),
    "estimate": ([0, "1m", {"a": 1, "b": "2s"}], [{}, {"a": "soon"}, {"a": None}, "soon"]),
    "duration": ([0, 0.5, "90", "1e3", "250ms", "1h30m", "2 Days 3 min", "01:30:00",
                  "2-00:00:00.5"], BAD_TIMES),
    "time_limit": ([0.5, "10m"], [0, "0s", "1:30"]),
    "retries": counts(0, 10**6),
    "crash_limit": ([1, 255], [0, 256]),
    "submit_at": ([0, "1h"], ["1:30"]),
    "preempt": (["never", "SUSPEND", "checkpoint"], ["yes", True]),
    "restart_overhead": ([0, "1h"], ["1:30"]),
    "cwd": PATHS, "stdin": PATHS, "stdout": PATHS, "stderr": PATHS,
    "env": ([{}, {"A": "", "_B": 1}], [["A=1"], {"A=": 1}, {"": 1}, {"A": None}]),
    "pipe_forward": ([{"A": "a.txt"}, {}], ["A=a.txt", {"A=": "a.txt"}, {"A": ""}, {"A": None}]),
    "file_forward": ([{"a=b": "c.txt"}], [{"": "a.txt"}, {"a": 1}]),
    "pmc": ([True, False], [1]),
}
COMPANIONS = {"max_parallel": {"array": "1-3"}, "after_each": {"array": "1-3"},
              "procs_per_node": {"nodes": 1}, "launch": {"nodes": 1},
              "header": {"items_from": "items.txt"}}

GOOD_FILES = [
    ["true", {"command": "true"}],
    {"$schema": "x", "comment": [], "_a": 1, "name": 1, "defaults": {"id": None, "cpus": 2},
     "tasks": [{"command": "true", "comment": 1, "_b": 2}]},
]
BAD_FILES = [
    {}, {"tasks": {}}, {"tasks": ["true"], "cpus": 1}, {"tasks": ["true"], "name": []},
    {"tasks": ["true"], "defaults": []}, {"tasks": ["true"], "defaults": {"id": "a"}},
    {"tasks": ["true"], "defaults": {"cpus": 0}}, [""], [1], [None], [["true"]], [{"cpu": 1}],
]


@pytest.fixture
def verdicts(mt):
    """Whether the schema, and whether the reader, accepts a document."""
    mt.write("items.txt", "a\nb\n")

    def judge(document):
        mt.write("jobs.json", json.dumps(document))
        code = mt.cli("check", "jobs.json", "--format=json", code=None, find_leaks=False).code
        return Draft7Validator(SCHEMA).is_valid(document), {0: True, 2: False}[code]
    return judge


def file_with(key, values):
    return [{"id": "all", "array": "1-3"},
            *({**COMPANIONS.get(key, {}), key: value} for value in values)]


def test_the_schema_is_one():
    Draft7Validator.check_schema(SCHEMA)
    assert all(key["description"] for key in KEYS.values())


def test_it_accepts_the_examples_and_what_convert_prints(mt):
    examples = sorted((REPOSITORY / "jobs").glob("*.json"))
    assert examples
    mt.spawn(["sh", REPOSITORY / "jobs/make-reads.sh"]).wait()
    for path in examples:
        Draft7Validator(SCHEMA).validate(json.loads(path.read_text()))
        Draft7Validator(SCHEMA).validate(json.loads(mt.cli("convert", path).stdout))


def test_both_accept(verdicts):
    for document in GOOD_FILES + [file_with(key, [*VALUES[key][0], None]) for key in VALUES]:
        assert verdicts(document) == (True, True), document


@pytest.mark.skipif(SANITIZED, reason="the fuzz seeds and test_bad_input.py cover the reader")
def test_both_refuse(verdicts):
    for document in BAD_FILES + [file_with(key, [value])
                                 for key in VALUES for value in VALUES[key][1]]:
        assert verdicts(document) == (False, False), document


@pytest.mark.skipif(SANITIZED, reason="the same")
def test_both_know_which_keys_exclude_each_other(verdicts):
    def task(*keys):
        return {name: value for key in keys
                for name, value in {**COMPANIONS.get(key, {}), key: VALUES[key][0][0]}.items()}

    pairs = [(one, other) for one in VALUES for other in VALUES
             if one < other and not {"id", "after_each"} & {one, other}]
    allowed = [pair for pair in pairs if Draft7Validator(SCHEMA).is_valid([task(*pair)])]
    assert verdicts(file_with("id", []) + [task(*pair) for pair in allowed]) == (True, True)
    assert ("call", "command") not in allowed
    for pair in set(pairs) - set(allowed):
        assert verdicts([task(*pair)]) == (False, False), pair
    assert verdicts([{**task("call"), "command": None}]) == (True, True)
