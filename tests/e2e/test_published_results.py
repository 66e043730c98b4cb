"""`simulate` on public workloads gives the published and independently computed figures."""
import csv
import json
import statistics

import pytest

from harness import REPOSITORY, SANITIZED, Report
from harness.schedules import faults_of, read_workflow


def table(data, name):
    with open(data / "expected" / name) as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture
def simulate(mt, data):
    def run(file, cluster, policy, *options):
        return Report(mt.cli("simulate", data / file, "--cluster", data / "clusters" / cluster,
                             "--policy", policy, "--json", *options, find_leaks=False).stdout)
    return run


@pytest.mark.parametrize("paper, policy, makespan_s", [
    ("heft-2002", "heft", 80), ("heft-2002", "cpop", 86),
    ("peft-2014", "peft", 122), ("peft-2014", "heft", 133)])
def test_schedules_of_the_papers(simulate, data, paper, policy, makespan_s):
    report = simulate(f"papers/{paper}.json", "paper.json", policy)
    hosts = {agent["rank"]: agent["host"] for agent in report.agents}
    assert report.summary["makespan_s"] == makespan_s
    assert {task["id"]: (hosts[task["ranks"][0]], task["start_s"], task["end_s"])
            for task in report.tasks} == {
        row["task"]: (row["host"], float(row["start_s"]), float(row["end_s"]))
        for row in table(data, f"{paper}.tsv") if row["policy"] == policy}


def test_heft_on_pegasus_workflows(simulate, data):
    for row in table(data, "heft.tsv"):
        summary = simulate(f"dax/{row['workflow']}.xml", "four-speeds.json", "heft").summary
        tolerance = 0.001 if row["best_known_s"] else 0.01
        assert summary["tasks"] == int(row["tasks"])
        assert summary["makespan_s"] == pytest.approx(float(row["heft_s"]), rel=tolerance), row
        assert summary["lower_bound_s"] == pytest.approx(float(row["lower_bound_s"]), abs=0.001)


@pytest.mark.parametrize("seed", range(3))
def test_slightly_wrong_estimates_cost_a_plan_little(mt, data, seed):
    cluster = mt.write("free.json", json.dumps({"hosts": [{"speed": s} for s in (4, 8, 8, 16)]}))
    exact, noisy = (Report(mt.cli(
        "simulate", data / "dax/Montage_50.xml", "--cluster", cluster, "--policy=heft", "--json",
        "--noise", noise, "--seed", seed).stdout).summary["makespan_s"] for noise in (0, 0.01))
    assert noisy <= exact * 1.02


def test_search_beats_heft(simulate, data):
    cluster = json.loads((data / "clusters/four-speeds.json").read_text())
    names = [row["workflow"] for row in table(data, "heft.tsv") if row["best_known_s"]]
    ratios = []
    for name in ["Epigenomics_24"] if SANITIZED else names:
        file = f"dax/{name}.xml"
        found, heft = (simulate(file, "four-speeds.json", policy) for policy in ("search", "heft"))
        assert faults_of(found.tasks, read_workflow(data / file), cluster) == []
        ratios.append(found.summary["makespan_s"] / heft.summary["makespan_s"])
    assert max(ratios) <= 1
    assert statistics.geometric_mean(ratios) <= 0.955


def learned_over_heft(simulate, files, cluster, *options):
    return [simulate(file, cluster, "learned", *options).summary["makespan_s"]
            / simulate(file, cluster, "heft").summary["makespan_s"] for file in files]


@pytest.mark.skipif(SANITIZED, reason="the same figures, slowly")
def test_the_built_in_model_beats_heft(simulate, data):
    small = [f"dax/{row['workflow']}.xml" for row in table(data, "heft.tsv") if row["best_known_s"]]
    mean = statistics.geometric_mean
    greedy = learned_over_heft(simulate, small, "four-speeds.json")
    assert len(greedy) == 15 and mean(greedy) <= 0.98 and max(greedy) <= 1.1
    assert mean(learned_over_heft(simulate, small, "four-speeds.json", "--rollouts=64")) <= 0.965
    assert mean(learned_over_heft(simulate, data.glob("wfformat/*"), "four-speeds.json")) <= 1
    for cluster in "eight-alike.json", "ten-slots.json":
        assert mean(learned_over_heft(simulate, small, REPOSITORY / "jobs/clusters" / cluster)) <= 1


def test_every_schedule_of_every_workflow_is_valid(mt, data):
    cluster = data / "clusters/four-speeds.json"
    files = [*data.glob("dax/*.xml"), *data.glob("wfformat/*.json")]
    assert {file.suffix for file in files} == {".xml", ".json"}
    for file in files:
        jobs = read_workflow(file)
        reports = json.loads(mt.cli("simulate", file, "--cluster", cluster, "--json", "--policy",
                                    "fifo,blevel,heft,cpop,peft,srtf,learned",
                                    find_leaks=False).stdout)
        assert len(reports) == 7
        for report in reports:
            faults = faults_of(report["tasks"], jobs, json.loads(cluster.read_text()))
            assert faults == [], (file.name, report["summary"]["policy"])


def test_gpu_traces(simulate, data):
    for row in table(data, "srtf.tsv"):
        if SANITIZED and row["trace"] != "trace3":
            continue
        summary = simulate(f"muri/{row['trace']}.csv", "gpu-pool.json", row["policy"],
                           "--overhead", row["overhead"], "--interval", row["interval_s"]).summary
        for key in "mean_completion_s", "p99_completion_s", "makespan_s":
            assert summary[key] == pytest.approx(float(row[key]), rel=1e-5), (key, row)


def test_kth_log_with_and_without_backfill(simulate):
    strict, easy = (simulate("swf/KTH-SP2-1996-2.1-cln.swf", "kth.json", "fifo",
                             "--backfill", backfill).summary for backfill in ("off", "on"))
    assert strict["succeeded"] == easy["succeeded"] == 28475
    assert strict["mean_wait_s"] == pytest.approx(390083, rel=0.001)
    assert easy["mean_wait_s"] <= 7300
