"""Programs of each common MPI library as tasks on several hosts, whatever the site has set."""
import ctypes
import mmap
import os
import re
from pathlib import Path

import pytest

from harness import MTSCHED, PROGRAMS, REPOSITORY, launcher
from harness.mpi import WORLD, build_world, world_hosts

HOSTS = {"h1": 3, "h2": 2, "h3": 1}
ALL_SLOTS = ["h1"] * 2 + ["h2"] * 2 + ["h3"]
ON_DEMAND = {"OMPI_MCA_pmix_base_async_modex": "1", "OMPI_MCA_pmix_base_collect_data": "0"}


def hosts_of(mt, task):
    assert mt.report()[task]["state"] == "succeeded", mt.output(task, "--stderr")
    return sorted(world_hosts(mt.output(task)))


def pmi2_client():
    program = PROGRAMS / "clients/pmi2_client"
    return str(program) if program.exists() else pytest.skip("built without Slurm's libpmi2")


@pytest.mark.parametrize("library", ["openmpi5", "mpich5"])
def test_programs_of_the_newest_libraries(mt, library):
    world, before = build_world(mt, library), os.listdir("/dev/shm")
    mt.job([{"id": "all", "procs": 5, "command": [world]},
            {"id": "one", "procs": 1, "command": [world]},
            {"id": "aborts", "procs": 5, "command": [world, "abort", "3"]}])
    mt.run("--slots=1", hosts=HOSTS, code=1)
    assert hosts_of(mt, "all") == ALL_SLOTS
    assert len(hosts_of(mt, "one")) == 1
    assert re.fullmatch("process 3 on h.: called MPI_Abort with code 7",
                        mt.report()["aborts"]["reason"])
    assert os.listdir("/dev/shm") == before


@pytest.mark.parametrize("library", ["openmpi5", "mpich5"])
def test_their_own_mpirun_reaches_the_tasks_hosts(mt, library):
    world, mpirun = build_world(mt, library), REPOSITORY / "build-conda" / library / "bin/mpirun"
    mt.job([{"id": "t", "procs": 5, "launch": "root",
             "command": f"{mpirun} {world} && " * 2 + ":"}])
    mt.run("--slots=1", hosts=HOSTS)
    assert sorted(line.split()[-1] for line in mt.output("t").splitlines()) == sorted(ALL_SLOTS * 2)


@pytest.mark.parametrize("library", ["own", "openmpi5", "mpich5"])
def test_plain_tasks_leave_no_files_of_their_library(mt, library):
    world, before = build_world(mt, library), os.listdir("/dev/shm")
    mpirun = (launcher().path if library == "own"
              else REPOSITORY / "build-conda" / library / "bin/mpirun")
    (mt.dir / "tmp").mkdir()
    # The program prints, and then waits for a signal.
    killed = " checkpoint > {id} & until [ -s {id} ]; do sleep 0.05; done; kill -9 $! $$"
    mt.job([{"id": "ends", "command": [world]},
            {"id": "killed", "command": world + killed},
            {"id": "two", "command": f"{mpirun} -n 2 -host localhost:2 {world}" + killed}])
    mt.run(ranks=None, code=1, env={"TMPDIR": str(mt.dir / "tmp")})
    assert len(hosts_of(mt, "ends")) == 1 and mt.lines("killed") and mt.lines("two")
    assert os.listdir("/dev/shm") == before
    assert [path for path in mt.dir.glob("tmp/**/*") if not path.is_dir()] == []


def test_user_chooses_where_a_plain_tasks_library_keeps_its_files(mt):
    mt.job([{"id": "t", "command": "echo $OMPI_MCA_btl_sm_backing_directory"}])
    mt.run(ranks=None, env={"OMPI_MCA_btl_sm_backing_directory": "/chosen"})
    assert mt.output("t") == "/chosen\n"


def test_folder_of_a_keeper_that_was_killed_goes_too(mt):
    before = set(os.listdir("/dev/shm"))
    Path("/dev/shm/mtsched.keeper.killed").mkdir()
    mt.job([{"command": 'touch "$UCX_POSIX_DIR/file" made; kill -9 $PPID'}])
    mt.start(ranks=None).wait(None)
    left = set(os.listdir("/dev/shm")) - before
    # A killed rank of MPICH 5 leaves its own segment, until the next run removes it.
    assert mt.exists("made") and [name for name in left if not name.startswith("mpich_")] == []


