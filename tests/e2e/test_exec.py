"""`exec`, `submit --`, `wait`, and `status` of tasks."""
import json
import os
import signal
import subprocess

import pytest

from harness import MTSCHED, await_files

RUN = "jobs.run"
FOREVER = ["sh", "-c", "echo $$ >> began; exec sleep 999"]
EXEC = f'{MTSCHED} exec "$MTSCHED_RUN"'
SUBMIT = f'{MTSCHED} submit "$MTSCHED_RUN"'
WAIT = f'{MTSCHED} wait "$MTSCHED_RUN"'
BY_FILES = {"MTSCHED_CONNECT": "files"}
both_ways = pytest.mark.parametrize("way", [{}, BY_FILES], ids=["socket", "files"])


def await_start(run, number=1):
    run.wait_until(lambda: run.stdout.count("no deadline") == number, "the run's first line")
    return run


def stay(mt, *options, **settings):
    """Without a launcher, which takes seconds to end a job that has failed."""
    return await_start(mt.start("--stay", "--run-dir", RUN, *options, file=None, ranks=None,
                                **settings))


def stop(mt, run, code=None):
    mt.cli("cancel", RUN)
    return run.wait(code)


def has_gone(mt):
    return not any(os.path.exists(f"/proc/{pid}") for pid in mt.lines("began"))


@both_ways
def test_exec_runs_a_program_as_if_it_ran_here(mt, way):
    run = stay(mt, "--slots", "2", env={"ONLY_THE_RUNS": "1"})
    here = mt.dir / "a {id} folder"
    here.mkdir()
    script = ('echo "$1" "$PWD" "$SECRET" "${ONLY_THE_RUNS-unset}" $MTSCHED_CPUS "$MAKEFLAGS" $A$B;'
              "echo oops >&2; exit 3")
    done = mt.cli("exec", f"../{RUN}", "--cpus", "2", "--env", "A=1", "--env=B=2", "--", "sh", "-c",
                  script, "sh", "{item} {{id}}", cwd=here, code=3, env={
                      **way, "SECRET": "s3{id}cret", "MTSCHED_CPUS": "77",
                      "MAKEFLAGS": "k -j8 --jobserver-auth=3,4 -- X=-j"})
    assert done.stdout == f"{{item}} {{{{id}}}} {here} s3{{id}}cret unset 2 k -- X=-j 12\n"
    assert done.stderr == "oops\n"
    assert mt.cli("exec", RUN, "--", "printf", "%s", "\udcff", env=way).stdout_bytes == b"\xff"
    mt.cli("exec", RUN, "--", "sh", "-c", "kill -USR2 $$", env=way, code=128 + signal.SIGUSR2)
    both = mt.cli("exec", RUN, "--procs", "2", "--", "sh", "-c", "echo $RANK", env=way)
    assert sorted(both.stdout.split()) == ["0", "1"]
    large = mt.cli("exec", RUN, "--", "seq", "500000", env=way)
    assert large.stdout.split() == [str(number) for number in range(1, 500001)]
    stop(mt, run)
    assert b"s3{id}cret" not in (mt.dir / RUN / "journal").read_bytes()
    assert len(os.listdir(mt.dir / RUN / "environments")) == 2


@both_ways
def test_exec_has_the_callers_streams_and_umask(mt, way):
    run = stay(mt, "--slots", "2")
    mt.write("twice", 'n=$(wc -l); [ $MTSCHED_ATTEMPT = 2 ] && echo $n')

    def shell(script, code=0):
        script = f'x() {{ {MTSCHED} exec {RUN} "$@"; }}; {script}'
        return mt.spawn(["bash", "-c", script], env=way).wait(code)
    shell("seq 100000 > list; cat list | x -- cat | cmp - list && x -- cat < list | cmp - list")
    assert shell("{ read a; x -- head -1; } < list").stdout == "2\n"
    assert shell("yes | x --stdin /dev/stdin -- head -2").stdout == "y\ny\n"
    assert shell("echo a | x --procs 2 -- sh -c 'echo $RANK$(cat)' | sort").stdout == "0a\n1\n"
    loop = "while read n; do x -- echo $n; done"
    assert shell(f"seq 2 > two; {loop} < two; cat two | {loop}").stdout == "1\n2\n" * 2
    assert shell("mkfifo open; x -- echo on <> open; x -- cat <&-").stdout == "on\n"
    assert shell("x --retries 1 -- sh twice < list").stdout == "100000\n"
    assert "started again" in shell("cat list | x --retries 1 -- sh twice", 125).stderr
    mixed = shell("x -- bash -c 'for n in {1..200}; do echo $n; echo -$n >&2; done' 2>&1")
    assert mixed.stdout == "".join(f"{n}\n-{n}\n" for n in range(1, 201))
    assert shell("umask 077; x --stdout log -- touch made; x --procs 2 --stdout both -- true;"
                 "umask 002; x -- touch shared; stat -c %a log made both shared"
                 ).stdout.split() == ["600", "600", "600", "664"]
    stop(mt, run)


