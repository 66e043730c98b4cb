"""A command string means what it means to bash."""
import json
import random
import subprocess

import pytest

WORDS = ["a", "'b  c'", '"$X"', "$X", "${X/o/0}", "${X^^}", "{1..3}", "x{a,b}", "$'t\\tu'", "~",
         "$((2**5))", "$(echo in)", "`echo old`", "${LIST[1]}", "${#LIST[@]}", "*.none", "-n", "-e",
         "'a\\nb'", '"${NONE:-d}"', "$0", "$#", "a=b", "é", "${X:1:2}", "\\#", "#"]
PLAIN = ["/bin/echo one two", "./no-first-line", "./missing", "./exits 3", "/bin/echo a=b c:d",
         "greet you", "./uses-greet", "echo -e x", "true", "exit 7", "./folder", "X=1 ./exits 4"]
FORMS = ["echo {w} {w}", "printf '<%s>' {w} {w}", "[[ {w} == a* ]]", "(( 3 > 2 ))", "cat <<< {w}",
         "cat <(echo {w})", "./exits 5 &> /dev/null", "./exits 0 |& tr a-z A-Z", "greet {w}",
         "./uses-greet 2>&1", "for ((i = 0; i < 2; i++)); do echo $i; done",
         "source ./sets; echo $S",
         "function f {{ echo {w}; }}; f", "set -o pipefail; false | true", "echo {w} >& /dev/null",
         "declare -i n=2+3; echo $n", "read -r y <<< {w}; echo $y", "type -t time", "{plain}"]
FUNCTION = {"BASH_FUNC_greet%%": '() { echo "hello $*"; }', "X": "foo bar"}


def invent_string(dice):
    if dice.random() < 0.15:
        return dice.choice(PLAIN)
    text = "LIST=(p q r); "
    for joint in [*dice.choices(["; ", " && ", " || ", "\n"], k=dice.randrange(3)), ""]:
        form = dice.choice(FORMS).replace("{plain}", dice.choice(PLAIN))
        text += form.replace("{w}", "{}").format(*dice.choices(WORDS, k=2)) + joint
    return text


def write_programs(mt):
    mt.write("exits", "#!/bin/sh\necho leaving\nexit $1\n", mode=0o755)
    mt.write("uses-greet", "#!/bin/bash\ngreet script\n", mode=0o755)
    mt.write("no-first-line", "echo {1..2} $((2**3))\n", mode=0o755)
    mt.write("folder/file")
    mt.write("sets", "S=sourced\n")


@pytest.mark.parametrize("seed", [1, 2])
def test_output_and_exit_code_are_those_of_bash(mt, seed):
    dice = random.Random(seed)
    strings = [*PLAIN, *(invent_string(dice) for _ in range(150))]
    write_programs(mt)
    mt.job([{"command": text, "stdout": "out/{id}"} for text in strings])
    mt.run("--slots=2", env=FUNCTION, code=1)
    for text, task in zip(strings, mt.report().tasks, strict=True):
        bash = mt.spawn(["bash", "-c", text], env=FUNCTION, stderr=subprocess.DEVNULL).wait(None)
        assert (mt.read(f"out/{task['id']}"), task["exit_code"]) == (bash.stdout, bash.code), text


@pytest.mark.parametrize("file, text", [
    ("jobs.json", json.dumps(["./exits 3 &> log"])), ("jobs.jsonl", '"./exits 3 &> log"\n'),
    ("jobs.txt", "./exits 3 &> log\n")])
def test_it_is_the_same_shell_in_every_format(mt, file, text):
    write_programs(mt)
    mt.run(file=mt.write(file, text), ranks=None, code=1)
    assert mt.report()["1"]["exit_code"] == 3 and mt.read("log") == "leaving\n"


def test_bash_reads_its_start_up_file_also_before_a_plain_command(mt):
    mt.write("start-up", "export FROM_START_UP=yes\n")
    mt.job(["/usr/bin/printenv FROM_START_UP"])
    mt.run(ranks=None, env={"BASH_ENV": mt.dir / "start-up"})
    assert mt.output("1") == "yes\n"


def test_bashrc_is_not_read_even_under_ssh(mt):
    mt.write(".bashrc", "echo from bashrc\n")
    mt.job(["echo task"])
    mt.run(ranks=None, env={"HOME": mt.dir, "SSH_CLIENT": "here 1 22", "SHLVL": None})
    assert mt.output("1") == "task\n"


def test_shell_chooses_another(mt):
    mt.job([{"id": "strict", "command": "false | true; echo late",
             "shell": ["bash", "-euo", "pipefail", "-c"]},
            {"id": "item", "items": ["a  $b"], "command": "echo $0 {item}", "shell": ["sh", "-c"]},
            {"id": "plain", "command": "/bin/true", "shell": ["echo", "given"]},
            {"id": "missing", "command": "true", "shell": ["no-such-shell", "-c"]}])
    mt.run(ranks=None, code=1)
    assert (mt.report()["strict"]["exit_code"], mt.output("strict")) == (1, "")
    assert mt.output("item") == "sh a  $b\n"
    assert mt.output("plain") == "given /bin/true\n"
    assert "no-such-shell" in mt.report()["missing"]["reason"]
