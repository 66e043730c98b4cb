"""The Python package and its run: attaching, restarts, named calls, and the script's death."""
import os
import shutil
import signal
import sys

import pytest

from harness import MARGIN_S, MTSCHED, REPOSITORY, wait_until
from harness.installation import Installation
from harness.scripts import run_script, start_script

pytest.importorskip("cloudpickle")

NAMED = """
    import dataclasses, helper

    @dataclasses.dataclass
    class Fit:
        value: int

    def fit(x, kinds):
        note("ran", x)
        return Fit(helper.scale(x) + %d)

    with mtsched.Executor("my.run", fresh="--fresh" in sys.argv) as pool:
        first = pool.options(id="a").submit(fit, 1, {"x", "y", "z"})
        second = pool.options(id="b").submit(fit, pool.submit(int, sys.argv[1]), ())
        pool.submit(note, "unnamed")
        assert pool.command("echo >> commands", id="c").result()["state"] == "succeeded"
        assert type(first.result()) is Fit
        print(first.result().value, second.result().value)
    """


def test_a_named_call_runs_again_only_if_it_has_changed(mt):
    def run(argument, added=0, above="", *options):
        mt.write("ran")
        script = run_script(mt, above + NAMED % added, argument, *options)
        return script.stdout.split(), sorted(mt.lines("ran"))

    mt.write("helper.py", "def scale(x): return 10 * x\n")
    assert run("2") == (["10", "20"], ["1", "2"])
    assert run("2", 0, "\n    unrelated = 1\n") == (["10", "20"], [])
    assert mt.report("my.run")["a"]["state"] == "succeeded"
    assert run("3") == (["10", "30"], ["3"])
    mt.write("helper.py", "def scale(x): return 100 * x\n")
    assert run("3") == (["100", "300"], ["1", "3"])
    assert run("3", 1) == (["101", "301"], ["1", "3"])
    results = list(mt.dir.glob("my.run/python/named/*/*"))
    assert len(results) == 2
    results[0].write_bytes(b"V")
    assert len(run("3", 1)[1]) == 1
    assert (len(mt.lines("unnamed")), len(mt.lines("commands"))) == (6, 1)
    assert run("3", 1, "", "--fresh")[1] == ["1", "3"]


HANGING = """
    def hang():
        note("started")
        time.sleep(600)

    with mtsched.Executor("my.run", n=2, slots=1) as pool:
        pool.submit(len, bytes(100000)).result()
        if os.fork() == 0:
            await_file("forget")
            os._exit(0)
        pool.submit(hang)
        pool.submit(note, "never")
        note("submitted")
        time.sleep(600)
    """


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_script_or_runs_when_the_run_is_continued(mt, number):
    script = start_script(mt, HANGING)
    script.wait_until(lambda: mt.exists("started", "submitted"))
    script.signal(number)
    script.wait(None)
    wait_until(lambda: len(mt.processes()) == 1, "all but the script's fork to end")
    mt.write("forget")
    assert not list(mt.dir.glob("my.run/python/*"))
    run_script(mt, 'mtsched.Executor("my.run").shutdown()')
    assert mt.report("my.run").summary["tasks"] == 0 and not mt.exists("never")


def workers(mt):
    return [each for each in mt.processes() if "mtsched._worker" in " ".join(each.argv)]


def test_a_script_attaches_to_a_live_run_and_leaves_it_running(mt):
    run = mt.spawn([MTSCHED, "launch", "--stay", "--run-dir", "my.run", "--slots", "1"])
    run.wait_until(lambda: mt.exists("my.run/address"))
    script = start_script(mt, HANGING)
    script.wait_until(lambda: mt.exists("started", "submitted"))
    script.signal(signal.SIGKILL)
    script.wait(None)
    mt.write("forget")
    wait_until(lambda: not workers(mt) and not list(mt.dir.glob("my.run/python/*")))

    for way in "socket", "files":
        run_script(mt, """
            with mtsched.Executor("my.run") as pool:
                assert sum(pool.map(abs, range(100))) == 4950
            """, env={"MTSCHED_CONNECT": way})
        wait_until(lambda: not workers(mt), "the idle worker to end", 4 * MARGIN_S)

    script = start_script(mt, """
        pool = mtsched.Executor("my.run")
        future = pool.submit(lambda: (note("again"), time.sleep(600)))
        error_of(future, mtsched.RunError, "has ended")
        """)
    script.wait_until(lambda: mt.exists("again"))
    assert run.code is None and not mt.exists("never")
    mt.cli("cancel", "my.run")
    script.wait()
    run.wait(None)


