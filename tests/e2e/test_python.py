"""The Python package: calls, their results and their failures."""
import pytest

from harness.scripts import run_script

pytest.importorskip("cloudpickle")


def test_calls_maps_and_commands_give_their_results(mt):
    mt.write("lib/helper.py", "def triple(x): return 3 * x\n")
    run_script(mt, """
        import dataclasses, functools

        @dataclasses.dataclass
        class Point:
            x: int

        offset = 1
        def shifted(x, by=0):
            return x + offset + by

        with mtsched.Executor("my.run", n=3, slots=1) as pool:
            assert isinstance(pool, cf.Executor) and pool._max_workers == 2
            assert list(pool.map(pow, range(30000), [2] * 30000)) == [x * x for x in range(30000)]
            assert list(pool.map(abs, [])) == []
            futures = [pool.submit(lambda x=x: -x) for x in range(500)]
            assert sorted(each.result() for each in cf.as_completed(futures)) == [*range(-499, 1)]
            assert pool.submit(shifted, 1, by=2).result() == 4
            offset = 10
            assert pool.submit(shifted, 1).result() == 11
            assert pool.submit(Point, 3).result() == Point(3)
            assert len({pool.submit(os.getpid).result() for _ in range(20)}) <= 2

            sys.path.append("lib")
            import helper
            assert pool.submit(helper.triple, 2).result() == 6
            assert pool.submit(lambda: sys.executable).result() == sys.executable
            assert pool.options(env={"A": "b"}).submit(os.getenv, "A").result() == "b"
            assert pool.submit(os.getenv, "A").result() is None
            os.chdir("lib")
            pool.submit(os.chdir, "/").result()
            assert pool.submit(os.getcwd).result() == os.getcwd()

            task = pool.command(["touch", "made"]).result()
            assert task["state"] == "succeeded" and task["exit_code"] == 0
            assert os.path.exists("made")
        with contextlib.suppress(RuntimeError):
            pool.submit(abs, 1)
            assert False
        """)
    summary = mt.report("my.run").summary
    assert summary["tasks"] == summary["succeeded"] and 500 < summary["tasks"] < 2000
    assert not list((mt.dir / "my.run" / "python").iterdir())


def test_failures_reach_only_their_own_future_and_not_the_next_script(mt):
    script = run_script(mt, """
        import ctypes, threading

        def divide(x):
            print("dividing by", x)
            ctypes.CDLL(None).puts(b"from C")
            return 1 / x

        class Odd(Exception):
            def __init__(self, a, b):
                super().__init__(a)

        def raise_odd():
            raise Odd("odd", 2)

        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            crashes = [pool.submit(ctypes.string_at, 0), pool.submit(abs, -1),
                       pool.submit(os._exit, 0), pool.submit(abs, -2)]
            error_of(crashes[0], mtsched.TaskError, "signal 11")
            error_of(crashes[2], mtsched.TaskError, "exited before the call returned")
            assert (crashes[1].result(), crashes[3].result()) == (1, 2)
            bad, good = pool.submit(divide, 0), pool.submit(divide, 2)
            assert "in divide" in str(error_of(bad, ZeroDivisionError).__cause__)
            assert good.result() == 0.5
            error_of(pool.submit(sys.exit, 3), SystemExit)
            error_of(pool.submit(raise_odd), mtsched.RemoteError, "Odd: odd")
            error_of(pool.submit(threading.Lock), TypeError, "pickle")
            error_of(pool.options(cpu=2).submit(abs, 1), ValueError, '"cpus"')
            error_of(pool.options(cpus=99).submit(abs, 1), ValueError, "cannot run here")
            assert pool.command("exit 3").result()["exit_code"] == 3
            error_of(pool.command("exit 3", check=True), mtsched.TaskError, "exit code 3")

            seen = []
            with contextlib.suppress(ZeroDivisionError):
                seen.extend(pool.map(lambda x: 1 // (x - 700), range(1000)))
                assert False
            assert len(seen) == 700
            with contextlib.suppress(mtsched.TaskError):
                seen.extend(pool.map(lambda x: x == 300 and os._exit(1), range(1000)))
                assert False
            assert len(seen) == 1000
            second_try = pool.options(retries=1).submit(
                lambda: 1 / (int(os.environ["MTSCHED_ATTEMPT"]) - 1))
            assert second_try.result() == 1
            print(bad.task_id, good.task_id)
        """)
    bad, good = script.stdout.split()
    assert mt.output(good, run="my.run") == "dividing by 2\nfrom C\n"
    assert "ZeroDivisionError" in mt.output(bad, "--stderr", run="my.run")
    assert mt.report("my.run")[bad]["reason"] == "raised ZeroDivisionError: division by zero"

    run_script(mt, 'assert mtsched.Executor("my.run").submit(abs, -1).result() == 1')
    summary = mt.report("my.run").summary
    assert (summary["tasks"], summary["succeeded"]) == (1, 1)


