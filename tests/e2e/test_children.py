"""What a task's process starts with, and how its end is reported. One run serves all the tests."""
import os
import re
import signal
import sys

import pytest

from harness import SANITIZED, await_files, poll

BURN_CPU = "import time\nwhile time.process_time() < 0.3: pass"
MIB = 1 << 20


def python(code):
    return [sys.executable, "-c", code]


@pytest.fixture(scope="module")
def ran(module_mt):
    mt = module_mt
    mt.write("sub/tool", "#!/bin/sh\npwd -P\n", mode=0o755)
    mt.write("not-executable", "#!/bin/sh\n")
    mt.job([
        {"id": "signals", "command": ["cat", "/proc/self/status"]},
        {"id": "descriptors", "command": ["ls", "/proc/self/fd"]},
        {"id": "stdin", "command": ["readlink", "/proc/self/fd/0"]},
        {"id": "group", "command": ["cat", "/proc/self/stat"]},
        {"id": "env", "command": ["env", "-0"], "env": {"OWN": "a=b c", "OVERRIDDEN": "task"}},
        {"id": "threads", "command": "echo $OMP_NUM_THREADS", "env": {"OMP_NUM_THREADS": "5"}},
        {"id": "cwd", "command": ["pwd", "-P"], "cwd": "sub", "stdout": "where.txt"},
        {"id": "own-cwd", "items": ["a b"], "command": ["pwd", "-P"], "cwd": "made/{item}"},
        {"id": "path", "command": ["tool"], "env": {"PATH": str(mt.dir / "sub")}},
        {"id": "shell", "command": "x=1; for i in a b; do echo $i$x; done | tr a-z A-Z"},
        {"id": "exit", "command": "exit 42"},
        {"id": "killed", "command": "kill -USR2 $$"},
        {"id": "kills-own-group", "command": "kill -TERM 0"},
        {"id": "missing", "command": ["no-such-program"]},
        {"id": "missing-in-shell", "command": "no-such-program now"},
        {"id": "forbidden", "command": ["./not-executable"]},
        {"id": "no-cwd", "command": ["true"], "cwd": "no-such-folder"},
        {"id": "no-stdin", "command": ["cat"], "stdin": "no-such-input"},
        {"id": "busy", "command": python(BURN_CPU)},
        {"id": "busy-child", "command": ["sh", "-c", '"$@"; true', "sh", *python(BURN_CPU)]},
        {"id": "idle", "command": ["sleep", "0.3"]},
        {"id": "big", "command": python("data = b'x' * (200 << 20)")},
        {"id": "litters", "command": "sleep 99 & setsid sleep 99 &", "background": "kill"},
        {"id": "last", "after": ["litters"], "command": "touch littered; " + await_files("go")}])

    def start_dirty():
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGWINCH})

    run = mt.start("--slots=8", preexec_fn=start_dirty, env={
        "INHERITED": "two\nlines", "OVERRIDDEN": "run", "OMPI_MCA_mpi_warn_on_fork": "0"})
    run.wait_until(lambda: mt.exists("littered"), "the littering task to end")
    mt.litter_went = poll(lambda: not mt.processes("litters"), timeout=30)
    mt.write("go")
    run.wait(1)
    return mt


@pytest.fixture(scope="module")
def report(ran):
    return ran.report()


def test_no_signal_is_blocked_or_ignored(ran):
    masks = re.findall(r"^Sig(?:Blk|Ign):\s*(\w+)", ran.output("signals"), re.MULTILINE)
    # The C library keeps signals 32 and 33 for itself.
    assert [int(mask, 16) & ~(0b11 << 31) for mask in masks] == [0, 0]


def test_only_the_standard_descriptors_are_open(ran):
    # 3 is the folder that ls is reading.
    assert ran.output("descriptors").split() == ["0", "1", "2", "3"]
    assert ran.output("stdin") == "/dev/null\n"


def test_task_leads_its_own_process_group(ran, report):
    pid, _, _, _, group, *_ = ran.output("group").split()
    assert group == pid
    assert report["kills-own-group"]["signal"] == signal.SIGTERM


def test_environment(ran):
    env = dict(entry.split("=", 1) for entry in ran.output("env").split("\0")[:-1])
    expected = {"INHERITED": "two\nlines", "OWN": "a=b c", "OVERRIDDEN": "task",
                "OMPI_MCA_mpi_warn_on_fork": "0", "MTSCHED_TASK_ID": "env", "MTSCHED_ATTEMPT": "1",
                "MTSCHED_CPUS": "1", "MTSCHED_AGENT": "1", "OMP_NUM_THREADS": "1",
                "MTSCHED_RUN": str(ran.dir / "jobs.run")}
    assert {name: env.get(name) for name in expected} == expected
    assert os.environ["PATH"] in env["PATH"]
    assert "/mtsched.keeper." in env.pop("OMPI_MCA_orte_tmpdir_base")
    of_the_launcher = re.compile(r"PMIX?_|PRTE_(?!MCA)|HYDI_|OMPI_COMM_WORLD_|OMPI_MCA_(orte|ess)")
    assert [name for name in env if of_the_launcher.match(name) and name not in os.environ] == []
    assert ran.output("threads") == "5\n"


def test_paths_start_where_the_run_started(ran):
    assert ran.read("where.txt") == f"{ran.dir / 'sub'}\n"


def test_cwd_with_a_placeholder_is_made(ran):
    assert ran.output("own-cwd") == f"{ran.dir / 'made/a b'}\n"


def test_program_is_looked_up_in_the_tasks_own_path(ran):
    assert ran.output("path") == f"{ran.dir}\n"


def test_string_is_run_by_the_shell(ran):
    assert ran.output("shell") == "A1\nB1\n"


def test_exit_code_or_signal(report):
    assert (report["exit"]["exit_code"], report["exit"]["signal"]) == (42, None)
    assert (report["killed"]["exit_code"], report["killed"]["signal"]) == (None, signal.SIGUSR2)
    assert (report["idle"]["exit_code"], report["idle"]["reason"]) == (0, None)


@pytest.mark.parametrize("task, culprit", [
    ("missing", "no-such-program"), ("forbidden", "not-executable"),
    ("no-cwd", "no-such-folder"), ("no-stdin", "no-such-input")])
def test_task_that_cannot_start_fails_with_the_cause(report, task, culprit):
    assert report[task]["state"] == "failed"
    assert culprit in report[task]["reason"]


def test_missing_program_in_a_string_fails_as_in_the_shell(ran, report):
    assert report["missing-in-shell"]["exit_code"] == 127
    assert "no-such-program" in ran.output("missing-in-shell", "--stderr")


def test_cpu_time_is_the_tasks_own_and_its_childrens(report):
    assert 0.28 <= report["busy"]["cpu_s"] < 1
    assert 0.28 <= report["busy-child"]["cpu_s"] < 1
    assert report["idle"]["cpu_s"] < 0.1
    assert report["idle"]["end_s"] - report["idle"]["start_s"] >= 0.29


def test_peak_memory_is_the_tasks_own(report):
    assert 200 * MIB <= report["big"]["max_rss_bytes"] < 300 * MIB
    # Were the agent's memory counted in, this would be over 10 MiB.
    assert 0 < report["idle"]["max_rss_bytes"] < (100 if SANITIZED else 6) * MIB


def test_helpers_that_a_task_leaves_running_are_killed(ran, report):
    assert report["litters"]["state"] == "succeeded"
    assert ran.litter_went
