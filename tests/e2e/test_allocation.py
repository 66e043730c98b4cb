"""The end of an allocation, signals, and what PBS and LSF say through their variables."""
import contextlib
import os
import signal
import socket
import time

import pytest

from harness import MARGIN_S, REPOSITORY, await_files, launcher
from harness.hardware import with_programs
from harness.mpi import WORLD

HOLD = "echo line; touch {id}.$RANK; [ -e resumed ] || exec sleep 999"
CHECKPOINT = ("trap 'touch saved; exit 1' USR1; touch {id}.; "
              "until [ -e resumed ]; do sleep 0.05 & wait; done")


def test_estimate_that_does_not_fit_is_not_started(mt):
    mt.job([{"id": "long", "estimate": 60, "command": "touch ran"},
            {"id": "short", "estimate": 1, "command": "true"}])
    run = mt.run("--walltime=59s", code=75)
    report = mt.report()
    assert report.states == {"long": "waiting", "short": "succeeded"} and not mt.exists("ran")
    assert report.summary["stop_reason"] == "walltime"
    assert "does not fit" in report["long"]["reason"] and "long not started" in run.text


def test_end_of_the_allocation_interrupts_tasks_and_keeps_their_output(mt):
    mt.job([{"id": "plain", "command": HOLD}, {"id": "wide", "procs": 2, "command": HOLD},
            {"id": "saves", "preempt": "checkpoint", "command": CHECKPOINT},
            {"id": "late", "priority": -1, "command": "true"}])
    # A margin each for the tasks to start, to checkpoint and to end. The run does not use the last.
    mt.run("--slots=4", f"--walltime={3 * MARGIN_S}s", f"--drain={2 * MARGIN_S}s",
           f"--kill-grace={MARGIN_S}s", code=75, ranks=None)
    report = mt.report()
    assert set(report.states.values()) == {"waiting"} and report["late"]["attempts"] == 0
    assert report.summary["stop_reason"] == "walltime" and mt.exists("saved")
    assert report["saves"]["end_s"] < report["plain"]["end_s"]
    assert (mt.output("plain"), mt.output("wide")) == ("line\n", "line\nline\n")

    mt.write("resumed")
    mt.run("--slots=4", ranks=None)


def test_sigusr1_drains(mt):
    mt.job([{"id": "plain", "command": "touch plain.; " + await_files("saved")},
            {"id": "saves", "preempt": "checkpoint", "command": CHECKPOINT},
            {"id": "late", "priority": -1, "command": "true"}])
    run = mt.start("--slots=1", ranks=3)
    run.wait_until(lambda: mt.exists("plain.", "saves."))
    run.signal(signal.SIGUSR1)
    # After passing on a signal, MPICH's mpirun may ignore the ranks' exit codes.
    run.wait(75 if launcher().is_open_mpi else None)
    report = mt.report()
    assert report.states == {"plain": "succeeded", "saves": "waiting", "late": "waiting"}
    assert (report.summary["stop_reason"], report["late"]["attempts"]) == ("signal", 0)


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGUSR2], ids=["slurm", "lsf"])
def test_tasks_that_the_batch_system_signals_first_are_interrupted(mt, sent):
    mt.job([{"id": "plain", "command": HOLD}, {"id": "wide", "procs": 2, "command": HOLD}])
    run = mt.start("--slots=1", ranks=4)
    run.wait_until(lambda: sum(process.argv[:1] == ["sleep"] for process in mt.processes()) == 3)
    ranks = mt.ranks().values()
    for process in mt.processes("plain") + mt.processes("wide"):
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, sent)
    run.wait_until(lambda: not mt.processes("plain"))
    for rank in ranks:
        with contextlib.suppress(ProcessLookupError):
            os.kill(rank.pid, sent)
    run.wait(75)
    report = mt.report()
    assert report.states == {"plain": "waiting", "wide": "waiting"}
    assert report.summary["stop_reason"] == "signal"


def test_mpi_program_can_finalize_after_its_checkpoint(mt):
    mt.job([{"id": "saves", "procs": 2, "preempt": "checkpoint",
             "command": [WORLD, "checkpoint"], "stdout": "out"}])
    run = mt.start("--slots=2", ranks=None)
    run.wait_until(lambda: len(mt.lines("out")) == 2)
    run.signal(signal.SIGUSR1)
    run.wait(75)
    assert mt.read("out").count("finalized") == 2


HOST = socket.gethostname()
QSTAT = "echo '    resources_used.walltime = 00:50:00\n    Resource_List.walltime = 02:00:30'"


@pytest.mark.parametrize("env, qstat, group, first_line", [
    ({"PBS_JOBID": "7.pbs", "NCPUS": 3, "PBS_NODEFILE": "nodes"}, QSTAT, "7.pbs", "in 1h10m"),
    ({"PBS_JOBID": "8.torque", "PBS_NUM_PPN": 3, "PBS_NODEFILE": "nodes", "PBS_WALLTIME": 1830},
     "exit 1", "8.torque", "in 30m"),
    ({"LSB_JOBID": 9, "LSB_MCPU_HOSTS": f"other 5 {HOST} 3"}, QSTAT, "9", "no deadline"),
    ({"SLURM_JOB_ID": 10, "SLURM_CPUS_ON_NODE": 3, "SLURM_JOB_NUM_NODES": 2,
      "SLURM_MEM_PER_CPU": 100}, QSTAT, "10", "300 MiB of memory, 0 GPUs, deadline in 2h"),
], ids=["pbs", "torque", "lsf", "slurm-23"])
def test_batch_variables(mt, env, qstat, group, first_line):
    mt.job([{"command": "true"}])
    mt.write("nodes", f"{HOST}\n{HOST}\nother\n")
    run = mt.run(ranks=None, env={
        **env, **with_programs(mt, qstat=qstat, squeue="exit 1"), "HWLOC_SYNTHETIC": "core:8 pu:1",
        "SLURM_JOB_END_TIME": int(time.time()) + 7259})
    agent, = mt.report().agents
    assert (agent["group"], agent["slots"]) == (group, 3)
    assert first_line in run.stdout.splitlines()[0]
    assert "the allocation has 2 hosts" in run.text


def test_ranks_that_mpi_does_not_join_are_refused(mt):
    mt.job([{"command": "touch ran"}])
    other = "PMI_RANK PMI_SIZE" if launcher().is_open_mpi else \
        "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE"
    run = mt.run(ranks=None, env=dict(zip(other.split(), (0, 4))), code=2)
    assert "started 4 ranks" in run.text and not mt.exists("ran")


def test_pbs_script(mt):
    mt.job([{"command": "touch ran"}], file="work.json")
    env = with_programs(mt, mpirun='exec "$@"', qstat=QSTAT)
    mt.spawn([REPOSITORY / "jobs" / "pbs.sh"], cwd="/", env={
        **env, "PBS_O_WORKDIR": mt.dir, "PBS_JOBID": "7.pbs", "FILE": "work.json"}).wait()
    assert mt.exists("ran") and mt.report("work.run").agents[0]["group"] == "7.pbs"
