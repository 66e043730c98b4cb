"""MPI tasks, deadlines and signals inside real Slurm jobs, and the batch scripts in jobs/."""
import os
import re
import shlex

import pytest

from harness import BUILD, MTSCHED, REPOSITORY, await_files, launcher, wait_until
from harness.mpi import WORLD, apart, build_world_with_mpich, world_hosts

SRUN = ["srun", "--mpi=" + ("pmix" if launcher().is_open_mpi else "pmi2")]
STARTERS = {"mpirun": [launcher().path], "srun": SRUN}


@pytest.fixture(autouse=True)
def leaves_no_job(mt):
    yield
    for job in queued_jobs(mt):
        mt.spawn(["scancel", job]).wait()
    await_empty_queue(mt)


def queued_jobs(mt):
    return mt.spawn(["squeue", "--noheader", "--format=%i"]).wait().stdout.split()


def await_empty_queue(mt):
    wait_until(lambda: not queued_jobs(mt), "the batch jobs to end", timeout=120)


def sbatch(mt, *arguments, env=None):
    env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "MPIRUN": launcher().path, **(env or {})}
    return mt.spawn(["sbatch", "--parsable", *arguments], env=env).wait().stdout.strip()


def submit(mt, starter, *options):
    line = shlex.join([*starter, str(MTSCHED), "jobs.json"])
    return sbatch(mt, "--nodes=3", "--ntasks=6", "--output=batch.log", *options,
                  "--wrap", f"{line}; echo $? > code")


def exit_code(mt):
    return int(wait_until(lambda: mt.lines("code"), "the batch job to end")[0])


@pytest.mark.parametrize("starter", STARTERS)
def test_mpi_tasks_and_their_own_mpirun_stay_within_the_task(mt, starter):
    mpirun = launcher().path
    mt.job([{"id": "all", "procs": 4, "command": [WORLD]},
            {"id": "mpich", "procs": 4, "command": [build_world_with_mpich(mt)]},
            {"id": "root", "procs": 4, "launch": "root", "command": [mpirun, WORLD]},
            {"id": "nested", "array": "1-3", "cpus": 2,
             "command": apart(mpirun, "-n", "2", WORLD)},
            {"id": "alone", "command": apart(WORLD)}], defaults={"time_limit": 40})
    submit(mt, STARTERS[starter], "--time=10")
    assert exit_code(mt) == 0, mt.read("batch.log")

    report = mt.report()
    hosts = {agent["rank"]: agent["host"] for agent in report.agents}
    sizes = {"all": 4, "mpich": 4, "root": 4, "nested": 2, "alone": 1}
    for task in report.tasks:
        world = world_hosts(mt.output(task["id"]))
        assert len(world) == sizes[task["id"].split(".")[0]]
        assert set(world) == {hosts[rank] for rank in task["ranks"]}
    assert "3 hosts, 5 agents, 6 slots" in mt.read("batch.log")
    assert re.search(r"deadline in (10m00s|9m\d\ds)", mt.read("batch.log"))


@pytest.mark.parametrize("starter", STARTERS)
def test_cancelled_job_interrupts_its_tasks_and_keeps_their_output(mt, starter):
    mt.job([{"id": "one", "array": "1-2", "command": "echo line; touch {id}; exec sleep 999"},
            {"id": "wide", "procs": 3, "command": "echo line; touch wide.$RANK; exec sleep 999"}])
    job = submit(mt, STARTERS[starter])
    wait_until(lambda: mt.exists("one.1", "one.2", "wide.0", "wide.1", "wide.2"))
    mt.spawn(["scancel", job]).wait()
    await_empty_queue(mt)

    report = mt.report()
    assert set(report.states.values()) == {"waiting"}
    assert report.summary["stop_reason"] == "signal"
    assert (mt.output("one.1"), mt.output("one.2")) == ("line\n", "line\n")
    assert mt.output("wide") == "line\n" * 3


@pytest.mark.parametrize("starter", STARTERS)
def test_warning_that_slurm_sends_to_every_process_drains_and_fails_no_task(mt, starter):
    # Under mpirun it reaches only the other nodes, and not rank 0.
    mt.job([{"id": "t", "array": "1-9", "command": "touch {id}; " + await_files("go")}])
    job = submit(mt, STARTERS[starter])
    wait_until(lambda: len(list(mt.dir.glob("t.*"))) == 6)
    mt.spawn(["scancel", "--signal=USR1", job]).wait()
    wait_until(lambda: "starting nothing new" in mt.read("batch.log"))
    mt.write("go")
    exit_code(mt)

    summary = mt.report().summary
    assert (summary["stop_reason"], summary["failed"]) == ("signal", 0), mt.read("batch.log")
    assert summary["waiting"] >= 3


def test_srun_without_mpi_support_names_the_fix(mt):
    mt.job([{"command": "touch ran"}])
    submit(mt, ["srun", "--mpi=none"])
    assert exit_code(mt) == 2
    assert "srun --mpi=pmix" in mt.read("batch.log") and not mt.exists("ran")


def test_hosts_without_a_rank_are_pointed_out(mt):
    mt.job([{"command": "true"}])
    submit(mt, [launcher().path, "-n", "2"])
    assert exit_code(mt) == 0
    assert "the allocation has 3 hosts, but only 1 of them has a rank" in mt.read("batch.log")


def test_plain_batch_script(mt):
    mt.job([{"id": "wide", "procs": 4, "command": [WORLD]}])
    sbatch(mt, REPOSITORY / "jobs" / "slurm.sbatch", "jobs.json")
    await_empty_queue(mt)
    assert world_hosts(mt.output("wide")) == ["h1", "h1", "h2", "h2"]


def test_long_workload_finishes_over_several_jobs(mt):
    # Each job holds four tasks, which last until it drains: the first by its deadline, which
    # comes from Slurm, and the second, which is given an hour, on a signal. The third has
    # nothing to wait for.
    mt.job([{"id": "t", "array": "1-12", "command":
             "echo $SLURM_JOB_ID >> started; until [ {item} -gt 8 ] || "
             "grep -q 'starting nothing new' slurm-$SLURM_JOB_ID.out; do sleep 0.1; done; "
             "echo {item} >> finished"}])
    for limit in ("--time=1", "--time=60"):
        mt.cli("batch", "jobs.json", "--drain=50s", "--", "--nodes=2", "--exclusive", limit,
               find_leaks=False)
        first = wait_until(lambda: mt.lines("started"), "the first job's tasks")[0]
    wait_until(lambda: len(mt.lines("started")) >= 8, "the second job's tasks")
    second = mt.lines("started")[7]
    mt.spawn(["scancel", "--batch", "--signal=USR1", second]).wait()
    await_empty_queue(mt)

    assert "stopped early (walltime)" in mt.read(f"slurm-{first}.out")
    assert "stopped early (signal)" in mt.read(f"slurm-{second}.out")
    assert len(set(mt.lines("started"))) == len(list(mt.dir.glob("slurm-*.out"))) == 3
    assert sorted(map(int, mt.lines("finished"))) == list(range(1, 13))
    assert {(task["state"], task["attempts"]) for task in mt.report().tasks} == {("succeeded", 1)}
