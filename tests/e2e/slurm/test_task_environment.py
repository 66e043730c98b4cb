"""What a task is told in a real Slurm job, and what its own srun does."""
import os
import shlex
from collections import Counter
from pathlib import Path

import pytest

from harness import BUILD, MTSCHED, REPOSITORY, await_files, launcher, wait_until
from harness.mpi import WORLD, world_hosts

MPI = "pmix" if launcher().is_open_mpi else "pmi2"
STARTERS = {"mpirun": [launcher().path], "srun": ["srun", f"--mpi={MPI}"]}
OF_THE_AGENT = {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS", "SLURM_NTASKS",
                "SLURM_NNODES", "SLURM_JOB_NUM_NODES", "SLURM_TASKS_PER_NODE", "SLURM_STEP_ID",
                "SLURM_NTASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE", "OMPI_COMM_WORLD_RANK"}


def variables(text):
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)


def batch_job(mt, starter, *options):
    line = shlex.join([*STARTERS[starter], str(MTSCHED), "jobs.json"])
    return mt.spawn(["sbatch", "--parsable", "--output=batch.log", *options,
                     "--wrap", f"{line}; echo $? > code"]).wait().stdout.strip()


def await_success(mt):
    assert wait_until(lambda: mt.lines("code"), "the job to end") == ["0"], mt.read("batch.log")


@pytest.mark.parametrize("starter", STARTERS)
def test_task_sees_only_itself_and_its_srun_stays_on_its_hosts(mt, starter):
    mt.job([{"id": "plain", "array": "1-6", "command": "env > {id}; srun -n1 hostname"},
            {"id": "bare", "array": "1-3", "cpus": 2, "command": "srun hostname"},
            {"id": "two", "array": "1-3", "cpus": 2, "command": "srun -n2 hostname"},
            {"id": "wide", "procs": 3, "launch": "root",
             "command": "env > {id}; srun hostname"},
            {"id": "mpi", "procs": 4, "launch": "root",
             "command": f"srun --mpi={MPI} {WORLD}"}],
           defaults={"time_limit": 40})
    job = batch_job(mt, starter, "--nodes=3", "--ntasks-per-node=2")
    await_success(mt)

    report = mt.report()
    host_of = {agent["rank"]: agent["host"] for agent in report.agents}
    sizes = {"plain": 1, "bare": 1, "two": 2, "wide": 3, "mpi": 4}
    for task in report.tasks:
        kind, output = task["id"].split(".")[0], mt.output(task["id"])
        hosts = {host_of[rank] for rank in task["ranks"]}
        ran_on = Counter(world_hosts(output) if kind == "mpi" else output.split())
        assert (set(ran_on), sum(ran_on.values())) == (hosts, sizes[kind]), task
        if kind in ("plain", "wide"):
            env = variables(mt.read(task["id"]))
            assert not OF_THE_AGENT & set(env)
            assert env["SLURM_JOB_NODELIST"].split(",") == sorted(hosts)
            assert (env["SLURM_JOB_ID"], env["SLURM_NPROCS"]) == (job, str(sizes[kind]))
            assert env["SLURM_CPUS_PER_TASK"] == "1"
    assert {mt.output(f"plain.{item}") for item in range(1, 7)} == {"h1\n", "h2\n", "h3\n"}


def test_task_has_its_hosts_in_the_order_in_which_its_srun_numbers_them(mt):
    """With another order, Slurm's PMIx hangs in one start of seven."""
    show = "echo $SLURM_PROCID $SLURM_NODEID $SLURMD_NODENAME $SLURM_JOB_NODELIST $MASTER_ADDR"
    mt.job([{"id": "hold", "priority": 1, "command": "uname -n > held; " + await_files("go")},
            {"id": "wide", "procs": 3, "launch": "root",
             "command": f"srun sh -c '{show}' | sort; touch go"}])
    batch_job(mt, "srun", "--nodelist=h2,h3", "--ntasks-per-node=2")
    await_success(mt)
    assert mt.lines("held") == ["h2"]  # so the task has more of the later host
    assert mt.output("wide").splitlines() == [
        "0 0 h2 h2,h3 h2", "1 1 h3 h2,h3 h2", "2 1 h3 h2,h3 h2"]