def test_exec_keeps_125_for_its_own_failures(mt):
    assert "not a run directory" in mt.cli("exec", RUN, "--", "true", code=125).stderr
    run = stay(mt)
    for words, cause in [(["true"], "-- PROGRAM"), (["--cpu", "1", "--", "true"], '"cpus"'),
                         (["--memory", "much", "--", "true"], "memory"),
                         (["--array", "1-2", "--", "true"], "one task"),
                         (["--after", "nobody", "--", "true"], "nobody"),
                         (["--cpus", "999", "--", "true"], "needs 999 CPUs"),
                         (["--cwd", "nowhere", "--", "true"], "nowhere")]:
        assert cause in mt.cli("exec", RUN, *words, code=125).stderr
    assert "not found" in mt.cli("exec", RUN, "--", "no-such-program", code=127).stderr
    assert "denied" in mt.cli("exec", RUN, "--", "/dev/null", code=126).stderr
    gone = mt.spawn(["sh", "-c",
                     f"mkdir x; cd x; rmdir ../x; {MTSCHED} exec {mt.dir / RUN} -- pwd"])
    assert "current directory" in gone.wait(125).stderr
    client = mt.spawn([MTSCHED, "exec", RUN, "--", *FOREVER])
    client.wait_until(lambda: mt.lines("began"))
    stop(mt, run)
    assert "the run ended" in client.wait(125).stderr


@pytest.mark.parametrize("number, way", [(signal.SIGINT, {}), (signal.SIGTERM, BY_FILES),
                                         (signal.SIGKILL, {})])
def test_the_task_ends_with_exec(mt, number, way):
    run = stay(mt)
    client = mt.spawn([MTSCHED, "exec", RUN, "--id", "x", "--", *FOREVER], env=way)
    client.wait_until(lambda: mt.lines("began"))
    client.signal(number)
    client.wait(-number)
    assert number == signal.SIGKILL or has_gone(mt)
    assert "1 cancelled" in mt.cli("wait", RUN, "x", code=1).stderr and has_gone(mt)
    stop(mt, run)


def test_a_reader_that_stalls_holds_up_only_its_own_task(mt):
    run = stay(mt, "--slots", "2")
    script = "echo > began; head -c 20000000 /dev/zero; echo > ended"
    with subprocess.Popen([MTSCHED, "exec", RUN, "--", "sh", "-c", script], cwd=mt.dir,
                          stdout=subprocess.PIPE) as stalled:
        run.wait_until(lambda: mt.exists("began"))
        assert len(mt.cli("exec", RUN, "--", "head", "-c", "30000000", "/dev/zero").stdout_bytes
                   ) == 30_000_000
        assert not mt.exists("ended")
        assert len(stalled.stdout.read()) == 20_000_000
    assert stalled.returncode == 0
    stop(mt, run)


