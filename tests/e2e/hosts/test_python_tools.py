"""Dask, scikit-learn and Parsl on two hosts. Nothing outside the bed can be reached."""
import pytest

from harness.scripts import PARSL_PYTHON, run_script

pytest.importorskip("cloudpickle")


def hosts_used(mt):
    report = mt.report("my.run")
    host_of = {agent["rank"]: agent["host"] for agent in report.agents}
    return {host_of[rank] for task in report.tasks for rank in task["ranks"]}


def test_dask_and_scikit_learn_give_the_same_answers_as_locally(mt):
    pytest.importorskip("dask.array")
    pytest.importorskip("sklearn")
    run_script(mt, """
        import dask.array as da, joblib
        from sklearn import datasets, model_selection, svm

        def search():
            grid = model_selection.GridSearchCV(
                svm.SVC(), {"C": [0.1, 1, 10], "gamma": [0.001, 0.01]}, cv=3, n_jobs=-1)
            grid.fit(*(part[:600] for part in datasets.load_digits(return_X_y=True)))
            return grid.best_params_, list(grid.cv_results_["mean_test_score"])

        def meet(mine, other):
            note(mine), await_file(other)
            return os.uname().nodename

        x = da.random.RandomState(1).normal(size=(600, 600), chunks=200)
        product = (x @ x.T - x.mean(axis=0)).std(axis=1)
        with joblib.parallel_backend("sequential"):
            expected = search()
        with mtsched.Executor("my.run", hosts="h2:2,h3:1", slots=1) as pool:
            assert (product.compute(scheduler=pool) == product.compute(scheduler="sync")).all()
            mtsched.register_joblib(pool)
            with joblib.parallel_backend("mtsched"):
                assert search() == expected
                hosts = joblib.Parallel()(joblib.delayed(meet)(*pair) for pair in ("ab", "ba"))
                assert sorted(hosts) == ["h2", "h3"]
                with contextlib.suppress(ZeroDivisionError):
                    joblib.Parallel()(joblib.delayed(divmod)(1, x) for x in range(5))
                    assert False
        """)
    assert hosts_used(mt) == {"h2", "h3"}


@pytest.mark.skipif(not PARSL_PYTHON.exists(), reason="needs scripts/install-from-conda.sh parsl")
def test_parsl_runs_its_apps_and_a_recent_joblib_its_calls(mt):
    run_script(mt, """
        import joblib, parsl
        from mtsched.parsl import MtschedExecutor

        @parsl.python_app
        def meet(mine, other):
            note(mine), await_file(other)
            return os.uname().nodename

        @parsl.python_app
        def divide(a, b, parsl_resource_specification={}):
            return a // b, os.environ["MTSCHED_CPUS"]

        @parsl.bash_app
        def greet(name, stdout=None):
            return f"echo hello {name}"

        executor = MtschedExecutor("my.run", hosts="h1:2,h2:1", slots=2, slot_policy="round-robin")
        with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
            hosts = meet("a", "b"), meet("b", "a")
            assert sorted(each.result() for each in hosts) == ["h1", "h2"]
            greet(hosts[0], stdout="greeting").result()
            assert open("greeting").read() == f"hello {hosts[0].result()}\\n"
            assert divide(7, 2, parsl_resource_specification={"cpus": 2}).result() == (3, "2")
            error_of(divide(1, 0), ZeroDivisionError)

            with mtsched.Executor("my.run") as pool:
                mtsched.register_joblib(pool)
                with joblib.parallel_config(backend="mtsched"):
                    ids = joblib.Parallel()(joblib.delayed(os.getenv)("MTSCHED_TASK_ID")
                                            for _ in range(50))
                    assert len(ids) == 50 and all(ids)
        """, python=PARSL_PYTHON)
    assert hosts_used(mt) == {"h1", "h2"}
