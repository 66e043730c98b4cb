"""Lists for `memory` and `time_limit`: a task that exceeds one value runs again with the next."""
import csv
import json
import signal
import subprocess
import sys

import pytest

from harness import MTSCHED, await_files

MIB = 1 << 20


def use_memory(mib, then="import time; time.sleep(60)"):
    return f"{sys.executable} -c 'data = b\"x\" * ({mib} << 20); {then}'"


def rows(mt):
    return {row["id"]: row for row in
            csv.DictReader(mt.cli("report", "jobs.run", "--csv").stdout.splitlines())}


def test_case_68_a_task_gets_more_memory_and_keeps_its_retries(mt):
    mt.job([{"id": "t", "memory": ["20M", "40M", "400M"], "retries": 1, "stdout": "log",
             "command": f"echo {{attempt}}; case {{attempt}} in 1|2) {use_memory(60)};; "
                        f"3) exit 1;; *) {use_memory(60, 'pass')};; esac"},
            {"id": "other", "command": "echo other", "stdout": "log"}])
    mt.run("--memory=1G")
    assert mt.report()["t"]["attempts"] == 4
    assert int(rows(mt)["t"]["memory_bytes"]) == 400 * MIB
    assert sorted(mt.lines("log")) == ["4", "other"]


def test_a_step_that_fits_nowhere_fails_and_a_larger_allocation_goes_on_from_it(mt):
    mt.job([{"id": "t", "memory": ["20M", "2G"],
             "command": f"test {{attempt}} = 2 || {use_memory(60)}"}])
    run = mt.run("--memory=1G", code=1)
    assert "exceeded its memory limit of 20 MiB: it used at least" in run.text
    assert "no host has room for the next in its list, 2 GiB" in run.text
    mt.run("--memory=2G")
    assert int(rows(mt)["t"]["memory_bytes"]) == 2048 * MIB


def test_a_step_is_remembered_and_editing_the_list_reruns_nothing(mt):
    task = {"id": "t", "time_limit": ["200ms", "1h"],
            "command": f"touch began.{{attempt}}; {await_files('go')}"}
    mt.job([task])
    run = mt.start(ranks=None)
    run.wait_until(lambda: mt.exists("began.2"), "the second attempt")
    run.signal(signal.SIGTERM)
    run.wait(75)
    mt.write("go")
    mt.job([{**task, "time_limit": ["100ms", "200ms", "2h", "3h"]}])
    mt.run()
    assert float(rows(mt)["t"]["time_limit_s"]) == 7200
    mt.job([{**task, "time_limit": "5h"}])
    assert "nothing left to do" in mt.run().text


def test_several_processes_ask_for_more_together(mt):
    mt.job([{"id": "t", "procs": 2, "launch": "each", "memory": ["20M", "300M"],
             "command": f"test {{attempt}} = 2 || test $RANK = 0 || {use_memory(60)}"}])
    mt.run("--memory=1G", "--slots=1", ranks=3)
    assert int(rows(mt)["t"]["memory_bytes"]) == 600 * MIB


def test_set_convert_and_submit_take_a_list(mt):
    mt.write("list.txt", "test $MTSCHED_ATTEMPT = 2 || sleep 60\n")
    converted = mt.cli("convert", "list.txt", "--set", "time_limit=[200ms,1h]").stdout
    assert json.loads(converted)["defaults"] == {"time_limit": ["200ms", "1h"]}
    mt.write("more.json", converted)
    mt.job([{"id": "first", "command": [str(MTSCHED), "submit", "jobs.run", "more.json"]}])
    mt.run()
    assert sorted(row["attempts"] for row in rows(mt).values()) == ["1", "2"]


def test_simulate_pays_for_each_step(mt):
    mt.job([{"id": "t", "duration": 50, "time_limit": [10, 20, 60]}])
    mt.write("cluster.json", json.dumps({"hosts": [{"slots": 1}]}))
    result = json.loads(mt.cli("simulate", "jobs.json", "--cluster=cluster.json", "--json").stdout)
    assert result["summary"]["makespan_s"] == 80


@pytest.fixture
def run_in_mock_cgroup(mt):
    """The tasks play the kernel: they raise the count in `memory.events`, and kill themselves."""
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    mock = ("mount -t tmpfs cgroup /sys/fs/cgroup && "
            "printf 'oom 0\\noom_kill 7\\n' > /sys/fs/cgroup/memory.events && exec \"$@\"")
    if "0::" not in open("/proc/self/cgroup").read():
        pytest.skip("the host has no cgroup of version 2")
    return lambda code: mt.spawn(["unshare", "-m", "sh", "-c", mock, "sh", MTSCHED, "jobs.json",
                                  "--memory=1G"]).wait(code)


def count_kills(count):
    return f"printf 'oom 0\\noom_kill {count}\\n' > /sys/fs/cgroup/memory.events"


def killed(count=None):
    """A large process that ends by SIGKILL, and first raises the count if one is given."""
    raising = f'os.system(os.environ["COUNT_{count}"]); ' if count else ""
    return use_memory(70, f"import os; {raising}os.kill(os.getpid(), 9)")


COUNTING = {"env": {f"COUNT_{count}": count_kills(count) for count in (8, 9)}}


@pytest.mark.parametrize("form", ["exec {}", "{}; exit $?"])
def test_a_kill_by_the_kernel_counts_and_a_later_kill_by_the_user_does_not(
        mt, run_in_mock_cgroup, form):
    mt.job([{"id": "t", "memory": ["200M", "300M", "400M"],
             "command": f"if [ {{attempt}} = 1 ]; then {form.format(killed(8))}; fi; {killed()}"}],
           defaults=COUNTING)
    run_in_mock_cgroup(1)
    task = mt.report()["t"]
    assert task["attempts"] == 2 and "kernel" not in task["reason"]


def test_a_small_task_is_not_taken_for_the_victim(mt, run_in_mock_cgroup):
    mt.job([{"id": "small", "memory": ["100M", "200M"], "command": f"{count_kills(8)}; kill -9 $$"},
            {"id": "earlier", "after_any": "small", "memory": ["200M", "1G"], "command": killed()},
            {"id": "large", "after_any": "earlier", "command": killed(9)}], defaults=COUNTING)
    run_in_mock_cgroup(1)
    report = mt.report()
    assert report["small"]["attempts"] == report["earlier"]["attempts"] == 1
    assert "killed by the kernel for lack of memory: it used at least" in report["large"]["reason"]
