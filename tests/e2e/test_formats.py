"""`check`, `convert` and `run` on the imported formats."""
import json

import pytest

from harness import REPOSITORY

SEEDS = REPOSITORY / "tests" / "fuzz" / "seeds"
SAMPLES = {"dax": SEEDS / "dax/fork.xml", "wfformat": SEEDS / "wfformat/v1.5.json",
           "csv": SEEDS / "gpu_trace/jobs.csv", "swf": SEEDS / "swf/log.swf"}
CLUSTER = {"bandwidth_mb_s": 10, "hosts": [{"count": 3, "slots": 16, "gpus": 16},
                                           {"slots": 16, "gpus": 16, "speed": 2}]}
each_format = pytest.mark.parametrize("name", SAMPLES)


def assert_converts_faithfully(mt, file):
    cluster = mt.write("cluster.json", json.dumps(CLUSTER))
    converted = mt.write("converted.json", mt.cli("convert", file).stdout)
    before, after = (json.loads(mt.cli("simulate", path, "--cluster", cluster, "--json").stdout)
                     for path in (file, converted))
    assert before["summary"]["makespan_s"] > 0
    assert before == after


@each_format
def test_a_converted_sample_simulates_the_same(mt, name):
    assert_converts_faithfully(mt, SAMPLES[name])


@pytest.mark.parametrize("file", ["dax/Sipht_30.xml", "wfformat/fetchngs-dirt02-001.json"])
def test_a_converted_public_workflow_simulates_the_same(mt, data, file):
    assert_converts_faithfully(mt, data / file)


def test_a_job_file_converts_to_plain_json(mt):
    file = mt.write("jobs.json", '// why\n{"tasks": [{"command": "true", "array": "1-3"},]}')
    assert json.loads(mt.cli("convert", file).stdout) == {
        "tasks": [{"command": "true", "array": "1-3"}]}


@each_format
def test_the_format_option_overrides_the_content(mt, name):
    file = mt.write("misnamed.txt", SAMPLES[name].read_text())
    assert mt.cli("check", file, "--format", name).stdout == mt.cli("check", file).stdout
    other = "swf" if name == "dax" else "dax"
    assert "misnamed.txt:1:" in mt.cli("check", file, "--format", other, code=2).stderr


def test_an_unknown_format_is_refused_with_the_choices(mt):
    assert "wfformat" in mt.cli("check", SAMPLES["dax"], "--format", "yaml", code=2).stderr


def test_recorded_requests_are_kept_on_request(mt):
    def last_task(*options):
        return json.loads(mt.cli("convert", SAMPLES["wfformat"], *options).stdout)["tasks"][-1]
    assert last_task("--recorded-requests") == {**last_task(), "cpus": 2, "memory": "4096B"}
    assert "cpus" not in last_task()


@each_format
def test_run_refuses_recorded_work_without_replay(mt, name):
    file = mt.write("work.txt", SAMPLES[name].read_text())
    message = mt.run(file=file, ranks=None, code=2).stderr
    assert "holds no commands" in message and "--replay" in message
    assert not mt.exists("work.run")


def test_replay_runs_recorded_work(mt):
    mt.run("--replay=0.001", file=mt.write("fork.xml", SAMPLES["dax"].read_text()), ranks=None)
    assert mt.report("fork.run").summary["succeeded"] == 3


def test_a_replay_continues_a_replay_but_spares_a_real_run(mt):
    mt.job([{"id": "a", "estimate": 1, "command": "echo >> ran.log"}])
    mt.run("--replay=0.001", ranks=None)
    assert "nothing left to do" in mt.run("--replay=0.001", ranks=None).text
    mt.run(ranks=None)
    assert "holds a real run" in mt.run("--replay=0.001", ranks=None, code=2).stderr
    mt.run(ranks=None)
    assert len(mt.lines("ran.log")) == 1


def test_a_bad_cluster_file_is_named_with_its_line(mt):
    cluster = mt.write("cluster.json", '{"hosts": [\n{},\n{"slots": "many"}]}')
    refusal = mt.cli("simulate", SAMPLES["dax"], "--cluster", cluster, code=2)
    assert "cluster.json:3: hosts[1]: slots: " in refusal.stderr


@pytest.mark.parametrize("pattern", ["dax/*", "wfformat/*", "muri/trace*", "swf/*"])
def test_every_public_file_is_valid(mt, data, pattern):
    files = sorted(data.glob(pattern))
    assert files
    for file in files:
        description = mt.cli("check", file).stdout
        assert " is valid: " in description and " is valid: 0 tasks" not in description


def test_three_versions_of_wfformat_give_one_graph(mt, data):
    def graph(file):
        return {task["id"]: (task["estimate"], sorted(map(str, task.get("after", []))))
                for task in json.loads(mt.cli("convert", file).stdout)["tasks"]}
    first, second, third = map(graph, data.glob("wfformat/blast-chameleon-small-001*"))
    assert any(parents for _, parents in first.values())
    assert first == second == third
