"""What mtsched leaves out or shares for speed must change no result."""
import json
import os
import stat

import pytest

from harness import BUILD, MTSCHED, PROGRAMS, Report, wait_until
from harness.mpi import WORLD, world_hosts

SLOW_OPEN = {"LD_PRELOAD": BUILD / "benchmarks/libslow_open.so"}


def test_tasks_in_bulk_each_run_once(mt):
    mt.job([{"id": "t", "array": "1-1200", "estimate": 0.2,
             "command": "echo {item}; echo {item} >> ran.log; exec sleep 0.2"},
            {"id": "last", "after": "t", "command": "wc -l < ran.log"}])
    mt.run("--slots=150", ranks=3)
    assert mt.output("t").split() == [str(item) for item in range(1, 1201)]
    assert mt.output("last") == "1200\n"


def test_rank_0_keeps_a_million_cores_busy_in_miniature(mt):
    for ranks_per_host in (1, 32):
        text = mt.spawn([BUILD / "benchmarks/simulated_hosts", 64, 32, ranks_per_host, 32,
                         "output"]).wait().stdout
        figures = json.loads(text.splitlines()[-1])
        assert mt.report().summary["succeeded"] == figures["tasks"] == 64 * 32 * 32
        assert figures["busy"] > 0.95 and figures["sent"] < figures["tasks"] / 2
        (mt.dir / "jobs.run").rename(mt.dir / f"{ranks_per_host}.run")


def test_run_without_a_launcher_starts_mpi_only_for_a_call(mt):
    mt.job([{"id": "plain", "command": "echo ran"}])
    mt.run(ranks=None, env={"OMPI_MCA_pml": "none-such"})  # with which MPI_Init would fail
    assert mt.output("plain") == "ran\n"
    mt.job([{"id": "call", "call": [str(PROGRAMS / "libcalls.so"), "describe", "seen"]}])
    mt.run(ranks=None)
    assert mt.report().states == {"call": "succeeded"}


def test_pmix_server_serves_the_next_task_unless_its_own_has_failed(mt):
    shows = f"echo $PMIX_SERVER_TMPDIR > {{id}}.server; exec {WORLD}"
    mt.job([{"id": "a", "procs": 2, "command": shows},
            {"id": "b", "procs": 3, "command": shows, "after": "a"},
            {"id": "c", "procs": 2, "command": shows, "after": "b"},
            {"id": "d", "procs": 3, "command": shows, "after": "c"},
            {"id": "bad", "procs": 2, "command": shows.replace(WORLD, "false"), "after": "d"},
            {"id": "e", "procs": 3, "command": shows, "after_any": "bad"}])
    mt.run("--slots=3", code=1)
    assert [len(world_hosts(mt.output(task))) for task in "abcde"] == [2, 3, 2, 3, 3]
    # A task may come while the last one's server is still busy forgetting that.
    assert len({mt.read(f"{task}.server") for task in "abcd"}) < 4
    assert mt.read("e.server") != mt.read("bad.server")
    assert not os.path.exists(mt.read("e.server").strip())


def test_files_that_open_slowly_get_their_own_tasks_output(mt):
    mt.write("in.slow", "fed\n")
    mt.job([{"id": "t", "array": "1-40", "command": "cat; echo {item}; echo e{item} >&2",
             "stdin": "in.slow", "stdout": "out/{item}.slow", "stderr": "out/e{item}.slow"},
            {"id": "unfed", "command": "cat", "stdin": "none.slow", "stdout": "kept.slow"},
            {"id": "nowhere", "command": "true", "stdout": "in.slow/x.slow"}])
    mt.write("kept.slow", "old\n")
    mt.run("--slots=16", env=SLOW_OPEN, code=1)
    for item in range(1, 41):
        assert mt.read(f"out/{item}.slow") == f"fed\n{item}\n"
        assert mt.read(f"out/e{item}.slow") == f"e{item}\n"
    report = mt.report()
    assert 'cannot read stdin from "none.slow"' in report["unfed"]["reason"]
    assert 'cannot write to "in.slow/x.slow"' in report["nowhere"]["reason"]
    assert mt.read("kept.slow") == "old\n"


def test_umask_of_one_task_and_a_cancel_do_not_disturb_slow_opens(mt):
    mt.job([{"id": "t", "array": "1-100000", "command": ["true"], "stdout": "out/{item}.slow"}])
    run = mt.start("--slots=8", env=SLOW_OPEN, umask=0o022)
    run.wait_until(lambda: mt.exists("out/20.slow"))
    for number in range(5):
        mt.spawn([MTSCHED, "submit", "jobs.run", "--priority", 1, "--stdout", f"{number}.slow",
                  "--", "true"], umask=0o077).wait()
    wait_until(lambda: mt.exists(*(f"{number}.slow" for number in range(5))))
    mt.cli("cancel", "jobs.run", "t")
    run.wait(1)

    def modes(folder):
        return {stat.S_IMODE(path.stat().st_mode) for path in folder.glob("*.slow")}
    assert modes(mt.dir / "out") == {0o644} and modes(mt.dir) == {0o600}


def test_task_that_has_long_slept_is_still_held_to_its_memory(mt):
    os.mkfifo(mt.dir / "go")
    mt.job([{"id": "idle", "array": "1-20", "memory": "50M", "command": ["sleep", "2"]},
            {"id": "wakes", "after": "idle", "command": "echo > go"},
            {"id": "grows", "memory": "50M", "priority": 1,
             "command": f"read -r < go; {BUILD}/benchmarks/grow; true"}])
    mt.run("--slots=21", code=1)
    assert "exceeded its memory limit" in mt.report()["grows"]["reason"]


@pytest.mark.parametrize("arrival_s", [100, 160, 220, 280])
def test_wide_task_in_a_large_pool_waits_for_the_hosts_that_free_first(mt, arrival_s):
    mt.write("cluster.json", json.dumps({"hosts": [{"count": 64, "slots": 32}]}))
    mt.job([{"id": "long", "array": f"1-{56 * 32}", "estimate": "10h"},
            *({"id": f"short{n}", "array": "1-100", "estimate": 50 + n % 20} for n in range(100)),
            {"id": "wide", "cpus": 32, "priority": 9, "estimate": 1, "submit_at": arrival_s}])
    report = Report(mt.cli("simulate", "jobs.json", "--cluster=cluster.json", "--policy=fifo",
                           "--json").stdout)
    assert report["wide"]["start_s"] <= arrival_s + 70


def test_slow_opens_leave_a_keeper_that_is_short_of_descriptors_enough(mt):
    mt.write("in.slow")
    mt.job([{"id": "t", "array": "1-200", "command": "sleep 0.5; echo hi", "stdin": "in.slow"}])
    mt.spawn(["sh", "-c", 'ulimit -n 150; exec "$@"', "sh", MTSCHED, "jobs.json", "--slots=200"],
             env=SLOW_OPEN).wait()
    assert mt.output("t") == "hi\n" * 200
