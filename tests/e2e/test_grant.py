"""Cores that a mask or a count grants, and an end of the allocation that moves."""
import os
import time

import pytest

from harness import MARGIN_S, MTSCHED, await_files, launcher
from harness.hardware import with_programs

SHOW_MASK = "sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status"
SMT = {"HWLOC_SYNTHETIC": "core:16 pu:2", "SLURM_JOB_ID": 1}


@pytest.mark.parametrize("cpus, node_cpus, slots", [
    (16, 32, 8), (32, 32, 16), (1, 32, 1), (16, 16, 16)])
def test_slurm_cpus_are_threads_unless_the_node_counts_cores(mt, cpus, node_cpus, slots):
    mt.job([{"command": "true"}])
    programs = with_programs(mt, squeue="exit 1",
                             sinfo=f'echo other 1; echo "$(uname -n) {node_cpus}"')
    mt.run(ranks=None, env={**SMT, **programs, "SLURM_CPUS_ON_NODE": cpus})
    assert mt.report().agents[0]["slots"] == slots


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs processors 0 and 1")
def test_mask_of_two_threads_is_one_slot_on_their_core(mt):
    mt.job([{"id": "t", "command": "echo $MTSCHED_CPU_LIST"}])
    mt.spawn(["taskset", "-c", "0,1", MTSCHED, "jobs.json"], env={
        **SMT, **with_programs(mt, squeue="exit 1"), "HWLOC_THISSYSTEM": 1,
        "SLURM_CPUS_ON_NODE": 2}).wait()
    assert (mt.report().agents[0]["slots"], mt.output("t")) == (1, "0,1\n")


@pytest.mark.parametrize("pin", ["auto", "off"])
def test_mask_of_the_launcher_holds_for_tasks(mt, pin):
    last = str(max(os.sched_getaffinity(0)))
    mt.job([{"id": "t", "array": "1-4", "command": SHOW_MASK}])
    line = launcher().command([(2, [MTSCHED, "jobs.json", f"--pin={pin}"])], None, ())
    mt.spawn(["taskset", "-c", last, *line]).wait()
    assert (mt.report().agents[0]["slots"], set(mt.output("t").split())) == (1, {last})


def set_end(mt, seconds):
    mt.write("end.new", f"1 77\n{int(time.time()) + seconds} 7\n").replace(mt.dir / "end")


def start_in_job(mt, seconds, *options):
    """As one element of a job array, under a Slurm whose variable keeps the first end."""
    set_end(mt, seconds)
    return mt.start("--slots=2", *options, ranks=None, env={
        **with_programs(mt, squeue=f"cat {mt.dir}/end && echo >> {mt.dir}/asked"),
        "SLURM_JOB_ID": 7, "SLURM_JOB_END_TIME": int(time.time()) + seconds})


def test_raised_limit_is_seen_before_draining_and_lets_long_tasks_start(mt):
    mt.job([{"id": "holds", "command": "touch started; " + await_files("ran")},
            {"id": "long", "estimate": "2h", "command": "touch ran"}])
    # The next routine question is a minute away, so only the one before draining can tell.
    run = start_in_job(mt, 3600, f"--drain={3600 - 2 * MARGIN_S}s")
    run.wait_until(lambda: mt.exists("started"))
    set_end(mt, 86400)
    run.wait()
    assert "the allocation now ends in 23h" in run.text and "starting nothing" not in run.text


def test_lowered_limit_stops_the_run_early(mt):
    mt.job([{"id": "holds", "command": "touch started; sleep 999"}])
    run = start_in_job(mt, 50)
    run.wait_until(lambda: mt.exists("started"))
    set_end(mt, 0)
    run.wait(75, timeout=40)
    assert mt.report().summary["stop_reason"] == "walltime"


def test_end_holds_when_the_batch_system_stops_answering(mt):
    mt.job([{"id": "holds", "command": "sleep 999"}])
    run = start_in_job(mt, 2 * MARGIN_S)
    run.wait_until(lambda: mt.exists("asked"))
    (mt.dir / "end").unlink()
    run.wait(75)
    assert mt.report().summary["stop_reason"] == "walltime"