def test_shared_memory_of_mpich_is_removed_only_when_nobody_uses_it(mt):
    mt.job([{"procs": 1, "command": ["true"]}])
    used, _, other = files = [Path("/dev/shm", name)
                              for name in ("mpich_shm_1_0", "mpich_shm_2_0", "other")]
    for file in files:
        file.write_text("segment")
    with used.open("r+") as opened:
        # The mapping has no descriptor beside it, as in MPICH.
        libc = ctypes.CDLL(None)
        libc.mmap(None, 1, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, opened.fileno(), 0)
    mt.run(ranks=None)
    assert [file.exists() for file in files] == [True, False, True]
    used.unlink()
    other.unlink()


def test_programs_linked_to_slurms_libpmi2(mt):
    client = pmi2_client()
    mt.job([{"id": "all", "procs": 5, "command": [client]},
            {"id": "aborts", "procs": 5, "command": [client, "3"]}])
    mt.run("--slots=1", hosts=HOSTS, code=1)
    assert hosts_of(mt, "all") == ALL_SLOTS
    assert mt.report()["aborts"]["reason"].startswith("process 3 on h")


@pytest.mark.parametrize("library", ["own", "openmpi5"])
def test_a_site_may_have_addresses_fetched_on_demand(mt, library):
    world = build_world(mt, library)
    # For the tasks alone: under mpirun, Open MPI 4.1 itself now and then fails to start with these.
    mt.job([{"id": "t", "array": "1-2", "procs": 5, "command": [world], "env": ON_DEMAND}])
    mt.run("--slots=1", hosts=HOSTS)
    assert [hosts_of(mt, f"t.{n}") for n in (1, 2)] == [ALL_SLOTS] * 2


def test_a_sites_wish_for_addresses_on_demand_reaches_mpi_tasks(mt):
    mt.job([{"id": "t", "procs": 1, "command": ["printenv", *ON_DEMAND]}])
    mt.run(ranks=1, env=ON_DEMAND)
    assert mt.output("t").split() == list(ON_DEMAND.values())


def test_a_sites_settings_reach_tasks_and_a_launchers_do_not(mt):
    site = {"PMIX_MCA_ptl_base_max_msg_size": "32", "PMIX_HOME": "/site/pmix",
            "HYDRA_IFACE": "eth0", "OMPI_MCA_orte_base_help_aggregate": "0",
            "I_MPI_FABRICS": "shm:ofi"}
    of_slurm = {"I_MPI_HYDRA_BOOTSTRAP": "slurm", "I_MPI_PMI_LIBRARY": "/usr/lib/libpmi2.so"}
    mt.job([{"id": "plain", "command": ["env"]},
            {"id": "world", "array": "1-2", "hosts": 2, "command": ["env"]}])
    settings = [f"{name}={value}" for name, value in {**site, **of_slurm}.items()]
    mt.spawn(launcher().command([(2, ["env", *settings, MTSCHED, "jobs.json"])],
                                {"h2": 1, "h3": 1})).wait()

    def values(task, name):
        return [line.partition("=")[2] for line in mt.output(task).splitlines()
                if line.startswith(f"{name}=")]
    for task, processes in [("plain", 1), ("world.1", 2)]:
        lines = mt.output(task).splitlines()
        assert [lines.count(setting) for setting in settings] == [processes] * len(site) + [0, 0]
    assert [line for line in mt.output("plain").splitlines()
            if line.startswith(("PMI", "PRTE_LAUNCHED")) and line not in settings] == []
    keys = [values(f"world.{n}", "OMPI_MCA_orte_precondition_transports") for n in (1, 2)]
    assert keys[0][0] == keys[0][1] != keys[1][0] == keys[1][1]


def test_mpi_tasks_run_where_mtscheds_own_mpi_has_no_threads(mt):
    calls = str(PROGRAMS / "libcalls.so")
    plain = {"procs": 5, "env": {"LD_PRELOAD": ""}}
    mt.job([{"id": "own", "command": [WORLD], **plain},
            {"id": "mpich", "command": [build_world(mt, "mpich4")], **plain},
            {"id": "call", "call": [calls, "describe", "log"]},
            {"id": "wide-call", "nodes": 2, "call": [calls, "describe", "log"]}])
    argv = ["env", f"LD_PRELOAD={PROGRAMS / 'libonethread.so'}", MTSCHED, "jobs.json", "--slots=1"]
    mt.spawn(launcher().command([(6, argv)], HOSTS)).wait(1)
    assert hosts_of(mt, "own") == hosts_of(mt, "mpich") == ALL_SLOTS
    report = mt.report()
    assert all("MPI_THREAD_MULTIPLE" in report[task]["reason"] for task in ("call", "wide-call"))
