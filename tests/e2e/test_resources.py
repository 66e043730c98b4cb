"""Capacity is used to the full and never overbooked."""
import pytest

from harness import await_files, most_at_once

CAPACITY = ["--slots=4", "--memory=1G", "--resource=gpus=2", "--resource=disk=3",
            "--shared-resource=licence=5"]
# What each task asks for, and how many of them fit on two agents of one host.
REQUESTS = {
    "slot": ({}, 8),
    "cpus": ({"cpus": 3}, 2),
    "spanning": ({"cpus": 7}, 1),
    "memory": ({"memory": "300M"}, 3),
    "gpu": ({"gpus": 1}, 2),
    "half-gpu": ({"gpus": 0.5}, 4),
    "disk": ({"resources": {"disk": 1}}, 3),
    "licence": ({"resources": {"licence": 2}}, 2),
}


@pytest.fixture(scope="module")
def ran(module_mt):
    """One array after another. None of its tasks ends before as many as should fit have started."""
    tasks = []
    for name, (request, fitting) in REQUESTS.items():
        first_wave = [f"{name}.{number}" for number in range(1, fitting + 1)]
        tasks.append({
            "id": name, "array": f"1-{fitting + 2}", **request,
            "after": [task["id"] for task in tasks[-1:]],
            "command": 'echo "$MTSCHED_CPUS $OMP_NUM_THREADS [${CUDA_VISIBLE_DEVICES-unset}]" '
                       "> {id}; " + await_files(*first_wave)})
    module_mt.job(tasks)
    module_mt.run(*CAPACITY, ranks=3)
    return module_mt


@pytest.mark.parametrize("name", REQUESTS)
def test_as_many_run_as_fit_and_no_more(ran, name):
    # That as many did run at once is shown by their meeting, which recorded times can miss.
    assert most_at_once(ran.report().elements(name)) <= REQUESTS[name][1]


def test_task_that_spans_agents_reports_them_all(ran):
    assert sorted(ran.report()["spanning.1"]["ranks"]) == [1, 2]


def test_tasks_are_told_what_they_have(ran):
    assert ran.read("slot.1") == "1 1 []\n"
    assert ran.read("spanning.1") == "7 7 []\n"
    assert sorted(ran.read(f"gpu.{number}") for number in (1, 2)) == ["1 1 [0]\n", "1 1 [1]\n"]
    assert sorted(ran.read(f"half-gpu.{number}") for number in range(1, 5)) == [
        "1 1 [0]\n", "1 1 [0]\n", "1 1 [1]\n", "1 1 [1]\n"]


def test_what_can_never_fit_is_explained_and_waiting_wins_over_failure(mt):
    misfits = {"memory": ({"memory": "2G"}, "of memory on one host"),
               "gpus": ({"gpus": 3}, "needs 3 GPUs on one host; the most on any is 2"),
               "licence": ({"resources": {"licence": 6}}, "the shared pool has 5"),
               "tape": ({"resources": {"tape": 1}}, "there is none")}
    mt.job([*({"id": name, "command": "true", **keys} for name, (keys, _) in misfits.items()),
            {"id": "bad", "command": "false"}])
    run = mt.run(*CAPACITY, code=75)
    report = mt.report()
    assert report["bad"]["state"] == "failed"
    for name, (_, explanation) in misfits.items():
        assert explanation in run.text
        assert explanation in report[name]["reason"]
