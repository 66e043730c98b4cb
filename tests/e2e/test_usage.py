"""Limits and measurements cover what a task really uses. An agent's shortage fails no task."""
import os
import resource
import shutil
import sys
import tempfile

import pytest

from harness import MARGIN_S, MTSCHED, SANITIZED
from harness.faults import IMPATIENT

MIB = 1 << 20
SCRIPTS = {
    "maps": """
import mmap, time
with open("large", "rb") as file:
    pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
print(sum(pages[at] for at in range(0, len(pages), 4096)))
time.sleep(2)
""",
    "spawns": """
import subprocess, time
held, until = b"x" * (310 << 20), time.monotonic() + 3
while time.monotonic() < until:
    subprocess.run(["true"], env={"PATH": "/none:" * 10000 + "/bin"})
""",
    "forks": """
import os, time
held = b"x" * (150 << 20)
for _ in range(3):
    if os.fork() == 0:
        break
time.sleep(2)
""",
    "shares": """
import mmap, time
pages = mmap.mmap(-1, 200 << 20)
for at in range(0, len(pages), 4096):
    pages[at] = 1
time.sleep(99)
""",
    # Holds its memory until three of its kind do, and for some samples after that.
    "holds": """
import glob, os, sys, time
held = b"x" * (100 << 20)
open(f"{sys.argv[1]}.{os.getpid()}", "w")
while len(glob.glob(f"{sys.argv[1]}.*")) < 3:
    time.sleep(0.02)
time.sleep(3)
""",
    "burns": """
import time
held = b"x" * (100 << 20)
while time.process_time() < 0.5:
    pass
time.sleep(99)
"""}


@pytest.fixture(scope="module")
def report(module_mt):
    mt = module_mt
    for name, text in SCRIPTS.items():
        mt.write(name, f"#!{sys.executable}{text}", mode=0o755)
    with open(mt.dir / "large", "wb") as file:
        file.truncate(300 * MIB)
    mt.job([{"id": "maps", "command": "./maps", "memory": "100M"},
            {"id": "spawns", "command": "./spawns", "memory": "500M"},
            {"id": "forks", "command": "./forks", "memory": "250M"},
            {"id": "shares", "command": "./shares", "memory": "100M"},
            {"id": "pipeline", "command": "./holds a | ./holds a | ./holds a"},
            {"id": "over", "command": "./holds b | ./holds b | ./holds b; sleep 99",
             "memory": "250M"},
            {"id": "ended", "command": "./burns & setsid ./burns & timeout 1h ./burns; echo x",
             "time_limit": 3 * MARGIN_S}])
    mt.run("--slots=2", code=1)
    return mt.report()


@pytest.mark.parametrize("task, least_mib, most_mib", [
    ("maps", 0, 100), ("spawns", 310, 400), ("forks", 150, 220), ("pipeline", 300, 400)])
def test_memory_is_what_the_kernel_cannot_drop_counted_once(report, task, least_mib, most_mib):
    assert report[task]["state"] == "succeeded"
    assert least_mib * MIB < report[task]["max_rss_bytes"] < most_mib * MIB


@pytest.mark.parametrize("task", ["shares", "over"])
def test_the_limit_covers_shared_memory_and_all_processes(report, task):
    assert "memory limit" in report[task]["reason"]


def test_a_task_that_was_ended_reports_what_all_its_processes_used(report):
    assert "time limit" in report["ended"]["reason"]
    assert report["ended"]["cpu_s"] >= 1.45 and report["ended"]["max_rss_bytes"] > 300 * MIB


def limit_descriptors(count):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


@pytest.mark.parametrize("keys", [
    {}, {"stdout": "out/{item}", "stderr": "err/{item}"}, {"pipe_forward": {"A": "a", "B": "b"}}])
def test_tasks_wait_for_descriptors(mt, keys):
    mt.job([{"id": "t", "array": "1-300", "command": "echo {item}; sleep 0.1", **keys}])
    mt.run("--slots=128", ranks=None, preexec_fn=limit_descriptors(128))
    assert mt.output("t").split() == [str(number) for number in range(1, 301)]
    assert {task["attempts"] for task in mt.report().tasks} == {1}


@pytest.mark.skipif(SANITIZED, reason="the sanitizers need descriptors of their own")
def test_a_shortage_that_cannot_pass_ends_the_run_and_fails_no_task(mt):
    mt.job([{"id": "t", "command": "true", "pipe_forward": {f"V{n}": "data" for n in range(100)}}])
    run = mt.run(IMPATIENT, ranks=None, preexec_fn=limit_descriptors(128), code=75)
    assert "Too many open files" in run.text
    assert mt.report().states == {"t": "waiting"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be a user without other processes")
def test_tasks_wait_for_processes_and_can_start_their_own(mt):
    user = 2_000_000 + os.getpid()
    mt.job([{"id": "t", "array": "1-40", "command": "sleep 0.2 | cat"}])
    shutil.copy(MTSCHED, mt.dir / "mtsched")
    with tempfile.TemporaryDirectory() as public:
        # The folders above the test's own are closed to other users.
        shutil.copytree(mt.dir, public, dirs_exist_ok=True)
        os.chown(public, user, user)
        options = {"user": user, "group": user, "cwd": public,
                   "env": {"HOME": public, "OMPI_MCA_orte_tmpdir_base": public,
                           "PRTE_MCA_prte_tmpdir_base": public}}
        if mt.spawn(["./mtsched", "--version"], **options).wait(None).code != 0:
            pytest.skip("another user cannot load this build's libraries")
        mt.spawn(["./mtsched", "jobs.json", "--slots=40"], **options,
                 preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NPROC, (60, 60))).wait()
        assert mt.output("t", "--stderr", run=f"{public}/jobs.run") == ""
