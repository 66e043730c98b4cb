"""Command lists, JSON Lines, pegasus-mpi-cluster's DAG files and tables of items."""
import fcntl
import json

import pytest

from harness import poll

HOSTILE = "$(touch ran) `touch ran`; 'a  b' \"c\" * {id}"


def as_job_file(mt, file):
    return mt.write("converted.json", mt.cli("convert", file).stdout).name


def test_a_command_list_runs_only_the_line_that_was_added(mt):
    lines = ["# Braces are not placeholders here.", "echo '{id}' {{item}} \"\\{id}\" >> log", "",
             "/bin/echo é{1..2} {id} &>> log"]
    mt.run(file=mt.write("my list", "\r\n".join(lines)), ranks=None)
    first = ["{id} {{item}} \\{id}", "é1 é2 {id}"]
    assert sorted(mt.lines("log"), key=len, reverse=True) == first
    mt.run(file=mt.write("my list", "\n".join(["echo new >> log", *lines])), ranks=None)
    assert mt.lines("log")[2:] == ["new"]
    mt.run(file=as_job_file(mt, "my list"), ranks=None)
    assert sorted(mt.lines("log")[3:]) == sorted([*first, "new"])


def test_json_lines_run_and_convert(mt):
    tasks = [{"id": "b", "command": "echo b >> log", "after": "2"}, "echo a >> log"]
    file = mt.write("tasks.txt", "\n\n".join(map(json.dumps, tasks)))
    mt.run(file=file, ranks=None)
    assert mt.lines("log") == ["a", "b"]
    assert json.loads(mt.cli("convert", file).stdout) == {"tasks": tasks}


@pytest.mark.parametrize("text", [
    "a\r\né\r\n", '{"id": "a"}\r\n{"id": "é", "after": "a"}', "TASK a x\r\nTASK é y\r\nEDGE a é"])
def test_utf_16_is_simulated(mt, text):
    (mt.dir / "my work").write_bytes(text.encode("utf-16"))
    cluster = mt.write("cluster.json", '{"hosts": [{}]}')
    result = json.loads(mt.cli("simulate", "my work", "--cluster", cluster, "--json").stdout)
    assert result["summary"]["succeeded"] == 2


@pytest.mark.parametrize("name, content, cause", [
    ("script", "touch ran\nfor n in 1 2; do\n  echo $n\ndone\n", "script:2: not a list of"),
    ("jobs.json", "touch ran\n", "jobs.json:1:1: bad JSON")])
def test_what_is_no_command_list_does_not_run(mt, name, content, cause):
    assert cause in mt.run(file=mt.write(name, content), ranks=None, code=2).stderr
    assert [path.name for path in mt.dir.iterdir()] == [name]


def test_every_public_dag_is_valid(mt, data):
    files = sorted(data.glob("pmc/*"))
    assert files
    for file in files:
        tasks = sum(line.startswith("TASK") for line in file.read_text().splitlines())
        assert f" is valid: {tasks} task" in mt.cli("check", file).stdout


def test_the_public_diamond_runs_in_order(mt, data):
    mt.run("--slots=2", file=data / "pmc/diamond.dag", ranks=3)
    tasks = mt.report("diamond.run")
    for parent, child in ["AB", "AC", "BD", "CD"]:
        assert tasks[parent]["end_s"] <= tasks[child]["start_s"]
    assert mt.output("D", run="diamond.run") == "D\n"


@pytest.mark.parametrize("converts", [False, True])
def test_a_dag_task_gets_its_words_variables_and_tries(mt, converts):
    file = mt.write("work.dag", r"""
EDGE words e
TASK e -c 1.1 --request-memory 0.5 sh -c 'echo $PMC_TASK $PMC_CPUS $PMC_MEMORY $PMC_RANK'
TASK words printf '<%s>' 'a > b' "it's" c\ d "" $HOME {id} #x
TASK large -m 1 sh -c 'x=$(seq 500000); sleep .3'
TASK flaky -t 2 -f OUT=tries sh -c 'echo $MTSCHED_ATTEMPT >&$OUT; test $MTSCHED_ATTEMPT = 2'
""")
    mt.run("--slots=2", "--run-dir=jobs.run", file=as_job_file(mt, file) if converts else file)
    assert mt.output("words") == "<a > b><it's><c d><><$HOME><{id}><#x>"
    assert mt.output("e") == "e 2 1 1\n"
    assert mt.lines("tries") == ["2"]


