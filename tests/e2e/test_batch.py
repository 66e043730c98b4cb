"""`mtsched batch` on a mock of Slurm's and PBS's queues. slurm/test_chain.py has the real Slurm."""
import shutil
import signal

import pytest

from harness import MTSCHED, await_files, wait_until
from harness.mock_queue import MockQueue, store

HOLD = {"id": "hold", "command": "touch started.$MTSCHED_ATTEMPT; " + await_files("go")}
# Saves itself when it is told to, and is done in its third attempt.
SAVER = {"id": "saver", "preempt": "checkpoint", "crash_limit": 1, "command":
         "[ $MTSCHED_ATTEMPT = 3 ] && exit; trap 'exit 1' USR1; touch started.$MTSCHED_ATTEMPT; "
         "while :; do sleep 0.05; done"}


@pytest.fixture
def queue(mt):
    return MockQueue(mt)


def drain_next(queue, attempt, how=signal.SIGUSR1):
    started = queue.start()
    started[1].wait_until(lambda: queue.mt.exists(f"started.{attempt}"))
    started[1].signal(how)
    return queue.finish(started, 75)


@pytest.mark.parametrize("system", ["slurm", "pbs"])
def test_chain_goes_on_while_a_task_checkpoints_and_retries_no_failure(mt, system):
    queue = MockQueue(mt, system)
    mt.job([{"id": "bad", "command": "echo x >> tries; exit 3"},
            {**SAVER, "after_any": ["bad"]}])
    said = queue.batch("--slots=1", "--", "-A", "my lab").stdout
    [first] = queue.jobs("queued")
    assert f"submitted job {first['id']};" in said and not mt.processes()
    assert "not started yet" in queue.status()
    for attempt in (1, 2):
        drain_next(queue, attempt)
        assert "has yet to start" in queue.status()
    queue.run_next(code=1)

    jobs = [job for job in queue.jobs() if "--batch-job" in job["script"]]
    assert [job["state"] for job in jobs] == ["ended"] * 3 + ["cancelled"]
    assert not queue.jobs("queued") and mt.lines("tries") == ["x"]
    for before, job in zip(jobs, jobs[1:]):
        assert f"afterany:{before['id']} " in " ".join(job["words"]) and "my lab" in job["words"]
    assert mt.report().states == {"bad": "failed", "saver": "succeeded"}
    status = queue.status(code=1)
    assert "every task has ended" in status and "exit code is 1" in status
    assert not list(mt.dir.glob("jobs.run/batch/*.env"))


def test_first_start_options_and_conditions_apply_once(mt, queue):
    mt.job([{"id": "once", "command": "echo x >> runs"}, {**SAVER, "after": ["once"]}])
    mt.job([{"id": "once", "command": "echo x >> runs"}], file="old.json")
    mt.run("--run-dir=jobs.run", file="old.json")
    queue.batch("--run-dir=jobs.run", "--fresh", "--", "--begin", "16:00", "-dafterok:7", "-N1")
    assert "not started yet" in queue.status()
    queue.run_next(code=2, env={"MTSCHED_MPIRUN": "/absent"})
    assert "found no mpirun" in queue.status()
    drain_next(queue, 1)
    drain_next(queue, 2)
    queue.run_next(code=0)
    assert mt.lines("runs") == ["x", "x"]
    first, *later = (set(job["words"]) for job in queue.jobs())
    conditions = {"--begin", "16:00", "-dafterok:7"}
    assert conditions <= first and all("-N1" in words and not conditions & words for words in later)


def test_arguments_stay_data_and_jobs_inherit_only_the_users_environment(mt, queue):
    odd = "it's $(touch hacked) %j `x`"
    mt.write(f"{odd}/jobs.json", '[{"id": "t", "command": "echo \\"$V $MINE\\""}]')
    queue.batch("--set", f"env.V={odd}", "--", f"--comment={odd}", cwd=mt.dir / odd,
                env={"MINE": "kept", "SLURM_JOB_ID": 5, "SLURM_NTASKS": 64, "SLURM_JWT": "secret"})
    [saved] = (mt.dir / odd).glob("jobs.run/batch/*.env")
    assert saved.stat().st_mode & 0o077 == 0
    queue.run_next(code=0, env={"SLURM_MEM_PER_NODE": 999, "CUDA_VISIBLE_DEVICES": 1, "PROLOG": 1})
    assert mt.output("t", run=f"{odd}/jobs.run") == f"{odd} kept\n"
    first, follower = queue.jobs()
    assert first["env"] == follower["env"] and first["cwd"] == follower["cwd"]
    assert {name for name in first["env"] if "SLURM" in name} == {"SLURM_JWT"}
    assert f"--comment={odd}" in follower["words"] and not list(mt.dir.rglob("hacked"))


