"""Products, joins by value, and tables whose columns change."""
import json

import pytest

from harness import MTSCHED, await_files

SAMPLES = "sample,fastq,note\nA,a.fq,\nB,b.fq,\"late, sorry\"\nC,c.fq,\n"


def logged(name, words, **keys):
    return {"id": name, "command": f"echo {name} {words} >> ran.log", **keys}


def run_and_list(mt, *options, **keys):
    mt.write("ran.log")
    mt.run("--slots=4", *options, **keys)
    return sorted(mt.lines("ran.log"))


def pipeline(regions):
    on_sample = {"on": "sample"}
    return [
        logged("align", "{item.sample} {item.fastq}", items_from="samples.csv"),
        logged("call", "{item.sample} {item.region}", after_each={"id": "align", **on_sample},
               product={"s": {"from": "samples.csv"}, "region": regions}),
        logged("merge", "{item.sample}", items_from="samples.csv",
               after_each={"id": "call", **on_sample})]


def test_a_product_gives_each_combination_with_the_last_entry_fastest(mt):
    mt.write("samples.csv", "\ufeffSample ID;note\r\nit's;$(touch pasted)\r\n")
    mt.write("models.txt", "m 1\n")
    mt.job([{"id": "p", "cwd": "runs/{item.temp}",
             "product": {"temp": [300, "3 50"], "seed": "09-10", "s": {"from": "samples.csv"},
                         "model": {"from": "models.txt"}},
             "command": "echo {id} {item.temp} {item.seed} {item.sample_id} {item.model} {item}"}])
    mt.run()
    assert mt.output("p").splitlines() == [
        f"p.{number} {temp} {seed} it's m 1 "
        f"model=m 1,Sample ID=it's,note=$(touch pasted),seed={seed},temp={temp}"
        for number, (temp, seed) in enumerate(
            ((temp, seed) for temp in (300, "3 50") for seed in ("09", "10")), 1)]
    assert mt.exists("runs/300", "runs/3 50") and not mt.exists("runs/300/pasted")


def test_editing_one_sample_runs_only_that_samples_tasks(mt):
    mt.write("samples.csv", SAMPLES)
    mt.job(pipeline(["r1", "r2"]))
    assert len(run_and_list(mt)) == 12
    mt.write("samples.csv", SAMPLES.replace("b.fq", "b2.fq"))
    assert run_and_list(mt) == ["align B b2.fq", "call B r1", "call B r2", "merge B"]
    mt.job(pipeline(["r2"]))
    assert run_and_list(mt) == ["merge A", "merge B", "merge C"]
    assert [task["id"] for task in mt.report().elements("call")] == ["call.2", "call.4", "call.6"]


def test_a_join_waits_for_all_its_partners_and_no_others(mt):
    mt.job([{"id": "call", "product": {"sample": ["A", "B"], "region": "1-2"},
             "command": "if [ {item.sample}{item.region} = B2 ]; then "
                        + await_files("merged.A") + "; exit 1; fi"},
            {"id": "merge", "items": ["B", "A"], "after_each": {"id": "call", "on": "sample"},
             "command": "touch merged.{item}"}])
    mt.run("--slots=4", code=1)
    assert [task["state"] for task in mt.report().elements("merge")] == ["skipped", "succeeded"]
    assert "call.4" in mt.cli("explain", "jobs.run", "merge.1").stdout


def test_case_65_an_empty_column_comes_and_goes(mt):
    mt.write("samples.csv", SAMPLES)
    mt.job(pipeline(["r1"]))
    assert len(run_and_list(mt)) == 9
    mt.write("samples.csv",
             "batch,fastq,sample,note\n,a.fq,A,\n,b.fq,B,\"late, sorry\"\n,c.fq,C,\n")
    assert run_and_list(mt) == []
    mt.write("samples.csv", SAMPLES)
    assert run_and_list(mt) == []


def test_case_66_a_shorter_list_is_not_paired_with_the_wrong_sample(mt):
    align = {"id": "align", "items": ["A", "B", "C"], "command": "[ {item} != C ]"}
    mt.job([align, logged("call", "{item}", items=["C"], after_each="align")])
    refusal = mt.run(code=2).stderr
    assert 'the item "C" is at position 1 here, but at position 3' in refusal
    assert '"on": "item"' in refusal
    mt.job([align, logged("call", "{item}", items=["C"], after_each={"id": "align", "on": "item"})])
    mt.run(code=1)
    assert mt.report()["call.1"]["state"] == "skipped" and not mt.exists("ran.log")


def test_a_submitted_product_and_join_outlast_their_files(mt):
    mt.write("samples.csv", SAMPLES)
    mt.write("more.json", json.dumps(pipeline("1-2")))
    mt.job([{"id": "submit", "command": f'{MTSCHED} submit "$MTSCHED_RUN" more.json'}])
    assert len(run_and_list(mt)) == 12
    (mt.dir / "samples.csv").unlink()
    assert run_and_list(mt, "--rerun", "call.3") == ["call B 1", "merge B"]


@pytest.mark.parametrize("policy", ["fifo", "heft"])
def test_a_converted_sweep_is_simulated_with_its_joins(mt, policy):
    mt.job([{"id": "a", "product": {"x": [1, 2], "y": "1-3"}, "estimate": 10, "max_parallel": 3},
            {"id": "b", "product": {"z": "1-2", "x": [1, 2]}, "estimate": 15,
             "after_each": {"id": "a", "on": "x", "bytes": 1}}])
    mt.write("converted.json", mt.cli("convert", "jobs.json", "--set", "priority=1").stdout)
    mt.write("cluster.json", json.dumps({"hosts": [{"slots": 8}]}))
    mt.cli("simulate", "converted.json", "--cluster=cluster.json", f"--policy={policy}",
           "--run-dir=sim.run")
    report = mt.report("sim.run")
    for task, partners in zip(report.elements("b"), ["123", "456"] * 2):
        assert task["start_s"] == pytest.approx(
            max(report[f"a.{number}"]["end_s"] for number in partners), abs=0.01)


def test_a_product_is_not_unrolled(mt):
    mt.job([{"id": "p", "product": {"a": "1-1000", "b": "1-1000", "c": "1-1000"},
             "command": "echo {item.a}"}])
    checked = mt.spawn(["prlimit", "--cpu=5", MTSCHED, "check", "jobs.json"]).wait()
    assert "1000000000" in checked.stdout.replace(",", "")


def test_a_name_without_its_sign_is_no_column(mt):
    mt.write("cells.csv", "name,CD4+,CD4-\na,1,2\n")
    mt.job([{"items_from": "cells.csv", "command": "echo {item.CD4}"}])
    assert 'unknown column "CD4"' in mt.cli("check", "jobs.json", code=2).stderr
    mt.job([{"id": "t", "items_from": "cells.csv", "command": "echo {item.cd4-}"}])
    mt.run(ranks=None)
    assert mt.output("t") == "2\n"
