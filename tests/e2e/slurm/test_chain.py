"""`mtsched batch` under a real Slurm. Slurm's limits are whole minutes, so --walltime stands in."""
import pytest

from harness import await_files, wait_until


@pytest.fixture(autouse=True)
def leaves_no_job(mt):
    yield
    for job in queued_jobs(mt):
        mt.spawn(["scancel", job]).wait()
    await_empty_queue(mt)


def queued_jobs(mt):
    listing = mt.spawn(["squeue", "--noheader", "--format=%i %T"]).wait().stdout
    return dict(line.split() for line in listing.splitlines())


def await_empty_queue(mt):
    wait_until(lambda: not queued_jobs(mt), "the batch jobs to end", timeout=120)


def batch(mt, *options):
    return mt.cli("batch", "jobs.json", *options, "--", "--nodes=1", "--exclusive", "--time=5",
                  find_leaks=False)


def test_two_jobs_at_a_time_finish_work_that_needs_five(mt):
    # A job has one slot. It starts tasks for three seconds, so at most three of the array's.
    mt.job([{"id": "saver", "preempt": "checkpoint", "priority": 1, "command":
             "echo $SLURM_JOB_ID >> saver; [ $(wc -l < saver) -ge 3 ] && exit; "
             "trap 'exit 1' USR1; while :; do sleep 0.05; done"},
            {"id": "t", "array": "1-13", "command": "sleep 1; echo {item} >> done"}])
    batch(mt, "--max-jobs=2", "--slots=1", "--walltime=6s", "--drain=3s", "--kill-grace=0.2s")
    running = set()

    def queue_is_empty():
        states = list(queued_jobs(mt).values())
        running.add(states.count("RUNNING"))
        return not states
    wait_until(queue_is_empty, "the last job to end", timeout=120)

    status = mt.cli("status", "jobs.run").stdout
    report = mt.report()
    assert "every task has ended" in status and set(report.states.values()) == {"succeeded"}
    assert sorted(map(int, mt.lines("done"))) == list(range(1, 14))
    assert len(set(mt.lines("saver"))) == 3
    assert max(running) == 2 and sum(job["slot_s"] > 0 for job in report.jobs) >= 5
    assert sum(job["finished"] for job in report.jobs) == 14
    assert set(mt.lines("saver")) <= {job["batch_id"] for job in report.jobs}


def test_follower_outlasts_a_job_that_slurm_ends_and_cancel_empties_the_queue(mt):
    mt.job([{"id": "hold", "command": "echo $SLURM_JOB_ID >> jobs; " + await_files("go")}])
    stranger = mt.spawn(["sbatch", "--parsable", "--hold", "--job-name=mtsched",
                         "--wrap=true"]).wait().stdout.strip()
    batch(mt)
    [first] = wait_until(lambda: mt.lines("jobs"))
    status = mt.cli("status", "jobs.run", code=75).stdout
    assert f"job {first}: running" in status and f"to follow {first}" in status
    mt.spawn(["scancel", first]).wait()
    wait_until(lambda: len(mt.lines("jobs")) == 2, "the follower")
    mt.cli("cancel", "jobs.run")
    wait_until(lambda: list(queued_jobs(mt)) == [stranger], "the run's jobs to end")
    assert "the run was cancelled" in mt.cli("status", "jobs.run", code=75).stdout


def test_arguments_that_slurm_refuses_leave_nothing(mt):
    mt.job([{"command": "true"}])
    assert "partition" in mt.cli("batch", "jobs.json", "--", "-p", "absent", code=2).stderr
    assert not queued_jobs(mt) and not mt.exists("jobs.run")