def test_job_that_a_task_submits_is_as_from_a_login_shell(mt):
    mt.write("inner.sh", "#!/bin/sh\nenv > $1.env; srun hostname > $1.new; mv $1.new $1.hosts\n",
             0o755)
    mt.write("chosen", "h3\n")
    submit = "sbatch --nodes=2 inner.sh {id}"
    mt.job([{"id": "plain", "command": submit},
            {"id": "path", "command": submit.split(), "env": {"PATH": os.environ["PATH"]}},
            {"id": "wide", "procs": 2, "launch": "root", "command": submit},
            {"id": "salloc", "command": "salloc --nodes=2 ./inner.sh {id}"},
            {"id": "own", "command": "SLURM_HOSTFILE=chosen sbatch inner.sh {id}"}])
    batch_job(mt, "srun", "--nodelist=h1", "--ntasks=2")
    await_success(mt)
    for task in ("plain", "path", "wide", "salloc"):
        assert len(set(wait_until(lambda: mt.lines(f"{task}.hosts")))) == 2
        env = variables(mt.read(f"{task}.env"))
        assert not {"SLURM_HOSTFILE", "SLURM_OVERLAP", "SLURM_CPUS_PER_TASK"} & set(env)
        assert [name for name in env if "/dev/shm/mtsched." in env[name] and name != "_"] == []
    assert wait_until(lambda: mt.lines("own.hosts")) == ["h3"]


def test_step_of_a_task_ends_with_the_task(mt):
    mt.job([{"id": "hold", "command": "srun sh -c 'touch started; exec sleep 999'"},
            {"id": "stay", "command": await_files("go")}])
    batch_job(mt, "srun", "--nodes=2", "--ntasks-per-node=2")
    wait_until(lambda: mt.exists("started"))
    mt.cli("cancel", "jobs.run", "hold")
    wait_until(lambda: not mt.processes("hold"), "the step to end")
    mt.write("go")
    assert wait_until(lambda: mt.lines("code")) == ["1"]


def test_script_starts_srun_with_the_safe_fence(mt):
    mt.job([{"command": "true"}])
    starter = mt.write("starter", "#!/bin/sh\necho $SLURM_PMIX_FENCE > fence\n"
                       f'exec srun --mpi={MPI} "$@"\n', 0o755)
    mt.spawn(["sbatch", "--wait", REPOSITORY / "jobs" / "slurm.sbatch", "jobs.json"],
             env={"SLURM_PMIX_FENCE": None, "MPIRUN": starter,
                  "PATH": f"{BUILD}:{os.environ['PATH']}"}).wait()
    assert mt.lines("fence") == ["ring"] and mt.report().summary["succeeded"] == 1


def test_run_of_a_suspended_job_is_not_taken_for_dead(mt):
    mt.job([{"command": "touch started; " + await_files("go")}])
    job = batch_job(mt, "srun", "--nodelist=h2", "--ntasks=2")
    wait_until(lambda: mt.exists("started"))
    mt.spawn(["scontrol", "suspend", job]).wait()
    status = Path("/proc", mt.read("jobs.run/lock").split()[2], "status")
    wait_until(lambda: "State:\tT" in status.read_text(), "rank 0 to stop")
    mt.write("jobs.run/lock", "mtsched 1 " + mt.read("jobs.run/lock").split(" ", 2)[2])
    assert "in use by a live run" in mt.run(ranks=None, code=2).stderr
    mt.spawn(["scontrol", "resume", job]).wait()
    mt.write("go")
    await_success(mt)
