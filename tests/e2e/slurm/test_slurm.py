"""A run inside a real Slurm allocation."""
import shlex

import pytest

from harness import MTSCHED, launcher, wait_until


@pytest.mark.parametrize("starter", ["mpirun", "srun"])
def test_batch_job_is_one_group_over_all_its_nodes(mt, starter):
    mt.job([{"id": "small", "array": "1-20", "command": ["true"]},
            {"id": "wide", "nodes": 5, "command": "uname -n >> hosts.log"}])
    srun = ["srun", "--mpi=" + ("pmix" if launcher().is_open_mpi else "pmi2")]
    line = shlex.join([*(srun if starter == "srun" else [launcher().path]), str(MTSCHED)])
    job_id = mt.spawn(["sbatch", "--parsable", "--nodes=3", "--ntasks=6", "--output=batch.log",
                       "--wrap", f"{line} jobs.json; echo $? > code"]).wait().stdout.strip()
    wait_until(lambda: mt.lines("code"), "the batch job to end")

    assert mt.lines("code") == ["0"], mt.read("batch.log")
    assert sorted(mt.lines("hosts.log")) == ["h1", "h2", "h2", "h3", "h3"]
    report = mt.report()
    assert report.summary["succeeded"] == 21
    assert {agent["group"] for agent in report.agents} == {job_id}
