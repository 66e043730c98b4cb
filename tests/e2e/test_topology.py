"""Cores, GPUs and memory: on this machine, and on topologies that hwloc is told to pretend."""
import os
import sys

import pytest

from harness import await_files, launcher
from harness.hardware import topology_file

SHOW = 'echo "$MTSCHED_CPU_LIST/$CUDA_VISIBLE_DEVICES/$ROCR_VISIBLE_DEVICES"'
MASK = "import os; print(*sorted(os.sched_getaffinity(0)), sep=',')"


def together(tasks):
    """Tasks that show what they were given, and then wait for each other."""
    wait = await_files(*(task["id"] for task in tasks))
    return [{"priority": -index, "command": f"{task.pop('show', SHOW)}; touch {{id}}; {wait}",
             **task} for index, task in enumerate(tasks)]


def processors(mt, task):
    """One set for each process."""
    return [set(map(int, line.split("/")[0].split(","))) for line in mt.output(task).splitlines()]


def gpus(mt, task):
    _, cuda, rocr = mt.output(task).strip().split("/")
    assert rocr == ""
    return cuda


@pytest.fixture
def two_cores(mt):
    mt.job([{"command": "true"}], file="probe.json")
    mt.run(file="probe.json", ranks=None)
    if mt.report("probe.run").agents[0]["slots"] < 2:
        pytest.skip("needs two cores")


def test_ranks_bound_to_one_core_give_a_wide_task_two(mt, two_cores):
    mt.job([{"id": "wide", "cpus": 2, "command": [sys.executable, "-c", MASK]}])
    bind = ["--bind-to", "core"] if launcher().is_open_mpi else ["-bind-to", "core"]
    for pin in ("auto", "off"):
        mt.run("--fresh", f"--pin={pin}", mpirun=bind)
        seen, = processors(mt, "wide")
        assert len(seen) >= 2 and seen <= os.sched_getaffinity(0)


def test_two_mpi_tasks_at_once_have_disjoint_masks(mt, two_cores):
    width = mt.report("probe.run").agents[0]["slots"] // 2
    mt.job(together([{"id": name, "procs": min(width, 2), "show": f'{sys.executable} -c "{MASK}"'}
                     for name in "ab"]))
    mt.run()
    masks = processors(mt, "a") + processors(mt, "b")
    assert len(masks) >= 2 and sum(map(len, masks)) == len(set.union(*masks))


def test_two_sockets_with_two_threads_a_core(mt):
    mt.job(together([{"id": "one"}, {"id": "pair", "procs": 2, "cpus": 2},
                     {"id": "three", "cpus": 3}]))
    mt.run(ranks=None, env={"HWLOC_SYNTHETIC": "pack:2 [numa] core:4 pu:2"})
    assert mt.report().agents[0]["slots"] == 8
    given = processors(mt, "one") + processors(mt, "pair") + processors(mt, "three")
    assert [len(own) for own in given] == [2, 4, 4, 6] and set.union(*given) == set(range(16))
    assert all(unit ^ 1 in own for own in given for unit in own), "a core was split"
    for task in ("pair", "three"):
        assert len({unit // 8 for own in processors(mt, task) for unit in own}) == 1


def test_cores_with_unequal_threads_count_once_each(mt):
    cores = [[0, 1], [2, 3], [4], [5], [6]]
    mt.job(together([{"id": name} for name in "abcde"]))
    mt.run(ranks=None, env={"HWLOC_XMLFILE": topology_file(mt, [cores])})
    assert mt.report().agents[0]["slots"] == 5
    assert sorted(sorted(processors(mt, name)[0]) for name in "abcde") == cores


@pytest.mark.parametrize("visible, expected", [
    (None, {"0": {0, 1}, "1": {2, 3}}), ("1", {"1": {2, 3}})])
def test_task_runs_near_its_gpu(mt, visible, expected):
    mt.job(together([{"id": f"t{gpu}", "gpus": 1} for gpu in expected]))
    mt.run(ranks=None, env={"HWLOC_XMLFILE": topology_file(mt, [[[0], [1]], [[2], [3]]]),
                            "CUDA_VISIBLE_DEVICES": visible})
    given = {gpus(mt, f"t{gpu}"): processors(mt, f"t{gpu}")[0] for gpu in expected}
    assert given.keys() == expected.keys()
    assert all(given[gpu] < expected[gpu] for gpu in expected)


def test_only_visible_gpus_are_handed_out_and_a_fraction_needs_room_on_one(mt):
    mt.job([*together([{"id": "a", "gpus": 0.75}, {"id": "b", "gpus": 0.75},
                       {"id": "quarter", "gpus": 0.25}, {"id": "none"}]),
            {"id": "half", "gpus": 0.5, "priority": -9, "command": SHOW},
            {"id": "both", "gpus": 2, "after": ["half"], "command": SHOW}])
    run = mt.run("--slots=8", env={"CUDA_VISIBLE_DEVICES": "2,3"})
    assert "2 GPUs" in run.stdout
    assert {gpus(mt, "a"), gpus(mt, "b")} == {"2", "3"}
    assert {gpus(mt, "quarter"), gpus(mt, "half")} <= {"2", "3"}
    assert (gpus(mt, "both"), gpus(mt, "none")) == ("2,3", "")
    report = mt.report()
    assert report["half"]["start_s"] >= min(report["a"]["end_s"], report["b"]["end_s"])


def test_task_over_its_memory_is_ended_and_told_why(mt):
    def holds(mib, seconds):
        return [sys.executable, "-c",
                f"import time; x = b'x' * ({mib} << 20); time.sleep({seconds})"]
    mt.job([{"id": "greedy", "memory": "50M", "command": holds(100, 999)},
            {"id": "greedy-pair", "procs": 2, "memory": "50M", "command": holds(100, 999)},
            {"id": "modest-pair", "procs": 2, "memory": "80M", "command": holds(50, 1)}])
    mt.run("--slots=5", code=1)
    report = mt.report()
    assert report["modest-pair"]["state"] == "succeeded"
    for task in ("greedy", "greedy-pair"):
        assert report[task]["state"] == "failed" and "memory limit" in report[task]["reason"]
        assert "PMIx" not in report[task]["reason"]
