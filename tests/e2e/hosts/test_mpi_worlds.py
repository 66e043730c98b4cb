"""The shapes of MPI tasks across hosts, and how they fail. One run serves most tests."""
import os

import pytest

from harness import MTSCHED, await_files, launcher
from harness.mpi import WORLD, build_world_with_mpich, world_hosts

ALL_SLOTS = ["h1"] * 3 + ["h2"] * 2 + ["h3"]
LIBRARIES = ("own", "mpich")
FAILURES = {"abort": ("called MPI_Abort with code 7", 7), "exit": ("exit code 3", 3),
            "crash": ("signal 9", None), "desert": ("without calling MPI_Finalize", None),
            "absent": ("without calling MPI_Init", None)}


def tasks_for(library, program):
    yield {"id": f"{library}-uneven", "procs": 6, "command": [program]}
    for how in FAILURES:
        yield {"id": f"{library}-{how}", "procs": 4, "command": [program, how, "3"]
               if how != "absent" else f"[ $RANK = 3 ] || exec {program}"}


@pytest.fixture(scope="module")
def ran(module_mt):
    mt = module_mt
    mt.job([
        *tasks_for("own", WORLD), *tasks_for("mpich", build_world_with_mpich(mt)),
        {"id": "hosts", "hosts": 3, "procs_per_node": 2, "command": [WORLD]},
        {"id": "nodes", "nodes": 4, "command": [WORLD]},
        {"id": "torch", "procs": 6, "command":
         "echo $RANK $LOCAL_RANK $WORLD_SIZE $(uname -n) $MASTER_ADDR $MASTER_PORT"},
        {"id": "ports", "array": "1-3", "procs": 2, "priority": 1, "command":
         "echo $MASTER_PORT >> port{item}; " + await_files("port1", "port2", "port3")},
        {"id": "root", "procs": 5, "launch": "root", "command": [launcher().path, WORLD]},
        {"id": "root-fails", "procs": 5, "launch": "root",
         "command": [launcher().path, WORLD, "abort", "4"]},
        {"id": "root-overruns", "procs": 5, "launch": "root", "time_limit": "1s",
         "command": [launcher().path, WORLD, "hang", "0"]},
        *({"id": f"{launch}-killed", "procs": 2, "launch": launch, "stdout": "{id}", "command":
           f"{mpirun} {WORLD} checkpoint & until [ $(grep -c world {{id}}) = 2 ]; "
           "do sleep 0.05; done; kill -KILL 0"}
          for launch, mpirun in [("root", launcher().path), ("each", "")])])
    (mt.dir / "tmp").mkdir()
    argv = ["env", f"TMPDIR={mt.dir}/tmp", MTSCHED, "jobs.json"]
    mt.spawn(launcher().command([(3, [*argv, "--slots=1"]), (1, [*argv, "--slots=1"]),
                                 (1, [*argv, "--slots=2"]), (1, [*argv, "--slots=1"])],
                                {"h1": 4, "h2": 1, "h3": 1})).wait(1, timeout=180)
    return mt


@pytest.fixture(scope="module")
def report(ran):
    return ran.report()


@pytest.mark.parametrize("library", LIBRARIES)
def test_hosts_may_hold_different_numbers_of_processes(ran, library):
    assert world_hosts(ran.output(f"{library}-uneven")) == ALL_SLOTS


def test_whole_hosts_and_whole_agents(ran):
    assert sorted(world_hosts(ran.output("hosts"))) == ["h1", "h1", "h2", "h2", "h3", "h3"]
    nodes = world_hosts(ran.output("nodes"))
    assert len(nodes) == 4 and nodes.count("h1") == 3


def test_pytorch_variables(ran):
    rows = sorted(line.split() for line in ran.output("torch").splitlines())
    assert [row[:4] for row in rows] == [[str(rank), local, "6", host] for rank, (local, host)
                                         in enumerate(zip("012010", ALL_SLOTS))]
    assert {tuple(row[4:]) for row in rows} == {("h1", rows[0][5])}


