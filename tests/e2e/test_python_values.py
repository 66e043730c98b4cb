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
