"""A job that Slurm suspends for longer than its heartbeat time-out and its tasks' time limit."""
import time

from harness import MARGIN_S, MTSCHED, await_files
from harness.faults import IMPATIENT


def test_tasks_go_on_after_scontrol_resume(mt):
    mt.job([{"id": "t", "array": "1-2", "time_limit": 3 * MARGIN_S,
             "command": "echo $SLURM_JOB_ID > {id}; " + await_files("go")}])
    run = mt.spawn(["srun", "--mpi=pmix", "--nodes=2", "--ntasks=2",
                    MTSCHED, "jobs.json", "--slots=1", IMPATIENT])
    run.wait_until(lambda: mt.lines("t.1") and mt.lines("t.2"), "the tasks to start")
    mt.await_running(2)
    job, = mt.lines("t.1")
    mt.spawn(["scontrol", "suspend", job]).wait()
    time.sleep(4 * MARGIN_S)  # The span that the test is about.
    assert mt.report().summary["running"] == 2
    mt.spawn(["scontrol", "resume", job]).wait()
    mt.write("go")
    run.wait()
    assert [task["attempts"] for task in mt.report().tasks] == [1, 1]