def test_concurrent_tasks_have_different_master_ports(ran):
    ports = [set(ran.lines(f"port{item}")) for item in (1, 2, 3)]
    assert [len(own) for own in ports] == [1, 1, 1] and len(set.union(*ports)) == 3


@pytest.mark.parametrize("how", FAILURES)
@pytest.mark.parametrize("library", LIBRARIES)
def test_one_process_ends_the_task_with_the_first_cause(report, library, how):
    task, (cause, exit_code) = report[f"{library}-{how}"], FAILURES[how]
    assert (task["state"], task["exit_code"]) == ("failed", exit_code)
    assert task["reason"].startswith("process 3 on h") and cause in task["reason"]


def test_a_tasks_own_mpirun_fills_exactly_the_tasks_slots(ran, report):
    assert report["root"]["state"] == "succeeded", ran.output("root", "--stderr")
    assert world_hosts(ran.output("root")) == ALL_SLOTS[:5]


def test_a_tasks_own_mpirun_can_fail_or_be_stopped(report):
    assert report["root-fails"]["state"] == "failed"
    assert "time limit" in report["root-overruns"]["reason"]


def test_nothing_is_left_in_shared_memory_or_temporary_folders(ran, report):
    assert (report["root-killed"]["signal"], report["each-killed"]["signal"]) == (9, 9)
    assert os.listdir("/dev/shm") == []
    # All of a user's Open MPI 5 programs on a host share these two folders.
    shared = [*ran.dir.glob("tmp/ompi.*.0"), *ran.dir.glob("tmp/ompi.*.0/jf.0")]
    assert set(ran.dir.glob("tmp/**/*")) == set(shared)


def test_host_that_cannot_see_the_run_directory_stops_the_run(mt):
    mt.job([{"command": "touch ran"}])
    (mt.dir / "local").mkdir()
    argv = [MTSCHED, "jobs.json", "--run-dir=local/run"]
    own_disk = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs disk local && exec "$@"', "sh"]
    run = mt.spawn(launcher().command([(1, argv), (1, own_disk + argv)], {"h1": 1, "h2": 1}))
    assert "h2 cannot see the run directory" in run.wait(2).text
    assert not mt.exists("ran")


def test_cgroup_limits_bound_cores_and_memory(mt):
    mt.job([{"id": "t", "command": "echo $MTSCHED_CPU_LIST"}])
    limits = ("mount -t tmpfs cgroup /sys/fs/cgroup && echo 300000 100000 > /sys/fs/cgroup/cpu.max"
              f' && echo {64 << 20} > /sys/fs/cgroup/memory.max && exec "$@"')
    run = mt.spawn(["unshare", "-m", "sh", "-c", limits, "sh", MTSCHED, "jobs.json"],
                   env={"HWLOC_SYNTHETIC": "core:8 pu:1"}).wait()
    assert "3 slots, 64 MiB of memory" in run.stdout
    assert mt.output("t") == "\n", "a quota does not say which cores are ours"


def test_own_mpirun_works_where_hosts_share_no_memory_folder(mt):
    if "mpich" in str(launcher().path) or "hydra" in os.path.realpath(launcher().path):
        pytest.skip("MPICH reaches the bed's other hosts through shared memory")
    mt.job([{"id": "root", "hosts": 2, "launch": "root",
             "command": [launcher().path, "-n", "2", WORLD]}])
    argv = [MTSCHED, "jobs.json", "--slots=1"]
    apart = mt.write("apart.sh", 'mount -t tmpfs own /dev/shm && "$@" && ls -A /dev/shm >left')
    mt.spawn(launcher().command([(1, argv), (1, ["unshare", "-m", "sh", apart, *argv])],
                                {"h1": 1, "h2": 1})).wait(0)
    assert world_hosts(mt.output("root")) == ["h1", "h2"]
    assert mt.lines("left") == []
