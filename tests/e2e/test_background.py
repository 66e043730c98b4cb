"""A task ends when its work has ended, and never runs twice at once."""
import gzip

import pytest

from harness import MARGIN_S, await_files, wait_until
from harness.faults import (HANGS_ONCE, IMPATIENT, await_first_attempts, kill_together, recovery)

# Waits until the shell that started it has gone.
ORPHANED = "while kill -0 $$ 2> /dev/null; do sleep 0.02; done"


def test_process_substitutions_finish_their_files(mt):
    mt.run("--slots=4", file=mt.write("jobs.txt", "".join(
        f"seq 100000 > >(gzip > {number}.gz)\n" for number in range(40))))
    whole = "".join(f"{line}\n" for line in range(1, 100001)).encode()
    assert all(gzip.decompress((mt.dir / f"{n}.gz").read_bytes()) == whole for n in range(40))


def test_readers_of_finished_pipes_are_waited_for_beyond_the_grace_period(mt):
    slow = f"{ORPHANED}; sleep 1"
    commands = {
        "slow": f"echo data > >({slow}; cat > slow)",
        "chained": f"echo data > >({{ {slow}; cat; }} | cat | cat > chained)",
        "closes": f"echo data > >(x=$(cat); {slow}; exec <&-; sleep 1; echo $x > closes)",
        "fifo": "mkfifo pipe; { read x; until ((SECONDS > 2)); do :; done; echo $x; } < pipe "
                "> fifo & echo data > pipe",
        "daemon": f"exec > >({slow}; cat > daemon); setsid sleep 99 & {{ echo data; }}; "
                  "until [ $(cut -d' ' -f6 /proc/$!/stat) = $! ]; do sleep 0.02; done"}
    mt.job([*({"id": name, "command": text} for name, text in commands.items()),
            {"id": "reads", "after": list(commands), "command": ["cat", *commands]}])
    mt.run("--slots=5", "--kill-grace=900ms")
    assert mt.output("reads") == "data\n" * len(commands)


@pytest.mark.parametrize("wrapper", ["", "timeout 1h"])
def test_background_work_that_ends_in_the_grace_period_is_part_of_the_task(mt, wrapper):
    mt.job([{"id": "work", "command": f'{wrapper} bash -c "{ORPHANED}; echo done" & echo started'}])
    mt.run("--kill-grace=1m")
    assert mt.output("work") == "started\ndone\n"


@pytest.mark.parametrize("keys", [
    {"pipe_forward": {"OUT": "data"}, "stderr": "errors"}, {"procs": 2, "launch": "each"}])
def test_work_that_is_cut_short_fails_the_task_until_it_is_called_a_helper(mt, keys):
    task = {"id": "work", "command": "echo ran >> log; echo data >&${OUT:-1}; sleep 99 &", **keys}
    others = [{"id": "child", "after": "work", "command": "echo child >&2", "stderr": "errors"}]
    mt.job([task, *others])
    mt.run("--slots=1", "--kill-grace=1s", ranks=3, code=1)
    assert mt.report().states == {"work": "failed", "child": "skipped"}
    assert all(part in mt.report()["work"]["reason"] for part in ('"sleep 99"', '"background"'))
    assert not mt.exists("data")

    mt.job([{**task, "background": "kill"}, *others])
    for _ in range(2):
        mt.run("--slots=1", ranks=3)
        assert mt.report().states == {"work": "succeeded", "child": "succeeded"}
        assert len(mt.lines("log")) == keys.get("procs", 1)
        assert "procs" in keys or mt.lines("data") == ["data"]


def test_kill_does_not_excuse_another_failure(mt):
    task = {"id": "work", "command": "echo ran >> log; sleep 99 & exit 3"}
    for keys in ({}, {"background": "kill"}):
        mt.job([{**task, **keys}])
        mt.run(code=1)
    assert mt.lines("log") == ["ran", "ran"] and mt.report()["work"]["exit_code"] == 3


