"""Every example in jobs/ runs as it would from the repository's root, with the right result."""
import math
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
