"""The captured output of replaced results is freed, and no other."""
import errno
import random

import pytest

from harness import PROGRAMS, await_files

# Each prints its item with its version, in three chunks between which other tasks print. The
# pattern keeps the file from making results stale.
PRINTS = "for i in 1 2 3; do yes {item}-$(cat versio?) | head -n 2000; sleep 0.002; done"


def stored_bytes(mt):
    return sum(path.stat().st_size for path in (mt.dir / "jobs.run/output").iterdir())


def printed(item, version):
    return f"{item}-{version}\n" * 6000


def test_case_72_reruns_and_edits_do_not_pile_up(mt):
    mt.write("version", "0")
    job = [{"id": "t", "array": "1-8", "command": PRINTS},
           {"id": "next", "array": "1-8", "after_each": "t", "command": PRINTS}]
    mt.job(job)
    mt.run()
    first = stored_bytes(mt)
    for _ in range(2):
        mt.run("--rerun=t", ranks=None)
        assert stored_bytes(mt) < 1.1 * first
    job[0]["command"] += "; true"
    mt.job(job)
    mt.run(ranks=None)
    assert stored_bytes(mt) < 1.1 * first
    assert mt.output("t.3") == mt.output("next.3") == printed(3, 0)


def test_a_task_that_ran_all_along_keeps_only_its_own(mt):
    mt.write("version", "0")
    mt.job([{"id": "long", "priority": 1,
             "command": f"echo first; touch began; {await_files('done')}; echo last"},
            {"id": "t", "array": "1-8", "command": f"{await_files('began')}; {PRINTS}"},
            {"id": "end", "after": "t", "command": "touch done"}])
    mt.run("--slots=4", ranks=None)
    first = stored_bytes(mt)
    mt.write("jobs.run/output/notes.txt", "mine")
    mt.run("--rerun=t", ranks=None)
    assert stored_bytes(mt) < 1.1 * first
    assert mt.output("long") == "first\nlast\n" and mt.exists("jobs.run/output/notes.txt")


def test_what_may_count_again_is_kept(mt):
    mt.write("version", "0")
    tasks = [{"id": name, "array": "1-4", "command": PRINTS} for name in ("a", "edited", "absent")]
    retried = {"id": "retried", "retries": 1, "command": "echo {attempt}; test {attempt} = 2"}
    mt.job([*tasks, retried])
    mt.run("--slots=4", ranks=None)
    first = stored_bytes(mt)
    mt.write("version", "1")
    mt.job([tasks[0], {**tasks[1], "command": "true", "cpus": 999}, retried])
    mt.run("--rerun=a", ranks=None, code=75)
    assert stored_bytes(mt) < 1.1 * first
    mt.job([*tasks, retried])
    assert "nothing left to do" in mt.run(ranks=None).stderr
    for name, version in ("a", 1), ("edited", 0), ("absent", 0):
        assert mt.output(name) == "".join(printed(item, version) for item in range(1, 5))
    assert mt.output("retried", "--attempt=1") == "1\n"


def test_random_reruns_leave_each_task_its_latest_output(mt):
    chance, versions = random.Random(72), dict.fromkeys(range(1, 25), 0)
    mt.write("version", "0")
    mt.job([{"id": "t", "array": "1-24", "command": PRINTS}])
    mt.run("--slots=4", ranks=None)
    first = stored_bytes(mt)
    for version in range(1, 6):
        mt.write("version", str(version))
        chosen = chance.sample(sorted(versions), 10)
        versions.update(dict.fromkeys(chosen, version))
        mt.run("--slots=4", *(f"--rerun=t.{item}" for item in chosen), ranks=None)
        assert mt.output("t") == "".join(printed(*pair) for pair in versions.items())
    assert stored_bytes(mt) < 1.5 * first


@pytest.mark.parametrize("fault", ["full", "killed"])
def test_a_copy_that_is_not_finished_loses_nothing(mt, fault):
    mt.write("version", "0")
    mt.job([{"id": name, "array": "1-4", "command": PRINTS} for name in ("kept", "t")])
    mt.run("--slots=4", ranks=None)
    disk = {"LD_PRELOAD": PROGRAMS / "libbaddisk.so", "DISK_FILE": "0-0.out"}
    if fault == "full":
        mt.run("--rerun=t", ranks=None,
               env={**disk, "DISK_NTH": 1, "DISK_ERRNO": errno.ENOSPC, "DISK_SYNCS_ONLY": 1})
        assert stored_bytes(mt) > 11 * len(printed(1, 0))
    else:
        mt.write("jobs.run/output/0-0.out", "half a copy")
        run = mt.start("--rerun=t", ranks=None, env={**disk, "DISK_OPEN_MS": 100000})
        run.wait_until(lambda: mt.report().summary["waiting"] == 4)
        mt.kill()
        run.wait(None)
        mt.run(ranks=None)
    assert mt.output("kept") == mt.output("t") == "".join(printed(n, 0) for n in range(1, 5))
    assert not mt.exists("jobs.run/output/0-0.out")


def test_a_plain_continuation_leaves_the_files_alone(mt):
    mt.write("version", "0")
    mt.job([{"id": "t", "array": "1-4", "command": PRINTS}])
    mt.run(ranks=None)
    stray = mt.write("jobs.run/output/1-99.out")
    mt.run(ranks=None)
    assert stray.exists()
    mt.run("--rerun=t.1", ranks=None)
    assert not stray.exists()
