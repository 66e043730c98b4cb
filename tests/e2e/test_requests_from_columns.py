"""The elements of one array take `cpus`, `memory`, `procs` and so on from their items."""
import csv
import json
import re

import pytest

from harness import MTSCHED, await_files

MIB = 1 << 20


def rows(mt):
    return {row["id"]: row for row in
            csv.DictReader(mt.cli("report", "jobs.run", "--csv").stdout.splitlines())}


def test_each_row_gets_its_own_request_and_changing_one_reruns_nothing(mt):
    sheet = "name;threads;MB;time\nliver;1;100;1h\nbrain;2;200;2h\nhuge;1;{};3h\n"
    mt.write("samples.txt", sheet.format(5000))
    mt.job([{"id": "a", "items_from": "samples.txt",
             "command": "echo {item.name} $MTSCHED_CPUS >> ran"},
            {"id": "sum", "after": "a", "command": "echo sum >> ran"}],
           defaults={"cpus": "{item.threads}", "memory": "{item.mb}M", "time_limit": "{item.time}"})
    run = mt.run("--slots=2", "--memory=1G", code=75)
    assert 'task "a.3" cannot run here: needs 4.88 GiB' in run.text
    assert "1 of a not started: needs 4.88 GiB" in run.text
    assert [(int(row["memory_bytes"]) / MIB, float(row["time_limit_s"]) / 3600)
            for row in rows(mt).values() if row["id"] != "sum"] == [(100, 1), (200, 2), (5000, 3)]
    mt.write("samples.txt", sheet.format(500).replace("liver;1;100;1h", "liver;2;300;5h"))
    mt.run("--slots=2", "--memory=1G")
    assert sorted(mt.lines("ran")) == ["brain 2", "huge 1", "liver 1", "sum"]
    mt.job([{"id": "a", "items_from": "samples.txt",
             "command": "echo {item.name} $MTSCHED_CPUS >> ran"},
            {"id": "sum", "after": "a", "command": "echo sum >> ran"}])
    assert "nothing left to do" in mt.run().text


def test_a_submitted_product_has_its_own_processes_and_gpus(mt):
    mt.job([{"id": "a", "product": {"n": [1, 3], "g": [0, 1]}, "launch": "each",
             "procs": "{item.n}", "gpus": "{item.g}",
             "command": "echo {item.n} {item.g} $WORLD_SIZE ${#CUDA_VISIBLE_DEVICES} >> ran"}],
           file="more.json")
    mt.job([{"id": "first", "command": [str(MTSCHED), "submit", "jobs.run", "more.json"]}])
    mt.run("--slots=3", "--resource=gpus=3")
    assert sorted(mt.lines("ran")) == ["1 0 1 0", "1 1 1 1", *["3 0 3 0"] * 3, *["3 1 3 1"] * 3]


def test_only_the_element_with_the_short_limit_is_ended(mt):
    mt.job([{"id": "a", "items": ["1h", "100ms"], "time_limit": "{item}",
             "command": "test {item} = 1h || exec sleep 60; sleep 0.3"}])
    mt.run("--slots=2", code=1)
    assert mt.report().states == {"a.1": "succeeded", "a.2": "failed"}


def test_the_time_left_adds_up_the_elements_own_estimates(mt):
    mt.job([{"id": "a", "items": ["10h", "1h", "2h"], "estimate": "{item}",
             "command": f"touch began; {await_files('go')}"}])
    run = mt.start("--slots=1", ranks=None)
    run.wait_until(lambda: mt.exists("began") and mt.report().states["a.1"] == "running")
    assert re.search(r"about (13h00m|12h59m) left", mt.cli("status", "jobs.run", code=75).stdout)
    mt.write("go")
    run.wait(0)


def test_a_bad_value_is_refused_before_anything_runs(mt):
    mt.write("samples.csv", "name,mem\nliver,1G\nbrain,much\n")
    mt.job([{"items_from": "samples.csv", "command": "touch {item.name}"}])
    assert "samples.csv:3: " in mt.run("--set", "memory={item.mem}", code=2).stderr
    assert not mt.exists("liver")


@pytest.mark.parametrize("policy", ["blevel", "heft", "srtf"])
def test_simulate_takes_each_element_s_own_estimate(mt, policy):
    mt.job([{"id": "a", "items": [1, 9], "estimate": "{item}"},
            {"id": "b", "items": [8, 2], "estimate": "{item}",
             "after_each": {"id": "a", "on": "position"}}])
    mt.write("cluster.json", json.dumps({"hosts": [{"slots": 2}]}))
    simulate = ["simulate", "jobs.json", "--cluster=cluster.json", f"--policy={policy}"]
    assert json.loads(mt.cli(*simulate, "--json").stdout)["summary"]["makespan_s"] == 11
    assert "lower bound 10.000 s" in mt.cli(*simulate).stdout
