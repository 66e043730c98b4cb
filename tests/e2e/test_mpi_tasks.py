"""MPI programs as tasks on one host. The hosts bed has the rest."""
from harness import MTSCHED, PROGRAMS, launcher
from harness.mpi import WORLD, apart, world_hosts


def test_world_sizes(mt):
    own_mpirun = launcher().command([("2", [WORLD])])
    mt.job([{"id": "plain", "command": apart(WORLD)},
            {"id": "own-mpirun", "cpus": 2, "command": apart(*own_mpirun)},
            {"id": "one", "procs": 1, "command": [WORLD]},
            {"id": "three", "procs": 3, "command": [WORLD]},
            {"id": "root", "procs": 2, "launch": "root", "command": [launcher().path, WORLD]},
            {"id": "crowded", "nodes": 1, "procs_per_node": 3, "command": [WORLD]},
            {"id": "each", "procs": 2, "launch": "each", "command": [WORLD]}])
    mt.run("--slots=2", ranks=3)
    sizes = {"plain": 1, "own-mpirun": 2, "one": 1, "three": 3, "root": 2, "crowded": 3}
    assert {task: len(world_hosts(mt.output(task))) for task in sizes} == sizes
    assert [len(world_hosts(line)) for line in mt.output("each").splitlines()] == [1, 1]


def test_worlds_of_one_leave_no_temporary_files(mt):
    # The last of them ends with the run.
    mt.job([{"array": "1-3", "command": apart(WORLD)}])
    mt.run("--slots=1", ranks=None)
    folders = list((mt.dir.parent / "mpi").glob("tmp.*"))
    assert len(folders) == 3
    assert [path for folder in folders for path in folder.rglob("*") if path.is_file()] == []


def test_a_run_without_a_launcher_leaves_no_shared_memory(mt):
    mt.job([{"id": "t", "command": "echo $OMPI_MCA_btl"}])
    (mt.dir / "memory").mkdir()
    mt.run(ranks=None, env={"OMPI_MCA_btl_sm_backing_directory": mt.dir / "memory",
                            "OMPI_MCA_btl": "^tcp"})
    assert list((mt.dir / "memory").iterdir()) == [] and mt.output("t") == "^tcp\n"


def test_a_port_rests_after_its_task(mt):
    mt.job([{"array": "1-8", "procs": 2, "launch": "root", "command": "echo $MASTER_PORT >> log"}])
    mt.run("--slots=2", ranks=None)
    assert len(set(mt.lines("log"))) == 8


def test_build_without_pmix_refuses_rather_than_start_worlds_of_one(mt):
    mt.job([{"id": "all", "procs": 2, "command": [WORLD]},
            {"id": "each", "procs": 2, "launch": "each", "command": ["true"]},
            {"id": "root", "procs": 2, "launch": "root", "command": [launcher().path, WORLD]}])
    program = PROGRAMS.parent / f"{MTSCHED.name}-without-pmix"
    mt.spawn([program, "jobs.json", "--slots=2"]).wait(1)
    report = mt.report()
    assert report.states == {"all": "failed", "each": "succeeded", "root": "succeeded"}
    assert all(way in report["all"]["reason"] for way in ("PMIx", '"each"', '"root"'))
    assert mt.output("all") == "" and len(world_hosts(mt.output("root"))) == 2
