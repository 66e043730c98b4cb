"""`simulate` on inputs small enough to work out by hand."""
import json

import pytest

from harness import Report
from harness.schedules import faults_of, read_workflow

POLICIES = ["fifo", "blevel", "heft", "cpop", "peft", "search", "learned", "srtf", "srsf"]
TWO_SPEEDS = {"bandwidth_mb_s": 1, "hosts": [{"speed": 1}, {"speed": 2}]}
FORK = """<adag>
<job id="a" runtime="4"><uses file="f" link="output" size="1000000"/></job>
<job id="b" runtime="12"><uses file="f" link="input" size="1000000"/></job>
<job id="c" runtime="4"><uses file="f" link="input" size="1000000"/></job>
<child ref="b"><parent ref="a"/></child><child ref="c"><parent ref="a"/></child>
</adag>"""


def command(mt, *options, cluster=None, file="jobs.json", code=0):
    mt.write("cluster.json", json.dumps({"hosts": [{}]} if cluster is None else cluster))
    return mt.cli("simulate", file, "--cluster", "cluster.json", *options, code=code)


def simulate(mt, *options, **settings):
    return Report(command(mt, "--json", *options, **settings).stdout)


def spans(report):
    return {task["id"]: (task["start_s"], task["end_s"]) for task in report.tasks}


def test_heft_weighs_speeds_and_transfers(mt):
    report = simulate(mt, "--policy=heft", file=mt.write("fork.xml", FORK), cluster=TWO_SPEEDS)
    assert spans(report) == {"a": (0, 2), "b": (2, 8), "c": (3, 7)}
    assert report.summary["lower_bound_s"] == 8


@pytest.mark.parametrize("change, faults", [
    ({}, []),
    ({"state": "waiting"}, ["incomplete"]),
    ({"end_s": 6}, ["duration of c"]),
    ({"start_s": 2.5, "end_s": 6.5}, ["c starts before its input from a"]),
    ({"ranks": [2], "end_s": 5}, ["b overlaps c"])])
def test_the_checker_rejects_bad_schedules(mt, change, faults):
    file = mt.write("fork.xml", FORK)
    report = simulate(mt, "--policy=heft", file=file, cluster=TWO_SPEEDS)
    report["c"].update(change)
    assert faults_of(report.tasks, read_workflow(file), TWO_SPEEDS) == faults


def test_several_policies_are_compared(mt):
    file, option = mt.write("fork.xml", FORK), "--policy=" + ",".join(POLICIES)
    reports = json.loads(command(mt, option, "--json", file=file, cluster=TWO_SPEEDS).stdout)
    text = command(mt, option, file=file, cluster=TWO_SPEEDS).stdout
    assert text.splitlines()[0].endswith("3 tasks on 2 hosts, 2 slots; lower bound 8.000 s")
    assert [line.split()[:2] for line in text.splitlines()[3:]] == [
        [policy, f"{report['summary']['makespan_s']:.3f}"]
        for policy, report in zip(POLICIES, reports, strict=True)]
    for report in reports:
        assert faults_of(report["tasks"], read_workflow(file), TWO_SPEEDS) == []


def test_noise_is_bounded_and_repeats_with_its_seed(mt):
    mt.job([{"id": "t", "array": "1-50", "estimate": 10}])
    first, again, other = (
        command(mt, "--json", "--policy=heft", "--noise=0.2", "--seed", seed, "--run-dir", name,
                cluster={"hosts": [{"count": 3}]}).stdout
        for seed, name in [(1, "first"), (1, "again"), (2, "other")])
    assert first == again != other
    assert (mt.dir / "first/journal").read_bytes() == (mt.dir / "again/journal").read_bytes()
    durations = [end - start for start, end in spans(Report(first)).values()]
    assert 8 <= min(durations) < 9 and 11 < max(durations) <= 12


def test_reports_work_on_a_simulated_run(mt):
    mt.job([{"id": "a", "estimate": 9, "time_limit": 2}, {"id": "b", "after": ["a"]}])
    for _ in range(2):
        report = simulate(mt, "--run-dir=jobs.run", code=1)
    assert report.states == {"a": "failed", "b": "skipped"}
    assert mt.report().tasks == report.tasks
    assert "time limit" in mt.cli("report", "jobs.run").stdout


def test_groups_and_arrivals(mt):
    mt.job([{"id": "wide", "array": "1-3", "nodes": 2, "estimate": 5, "submit_at": 1}])
    report = simulate(mt, cluster={"hosts": [{"count": 3, "group": group} for group in "ab"]})
    assert sorted(spans(report).values()) == [(1, 6), (1, 6), (6, 11)]


@pytest.mark.parametrize("key, bound_s", [("nodes", 10), ("hosts", 20)])
def test_the_lower_bound_counts_all_slots_of_whole_nodes(mt, key, bound_s):
    mt.job([{"array": "1-4", key: 2, "estimate": 5}])
    summary = simulate(mt, cluster={"hosts": [{"count": 2, "agents": 2, "slots": 4}]}).summary
    assert summary["lower_bound_s"] == summary["makespan_s"] == bound_s


@pytest.mark.parametrize("cpus, code, ratio", [(1, 0, "1.000"), (2, 75, "-")])
def test_only_a_whole_schedule_is_compared_with_the_bound(mt, cpus, code, ratio):
    mt.job([{"estimate": 1}, {"estimate": 9, "cpus": cpus}])
    assert command(mt, code=code).stdout.splitlines()[3].split()[2] == ratio