def test_limits_cancel_and_devices_apply_to_each_call(mt):
    run_script(mt, """
        def hang(name):
            note(name + ".new", os.getpid())
            os.rename(name + ".new", name)
            time.sleep(600)

        def leak(megabytes, seconds):
            sys.leaked = getattr(sys, "leaked", []) + [b"x" * (megabytes << 20)]
            time.sleep(seconds)
            return os.getpid()

        with mtsched.Executor("my.run", n=2, slots=2, resource={"gpus": 2}) as pool:
            error_of(pool.options(time_limit=0.3).submit(time.sleep, 600), mtsched.TaskError,
                     "time limit")
            small = pool.options(memory="200M")
            error_of(small.submit(leak, 300, 600), mtsched.TaskError, "memory limit")
            # The second is not to blame for what the first has left.
            assert small.submit(leak, 120, 0).result() != small.submit(leak, 120, 1.5).result()

            running = [pool.submit(hang, name) for name in "ab"]
            await_file("a"), await_file("b")
            waiting = pool.submit(note, "never")
            assert waiting.cancel() and all([each.cancel() for each in running])
            assert not cf.wait([waiting, *running], 60).not_done
            assert pool.options(cpus=2).submit(os.getenv, "OMP_NUM_THREADS").result() == "2"
            assert not any(os.path.exists(f"/proc/{int(open(name).read())}") for name in "ab")

            def device(mine, other):
                note(mine), await_file(other)
                return os.environ["CUDA_VISIBLE_DEVICES"]
            assert sorted(pool.options(gpus=1).map(device, "xy", "yx")) == ["0", "1"]
            assert not pool.submit(os.getenv, "CUDA_VISIBLE_DEVICES").result()
        assert not os.path.exists("never")
        """)


def test_a_warm_worker_moves_to_the_cores_of_its_call(mt):
    run_script(mt, """
        def cores(mine, other):
            note(mine), await_file(other)
            assert os.sched_getaffinity(0) == set(eval(os.environ["MTSCHED_CPU_LIST"] + ","))
            return os.getpid(), os.sched_getaffinity(0)

        with mtsched.Executor("my.run", n=2, slots=2, pin=True) as pool:
            worker, first = pool.submit(cores, "a", "a").result()
            pool.command("touch b; until [ -e c ]; do sleep 0.05; done")
            await_file("b")
            same, second = pool.submit(cores, "c", "c").result()
            assert worker == same and (first != second or len(os.sched_getaffinity(0)) == 1)
        """)


