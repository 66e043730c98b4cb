"""Which GPUs a task is shown, on machines that hwloc is told to pretend."""
import json

import pytest

from harness import await_files
from harness.hardware import gpu_machine, with_programs

SHOW = "env | grep -E '_VISIBLE_DEVICES=|^ZE_|^GPU_DEVICE_ORDINAL=' || true"
CUDA, ROCR, HIP, ZE = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                       "ZE_AFFINITY_MASK")
AS_SLURM_DOES = dict.fromkeys([CUDA, ROCR, ZE, "GPU_DEVICE_ORDINAL"], "2,3")


def shown(mt, task):
    return dict(line.split("=") for line in mt.output(task).splitlines())


@pytest.mark.parametrize("vendor, given, variable, ids", [
    ("nvidia", AS_SLURM_DOES, CUDA, "23"), ("amd", AS_SLURM_DOES, ROCR, "23"),
    ("intel", AS_SLURM_DOES, ZE, "23"), ("amd", {}, ROCR, "0123"),
    ("amd", {HIP: "1,3"}, ROCR, "13"), ("amd", {ROCR: "1,2,3", HIP: "0,2"}, ROCR, "13"),
    (None, {ROCR: "0,1"}, ROCR, "01"), (None, {ZE: "0.0,0.1"}, ZE, ["0.0", "0.1"])])
def test_only_the_variable_of_the_vendor_carries_ids(mt, vendor, given, variable, ids):
    names = [f"t{index}" for index in range(len(ids))]
    mt.job([*({"id": name, "gpus": 1, "command": f"{SHOW}; touch {name}; {await_files(*names)}"}
              for name in names), {"id": "none", "command": SHOW}])
    machine = gpu_machine(mt, vendor) if vendor else {"HWLOC_SYNTHETIC": "core:4 pu:1"}
    run = mt.run(ranks=None, env={**machine, **given})
    assert f"{len(ids)} GPUs" in run.stdout
    assert sorted(list(shown(mt, name).items()) for name in names) == [
        [(variable, gpu)] for gpu in ids]
    assert shown(mt, "none") == {CUDA: "", ROCR: "", **({ZE: "9999"} if variable == ZE else {})}


def test_intel_cards_that_were_counted_are_not_taken_for_tiles(mt):
    mt.job([{"id": "all", "gpus": 4, "command": SHOW}])
    mt.run(ranks=None, env=gpu_machine(mt, "intel"))
    assert shown(mt, "all") == {ZE: "0,1,2,3", "ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}


@pytest.mark.parametrize("ranks", [None, 3])
def test_visible_gpus_shows_each_process_all_of_its_task(mt, ranks):
    line = f"echo $LOCAL_RANK $LOCAL_WORLD_SIZE ${CUDA}"
    task = {"procs": 4, "launch": "each", "gpus": 1, "command": line}
    mt.job([{"id": "own", **task}, {"id": "task", **task, "visible_gpus": "task"},
            {"id": "halves", **task, "gpus": 0.5, "visible_gpus": "task"}])
    mt.run(ranks=ranks, env={**gpu_machine(mt), CUDA: "3,1,2,0"})
    own, whole, halves = (sorted(line.split() for line in mt.output(name).splitlines())
                          for name in ("own", "task", "halves"))
    assert sorted(gpu for _, _, gpu in own) == list("0123")
    assert whole == [[str(rank), "4", ",".join(gpu for _, _, gpu in own)] for rank in range(4)]
    assert {len(gpus.split(",")) for _, _, gpus in halves} == {2}


def test_visible_gpus_is_a_request_and_survives_convert(mt):
    mt.write("list.txt", "echo x >> ran\n")
    mt.run(file="list.txt", ranks=None)
    mt.run("--set=visible_gpus=task", file="list.txt", ranks=None)
    assert mt.lines("ran") == ["x"]
    converted = mt.cli("convert", "list.txt", "--set=visible_gpus=task").stdout
    assert '"visible_gpus": "task"' in json.dumps(json.loads(converted))


@pytest.mark.parametrize("chunk, gpus", [
    ("ncpus=2", 0), ("ncpus=2:ngpus=1", 0), ("ncpus=2:ngpus=4", 4), ("ncpus=4", 4)])
def test_pbs_job_without_a_list_takes_cards_only_if_all_are_its_own(mt, chunk, gpus):
    mt.job([{"command": "true"}])
    qstat = with_programs(mt, qstat=f'echo "    exec_vnode = ($(uname -n):{chunk})"')
    run = mt.run(ranks=None, env={**gpu_machine(mt), **qstat, "PBS_JOBID": "7.pbs"})
    assert f" {gpus} GPUs" in run.stdout


@pytest.mark.parametrize("confined, gpus", [("no", 3), ("yes", 1)])
def test_gpus_that_slurm_hides_from_mpirun_are_taken_only_if_reachable(mt, confined, gpus):
    mt.job([{"gpus": 1, "command": "true"}])
    job = ("JobId=8 \n Nodes=$(uname -n) GRES=gpu:1(IDX:1)\nJobId=7 \n"
           " Nodes=other[1-2] GRES=gpu:4(IDX:0-3)\n Nodes=a[1,3],$(uname -n) GRES=gpu:3(IDX:0,2-3)")
    programs = with_programs(
        mt, squeue="exit 1",
        scontrol=f'[ $1 = -d ] && echo "{job}" || echo "ConstrainDevices = {confined}"')
    run = mt.run(ranks=None, env={
        **gpu_machine(mt), **programs, "SLURM_JOB_ID": 7, "SLURM_CPUS_ON_NODE": 2, CUDA: "0",
        "SLURM_GPUS_PER_TASK": 1, "SLURM_GPUS_ON_NODE": 1, "MPI_LOCALRANKID": 0})
    assert f" {gpus} GPU" in run.stdout and ("are not used" in run.stderr) == (gpus == 1)
