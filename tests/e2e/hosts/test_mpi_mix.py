"""Many small MPI tasks among serial ones, on four hosts."""
from harness.mpi import WORLD, world_hosts


def test_100_mpi_tasks_and_1000_serial_ones_each_stay_on_one_host(mt):
    # Three slots a host leave one over, so that a pair would often span two hosts if it might.
    mt.job([task for batch in range(10) for task in (
        {"id": f"mpi{batch}", "array": "1-10", "procs": 2, "command": [WORLD],
         "stdout": "out/{id}"},
        {"id": f"serial{batch}", "array": "1-100", "command": ["true"]})])
    mt.run("--slots=1", "--group-by=host", hosts={"h1": 4, "h2": 3, "h3": 3, "h4": 3}, timeout=240)

    report = mt.report()
    assert report.summary["succeeded"] == 1100
    assert {task["attempts"] for task in report.tasks} == {1}
    worlds = [world_hosts(path.read_text()) for path in (mt.dir / "out").iterdir()]
    assert len(worlds) == 100
    assert set(map(tuple, worlds)) == {(host, host) for host in ("h1", "h2", "h3", "h4")}