def test_large_values_are_shared_kept_fresh_and_cleaned_up(mt):
    pytest.importorskip("numpy")
    run_script(mt, """
        import glob
        import numpy as np

        def large_files():
            return [path for path in glob.glob("my.run/python/*/*") if os.stat(path).st_size > 1e5]

        def spoil(array, extra):
            await_file("go")
            total = array.sum() + extra
            array[:] = -1
            return total

        with mtsched.Executor("my.run", n=3, slots=1) as pool:
            array, table = np.ones(1 << 18), list(range(100000))
            before = [pool.submit(spoil, array, extra) for extra in range(20)]
            before += [pool.submit(lambda rows, at: rows[at], table, at) for at in range(20)]
            assert len(large_files()) == 2
            array[0], table[0] = 2, "new"
            after = pool.submit(spoil, array, 0), pool.submit(lambda rows, at: rows[at], table, 0)
            note("go")
            assert [each.result() for each in before] == [*range(1 << 18, (1 << 18) + 20),
                                                          *range(20)]
            assert [each.result() for each in after] == [(1 << 18) + 1, "new"]
            assert pool.submit(lambda a, b: a is b[0], table, [table]).result()

            def spoiler(held):
                return lambda extra: spoil(held, extra) - extra
            assert set(pool.map(spoiler(array), range(200))) == {(1 << 18) + 1}

            def reused_buffer(buffer=[0]):
                for buffer[0] in range(300):
                    yield buffer
            assert list(pool.map(sum, reused_buffer())) == list(range(300))

            assert (pool.submit(np.arange, 1 << 20).result() == np.arange(1 << 20)).all()
            assert len(large_files()) == 5
            text = "x" * 200000
            assert list(pool.map(lambda a, b: len(a) + b, [text] * 30, range(30)))[29] == 200029
            assert len(large_files()) == 6
            for number in range(40):
                pool.submit(len, bytes([number]) * 200000).result()
            assert len(large_files()) <= 17
        assert not large_files()
        """)


def test_futures_are_dependencies_and_calls_can_make_calls(mt):
    run_script(mt, """
        def fibonacci(pool, n):
            if n < 2:
                return n
            return sum(each.result() for each in [pool.submit(fibonacci, pool, n - step)
                                                  for step in (1, 2)])

        def attach():
            with mtsched.Executor(os.environ["MTSCHED_RUN"]) as inner:
                return sum(inner.map(abs, range(-3, 0)))

        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            parts = [pool.submit(pow, x, 2) for x in range(4)]
            assert pool.submit(sum, parts, start=parts[3]).result() == 23
            assert list(pool.map(str, parts)) == ["0", "1", "4", "9"]
            chain = pool.submit(int, "x")
            for _ in range(2000):
                chain = pool.submit(abs, chain)
            error_of(chain, ValueError, "'x'")
            error_of(pool.submit(len, pool.command("false")), mtsched.TaskError, "exit code 1")
            made = pool.command("sleep 0.1; touch made")
            assert pool.options(after=made).submit(os.path.exists, "made").result()

            assert pool.submit(fibonacci, pool, 4).result() == 3
            assert pool.submit(attach).result() == 6
            # Inner calls go first, so the outer ones do not all wait at once, each in a process.
            outer = [pool.submit(lambda: pool.submit(abs, 1).result() * os.getpid())
                     for _ in range(60)]
            assert len({each.result() for each in outer}) < 20
        """)


def test_a_slow_stretch_of_a_map_is_shared_among_the_workers(mt):
    run_script(mt, """
        def work(x):
            if 5000 <= x < 5006:
                time.sleep(0.25)
                return os.getpid()

        with mtsched.Executor("my.run", n=3, slots=1) as pool:
            assert len(set(pool.map(work, range(10000)))) == 3
        """)


def test_mpi_functions_have_a_world_of_their_own(mt):
    pytest.importorskip("mpi4py")
    run_script(mt, """
        def total(fails=None):
            from mpi4py import MPI
            if MPI.COMM_WORLD.rank == fails:
                raise KeyError("of one rank")
            return MPI.COMM_WORLD.rank, MPI.COMM_WORLD.allreduce(1)

        with mtsched.Executor("my.run", n=3, slots=2) as pool:
            assert pool.options(procs=3).submit(total).result() == [(0, 3), (1, 3), (2, 3)]
            error_of(pool.options(procs=2).submit(total, 1), KeyError, "of one rank")
        """)
