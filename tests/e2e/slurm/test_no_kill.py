"""A host that dies under an srun that lets the job live on. It leaves the bed without h3."""
import pytest

from harness import MTSCHED, await_files, launcher, wait_until
from harness.faults import HANGS_ONCE, IMPATIENT, await_first_attempts


def test_run_finishes_on_the_survivors(mt):
    if not launcher().is_open_mpi:
        pytest.skip("MPICH's jobs die with any rank")
    mt.job([{"id": "held", "array": "1-5", "command":
             f"if [ $(uname -n) = h3 -o $MTSCHED_ATTEMPT -gt 1 ]; then {HANGS_ONCE}; else "
             f"echo $MTSCHED_AGENT > {{id}}.1; {await_files('go')}; fi"},
            {"id": "wide", "hosts": 2, "launch": "each", "after": ["held"],
             "command": "uname -n >> survivors"}])
    run = mt.spawn(["srun", "--mpi=pmix", "--no-kill", "--nodes=3", "--ntasks=6",
                    MTSCHED, "jobs.json", "--slots=1", IMPATIENT])
    await_first_attempts(mt, run, [f"held.{n}" for n in range(1, 6)])
    mt.spawn(["bed-host", "kill", "h3"]).wait()
    mt.write("go")
    run.wait_until(lambda: mt.report().summary["stop_reason"] == "done", "the run to end")
    wait_until(lambda: not mt.ranks(), "the ranks to exit")
    mt.kill()  # srun may go on waiting for h3.
    assert run.wait(None).text.count(" on h3: it") == 2
    assert set(mt.report().states.values()) == {"succeeded"}
    assert sorted(mt.lines("survivors")) == ["h1", "h2"]