def test_job_file_from_standard_input_lasts(mt, queue):
    with open(mt.write("list", "touch ran\n")) as text:
        queue.cli("batch", "-", stdin=text)
    assert queue.run_all() == [0] and mt.exists("ran", "stdin.run")


@pytest.mark.parametrize("arguments, complaint", [
    (["--nodes=2"], "put -- before"),
    (["--", "--array=1-9"], "--array=1-9 does not go with"),
    (["--", "--wra", "true"], "--wra does not go with"),
    (["--", "-N1", "job.sh"], '"job.sh" is no option of sbatch'),
    (["--", "--exclusive", "job.sh"], '"job.sh" is no option of sbatch'),
    (["--", "-M", "a,b"], "only one place"),
    (["--rerun", "absent"], "absent"),
    (["--max-total=0"], "--max-total"),
    (["--", "-p", "nowhere"], "invalid partition")])
def test_bad_arguments_submit_and_write_nothing(mt, queue, arguments, complaint):
    mt.job([{"command": "true"}])
    mt.write("job.sh", "#!/bin/sh\n")
    (queue.folder / "sbatch.refuses").write_text("sbatch: error: invalid partition")
    assert complaint in queue.batch(*arguments, code=2).stderr
    assert not queue.jobs() and not mt.exists("jobs.run")


def test_dry_run_and_finished_run_submit_nothing(mt, queue):
    mt.write("script", "true\n")
    mt.job([{"command": "sh script"}])
    assert "1 of 1 task would run" in queue.batch("--dry-run").stdout
    assert not mt.exists("jobs.run")
    mt.run()
    assert "nothing is left to run" in queue.batch().stdout and not queue.jobs()
    mt.write("script", "true; true\n")
    queue.batch()
    assert queue.run_all() == [1]
    assert "stale: " in queue.status(code=1)
    assert "stale" in queue.batch(code=1).stdout and not queue.jobs("queued")


def test_jobs_that_fail_back_off_and_then_stop(mt, queue):
    mt.job([{"command": "true"}])
    queue.batch()
    mt.write("jobs.json", '{"tasks": [{"comand": "true"}]}')
    assert queue.run_all() == [2, 2, 2]
    delays = [[int(word[len("--begin=now+"):]) for word in job["words"] if "--begin" in word]
              for job in queue.jobs()]
    assert delays[:2] == [[], []] and 0 < delays[2][0] <= 15 < delays[3][0] <= 60
    status = queue.status()
    assert "three jobs in a row brought no progress" in status and "comand" in status
    mt.job([{"command": "true"}])
    mt.run()
    assert "batch:" not in queue.status(code=0)


def test_max_total_ends_the_chain_and_the_same_command_continues(mt, queue):
    mt.job([SAVER])
    queue.batch("--max-total=2")
    drain_next(queue, 1)
    drain_next(queue, 2)
    assert len(queue.jobs()) == 2 and "--max-total is reached" in queue.status()
    queue.batch("--max-total=2")
    assert queue.run_all() == [0]


@pytest.mark.parametrize("task, why, codes", [({"cpus": 9999}, "needs 9999 CPUs", [75]),
                                              ({"estimate": "2h"}, "estimate", [75, 75])])
def test_task_that_fits_in_no_job_stops_the_chain(mt, queue, task, why, codes):
    mt.job([{"command": "true"}, {"id": "large", "command": "true", **task}])
    queue.batch("--walltime=1h")
    assert queue.run_all() == codes
    last_lines = queue.status().splitlines()[-2:]
    assert "fit in no job" in last_lines[0] and "large: " in last_lines[0] and why in last_lines[0]


def test_max_failures_counts_over_all_jobs(mt, queue):
    mt.job([{"id": "a", "command": "false"}, {**HOLD, "after_any": ["a"]},
            {"id": "b", "array": "1-3", "command": "false", "after": ["hold"]}])
    queue.batch("--max-failures=2", "--slots=1", "--dispatch=push")
    drain_next(queue, 1, signal.SIGTERM)
    mt.write("go")
    assert queue.run_all() == [75] and mt.report().summary["failed"] == 2
    assert "--max-failures is reached" in queue.status()


