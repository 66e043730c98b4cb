"""`submit`, `cancel` and `--stay`."""
import fcntl
import json
import os
import shutil
import signal
import subprocess
import tempfile

import pytest

from harness import MTSCHED, await_files, launcher
from harness.processes import is_stopped
from harness.settings import TIMEOUT_S

NOBODY = 65534
BY_FILES = {"MTSCHED_CONNECT": "files"}
FOREVER = "echo {id} >> began; exec sleep 999"


def await_start(run, number=1):
    run.wait_until(lambda: run.stdout.count("no deadline") == number, "the run's first line")


def start(mt, *options, **settings):
    run = mt.start(*options, **settings)
    await_start(run)
    return run


def submit(mt, tasks, code=0):
    return mt.cli("submit", "jobs.run", mt.job(tasks, file="more.json").name, code=code)


def await_states(mt, run, **states):
    run.wait_until(lambda: states.items() <= mt.report().states.items(), str(states))


def test_a_run_that_stays_takes_tasks_until_it_is_cancelled(mt):
    mt.job([{"id": "first", "command": "echo first >> log"}])
    run = start(mt, "--stay")
    await_states(mt, run, first="succeeded")
    mt.write("items", "x\ny\n")
    said = submit(mt, [{"id": "each", "items_from": "items", "after": "first", "max_parallel": 1,
                        "command": "echo {item} >> log"},
                       {"command": "echo last >> log", "after": "each"}])
    assert "added 3 tasks: each, 1" in said.stdout
    await_states(mt, run, **{"1": "succeeded"})
    assert "idle" in mt.cli("status", "jobs.run", code=75).stdout
    mt.cli("cancel", "jobs.run")
    run.wait()
    assert mt.lines("log") == ["first", "x", "y", "last"]
    assert mt.report().summary["stop_reason"] == "cancelled"
    assert "no run is live" in submit(mt, ["true"], code=2).stderr


def test_a_task_that_is_retried_submits_only_once(mt):
    mt.job([{"id": "maker", "retries": 1, "command":
             f"""echo '[{{"command": "echo made >> log", "after": "maker"}}]' > {{attempt}}.json &&
             "{MTSCHED}" submit "$MTSCHED_RUN" {{attempt}}.json && [ {{attempt}} = 2 ]"""}])
    mt.run()
    assert mt.lines("log") == ["made"]
    assert "already" in mt.output("maker")


def test_a_task_may_submit_the_same_several_times(mt):
    """Twice in the first attempt, and in the second only the third time is new."""
    mt.job([{"retries": 1, "command": f"""for time in $(seq 0 {{attempt}}); do
             echo 'echo made >> log' | "{MTSCHED}" submit "$MTSCHED_RUN" -
             done; [ {{attempt}} = 2 ]"""}])
    mt.run(ranks=None)
    assert mt.lines("log") == ["made"] * 3


def test_standard_input_is_read_from_where_it_stands(mt):
    mt.job([])
    run = start(mt, "--stay", ranks=None)
    with open(mt.write("list", "header\ntrue\n"), "rb", buffering=0) as rest:
        rest.readline()
        assert "added 1 task:" in mt.cli("submit", "jobs.run", "-", stdin=rest).stdout
    mt.cli("cancel", "jobs.run")
    run.wait(None)


def test_a_replay_takes_no_commands(mt):
    mt.job([])
    run = start(mt, "--stay", "--replay=1", ranks=None)
    assert "--replay" in submit(mt, ["true"], code=2).stderr
    mt.cli("cancel", "jobs.run")
    run.wait()


