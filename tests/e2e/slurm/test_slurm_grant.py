"""A run uses what Slurm has granted to its job, and nothing of another job's."""
import os
import shlex
import signal
import time

import pytest

from harness import MARGIN_S, MTSCHED, await_files, launcher, wait_until
from harness.hardware import gpu_machine

SRUN = ["srun", "--mpi=" + ("pmix" if launcher().is_open_mpi else "pmi2")]
MASK = "$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)"
SHOW = f'echo "$(uname -n) {MASK} $CUDA_VISIBLE_DEVICES"'

pytestmark = pytest.mark.skipif(os.cpu_count() != 2, reason="the bed's nodes have two CPUs")


def slurm(mt, *words, **options):
    return mt.spawn(words, **options).wait().stdout.strip()


@pytest.fixture(autouse=True)
def leaves_no_job(mt):
    yield
    slurm(mt, "scancel", "--user=root")
    wait_until(lambda: not slurm(mt, "squeue", "--noheader"), "the jobs to end")


@pytest.fixture
def neighbour(mt):
    """Another job, which holds the first core and the first GPU of h2."""
    slurm(mt, "sbatch", "--nodelist=h2", "--gres=gpu:1", "--output=other", "--wrap",
          f"{SHOW}; sleep 999")
    assert wait_until(lambda: mt.lines("other"), "the other job") == ["h2 0 0"]


def submit(mt, line, *options):
    return slurm(mt, "sbatch", "--parsable", "--output=batch.log", *options, "--wrap",
                 f"{shlex.join(map(str, line))}; echo $? > code")


def await_success(mt):
    assert wait_until(lambda: mt.lines("code"), "the job to end") == ["0"], mt.read("batch.log")


def test_job_without_gpus_takes_none(mt):
    mt.job([{"id": "t", "gpus": 1, "command": "true"}])
    run = mt.spawn([*SRUN, MTSCHED, "jobs.json"], env=gpu_machine(mt)).wait(75)
    assert " 0 GPUs" in run.stdout and "GPUs that are not used" in run.stderr


def test_cores_and_gpus_of_single_ranks_add_up(mt):
    mt.job([{"id": "t", "cpus": 2, "gpus": 2, "command": SHOW}])
    for pin in "auto", "off":
        slurm(mt, *SRUN, "--nodelist=h1", "--ntasks=2", "--gpus-per-task=1",
              MTSCHED, "jobs.json", "--fresh", f"--pin={pin}")
        assert mt.output("t") == "h1 0-1 0,1\n"


@pytest.mark.parametrize("starter", [
    [*SRUN, MTSCHED], [launcher().path, MTSCHED], [launcher().path, "--bind-to", "core", MTSCHED],
    [MTSCHED, "launch", "--hosts=h1,h2"]], ids=["srun", "mpirun", "bound", "launch"])
def test_each_host_keeps_to_its_own_grant(mt, neighbour, starter):
    mt.job([{"id": "t", "hosts": 2, "gpus": 2, "launch": "each", "command": SHOW}])
    submit(mt, [*starter, "jobs.json", "--pin=off"], "--nodelist=h1,h2", "--nodes=2",
           "--gres=gpu:2")
    await_success(mt)
    assert sorted(mt.output("t").splitlines()) == ["h1 0 0,1", "h2 1 1,2"]


def test_gpus_per_task_are_all_found_under_mpirun(mt):
    mt.job([{"id": "t", "hosts": 2, "gpus": 2, "launch": "each", "command": SHOW}])
    submit(mt, [launcher().path, MTSCHED, "jobs.json", "--pin=off"], "--nodelist=h2,h3",
           "--nodes=2", "--ntasks-per-node=2", "--gpus-per-task=1")
    await_success(mt)
    assert sorted(mt.output("t").splitlines()) == ["h2 0-1 0,1", "h3 0-1 0,1"]


def test_grant_holds_after_a_restart_by_launch(mt, neighbour):
    mt.job([{"id": "t", "hosts": 2, "gpus": 2, "launch": "each",
             "command": f"{SHOW}; touch at.$RANK; {await_files('go')}"}])
    submit(mt, [MTSCHED, "launch", "jobs.json"], "--nodelist=h1,h2", "--nodes=2", "--gres=gpu:2")
    wait_until(lambda: mt.exists("at.0", "at.1"), "the task to start")
    mt.await_running(1)
    os.kill(mt.ranks()[0].pid, signal.SIGKILL)
    wait_until(lambda: "starting it again" in mt.read("batch.log"), "the restart")
    mt.write("go")
    await_success(mt)
    assert mt.report()["t"]["attempts"] == 2
    assert sorted(mt.output("t").splitlines()) == ["h1 0 0,1", "h2 1 1,2"]


def test_limit_that_is_raised_lets_a_long_task_start(mt):
    mt.job([{"id": "holds", "command": "touch started; " + await_files("ran")},
            {"id": "long", "estimate": "10m", "command": "touch ran"}])
    job = submit(mt, [MTSCHED, "jobs.json", "--slots=2"], "--time=1")
    wait_until(lambda: mt.exists("started"), "the task to start")
    slurm(mt, "scontrol", "update", f"job={job}", "TimeLimit=60")
    await_success(mt)


def test_limit_that_is_lowered_drains_the_run(mt):
    mt.job([{"id": "saves", "preempt": "checkpoint", "command": "touch started; sleep 999"}])
    job = submit(mt, [MTSCHED, "jobs.json", "--drain=70s"], "--time=2")
    wait_until(lambda: mt.exists("started"), "the task to start")
    slurm(mt, "scontrol", "update", f"job={job}", "TimeLimit=1")
    assert wait_until(lambda: mt.lines("code"), "the job to end", timeout=40) == ["75"]
    assert "the allocation now ends in" in mt.read("batch.log")


def test_suspension_moves_the_end(mt):
    mt.job([{"id": "holds", "command": "touch started; " + await_files("go")},
            {"id": "next", "after": ["holds"], "command": "true"}])
    until_drain_s = 4 * MARGIN_S
    job = submit(mt, [MTSCHED, "jobs.json", f"--drain={600 - until_drain_s}s"], "--time=10")
    wait_until(lambda: mt.exists("started"), "the task to start")
    first_drain = (mt.dir / "started").stat().st_mtime + until_drain_s
    slurm(mt, "scontrol", "suspend", job)
    wait_until(lambda: time.time() > first_drain, "the first time to drain to pass")
    mt.write("go")
    slurm(mt, "scontrol", "resume", job)
    await_success(mt)


@pytest.mark.parametrize("starter", [SRUN, [launcher().path]], ids=["srun", "mpirun"])
def test_doctor_shows_the_grant_and_tries_two_hosts(mt, neighbour, starter):
    submit(mt, [*starter, MTSCHED, "doctor"], "--nodelist=h1,h2", "--nodes=2", "--gres=gpu:2",
           "--time=10")
    await_success(mt)
    first, second = mt.read("batch.log").split("host       h2")
    assert "from squeue" in first and "slurm" in first and "2 (NVIDIA 0,1)" in first
    for line in ("1, from the CPU mask; tasks are pinned within processors 1", "2 (NVIDIA 1,2)",
                 "written from 2 hosts", "on two hosts", "0 checks failed, 0 warnings"):
        assert line in second
    assert sorted(os.listdir(mt.dir)) == ["batch.log", "code", "other"]
