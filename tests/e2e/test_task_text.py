"""Reports give a task's item, and its command ready to paste."""
import csv
import io
import json
import shutil

import pytest

from harness import PROGRAMS, TESTS

ITEMS = ["lung", "two words", "it's", 'a"b', "$HOME `id`", "back\\slash", "*", "", "-n", "2", "if",
         "a=b", "!!", "line\nbreak\ttab", "\x1b[2J", "é}", "#x", "a/b;c"]
SCRIPTS = [
    "printf '<%s>' {item} x{item}y '{item}' \"a {item} b\" $'\\x41{item}'",
    "v=1; printf '<%s>' $v{item} \"$v{item}\" {a,{item}} {id} {attempt} {{item}}",
    "printf '<%s>' \"${unset:-{item}}\" \"`printf %s {item}`\" \"$(printf %s {item})\"",
    "cat <<END\n{item}\nEND",
    "echo {item}>&1 {item}0>&1; [[ xlung =~ {item} ]] || exit 3 # the end",
    'printf "<%s>" "$MTSCHED_ITEM" $MTSCHED_CPUS "hi!x"',
]


def paste(mt, command):
    """Runs the line as at a prompt, and checks that the shell outlives it and has not moved."""
    line = mt.write("line", f'set -H -o history\n{command}\necho " $? $PWD"\n')
    shown = mt.spawn(["bash", line]).wait(0).stdout
    output, code, folder = shown.rsplit(" ", 2)
    assert folder.strip() == str(mt.dir), command
    return output, int(code)


@pytest.mark.parametrize("command", [*SCRIPTS, ["printf", "<%s>", "{item}", "a{item}"]])
def test_a_pasted_command_does_what_the_task_did(mt, command):
    mt.job([{"id": "t", "items": ITEMS, "command": command}])
    mt.run(ranks=None, code=None)
    for item, task in zip(ITEMS, mt.report().tasks, strict=True):
        assert task["item"] == item and task["command"].isprintable()
        assert paste(mt, task["command"]) == (mt.output(task["id"]), task["exit_code"]), task


def test_numbers_and_other_ways_to_get_the_item(mt):
    mt.write("show.sh", '#!/bin/sh\necho "$MTSCHED_ITEM"\n', 0o755)
    mt.job([{"id": "pad", "array": "008-009", "command": "echo {item} $(({item} + 1))"},
            {"id": "sum", "array": "2", "command": "echo $(({item}*3)); (({item}<3)) && echo y"},
            {"id": "env", "items": ["a b"], "command": "./show.sh"},
            {"id": "sh", "items": ["a b"], "shell": ["sh", "-ec"], "command": "echo {item}; false"},
            {"id": "kill", "command": "echo a; kill -0 $$ && cd /"}])
    mt.run(ranks=None, code=1)
    report = mt.report()
    assert [task["item"] for task in report.tasks] == ["008", "009", "2", "a b", "a b", None]
    for task in report.tasks:
        assert paste(mt, task["command"]) == (mt.output(task["id"]), task["exit_code"]), task


def test_the_folder_and_the_files_are_part_of_it(mt):
    mt.write("in put", "data\n")
    mt.job([{"id": "own", "items": ["a b"], "cwd": "work/{item}", "stdin": "in put",
             "stdout": "logs/{item}/out", "stderr": "logs/{item}/out",
             "command": "cat; echo {item} >&2; touch made"},
            {"id": "all", "items": ["x", "y"], "stdout": "all.txt", "command": "echo {item}"}])
    mt.run(ranks=None)
    report = mt.report()
    shutil.rmtree(mt.dir / "work")
    shutil.rmtree(mt.dir / "logs")
    for _ in range(2):
        assert paste(mt, report["own.1"]["command"]) == ("", 0)
    assert mt.read("logs/a b/out") == "data\na b\n" and mt.exists("work/a b/made")
    paste(mt, report["all.1"]["command"])
    assert sorted(mt.lines("all.txt")) == ["x", "x", "y"]


def everything_shown(mt, run, task):
    return {"run": run.text, "status": mt.cli("status", "jobs.run", code=1).stdout,
            "explain": mt.cli("explain", "jobs.run", task).stdout,
            "table": mt.cli("report", "jobs.run").stdout,
            "json": mt.cli("report", "jobs.run", "--json").stdout,
            "csv": mt.cli("report", "jobs.run", "--csv").stdout,
            "trace": mt.cli("report", "jobs.run", "--trace", "-").stdout}


def test_case_70_every_report_says_which_sample_failed_and_how(mt):
    mt.write("samples.csv", "site,sample,reads\nA,liver,1.fq\nB,lung,2.fq\n")
    mt.write("1.fq")
    mt.job([{"id": "align", "items_from": "samples.csv", "env": {"TOKEN": "s3cret"},
             "command": "NAME={item.sample} cat {item.reads}"}])
    shown = everything_shown(mt, mt.run(code=1), "align.2")
    for form, text in shown.items():
        assert "NAME=lung cat 2.fq" in text and "s3cret" not in text, form
        assert form == "json" or "sample=lung reads=2.fq" in text, form
    task = mt.report()["align.2"]
    assert task["item"] == {"site": "B", "sample": "lung", "reads": "2.fq"}
    assert (task["cause"], task["stale"]) == ("exit_code", False)
    assert mt.report()["align.1"]["cause"] is None
    header = shown["csv"].splitlines()[0]
    assert header.endswith(",reason,item,command,stale,slot_s,total_cpu_s")


def test_an_item_stays_text(mt):
    mt.job([{"id": "t", "items": ["=1+1\x1b[2J"], "command": ["false", "{item}"]}])
    shown = everything_shown(mt, mt.run(ranks=None, code=1), "t.1")
    for form, text in shown.items():
        assert "=1+1" in text and "\x1b" not in text, form
    assert next(csv.DictReader(io.StringIO(shown["csv"])))["item"] == r"'=1+1\x1b[2J"
    json.loads(shown["trace"])


def test_a_long_command_is_never_shown_in_part(mt):
    command = "false " + "x" * 9000
    mt.job([{"id": "t", "command": command}])
    shown = everything_shown(mt, mt.run(ranks=None, code=1), "t")
    assert f"  $ {command}\n" in shown["explain"]
    for form, text in shown.items():
        assert command in text or "false x" not in text, form


def test_mpi_tasks_and_calls(mt):
    mt.job([{"id": "mpi", "procs": 2, "command": ["true"]},
            {"id": "call", "items": ["a"], "call": [str(PROGRAMS / "none.so"), "f", "{item}"]}])
    mt.run("--slots=2", code=1)
    report = mt.report()
    assert report["mpi"]["command"] == "mpirun -n 2 true"
    assert (report["call.1"]["item"], report["call.1"]["command"]) == ("a", None)


def test_a_run_of_the_first_format_has_neither(mt):
    shutil.copytree(TESTS / "fixtures" / "format-1", mt.dir, dirs_exist_ok=True)
    assert {(task["item"], task["command"]) for task in mt.report("run").tasks} == {(None, None)}