def test_a_script_carries_on_when_launch_restarts_the_run(mt):
    script = start_script(mt, """
        def work(data, x):
            note("started")
            await_file("go")
            return len(data) + x

        with mtsched.Executor("my.run", n=3, slots=1) as pool:
            futures = [pool.submit(work, bytes(100000), x) for x in range(50)]
            futures.append(pool.options(id="named").submit(work, b"", 7))
            assert [each.result() for each in futures] == [*range(100000, 100050), 7]
        """)
    script.wait_until(lambda: len(mt.lines("started")) == 2)
    rank0 = [each for each in mt.processes() if each.rank == 0 and "--stay" in each.argv]
    for process in rank0:
        os.kill(process.pid, signal.SIGKILL)
    script.wait_until(lambda: len(mt.lines("started")) > 2)
    mt.write("go")
    script.wait()


def test_a_run_that_cannot_start_says_why(mt):
    script = start_script(mt, 'mtsched.Executor("my.run", slot=1)').wait(1)
    assert "RunError" in script.stderr and "--slots" in script.stderr
    script = start_script(mt, 'mtsched.Executor("my.run")', env={"PATH": "/usr/bin"}).wait(1)
    assert "not on the PATH" in script.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_pickles_of_another_user_are_not_read(mt):
    named = """
        with mtsched.Executor("my.run") as pool:
            pool.options(id="a").submit(abs, -1).result()
        """
    run_script(mt, named)
    for path in *mt.dir.glob("my.run/python/named/*/*"), mt.dir / "my.run":
        os.chown(path, 12345, 12345)
        assert f"{path} belongs to another user" in start_script(mt, named).wait(1).stderr


def test_delivered_results_take_no_memory(mt):
    script = start_script(mt, """
        with mtsched.Executor("my.run", n=3, slots=1) as pool:
            for stage, rounds in ("warm", 6), ("done", 30):
                for _ in range(rounds):
                    cf.wait([pool.submit(bytes, bytes(500)) for _ in range(1000)])
                note(stage)
                await_file(stage + ".seen")
        """, env={"ASAN_OPTIONS": "quarantine_size_mb=0:detect_leaks=0"})

    def sizes(stage):
        script.wait_until(lambda: mt.exists(stage))
        rank0 = next(each.pid for each in mt.processes() if each.rank == 0)
        found = [1024 * int(open(f"/proc/{pid}/status").read().split("RssAnon:")[1].split()[0])
                 for pid in (script.pid, rank0)]
        mt.write(stage + ".seen")
        return found
    before, after = sizes("warm"), sizes("done")
    script.wait()
    assert all(late - early < 30000 * 100 for early, late in zip(before, after)), (before, after)


def test_the_package_works_as_pip_and_cmake_install_it(mt):
    pytest.importorskip("pip")
    shutil.copytree(REPOSITORY / "python", mt.dir / "source")
    mt.spawn([sys.executable, "-m", "pip", "install", "--no-index", "--no-deps",
              "--no-build-isolation", "--target", "by {id} pip", "./source"]).wait()
    installed = Installation.of(mt).prefix / "lib/python3/dist-packages"
    for folder in mt.dir / "by {id} pip", installed:
        assert (folder / "mtsched/py.typed").exists()
        script = run_script(mt, """
            print(mtsched.Executor("my.run").submit(lambda: mtsched.__path__[0]).result())
            print("mtsched", mtsched.__version__)
            """, env={"PYTHONPATH": folder})
        where, version = script.stdout.splitlines()
        assert where == str(folder / "mtsched") and mt.cli("--version").stdout.startswith(version)