def test_wait_waits_for_all_work_within_the_time_limit_and_daemons_live_until_then(mt):
    mt.job([{"id": "slow", "command": "setsid sleep 99 & daemon=$!; "
             f"{{ {ORPHANED}; sleep 1; kill -0 $daemon && echo late; }} &"},
            {"id": "endless", "command": "sleep 99 &", "time_limit": "1s"},
            {"id": "quick", "array": "1-20", "command": "sleep 0.06"}],
           defaults={"background": "wait"})
    mt.run("--slots=3", "--kill-grace=100ms", code=1)
    assert mt.report()["slow"]["state"] == "succeeded" and mt.output("slow") == "late\n"
    assert "time limit" in mt.report()["endless"]["reason"]


def test_a_daemon_is_a_helper(mt):
    mt.job([{"id": "starts", "command": "setsid sleep 99 &"},
            {"id": "clean", "command": "env -i setsid sleep 99 &"},
            {"id": "last", "after": ["starts", "clean"],
             "command": "touch ended; " + await_files("go")}])
    run = mt.start("--kill-grace=1m")
    run.wait_until(lambda: mt.exists("ended"), "the tasks to succeed")
    run.wait_until(lambda: all(process.argv != ["sleep", "99"] for process in mt.processes()),
                   "the daemons to go")
    mt.write("go")
    run.wait()


def test_the_grace_period_reaches_the_whole_tree(mt):
    mt.write("saves", "#!/bin/bash\ntrap 'trap \"\" TERM; sleep 1; touch $1; exit' TERM\n"
             "while :; do sleep 0.05; done\n", mode=0o755)
    commands = {"wrapped": "timeout 1h ./saves wrapped; echo x",
                "daemon": "setsid ./saves daemon & wait",
                "bare": "(env -i setsid ./saves bare &); sleep 99"}
    mt.job([*({"id": name, "command": text, "time_limit": MARGIN_S}
              for name, text in commands.items()),
            {"id": "after", "after_any": list(commands), "command": ["ls", *commands]}])
    mt.run("--slots=3", "--kill-grace=1m", code=1)
    assert mt.report()["after"]["state"] == "succeeded"


def test_a_retry_starts_only_when_the_failed_attempt_has_gone(mt):
    mt.job([{"id": "t", "retries": 1, "command":
             "exec 9> lock; flock -n 9 || exit 9; [ {attempt} = 2 ] && exit; "
             "trap '' TERM; setsid sleep 99 & sleep 99 & exit 1"}])
    mt.run("--kill-grace=500ms")


def test_a_failing_task_still_gets_its_log_written(mt):
    mt.job([f"{{ echo why >&2; exit 1; }} 2> >({ORPHANED}; sleep 0.3; cat > log)"])
    mt.run(code=1)
    assert mt.lines("log") == ["why"]


def test_tasks_end_when_an_agent_and_its_keeper_are_killed_together(mt):
    mt.job([{"id": "t", "command": HANGS_ONCE}])
    run = mt.start("--slots=1", IMPATIENT, ranks=3, mpirun=recovery())
    rank = await_first_attempts(mt, run, ["t"])["t"]
    wait_until(lambda: len(mt.processes("t")) > 1, "the task's daemon")
    kill_together([mt.ranks()[rank], mt.keepers()[rank]])
    run.wait(None)
    assert (mt.report()["t"]["state"], mt.report()["t"]["attempts"]) == ("succeeded", 2)


def test_set_lets_a_list_run_its_lines_in_the_background(mt):
    file = mt.write("jobs.txt", f"({ORPHANED}; sleep 0.5; echo done) &\n")
    mt.run("--set", "background=wait", "--kill-grace=100ms", file=file)
    assert mt.output("1") == "done\n"


@pytest.mark.parametrize("command", [
    "sleep 99 <<< x &", "echo x | while read host; do sleep 99 <&0 & done"])
def test_an_idle_helper_that_holds_a_finished_pipe_is_not_waited_for(mt, command):
    mt.job([command])
    mt.run("--kill-grace=500ms", ranks=None, code=1)
    assert '"background"' in mt.report()["1"]["reason"]


def test_setsid_in_the_foreground_is_waited_for_as_in_bash(mt):
    mt.job(["cd . && setsid bash -c 'sleep 0.3; echo done; exit 4'"])
    mt.run(ranks=None, code=1)
    assert (mt.output("1"), mt.report()["1"]["exit_code"]) == ("done\n", 4)