def test_job_that_is_killed_outright_has_its_follower_queued(mt, queue):
    mt.job([{**HOLD, "crash_limit": 1}])
    queue.batch()
    started = queue.start()
    wait_until(lambda: mt.exists("started.1"))
    assert "--max-jobs is reached" in queue.status()
    mt.kill()
    queue.finish(started)
    assert "job 100: killed" in queue.status()
    waiter = mt.spawn([MTSCHED, "wait", "jobs.run"], env=queue.env)
    watcher = mt.spawn([MTSCHED, "status", "jobs.run", "--watch"], env=queue.env)
    mt.write("go")
    assert queue.run_all() == [0]
    waiter.wait()
    watcher.wait()


def test_job_that_never_reached_mtsched_shows_in_status(mt, queue):
    mt.job([{"command": "true"}])
    queue.batch()
    queue.set(queue.jobs()[0], "ended")
    status = queue.status()
    assert "failed before mtsched began" in status and "none is left to submit" in status
    queue.batch()
    assert queue.run_all() == [0]


def test_kill_before_the_id_is_recorded_neither_leaks_nor_doubles_the_job(mt, queue):
    mt.job([{"command": "echo x >> runs"}])
    (queue.folder / "sbatch.stalls").touch()
    command = mt.spawn([MTSCHED, "batch", "jobs.json"], env=queue.env)
    command.wait_until(queue.jobs)
    mt.kill()
    command.wait(None)
    (queue.folder / "sbatch.stalls").unlink()
    assert "job 100: queued" in queue.status()
    assert "has its jobs already" in queue.batch().stdout and len(queue.jobs()) == 1
    assert queue.run_all() == [0] and mt.lines("runs") == ["x"]


def test_commands_at_the_same_time_submit_one_job(mt, queue):
    mt.job([{"command": "true"}])
    commands = [mt.spawn([MTSCHED, "batch", "jobs.json"], env=queue.env) for _ in range(4)]
    codes = [command.wait(None).code for command in commands]
    assert 0 in codes and set(codes) <= {0, 2} and len(queue.jobs()) == 1


def test_refused_follower_is_explained_and_tried_again_at_the_end(mt, queue):
    mt.job([SAVER])
    queue.batch()
    refusal = queue.folder / "sbatch.refuses"
    refusal.write_text("QOSMaxSubmitJobPerUserLimit")
    started = queue.start()
    wait_until(lambda: mt.exists("started.1"))
    assert "refused: QOSMax" in queue.status()
    refusal.unlink()
    started[1].signal(signal.SIGUSR1)
    queue.finish(started, 75)
    refusal.write_text("the account is used up")
    drain_next(queue, 2)
    assert "refused the next job: the account is used up" in queue.status()


def test_second_command_changes_the_jobs_to_come(mt, queue):
    mt.job([{"command": "true"}])
    queue.batch("--", "--time=1")
    assert "cancel` it first" in queue.batch("--fresh", "--", "--time=1", code=2).stderr
    queue.batch("--max-total=5", "--", "--time=2")
    old, new = queue.jobs()
    assert (old["state"], new["state"]) == ("cancelled", "queued") and "--time=2" in new["words"]
    assert "of at most 5" in queue.status()


@pytest.mark.parametrize("system", ["slurm", "pbs"])
def test_cancel_ends_only_the_runs_own_jobs(mt, system):
    queue = MockQueue(mt, system)
    mt.job([HOLD])
    queue.batch("--run-dir=other.run")
    queue.batch()
    other, own = queue.jobs("queued")
    shutil.copytree(mt.dir / "jobs.run", mt.dir / "copy.run")
    queue.cli("cancel", "copy.run", code=2)
    started = queue.start(own)
    wait_until(lambda: mt.exists("started.1"))
    queue.cli("cancel", "jobs.run")
    queue.finish(started, 75)
    assert queue.jobs("queued") == [other] and "the run was cancelled" in queue.status()

    # The id of a job that has ended may be given to a stranger's.
    store(queue.folder, other, words=["stranger.sh"])
    queue.cli("cancel", "other.run")
    assert len(queue.jobs("queued")) == 1


def test_job_that_starts_after_cancel_exits_at_once(mt, queue):
    mt.job([{"command": "touch ran"}])
    queue.batch()
    (queue.folder / "scancel.refuses").write_text("the controller is down")
    assert "controller is down" in queue.cli("cancel", "jobs.run", code=1).stderr
    assert "no longer needed" in queue.run_next(code=0).stderr
    assert not mt.exists("ran") and len(queue.jobs()) == 1