@both_ways
def test_submit_prints_an_id_for_wait_and_status(mt, way):
    run = stay(mt, "--slots", "2")
    (mt.dir / "sub").mkdir()

    def submit(*words):
        return mt.cli("submit", f"../{RUN}", *words, cwd=mt.dir / "sub", env=way).stdout
    assert submit("--stdout", "out", "--", "sh", "-c", await_files("../go") + "; echo hi") == "1\n"
    assert submit("--", "false") == "2\n"
    assert submit("--id", "both", "--after", "2", "--after", "1", "--", "true") == "both\n"
    assert "1 failed, 1 skipped" in mt.cli("wait", RUN, "2", "both", code=1, env=way).stderr
    assert mt.cli("status", RUN, "2", "1", "both").stdout == "failed\nrunning\nskipped\n"
    whole = json.loads(mt.cli("status", RUN, "--json", code=75).stdout)
    assert whole["live"] and whole["summary"]["running"] == 1
    assert "nobody" in mt.cli("wait", RUN, "nobody", code=2, env=way).stderr
    waiters = [mt.spawn([MTSCHED, "wait", RUN, *names], env=way) for names in (["1"], [])]
    mt.write("go")
    waiters[0].wait(0)
    waiters[1].wait(1)
    assert mt.read("sub/out") == "hi\n"
    stop(mt, run)
    mt.cli("wait", RUN, "1")
    mt.cli("wait", RUN, code=1)
    assert json.loads(mt.cli("status", RUN, "2", "--json").stdout)["tasks"][0]["exit_code"] == 1


def test_a_continued_run_has_submitted_tasks_and_none_from_exec(mt):
    mt.job([])
    mt.write("data", "1")
    run = await_start(mt.start("--stay"))
    mt.cli("exec", RUN, "--", "cat", "data")
    mt.cli("exec", RUN, "--", "sh", "-c", "echo >> failures; false", code=1)
    mt.cli("exec", RUN, "--id", "needed", "--", "true")
    mt.cli("exec", RUN, "--", "sh", "-c", f"{SUBMIT} --id child -- true")
    mt.cli("submit", RUN, "--id", "later", "--after", "needed", "--", "sh", "-c",
           await_files("go") + "; echo $MINE", env={"MINE": "kept"})
    mt.write("data", "22")
    stop(mt, run)
    assert mt.report().summary["stale"] == 0
    mt.write("go")
    mt.run()
    assert mt.report().states == dict.fromkeys(["needed", "child", "later"], "succeeded")
    assert mt.output("later") == "kept\n" and mt.read("failures") == "\n"
    assert "name that file too" in mt.run("--stay", "--run-dir", RUN, file=None, code=2).text


@both_ways
def test_clients_carry_on_across_a_restart(mt, way):
    run = await_start(mt.spawn([MTSCHED, "launch", "-n", "2", "--slots", "2", "--stay",
                                "--run-dir", RUN]))
    script = "echo $$ >> began; " + await_files("go") + "; echo done"
    mt.cli("submit", RUN, "--", "sh", "-c", script)
    clients = [mt.spawn([MTSCHED, *words], env=way)
               for words in (["wait", RUN, "1"], ["exec", RUN, "--", "sh", "-c", script])]
    run.wait_until(lambda: len(mt.lines("began")) == 2)
    os.kill(mt.ranks()[0].pid, signal.SIGKILL)
    await_start(run, 2)
    mt.write("go")
    assert [client.wait().stdout for client in clients] == ["", "done\n"]
    stop(mt, run, 0)


@pytest.mark.parametrize("tasks", [
    [f"{EXEC} -- sh -c '{EXEC} -- echo deep'"],
    [f"{SUBMIT} -- echo deep > /dev/null; {SUBMIT} --after 1 -- true > /dev/null; {WAIT} && "
     f'{MTSCHED} output "$MTSCHED_RUN" 2'],
    [{"memory": "900M", "gpus": 1, "command": f"{EXEC} --memory 900M --gpus 1 -- echo deep"}],
    [{"id": "1", "array": "1-2", "max_parallel": 1,
      "command": f"[ {{item}} = 2 ] || {{ {WAIT} 1.2 && echo deep; }}"}],
], ids=["nested", "all", "memory and GPU", "max_parallel"])
def test_a_task_that_waits_lends_what_it_holds(mt, tasks):
    mt.job(tasks)
    mt.run("--slots", "1", "--memory", "1G", "--resource", "gpus=1")
    assert mt.output("1") == "deep\n"


def test_what_is_waited_for_goes_first(mt):
    mt.job([{"array": "1-20", "command": f"echo in >> log; {EXEC} -- true; echo out >> log"}])
    mt.run("--slots", "1")
    assert mt.lines("log") == ["in", "out"] * 20


