"""`mtsched doctor` on one host."""
import os
import re

import pytest

from harness import BUILD
from harness.hardware import gpu_machine, with_programs


@pytest.mark.parametrize("ranks", [None, 2])
def test_healthy_machine_passes_and_nothing_is_left(mt, ranks):
    run = mt.run("doctor", file=None, ranks=ranks,
                 env={"MTSCHED_STAY": 1, "MTSCHED_RUN_DIR": "not/yet/made"})
    assert len(re.findall("^ok ", run.stdout, re.MULTILINE)) == 2 and run.stderr == ""
    assert run.stdout.count("libraries ") == 1 and "0 checks failed" in run.stdout
    assert os.listdir(mt.dir) == []


def test_every_figure_has_its_source_and_every_warning_a_fix(mt):
    said = mt.run("doctor", file=None, ranks=None, env={
        **gpu_machine(mt, "amd"), **with_programs(mt, squeue="exit 1"), "SLURM_JOB_ID": 5,
        "SLURM_CPUS_ON_NODE": 3, "SLURM_MEM_PER_NODE": 8, "ROCR_VISIBLE_DEVICES": "2",
        "SLURM_GPUS_ON_NODE": 2, "SLURM_JOB_NUM_NODES": 2, "MTSCHED_PIN": "off"}).stdout
    for line in ("3, from SLURM_CPUS_ON_NODE", "8 MiB, from SLURM_MEM_PER_NODE",
                 "1 (AMD 2), from ROCR_VISIBLE_DEVICES", "5, from SLURM_JOB_ID",
                 "--gpus-per-node", "--map-by node", "--walltime", "3 warnings"):
        assert line in said


def test_folder_that_cannot_be_written_fails_after_the_hosts_are_shown(mt):
    run = mt.run("doctor", "--run-dir=/proc/absent", file=None, code=1)
    assert "  cores " in run.stdout and "FAILED     a run in /proc " in run.stdout
    assert "--run-dir" in run.stdout and "/proc/" in run.stderr


def test_failing_mpi_task_names_the_fix(mt):
    run = mt.spawn([BUILD / "tests/mtsched-without-pmix", "doctor"]).wait(1)
    assert "FAILED     an MPI task" in run.stdout and "build mtsched with PMIx" in run.stdout
    assert os.listdir(mt.dir) == []