def test_second_job_comes_for_ready_work_and_joins(mt, queue):
    wait = "touch {id}.began; " + await_files("go")
    mt.job([HOLD | {"command": "touch held; " + await_files("release")},
            {"id": "t", "array": "1-2", "after": ["hold"], "command": wait}])
    queue.batch("--max-jobs=3", "--slots=1")
    first = queue.start()
    wait_until(lambda: mt.exists("held", "jobs.run/batch/wanted"))
    assert "can use no more jobs" in queue.status() and len(queue.jobs()) == 2
    mt.write("release")
    extra = wait_until(lambda: queue.jobs()[2:], "a second job")[0]
    assert not any("--dependency" in word for word in extra["words"])
    second = queue.start(extra)
    wait_until(lambda: mt.exists("t.1.began", "t.2.began"))
    mt.write("go")
    queue.finish(first, 0)
    queue.finish(second, 0)
    assert len(queue.jobs()) == 3 and not queue.jobs("queued")


def test_task_that_is_wider_than_a_job_waits_for_its_group_to_grow(mt, queue):
    mt.job([{"id": "wide", "procs": 2, "launch": "each", "command": "true"}])
    queue.batch("--max-jobs=2", "--slots=1", "--group=all")
    first = queue.start()
    second = queue.start(wait_until(lambda: queue.jobs()[2:], "a second job")[0])
    queue.finish(first, 0)
    queue.finish(second, 0)
    assert [job["batch_id"] for job in mt.report().jobs] == ["100", "102"]


def start_holding(mt, queue):
    started = queue.start()
    started[1].wait_until(lambda: mt.exists("started.1"))
    return started


def spawn_wait(mt, queue):
    return mt.spawn([MTSCHED, "wait", "jobs.run"], env=queue.env)


@pytest.mark.parametrize("is_follower_cancelled", [False, True])
def test_edit_during_the_last_job_brings_another(mt, queue, is_follower_cancelled):
    mt.job([HOLD])
    queue.batch()
    started, waiter = start_holding(mt, queue), spawn_wait(mt, queue)
    mt.job([HOLD, {"id": "new", "command": "touch new"}])
    mt.write("go")
    queue.finish(started, 75)
    if is_follower_cancelled:
        queue.set(queue.jobs("queued")[0], "cancelled")
        waiter.signal(signal.SIGTERM)
        waiter.wait(None)
        queue.cli("wait", "jobs.run", code=1)
        assert "exit code is 75" in queue.status()
        mt.run()
    else:
        assert queue.run_all() == [0]
        assert waiter.wait().code == 0
    assert mt.exists("new") and "2 succeeded" in queue.status(code=0)


def test_chain_that_stopped_after_an_edit_of_no_effect_can_be_finished(mt, queue):
    mt.job([HOLD])
    queue.batch("--max-total=1")
    started = start_holding(mt, queue)
    mt.write("jobs.json", mt.read("jobs.json") + "\n")
    mt.write("go")
    queue.finish(started, 75)
    queue.status()
    queue.batch("--max-total=1")
    assert queue.run_all() == [0] and "1 succeeded" in queue.status(code=0)


def test_earlier_success_does_not_count_for_a_job_that_never_began(mt, queue):
    mt.job([{"command": "cp a b", "inputs": ["a"]}])
    mt.write("a", "1")
    mt.run()
    mt.write("a", "22")
    queue.batch()
    queue.set(queue.jobs("queued")[0], "cancelled")
    assert "exit code is 75" in queue.status()
    queue.cli("status", "jobs.run", "--json", code=75)
    queue.cli("wait", "jobs.run", code=1)
    mt.run()
    queue.status(code=0)
    queue.cli("wait", "jobs.run")


def test_wait_does_not_call_stale_results_a_success(mt, queue):
    mt.job([{**HOLD, "inputs": ["a"]}])
    mt.write("a", "1")
    queue.batch()
    started, waiter = start_holding(mt, queue), spawn_wait(mt, queue)
    mt.write("a", "22")
    mt.write("go")
    queue.finish(started, 1)
    assert "1 stale" in waiter.wait(1).stderr


def test_job_of_a_removed_run_leaves_the_new_ones_record_alone(mt, queue):
    mt.job([HOLD])
    queue.batch()
    started = start_holding(mt, queue)
    (mt.dir / "jobs.run").rename(mt.dir / "old.run")
    queue.batch()
    events = sorted(mt.dir.glob("jobs.run/batch/[0-9]*"))
    started[1].signal(signal.SIGTERM)
    queue.finish(started)
    assert sorted(mt.dir.glob("jobs.run/batch/[0-9]*")) == events
