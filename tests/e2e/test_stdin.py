"""A FILE of "-" is standard input."""
import os
import signal

from harness import MTSCHED, REPOSITORY, await_files


def stdin_of(mt, text):
    return open(mt.write("../piped", text))


def test_run_under_mpirun_reads_a_long_input_and_continues(mt):
    text = "echo a >> ran\n" + "# padding\n" * 5000 + "echo b >> ran\n"
    for more in "", "echo c >> ran\n":
        with stdin_of(mt, text + more) as stdin:
            mt.run(file="-", ranks=3, stdin=stdin)
    assert sorted(mt.lines("ran")) == ["a", "b", "c"]
    assert mt.report("stdin.run").summary["succeeded"] == 3


def test_other_commands_read_it_too(mt):
    cluster = REPOSITORY / "jobs/clusters/four-speeds.json"
    job = '[{"command": "true", "estimate": 5}, {"command": "false", "estimate": 3}]'
    for words, said in [(["check"], "stdin is valid: 2 tasks"), (["convert"], job),
                        (["simulate", "--cluster", cluster], "stdin: 2 tasks"),
                        (["run", "--dry-run"], "2 of 2 tasks would run")]:
        with stdin_of(mt, job) as stdin:
            assert mt.run(*words, "-", file=None, stdin=stdin).stdout.count(said) == 1
    with stdin_of(mt, job) as stdin:
        mt.run("train", "--out=model", "--episodes=0", "-", file=None, stdin=stdin)
    assert mt.exists("model") and not mt.exists("stdin.run")


def test_launch_keeps_it_for_a_restart(mt):
    with stdin_of(mt, f"echo a >> began; {await_files('go')}\n") as stdin:
        launch = mt.spawn([MTSCHED, "launch", "-"], stdin=stdin)
    launch.wait_until(lambda: mt.lines("began"), "the task")
    os.kill(mt.ranks()[0].pid, signal.SIGKILL)
    launch.wait_until(lambda: len(mt.lines("began")) == 2, "the restart")
    mt.write("go")
    launch.wait()
    assert mt.report("stdin.run").summary["succeeded"] == 1
    assert not list(mt.dir.glob("stdin.run/stdin*"))


def test_bad_input_is_called_stdin_and_leaves_nothing(mt):
    with stdin_of(mt, '[\n{"comand": "true"}]') as stdin:
        assert "stdin:2: " in mt.spawn([MTSCHED, "launch", "-"], stdin=stdin).wait(2).text
    assert os.listdir(mt.dir) == []
