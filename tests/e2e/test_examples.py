"""Every example in jobs/ runs as it would from the repository's root, with the right result."""
import math
import shutil
import signal

import pytest

from harness import BUILD, REPOSITORY


def run_example(mt, name, ranks):
    (mt.dir / "build").symlink_to(BUILD)
    (mt.dir / "jobs").symlink_to(REPOSITORY / "jobs")
    mt.run(file=f"jobs/{name}.json", ranks=ranks)
    assert {path.name for path in mt.dir.iterdir()} == {"build", "jobs", "out", f"{name}.run"}


def test_sweep(mt):
    run_example(mt, "sweep", ranks=3)
    assert mt.read("out/sweep/result.txt") == "148933 primes below 2,000,000\n"


def test_pipeline(mt):
    run_example(mt, "pipeline", ranks=3)
    assert mt.lines("out/pipeline/sorted.txt") == [str(number) for number in range(400_000)]
    assert not mt.exists("out/pipeline/shuffled")


def test_multi_node(mt):
    run_example(mt, "multi-node", ranks=6)
    results = [line.split() for line in mt.lines("out/multi-node/result.txt")]
    assert [(words[2], words[5]) for words in results] == [
        ("100", "4"), ("10000", "4"), ("10000000", "4")]
    for words in results:
        midpoint_rule_error = 1 / (12 * int(words[2]) ** 2)
        assert float(words[0]) == pytest.approx(math.pi + midpoint_rule_error, abs=1e-11)


def test_checkpoint(mt):
    run_example(mt, "checkpoint", ranks=2)
    assert mt.read("out/checkpoint/result.txt") == f"{sum(n * n for n in range(51))}\n"
    assert mt.report("checkpoint.run")["sum"]["attempts"] == 2


def test_coverage(mt):
    def run(name, *options):
        mt.run("--run-dir", name, *options, file=REPOSITORY / "jobs/coverage.json", ranks=3)
        return {task["id"]: task for task in mt.report(name).tasks}

    def revise(expected):
        """Continues the run, and compares its summary with that of a fresh run elsewhere."""
        before = mt.report("kept.run").tasks
        latest_end = max(task["end_s"] for task in before)
        ran = [task for task in run("kept.run").values() if task["start_s"] >= latest_end]
        assert sorted("/".join([task["id"].split(".")[0],
                                *((task["item"] or {}).get(key, "") for key in ("sample", "region"))
                                ]).rstrip("/") for task in ran) == sorted(expected)
        (mt.dir / "out").rename(mt.dir / "kept")
        run("fresh.run", "--fresh")
        assert mt.read("kept/coverage/summary.tsv") == mt.read("out/coverage/summary.tsv")
        shutil.rmtree(mt.dir / "out")
        (mt.dir / "kept").rename(mt.dir / "out")
        return [line.split() for line in mt.lines("out/coverage/summary.tsv")[1:]]

    def reads_of(sample, rows):
        return sum(int(row[2]) for row in rows if row[0] == sample)

    def all_of(sample):
        return [f"align/{sample}", *(f"depth/{sample}/chr{n}" for n in (1, 2, 3)),
                f"gather/{sample}", "summary"]

    mt.spawn(["sh", REPOSITORY / "jobs/make-reads.sh", "liver", "lung", "skin", "gut"]).wait()
    header, liver, lung, skin, gut = mt.lines("reads/samples.csv")
    mt.write("reads/samples.csv", "\n".join([header, liver, lung, skin, ""]))
    assert len(run("kept.run")) == 1 + 3 + 9 + 3 + 1

    mt.write("reads/lung.fq", "\n".join([*mt.lines("reads/lung.fq")[:4 * 250], ""]))
    rows = revise(all_of("lung"))
    assert (reads_of("liver", rows), reads_of("lung", rows)) == (600, 250)

    (mt.dir / "out/coverage/skin/chr2.tsv").unlink()
    revise(["depth/skin/chr2", "gather/skin", "summary"])

    mt.write("reads/samples.csv", "\n".join([header, gut, liver, lung, skin, ""]))
    assert reads_of("gut", revise(all_of("gut"))) == 600

    mt.write("reads/samples.csv", "\n".join([header, gut, lung, skin, ""]))
    assert {row[0] for row in revise(["summary"])} == {"gut", "lung", "skin"}


def test_the_checkpointing_script_continues_where_it_stopped(mt):
    script = ["sh", REPOSITORY / "jobs/sum-of-squares.sh"]
    first = mt.spawn([*script, 99999, "."])
    first.wait_until(lambda: any(process.argv[:1] == ["sleep"] for process in mt.processes()))
    first.signal(signal.SIGUSR1)
    first.wait(75)
    reached = int(mt.read("state").split()[0])
    assert reached > 1
    assert mt.spawn([*script, reached, "."]).wait().stdout == f"starting at {reached}\n"
    assert mt.lines("result.txt") == [str(sum(n * n for n in range(reached + 1)))]


def test_no_example_lacks_a_test():
    for path in (REPOSITORY / "jobs").glob("*.json"):
        assert "test_" + path.stem.replace("-", "_") in globals()
