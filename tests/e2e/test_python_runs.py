"""The Python package and its run: attaching, restarts, named calls, and the script's death."""
import os
import shutil
import signal
import sys

import pytest

from harness import MARGIN_S, MTSCHED, REPOSITORY, SANITIZED, wait_until
from harness.installation import Installation
from harness.scripts import run_script, start_script

pytest.importorskip("cloudpickle")

NAMED = """
    import dataclasses, helper

    @dataclasses.dataclass
    class Fit:
        value: int

    def fit(x, kinds):
        from tools import late
        note("ran", x)
        return Fit(helper.scale(x) + late.BIAS + %d)

    with mtsched.Executor("my.run", **dict(map(json.loads, sys.argv[2:]))) as pool:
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
    mt.write("tools/late.py", "from .bias import BIAS\n")
    mt.write("tools/bias.py", "BIAS = 0\n")
    assert run("2") == (["10", "20"], ["1", "2"])
    assert run("2", 0, "\n    unrelated = 1\n") == (["10", "20"], [])
    assert mt.report("my.run")["a"]["state"] == "succeeded"
    assert run("3") == (["10", "30"], ["3"])
    mt.write("helper.py", "def scale(x): return 100 * x\n")
    assert run("3") == (["100", "300"], ["1", "3"])
    assert run("3", 1) == (["101", "301"], ["1", "3"])
    mt.write("tools/bias.py", "BIAS = 1\n")
    assert run("3", 1) == (["102", "302"], ["1", "3"])
    results = list(mt.dir.glob("my.run/python/named/*/*"))
    assert len(results) == 2
    results[0].write_bytes(b"V")
    assert len(run("3", 1)[1]) == 1
    assert run("3", 1, "", '["rerun", "b"]')[1] == ["3"]
    summary = mt.report("my.run").summary
    assert summary["succeeded"] == summary["tasks"]
    assert (len(mt.lines("unnamed")), len(mt.lines("commands"))) == (8, 1)
    assert run("3", 1, "", '["fresh", true]')[1] == ["1", "3"]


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


@pytest.mark.parametrize("streams, at_once, calls", [(1, 1000, 30000), (4, 4, 6000)])
def test_delivered_results_take_no_memory(mt, streams, at_once, calls):
    script = start_script(mt, f"""
        with mtsched.Executor("my.run", n=3, slots=1) as pool, mtsched.Executor("my.run") as other:
            views = [each.options(priority=x) for each in (pool, other) for x in (0, 1)]
            for stage, calls in ("warm", {calls // 5}), ("done", {calls}):
                for _ in range(calls // {at_once}):
                    cf.wait([views[x % {streams}].submit(bytes, bytes(500))
                             for x in range({at_once})])
                note(stage)
                await_file(stage + ".seen")
        """)

    def sizes(stage):
        script.wait_until(lambda: mt.exists(stage))
        rank0 = next(each.pid for each in mt.processes() if each.rank == 0)
        found = [1024 * int(open(f"/proc/{pid}/status").read().split("RssAnon:")[1].split()[0])
                 for pid in (script.pid, rank0)]
        mt.write(stage + ".seen")
        return found
    before, after = sizes("warm"), sizes("done")
    script.wait()
    growth = max(late - early for early, late in zip(before, after))
    # The sanitizer's allocator keeps blocks that were freed, by an amount that depends on timing.
    assert SANITIZED or growth < calls * 100, (before, after)
    summary = mt.report("my.run").summary
    assert summary["tasks"] == summary["succeeded"] == calls + calls // 5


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


def test_garbled_requests_of_one_client_harm_no_other(mt):
    run_script(mt, r"""
        import random, struct
        from mtsched._run import Run, frame

        task = b'{"tasks": [{"id": "x", "command": ["true"], "resources": {}}]}\0'
        requests = [(33, 0, bytes(8) + task), (34, 0, struct.pack("<II", 1, 2) + b"ab"),
                    (35, 2, bytes(9) + task), (35, 3, bytes(9) + task + b"ab"), (36, 1, b""),
                    (34, 0, struct.pack("<II", 4, 1) + b"a"), (37, 0, b"")]
        chance = random.Random(1)
        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            held = pool.submit(await_file, "go")
            for _ in range(400):
                with Run(pool.run_dir).connect() as link:
                    frames = [frame(32, 0, struct.pack("<QB", 7, 1))]
                    for kind, number, body in requests[:1] + chance.choices(requests, k=5):
                        body = bytearray(body)
                        if body and chance.random() < 0.3:
                            at = chance.randrange(len(body))
                            body[at:at + chance.choice([1, 99])] = [chance.randrange(256)]
                        frames.append(frame(kind, number, bytes(body)))
                    link.sendall(b"".join(frames))
            assert Run(pool.run_dir).connect()
            note("go")
            assert held.result() is None and pool.submit(abs, -1).result() == 1
        """)
    assert mt.report("my.run").summary["cancelled"] > 100


def test_files_pass_between_the_script_and_its_workers_on_nfs(mt):
    mt.use_nfs()
    run_script(mt, """
        with mtsched.Executor("my.run", n=3, slots=1) as pool:
            for number in range(5):
                data = bytes([number]) * 100000
                assert pool.submit(bytes, data).result() == data
                assert pool.options(id="a").submit(bytes, data).result() == data
        """)
