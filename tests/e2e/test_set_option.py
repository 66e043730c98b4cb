"""--set KEY=VALUE gives the tasks of any format a default."""
import json

import pytest

from harness import MTSCHED, REPOSITORY

FILES = {"jobs.txt": "sh show",
         "jobs.jsonl": '{"command": "sh show"}',
         "jobs.dag": "TASK 1 sh show",
         "jobs.json": '{"defaults": {"nodes": 1, "env": {"A": 0}}, "tasks": ["sh show"]}'}
SETTINGS = ["--set", "gpus=1", "--set=cpus=2", "--set", "env.A=a b", "--set", 'env={"B": 2.50}',
            "--set", "stdout={id}.out"]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("converts", [False, True])
def test_settings_reach_the_tasks_of_every_format(mt, name, converts):
    mt.write("show", "echo $CUDA_VISIBLE_DEVICES $MTSCHED_CPUS $A $B")
    file, settings = mt.write(name, FILES[name]), SETTINGS
    if converts:
        file, settings = mt.write("converted.json", mt.cli("convert", file, *SETTINGS).stdout), []
    mt.run("--slots=2", "--resource=gpus=1", *settings, file=file)
    assert mt.read("1.out") == "0 2 a b 2.50\n"


@pytest.mark.parametrize("text", ["TASK 1 -c 1 printenv MTSCHED_CPUS",
                                  '[{"cpus": 1, "command": "printenv MTSCHED_CPUS"}]'])
def test_a_task_keeps_what_it_states(mt, text):
    mt.run("--slots=2", "--set", "cpus=2", file=mt.write("jobs.txt", text), ranks=None)
    assert mt.output("1") == "1\n"


def test_a_limit_that_is_set_later_reruns_nothing(mt):
    file = mt.write("jobs.txt", 'echo "\\{id}" {item} >> log')
    mt.run(file=file, ranks=None)
    mt.run("--set", "time-limit=1h", "--set", "background=wait", file=file, ranks=None)
    assert mt.lines("log") == ["\\{id} {item}"]


def test_launch_passes_on_the_settings_that_a_refusal_advises(mt):
    file = mt.write("jobs.txt", "echo $SLURM_ARRAY_TASK_ID")
    assert "--set 'env.SLURM_ARRAY_TASK_ID={item}'" in mt.cli("check", file, code=2).stderr
    mt.spawn([MTSCHED, "launch", "-n", "2", file, "--set", "array=4-5",
              "--set", "env.SLURM_ARRAY_TASK_ID={item}"]).wait()
    assert mt.output("1") == "4\n5\n"


def test_submit_takes_settings(mt):
    mt.write("more.txt", "echo $A $MTSCHED_ITEM > out")
    mt.job([{"id": "first", "command": [str(MTSCHED), "submit", "jobs.run", "more.txt",
                                        "--set", "env.A=set", "--set", "array=07"]}])
    mt.run()
    assert mt.read("out") == "set 07\n"


def test_simulate_takes_settings(mt):
    mt.write("cluster.json", '{"hosts": [{"slots": 2}]}')
    report = mt.cli("simulate", mt.write("jobs.txt", "a\nb\n"), "--cluster=cluster.json", "--json",
                    "--set", "cpus=2", "--set", "estimate=1m").stdout
    assert json.loads(report)["summary"]["makespan_s"] == 120


def test_recorded_work_can_be_given_a_command(mt):
    mt.run("--set", "command=echo {id} >> log", ranks=None,
           file=REPOSITORY / "tests/fuzz/seeds/dax/fork.xml")
    assert sorted(mt.lines("log")) == sorted(mt.report("fork.run").states)


def test_a_line_in_the_background_needs_a_setting(mt):
    file = mt.write("jobs.txt", "touch done &\nwait\n")
    assert "--set background=wait" in mt.cli("check", file, code=2).stderr
    assert "2 tasks" in mt.cli("check", file, "--set", "background=wait").stdout


def test_a_list_keeps_its_braces_with_any_shell(mt):
    file = mt.write("jobs.txt", 'print(f"{id}") # {item}')
    converted = mt.cli("convert", file, "--set", "shell=python3 -c").stdout
    assert json.loads(converted) == {"name": "", "defaults": {"shell": ["python3", "-c"]},
                                     "tasks": ['print(f"{{id}}") # {{item}}']}
    mt.cli("check", mt.write("converted.json", converted))


@pytest.mark.parametrize("setting, cause", [
    ("gpus", "expected KEY=VALUE"),
    ("mem=1G", '--set: unknown key "mem"; did you mean "memory"?'),
    ("memory=lots", '--set memory: "lots" is not a size'),
    ("items=[1,", "--set items: 1:4: bad JSON"),
    ("env=A=1", "write --set env.NAME=VALUE"),
    ("id=a", '--set id: "id" cannot have a default'),
    ("max_parallel=2", '--set max_parallel: "max_parallel" needs "array"'),
    ("stdout={item}", '{item} needs "array"')])
def test_a_bad_setting_is_named(mt, setting, cause):
    for name, text in FILES.items():
        assert cause in mt.cli("check", mt.write(name, text), "--set", setting, code=2).stderr
