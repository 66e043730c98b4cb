"""`train`, and the models that it writes."""
import csv
import fcntl
import json
import os
import shutil
import signal
from xml.etree import ElementTree

import pytest

from harness import MTSCHED, REPOSITORY, TESTS, Report

STORED = TESTS / "fixtures/models-v1"
FILES = "", ".checkpoint", ".csv", ".svg"


@pytest.fixture
def small(mt):
    """Arguments that train on one small workflow and one cluster."""
    mt.job([{"id": f"t{n}", "estimate": 1 + n * 7 % 11, "after": [f"t{n // 3}"] * (n > 0)}
            for n in range(12)])
    mt.write("cluster.json", json.dumps({"hosts": [{"speed": speed} for speed in (1, 2, 4)]}))
    return ["jobs.json", "--cluster=cluster.json"]


def curve(mt, model):
    return list(csv.DictReader(mt.lines(f"{model}.csv")))


def makespan_s(mt, *options):
    return Report(mt.cli("simulate", "jobs.json", "--cluster=cluster.json", "--json",
                         *options).stdout).summary["makespan_s"]


def contents(mt, model):
    return [(mt.dir / f"{model}{suffix}").read_bytes() for suffix in FILES]


@pytest.mark.parametrize("network, ranks", [("dense", 3), ("recurrent", None), ("dqts", None)])
def test_training_improves_a_network_as_simulate_confirms(mt, small, network, ranks):
    said = mt.run("--out=m", "--episodes=1600", "--network", network, *small, file="train",
                  ranks=ranks).stderr
    assert f"a {network} network" in said and f"with {ranks or 1} rank" in said
    assert said.count("1600/1600 episodes") == 1 and "warning" not in said
    ratios = [float(row["makespan_over_heft"]) for row in curve(mt, "m")]
    assert min(ratios) < ratios[0]
    assert makespan_s(mt, "--model=m") / makespan_s(mt, "--policy=heft") == pytest.approx(
        min(ratios), abs=1e-4)
    line = ElementTree.parse(mt.dir / "m.svg").find("{*}polyline")
    assert len(line.get("points").split()) == len(ratios)


def test_a_seed_fixes_the_model_on_generated_workflows(mt):
    for out, seed in ("a", 1), ("b", 1), ("c", 2):
        mt.cli("train", "--out", out, "--episodes=32", "--seed", seed)
    assert contents(mt, "a") == contents(mt, "b")
    assert contents(mt, "a")[0] != contents(mt, "c")[0]


def test_a_killed_training_goes_on_to_the_same_model(mt, small):
    options = "--episodes=1280", *small
    mt.cli("train", "--out=whole", *options)
    # Its stderr has room for a few lines of progress, so it cannot end before the kill.
    unread, stderr = os.pipe()
    os.write(stderr, bytes(fcntl.fcntl(stderr, fcntl.F_SETPIPE_SZ, 1) - 400))
    killed = mt.spawn([MTSCHED, "train", "--out=m", *options], stderr=stderr)
    killed.wait_until(lambda: len(curve(mt, "m")) >= 3)
    assert "another training" in mt.cli("train", "--out=m", "--fresh", *options, code=2).stderr
    killed.signal(signal.SIGKILL)
    killed.wait(-signal.SIGKILL)
    os.close(unread)
    os.close(stderr)
    assert len(curve(mt, "m")) < len(curve(mt, "whole"))
    assert "continuing" in mt.cli("train", "--out=m", *options).stderr
    assert contents(mt, "m") == contents(mt, "whole")
    assert {path.name for path in mt.dir.glob("m*")} == {f"m{suffix}" for suffix in FILES}


def test_more_episodes_judge_the_best_network_on_the_larger_validation_set(mt, small):
    def train(out, episodes):
        return mt.cli("train", "--out", out, "--episodes", episodes, "jobs.json").stderr

    for out, episodes in ("m", 0), ("m", 320), ("direct", 320):
        train(out, episodes)
    ratios = [(row["episodes"], row["makespan_over_heft"]) for row in curve(mt, "m")]
    on_larger_set = curve(mt, "direct")[0]["makespan_over_heft"]
    assert ratios[0][1] != on_larger_set and ratios[1] == ("0", on_larger_set)
    said = train("m", 16)
    assert "320/320 episodes" in said and len(curve(mt, "m")) == len(ratios)
    assert float(said.split("best network: ")[1].split()[0]) == pytest.approx(
        min(float(ratio) for _, ratio in ratios[1:]), abs=1e-4)


def test_a_training_says_what_it_could_not_use(mt):
    mt.write("odd.xml", '<adag><job id="a" runtime="-1"/><job id="b" runtime="2"/></adag>')
    said = mt.cli("train", "--out=m", "--episodes=32", "odd.xml").stderr
    assert "warning: odd.xml" in said and "nothing was learned" in said


@pytest.mark.parametrize("change", [
    {"estimate": {"h1": 3, "h2": 1}}, {"cpus": 2}, {"priority": 1}, {"submit_at": 1}])