def test_forwarded_data_arrives_whole(mt):
    mt.write("task", """#!/bin/sh
yes $PMC_TASK | head -n $1 >&$A
echo $PMC_TASK > /dev/fd/$B
yes $PMC_TASK | head -n 1000 > $PMC_TASK.part
""", mode=0o755)
    sizes = {name: 3000000 if name == "a" else 100000 for name in "abcdefgh"}
    mt.run("--slots=2", ranks=4, file=mt.write("work.dag", "".join(
        f"TASK {name} -f A=out/all -f B=names -F {name}.part=out/all -F absent=none ./task {size}\n"
        for name, size in sizes.items())))
    assert sorted(mt.lines("names")) == list(sizes)
    is_whole = mt.read("out/all") == "".join(
        f"{name}\n" * (sizes[name] + 1000) for name in mt.lines("names"))
    assert is_whole
    assert not list(mt.dir.glob("*.part")) and not mt.exists("none")


def test_a_task_that_fails_or_cannot_append_leaves_nothing(mt):
    mt.write("kept", "old\n")
    run = mt.run(ranks=None, code=1, file=mt.write("work.dag", """
TASK full -f A=kept -f B=/dev/full sh -c 'echo a >&$A; echo b >&$B'
TASK fails -F part=kept sh -c 'echo c > part; false'
TASK itself -F kept=./kept true
"""))
    assert 'cannot append to "/dev/full": No space left' in run.text
    assert "to itself" in run.text
    assert mt.report("work.run").summary["failed"] == 3
    assert mt.read("kept") == "old\n" and not mt.exists("part")


def test_forwarding_waits_for_a_lock_while_other_tasks_go_on(mt):
    file = mt.write("work.dag", """
TASK first -p 1 -f A=log sh -c 'echo task >&$A; echo $$ > pid'
TASK other sh -c 'until [ -s pid ] && ! kill -0 $(cat pid); do sleep .02; done'
TASK last touch went-on
EDGE other last
""")
    with open(mt.dir / "log", "a") as log:
        fcntl.lockf(log, fcntl.LOCK_EX)
        run = mt.start("--slots=2", file=file, ranks=None)
        assert poll(lambda: mt.exists("went-on"), 60)
        log.write("holder\n")
    run.wait(0)
    assert mt.lines("log") == ["holder", "task"]


def test_columns_are_data_and_an_added_row_runs_alone(mt):
    mt.job([{"id": "shell", "items_from": "rows.csv", "stdout": "out/{item.n}",
             "env": {"N": "<{item.n}>"},
             "command": "printf '%s\\n' {item.free text} \"{item.free text}\" '{item.free text}'"
                        " $N $(({item.n} + 1)) {{item.n}}; echo {item.n} >> log"},
            {"id": "argv", "items_from": "rows.csv", "after_each": "shell",
             "command": ["printf", "%s|", "{item.free text}", "{item}"]}])
    rows = ["2;\"" + HOSTILE.replace('"', '""') + '"', '3;"two\nlines"']
    mt.write("rows.csv", "\r\n".join(["\ufeffn;free text", *rows]))
    mt.run(ranks=None)
    assert mt.lines("out/2") == [HOSTILE] * 3 + ["<2>", "3", "{item.n}"]
    assert mt.output("argv.2") == 'two\nlines|3;"two\nlines"|'
    assert not mt.exists("ran")
    mt.write("rows.csv", "\n".join(["n;free text", "1;", *rows]))
    mt.run(ranks=None)
    assert mt.lines("log")[2:] == ["1"]
    assert mt.output("argv.3") == "|1;|"
