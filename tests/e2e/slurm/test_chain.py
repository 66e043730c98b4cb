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