def test_what_an_ended_attempt_started_with_exec_leaves_the_run(mt):
    mt.write("child", '[ -e began ] || { echo $$ > began; exec sleep 999; }')
    mt.job([{"id": "a", "retries": 1, "background": "kill", "command":
             f"{EXEC} -- sh child & {await_files('began')}; [ {{attempt}} = 2 ] && wait $!"}])
    mt.run("--slots", "1")
    assert list(mt.report().states.values()) == ["succeeded"] * 2 and has_gone(mt)


def test_a_task_cannot_wait_for_itself(mt):
    mt.job([{"id": "a", "command": f"{WAIT} a; echo $?; {WAIT} b; echo $?"},
            {"id": "b", "after": "a", "command": "true"}])
    mt.run()
    assert mt.output("a") == "2\n2\n" and "cannot wait for itself" in mt.output("a", "--stderr")


@pytest.mark.parametrize("command, code", [
    (f"{WAIT} wide", 1), (f"{EXEC} --after wide -- true", 125)], ids=["wait", "exec"])
def test_a_wait_for_what_fits_nowhere_ends(mt, command, code):
    mt.job([{"id": "outer", "command": f"{WAIT} a"}, {"id": "a", "command": f"{command}; echo $?"},
            {"id": "wide", "cpus": 99, "command": "true"}])
    mt.run("--slots", "1", code=None, ranks=None)
    assert mt.output("a") == f"{code}\n" and "could never end" in mt.output("a", "--stderr")
    assert code == 125 or "needs 99 CPUs" in mt.output("a", "--stderr")
    assert mt.report().states["outer"] == "succeeded"


def test_tasks_that_wait_for_each_other_end(mt):
    mt.job([{"id": "a", "command": f"{WAIT} b"}, {"id": "b", "command": f"{WAIT} a"}])
    run = await_start(mt.start("--stay", ranks=None))
    assert "2 failed" in mt.cli("wait", RUN, code=1).stderr
    stop(mt, run)
    assert (mt.output("a", "--stderr") + mt.output("b", "--stderr")).count("could never end") == 1


def test_a_run_that_stays_waits_for_a_host_that_fits(mt):
    mt.job([{"id": "a", "command": f"{WAIT} wide"}, {"id": "wide", "cpus": 99, "command": "true"}])
    run = await_start(mt.start("--stay", "--slots", "1", ranks=None))
    mt.cli("exec", RUN, "--priority", "-1", "--", "true")
    mt.cli("cancel", RUN, "wide")
    mt.cli("wait", RUN, "a", code=1)
    stop(mt, run)
    assert "1 cancelled" in mt.output("a", "--stderr")


def test_a_larger_job_continues_a_task_that_waited_for_more_room(mt):
    mt.job([{"id": "a", "priority": 1, "command": f"{WAIT} wide"},
            {"id": "wide", "cpus": 2, "command": "true"}])
    mt.run("--join", "--slots", "1", ranks=None, code=75)
    assert mt.report().states == {"a": "waiting", "wide": "waiting"}
    mt.run("--join", "--slots", "2", ranks=None)


def test_a_task_that_waits_does_not_keep_a_stopping_run(mt):
    mt.job([{"id": "a", "command": f"{SUBMIT} -- false; {SUBMIT} -- true; {WAIT}"}])
    mt.run("--slots", "1", "--max-failures", "1", code=None)
    assert sorted(mt.report().states.values()) == ["failed", "waiting", "waiting"]


def test_wait_covers_a_list_that_a_task_makes(mt):
    mt.job([{"id": "make", "command": await_files("go") + "; seq 3 > list", "outputs": ["list"]},
            {"id": "each", "after": "make", "items_from": "list", "command": "echo >> log"}])
    run = await_start(mt.start("--stay"))
    waiter = mt.spawn(["sh", "-c", f"{MTSCHED} wait {RUN} each && wc -l < log"])
    assert "waits" in mt.cli("explain", RUN, "each").stdout
    mt.write("go")
    assert waiter.wait().stdout == "3\n"
    stop(mt, run, 0)