def long_and_short(mt, mode="checkpoint", overhead=2):
    mt.job([{"id": "long", "estimate": 100, "preempt": mode, "restart_overhead": overhead},
            {"id": "short", "estimate": 10, "submit_at": 20}])


@pytest.mark.parametrize("mode", ["checkpoint", "suspend"])
@pytest.mark.parametrize("options, short_end_s, long_end_s, lost_s", [
    (["--overhead=none"], 30, 110, 0),
    ([], 30, 114, 4),
    (["--overhead=every-event"], 30, 112, 2),
    (["--interval=15"], 40, 119, 4)])
def test_overhead_models(mt, mode, options, short_end_s, long_end_s, lost_s):
    long_and_short(mt, mode)
    report = simulate(mt, "--policy=srtf", *options)
    assert (report["short"]["end_s"], report["long"]["end_s"]) == (short_end_s, long_end_s)
    assert (report.summary["preemptions"], report.summary["overhead_s"]) == (1, lost_s)


def test_a_suspended_task_uses_no_slot(mt):
    mt.job([{"id": "long", "estimate": 100, "preempt": "suspend"},
            {"id": "short", "estimate": 10, "submit_at": 20},
            {"id": "late", "estimate": 10, "submit_at": 230}])
    assert simulate(mt, "--policy=srtf", "--run-dir=run").summary["utilization"] == 0.5
    assert " 50% " in mt.cli("status", "run").stdout


@pytest.mark.parametrize("overhead, options, preemptions", [
    (95, [], 1), (95, ["--preempt-aware"], 0), (2, ["--preempt-aware"], 1)])
def test_preempt_aware_weighs_the_restart(mt, overhead, options, preemptions):
    long_and_short(mt, overhead=overhead)
    assert simulate(mt, "--policy=srtf", *options).summary["preemptions"] == preemptions


@pytest.mark.parametrize("policy", POLICIES)
def test_a_higher_priority_preempts_under_any_policy(mt, policy):
    mt.job([{"id": "long", "estimate": 10, "duration": 100, "preempt": "checkpoint"},
            {"id": "gate", "estimate": 20, "duration": 5},
            {"id": "other", "estimate": 30, "duration": 100, "after": ["gate"], "priority": 2},
            {"id": "urgent", "estimate": 30, "after": ["gate"], "priority": 1}])
    report = simulate(mt, "--policy", policy, cluster={"hosts": [{"slots": 2}]})
    assert report["urgent"]["start_s"] == 5


@pytest.mark.parametrize("backfill", ["on", "off"])
def test_no_room_is_made_for_a_task_that_could_not_take_it(mt, backfill):
    mt.job([{"id": "fixed", "estimate": 50},
            {"id": "yielding", "estimate": 40, "preempt": "checkpoint"},
            {"id": "wide", "estimate": 5, "cpus": 2, "priority": 2, "submit_at": 1},
            {"id": "behind", "estimate": 99, "priority": 1, "submit_at": 1}])
    report = simulate(mt, "--backfill", backfill, cluster={"hosts": [{"slots": 2}]})
    assert (report["wide"]["start_s"], report.summary["preemptions"]) == (50, 0)


@pytest.mark.parametrize("policy, first", [("srtf", "wide"), ("srsf", "narrow")])
def test_srsf_counts_the_width(mt, policy, first):
    mt.job([{"id": "wide", "estimate": 3, "cpus": 2, "gpus": 2},
            {"id": "narrow", "estimate": 5, "gpus": 1}])
    report = simulate(mt, "--policy", policy, cluster={"hosts": [{"slots": 2, "gpus": 2}]})
    assert [name for name, (start, _) in spans(report).items() if start == 0] == [first]


@pytest.mark.parametrize("cluster, options, message", [
    ({}, [], 'no "hosts"'),
    ([], [], "cluster.json:1"),
    ({"hosts": []}, [], "at least one host"),
    ({"hosts": [{"slot": 2}]}, [], "slots"),
    ({"hosts": [{}, {"speed": 0}]}, [], "hosts[1]: speed"),
    ({"hosts": [{"count": 1000000, "agents": 2}]}, [], "limit"),
    ({"hosts": [{}], "bandwidth_mb_s": 0}, [], "bandwidth_mb_s"),
    (None, ["--cluster=absent.json"], "absent.json"),
    (None, ["--policy=heft,hefty"], "hefty"),
    (None, ["--noise=2"], "--noise"),
    (None, ["--overhead=often"], "on-restart"),
    (None, ["--slots=2"], "--cluster"),
    (None, ["--policy=heft,fifo", "--run-dir=x"], "one --policy")])
def test_bad_input_is_refused(mt, cluster, options, message):
    mt.job([{"estimate": 1}])
    refusal = command(mt, *options, cluster=cluster, code=2)
    assert message in refusal.stderr and refusal.stdout == ""


def test_preempted_task_needs_time_only_for_the_work_it_has_left(mt):
    mt.job([{"id": "long", "estimate": 10, "preempt": "checkpoint"},
            {"id": "urgent", "estimate": 1, "priority": 1, "submit_at": 8}])
    assert spans(simulate(mt, "--walltime=12")) == {"urgent": (8, 9), "long": (9, 11)}
