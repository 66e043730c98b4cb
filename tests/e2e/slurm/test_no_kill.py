"""A rank that dies under an srun that lets the job live on."""
import os
import signal

import pytest

from harness import MTSCHED, launcher
from harness.faults import HANGS_ONCE, IMPATIENT, await_first_attempts


def test_run_finishes_on_the_survivors(mt):
    if not launcher().is_open_mpi:
        pytest.skip("MPICH's jobs die with any rank")
    mt.job([{"id": "a", "command": HANGS_ONCE},
            {"id": "wide", "nodes": 2, "launch": "each", "after": ["a"], "command": "true"}])
    run = mt.spawn(["srun", "--mpi=pmix", "--no-kill", "--nodes=3", "--ntasks=6",
                    MTSCHED, "jobs.json", IMPATIENT])
    victim = await_first_attempts(mt, run, ["a"])["a"]
    os.kill(mt.ranks()[victim].pid, signal.SIGKILL)
    assert f"lost rank {victim} " in run.wait(None).text
    assert mt.report().states == {"a": "succeeded", "wide": "succeeded"}