def test_submissions_and_cancellations_survive_a_kill(mt):
    mt.job([{"id": "gate", "command": await_files("open")},
            {"id": "busy", "command": "trap '' TERM; " + FOREVER}])
    run = start(mt, "--slots=2", "--kill-grace=1h")
    run.wait_until(lambda: mt.lines("began"))
    mt.write("items", "a\nb\nc\n")
    submit(mt, [{"id": "new", "items_from": "items", "after": "gate", "command": "touch {item}"}])
    mt.cli("cancel", "jobs.run", "busy", "new.2")
    mt.kill()
    run.wait(None)
    for name in "items", "more.json":
        (mt.dir / name).unlink()
    mt.write("open")
    for _ in range(2):
        mt.run(code=1, ranks=None)
        assert mt.report().states == {
            "gate": "succeeded", "busy": "cancelled",
            "new.1": "succeeded", "new.2": "cancelled", "new.3": "succeeded"}
    assert mt.lines("began") == ["busy"] and mt.exists("a", "c") and not mt.exists("b")

    mt.job([{"id": "other", "command": "true"}])
    refused = mt.run(code=2, ranks=None).stderr
    assert 'submitted more.json:' in refused and 'unknown task "gate"' in refused
    mt.job([{"id": "new", "command": "true"}])
    mt.run(ranks=None)


def test_cancelling_ends_running_tasks_and_skips_what_needs_them(mt):
    mt.job([{"id": "wide", "nodes": 2, "launch": "each", "priority": 1, "command": FOREVER},
            {"id": "many", "array": "1-5", "retries": 3, "command": FOREVER},
            {"id": "named", "after": "many"}, {"id": "needy", "after": "wide"},
            {"id": "tidy", "after_any": ["wide", "many"]}], defaults={"command": "true"})
    run = start(mt, "--slots=1", ranks=4)
    run.wait_until(lambda: len(mt.lines("began")) == 3)
    assert 'did you mean "many"' in mt.cli("cancel", "jobs.run", "wide", "mani", code=2).stderr
    assert "cancelled 7 tasks" in mt.cli(
        "cancel", "jobs.run", "many", "wide", "named", "many.2").stdout
    run.wait(1)
    report = mt.report()
    assert [task["state"] for task in report.tasks] == ["cancelled"] * 7 + ["skipped", "succeeded"]
    assert (report["many.1"]["signal"], report["many.2"]["attempts"]) == (signal.SIGTERM, 0)


def test_cancelling_spares_a_success_that_only_waits_for_the_disk(mt):
    mt.job([{"id": "a", "command": "echo hi", "stdout": "all", "retries": 1, "priority": 1},
            {"id": "next", "command": "touch freed; " + await_files("go")},
            {"id": "last", "command": "true", "stdout": "all", "after": "a"}])
    with open(mt.dir / "all", "a") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        run = mt.start("--slots=1", "--dispatch=push", ranks=None)
        run.wait_until(lambda: mt.exists("freed"))
        assert "cancelled 1" not in mt.cli("cancel", "jobs.run", "a").stdout
    mt.write("go")
    run.wait()
    assert set(mt.report().states.values()) == {"succeeded"} and mt.lines("all") == ["hi"]


def test_a_success_that_is_spoiled_after_a_cancellation_is_not_retried(mt):
    mt.job([{"id": "a", "command": "[ {attempt} = 1 ] || sleep 1000", "outputs": ["never"],
             "retries": 1, "priority": 1}, {"id": "next", "command": "touch freed"}])
    run = mt.start("--slots=1", "--dispatch=push", ranks=None)
    run.wait_until(lambda: mt.exists("freed"))
    mt.cli("cancel", "jobs.run", "a")
    run.wait(1)
    mt.run(ranks=None, code=1)
    assert mt.report().states == {"a": "cancelled", "next": "succeeded"}


def test_cancelling_takes_back_tasks_that_wait_on_an_agent(mt):
    mt.job([{"id": "t", "array": "1-300", "command":
             "echo {item} >> began; [ {item} != 100 ] || exec sleep 999"}])
    run = start(mt, "--slots=1", "--dispatch=pull")
    run.wait_until(lambda: "100" in mt.lines("began") and mt.report().summary["succeeded"] == 99)
    mt.cli("cancel", "jobs.run", "t")
    run.wait(1)
    assert mt.lines("began")[-1] == "100"
    assert mt.report().summary["cancelled"] == 201


