"""The Python package against values that change, or lose their meaning, on the way to a worker."""
import pytest

from harness.scripts import run_script

pytest.importorskip("cloudpickle")


@pytest.mark.parametrize("seed", [None, "7"])
def test_all_workers_hash_strings_alike(mt, seed):
    run_script(mt, """
        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            views = pool, pool.options(env={"A": "b"}), pool.options(stdout="out")
            hashes = {view.submit(hash, "word").result() for view in views}
            assert len(hashes) == 1
            assert "PYTHONHASHSEED" not in os.environ or hashes == {hash("word")}
            assert pool.options(env={"PYTHONHASHSEED": "9"}).submit(
                hash, "word").result() not in hashes
        """, env={"PYTHONHASHSEED": seed})


def test_a_call_draws_from_its_workers_own_global_generators(mt):
    pytest.importorskip("scipy")
    script = """
        import random as plain, numpy as np
        from random import random
        from numpy.random import normal
        from scipy.stats import norm

        def draw(seed=None):
            if seed:
                plain.seed(seed), np.random.seed(seed)
            return random(), normal(), norm.rvs()

        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            draws = [pool.options(env={"A": name}).submit(draw).result() for name in "ab"]
            assert len({*draws[0], *draws[1]}) == 6
            assert pool.submit(draw, 5).result() == pool.submit(draw, 5).result() != draws[0]
            own = plain.Random(3)
            assert pool.submit(own.random).result() == own.random()
            print(pool.options(id="a").submit(draw).result())
            assert pool.submit(draw, 5).result() == draw(5)
        """
    assert run_script(mt, script).stdout == run_script(mt, script).stdout


def test_the_scripts_dataclasses_keep_their_fields(mt):
    run_script(mt, """
        from dataclasses import MISSING, asdict, dataclass, field, fields, replace

        def main():
            @dataclass
            class Params:
                steps: int
                tags: list = field(default_factory=list)

            def look(params):
                return asdict(params), fields(params)[0].default is MISSING, Params(1).tags

            with mtsched.Executor("my.run", n=2, slots=1) as pool:
                expected = {"steps": 5, "tags": []}, True, []
                assert pool.submit(look, Params(5)).result() == expected
                assert look(pool.submit(replace, Params(4), steps=5).result()) == expected
        main()
        """)


def test_a_call_gets_the_result_of_a_future_as_it_arrived(mt):
    script = """
        def make():
            await_file("go")
            return [1] * 20000

        def total(values, more):
            note("ran")
            return sum(values) + more

        def closure(first, gate):
            return lambda _: total(first, gate)

        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            first, gate = pool.submit(make), cf.Future()
            first.add_done_callback(lambda done: done.result().append(int(sys.argv[1])))
            sums = [view.submit(total, first, gate) for view in (pool, pool.options(id="a"))]
            mapped = pool.map(closure(first, gate), range(20))
            note("go")
            pool.submit(len, first).result()
            first.result()[-1] = 7
            late = pool.submit(total, first, gate)
            first.result().clear()
            gate.set_result(0)
            assert {*mapped, *(each.result() for each in sums)} == {20000}
            assert late.result() == 20007

            holder = cf.Future()
            refused = pool.submit(len, holder)
            holder.set_result([gate])
            error_of(refused, TypeError, "holds another future")
        os.remove("go")
        """
    run_script(mt, script, "1")
    run_script(mt, script, "2")
    assert len(mt.lines("ran")) == 23 + 22


def test_a_write_to_a_mapped_file_raises_and_is_not_lost(mt):
    pytest.importorskip("joblib")
    pytest.importorskip("numpy")
    run_script(mt, """
        import joblib, numpy as np

        def put(out):
            out[0] = 1

        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            for size in 4, 100000:
                mapped = np.memmap(f"{size}.dat", dtype=float, shape=size, mode="w+")
                mapped[:] = 2
                for array in mapped, mapped[::2], np.asarray(mapped)[1:]:
                    error_of(pool.submit(put, array), ValueError, "read-only")
                    assert pool.submit(np.sum, array).result() == 2 * len(array)
                for array in mapped.copy(), mapped + 1, np.memmap(f"{size}.dat", mode="c"):
                    pool.submit(put, array).result()
            mtsched.register_joblib(pool)
            with joblib.parallel_backend("mtsched"), contextlib.suppress(ValueError):
                joblib.Parallel(n_jobs=2)([joblib.delayed(put)(mapped)])
                assert False
            mapped[0] = 3
        """)