def test_a_checkpoint_is_not_continued_on_changed_tasks(mt, change):
    task = {"estimate": {"h1": 1, "h2": 3}}
    for keys, code in (task, 0), ({**task, **change}, 2):
        mt.job([keys])
        said = mt.cli("train", "--out=m", "--episodes=0", "jobs.json", code=code).stderr
    assert "is of another seed, cluster or set of files" in said


def test_refining_starts_from_the_given_model(mt, small):
    train = "train", "--out=m", "--episodes=0", *small
    mt.cli(*train)
    assert "--fresh starts over from built-in" in mt.cli(*train, "--start-from=built-in").stderr
    mt.cli(*train, "--start-from=built-in", "--fresh")
    assert (mt.dir / "m").read_bytes() == (REPOSITORY / "src/policies/learned.model").read_bytes()


@pytest.mark.parametrize("options, cause", [
    (["--seed=1"], "m.checkpoint is of another seed, cluster or set of files"),
    (["--network=dqts"], "m.checkpoint is of --network dense"),
    (["--network=deep"], "--network: "),
    (["--start-from=m", "--network=dense"], "leave --network out"),
    (["--start-from=jobs.json"], "jobs.json: not a model"),
    (["untimed.json"], 'untimed.json: no task has an "estimate"'),
    (["--out=untimed.json"], "untimed.json exists, and has no checkpoint"),
    (["--out=notes"], "notes.csv exists, and has no checkpoint"),
    (["--out=./jobs.json", "--fresh"], "would overwrite the input jobs.json"),
    (["--out=cluster.json", "--fresh"], "would overwrite the input cluster.json"),
    (["--out=."], "--out: must name a file"),
    (["--out=nowhere/m"], "cannot write nowhere/m.checkpoint: No such file")])
def test_bad_input_is_refused_and_nothing_is_lost(mt, small, options, cause):
    mt.job([{"id": "a"}], file="untimed.json")
    mt.write("notes.csv", "mine")
    mt.cli("train", "--out=m", "--episodes=16", *small)
    before = contents(mt, "m"), mt.read("jobs.json")
    assert cause in mt.cli("train", "--out=m", *small, *options, code=2).stderr
    assert (contents(mt, "m"), mt.read("jobs.json")) == before and mt.read("notes.csv") == "mine"


def test_damaged_files_are_named_also_under_mpirun(mt, small):
    mt.cli("train", "--out=m", "--episodes=16", *small)
    for name in "m", "m.checkpoint":
        (mt.dir / name).write_bytes((mt.dir / name).read_bytes()[:-100])
    assert mt.run("--model=m", code=2).stderr.count("m: the model is damaged") == 1
    refused = mt.run("--out=m", *small, file="train", code=2)
    assert "m.checkpoint: the model is damaged" in refused.stderr and "--fresh" in refused.stderr
    mt.cli("train", "--out=m", "--episodes=16", "--fresh", *small)
    assert makespan_s(mt, "--model=m") > 0


def test_files_of_format_1_keep_their_meaning(mt):
    shutil.copytree(STORED, mt.dir, dirs_exist_ok=True)
    expected = json.loads(mt.read("makespans.json"))
    assert {model: makespan_s(mt, "--model", model) for model in expected} == expected
    assert "continuing" in mt.cli("train", "--out=dqts", "--network=dqts", "--episodes=64",
                                  "jobs.json", "--cluster=cluster.json").stderr


def step(mt, answers, *options, code=0):
    with open(mt.write("answers", answers)) as stdin:
        return mt.cli("simulate", "jobs.json", "--cluster=cluster.json", "--step", "--json",
                      *options, stdin=stdin, code=code)


@pytest.mark.parametrize("answers, decisions", [("\n" * 12, 12), ("\r\nC\r\n", 2), ("", 1)])
def test_accepting_every_step_gives_the_greedy_plan(mt, small, answers, decisions):
    stepped = step(mt, answers)
    assert stepped.stderr.count("Decision ") == decisions
    assert Report(stepped.stdout).summary["makespan_s"] == makespan_s(mt, "--policy=learned")


def test_a_step_shows_its_candidates_and_takes_the_users_choice(mt, small):
    stepped = step(mt, "9\n2 3\nx\n3\nc\n")
    first, second = (text.splitlines() for text in stepped.stderr.split("Decision ")[1:])
    assert [line[1:].split()[2:] for line in first[5:8]] == [
        ["0.000", end, rank, f"h{rank}", "t0"]
        for end, rank in [("0.250", "3"), ("0.500", "2"), ("1.000", "1")]]
    assert [line.split()[2] for line in first if line.startswith("*")] == ["0.000"]
    assert first[8].count("Enter accepts") == 4
    assert second[1].split() == ["rank", "1", "#" * 60, "1.000", "s", "t0"]
    assert Report(stepped.stdout)["t0"]["ranks"] == [1]


@pytest.mark.parametrize("option, cause", [
    ("--policy=heft", "--step belongs to --policy learned"), ("--rollouts=2", "no --rollouts")])
def test_stepping_needs_one_learned_plan(mt, small, option, cause):
    assert cause in step(mt, "", option, code=2).stderr