def test_a_cancelled_run_can_be_continued(mt):
    mt.job([{"id": "a", "command": "[ -e go ] || { %s; }" % FOREVER}])
    run = mt.launch("-n", "2")
    run.wait_until(lambda: mt.exists("began"))
    mt.cli("cancel", "jobs.run")
    run.wait(75)
    assert mt.report().summary["stop_reason"] == "cancelled"
    mt.write("go")
    mt.run()


def test_launch_keeps_a_run_that_stays_until_it_is_cancelled(mt):
    mt.job([])
    run = mt.launch("-n", "2", "--stay", "--kill-grace=1h")
    await_start(run)
    os.kill(mt.ranks()[1].pid, signal.SIGKILL)
    await_start(run, 2)
    submit(mt, ["trap '' TERM; " + FOREVER])
    run.wait_until(lambda: mt.lines("began"))
    mt.cli("cancel", "jobs.run")
    os.kill(mt.ranks()[0].pid, signal.SIGKILL)
    assert run.wait(75).text.count("starting it again") == 1


def test_root_can_steer_another_users_run(mt):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copy(mt.job([]), folder)
        program = shutil.copy(MTSCHED, folder)
        try:
            subprocess.run([program, "--version"], user=NOBODY, check=True, timeout=TIMEOUT_S)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs root, and libraries that another user can read")
        run = mt.spawn([program, "jobs.json", "--stay"], cwd=folder, user=NOBODY,
                       env={"HOME": folder, "TMPDIR": folder, **launcher().defaults(folder)})
        await_start(run)
        assert "umask" in mt.cli("cancel", f"{folder}/jobs.run", umask=0o077, env=BY_FILES,
                                 code=2).stderr
        ran = mt.cli("exec", f"{folder}/jobs.run", "--", "id", "-u", umask=0o077, cwd=folder)
        assert ran.stdout == f"{NOBODY}\n"
        mt.cli("cancel", f"{folder}/jobs.run", umask=0o022, env=BY_FILES)
        run.wait()


def test_many_submitters_are_all_heard_and_bad_ones_refused(mt):
    mt.job([{"id": "a", "command": "true"}])
    run = start(mt, env={"MTSCHED_STAY": "yes"})
    mt.write("one.json", json.dumps(["echo {id} >> log"]))
    for client in [mt.spawn([MTSCHED, "submit", "jobs.run", "one.json"]) for _ in range(8)]:
        client.wait()
    for tasks, cause in [([{"id": "a", "command": "true"}], "has that task already"),
                         ([{"command": "true", "after": "b"}], 'unknown task "b"'),
                         ([{"id": "b"}], "command")]:
        assert cause in submit(mt, tasks, code=2).stderr
    assert "cannot run here: needs 999 CPUs" in submit(
        mt, [{"id": "huge", "cpus": 999, "command": "true"}]).stderr
    run.wait_until(lambda: mt.report().summary["succeeded"] == 9)
    mt.cli("cancel", "jobs.run")
    run.wait(75)
    assert sorted(mt.lines("log")) == list("12345678")
    assert os.listdir(mt.dir / "jobs.run/requests") == []


@pytest.mark.parametrize("ending, cause", [("client", "gave up waiting"), ("run", "the run ended")])
def test_a_request_that_nobody_answers_is_taken_back(mt, ending, cause):
    mt.job([])
    run = start(mt, "--stay", ranks=None)
    run.signal(signal.SIGSTOP)
    run.wait_until(lambda: is_stopped(run.pid))
    client = mt.spawn([MTSCHED, "cancel", "jobs.run"], env=BY_FILES)
    client.wait_until(lambda: list(mt.dir.glob("jobs.run/requests/*.request")))
    if ending == "client":
        client.signal(signal.SIGINT)
        client.wait(2)
    run.signal(signal.SIGKILL)
    run.wait(None)
    assert cause in client.wait(2).stderr and "nothing was done" in client.stderr
    assert os.listdir(mt.dir / "jobs.run/requests") == []
