"""The Python package against what concurrent.futures promises, and against stale state."""
import shutil
import subprocess
import sysconfig

import pytest

from harness.scripts import run_script

pytest.importorskip("cloudpickle")


def test_only_cancel_and_terminate_end_a_call_that_has_started(mt):
    run_script(mt, """
        def work(name, gate):
            note("started", name), note(name), await_file(gate), note("finished", name)
            return name

        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            for view, name in (pool, "a"), (pool.options(time_limit=600), "b"):
                results = view.map(work, [name + x for x in "123"], [".", name + ".go", "."])
                assert next(results) == name + "1"
                await_file(name + "2")
                results.close()
                probe = pool.submit(abs, 1)
                while not probe._session.futures()[0].running() or len(
                        probe._session.futures()) > 2:
                    time.sleep(0.01)
                note(name + ".go")
                probe.result()

            with pool.options(priority=1) as view:
                last = view.submit(work, "c", ".")
            assert last.done()
            view = pool.options(priority=1)
            ended = view.submit(work, "d", "never")
            await_file("d")
            view.terminate()
            assert ended.cancelled()

            # After quick calls, the next ones wait on the agent.
            cf.wait([pool.submit(abs, 1) for _ in range(200)])
            first, *rest = [pool.submit(work, f"e{x}", "go") for x in range(50)]
            rest.append(pool.submit(abs, first))
            await_file("e0")
            while not first.running():
                time.sleep(0.01)
            assert not any(each.running() for each in rest)
            pool.shutdown(wait=False, cancel_futures=True)
            assert not cf.wait(rest, 60).not_done and all(each.cancelled() for each in rest)
            assert first.running() and not first.done()
            note("go")
        assert first.result() == "e0" and not first.running()
        """)
    assert mt.lines("started") == ["a1", "a2", "b1", "b2", "c", "d", "e0"]
    assert mt.lines("finished") == ["a1", "a2", "b1", "b2", "c", "e0"]


def test_the_calls_of_a_chunk_run_once_and_do_not_affect_each_other(mt):
    run_script(mt, """
        import functools, threading

        def crash(x):
            note("ran", x)
            if x == 300:
                os.kill(os.getpid(), signal.SIGKILL)
            return {"x": x} if x % 2 else bytes(100 * x)

        def until_failure(kind, results):
            seen = []
            try:
                seen.extend(results)
            except kind:
                return seen

        def append(kept, x):
            kept.append(x)
            return kept

        def wander(x):
            found = os.getcwd(), os.getenv("CUDA_VISIBLE_DEVICES"), os.getenv("NEW")
            os.chdir("/")
            os.environ.update(CUDA_VISIBLE_DEVICES="7", NEW="1")
            return found

        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            seen = until_failure(mtsched.TaskError, pool.map(crash, range(400), chunksize=200))
            assert seen == [{"x": x} if x % 2 else bytes(100 * x) for x in range(300)]
            assert until_failure(TypeError, pool.map(
                lambda x: threading.Lock() if x == 7 else x, range(9), chunksize=9)) == [*range(7)]
            alone = [[x] for x in range(300)]
            assert list(pool.map(functools.partial(append, []), range(300))) == alone
            assert sum(map(len, pool.map(bytes, [9000] * 300))) == 2700000
            assert len({*pool.map(wander, range(300)), pool.submit(wander, 0).result()}) == 1
        """)
    assert len(mt.lines("ran")) == len(set(mt.lines("ran"))) > 300


def test_a_warm_worker_has_the_code_and_the_classes_of_its_call(mt):
    mt.write("helper.py", "import os\nos.environ['HELPER'] = 'set'\ndef value(): return 1\n")
    mt.write("late.py", "VALUE = 1\n")
    run_script(mt, """
        import importlib, helper

        class Settings:
            scale = 1

        def scale():
            return Settings.scale

        def late_value():
            import late
            return late.VALUE

        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            for Settings.scale in 1, 1, 1, 2, 2, 1:
                assert pool.submit(scale).result() == Settings.scale
            assert pool.submit(helper.value).result() == 1
            assert pool.submit(os.getenv, "HELPER").result() == "set"
            note("helper.py", "def value(): return 2")
            importlib.reload(helper)
            assert pool.submit(helper.value).result() == 2
            assert pool.options(id="a").submit(late_value).result() == 1
            note("late.py", "VALUE = 2")
            assert pool.options(id="a").submit(late_value).result() == 2
            assert len({pool.submit(os.getpid).result() for _ in range(5)}) == 1
        """)


def test_a_named_call_follows_objects_that_are_pickled_by_name(mt):
    for value in "300", "3500":
        mt.write("settings.py", f"""
import enum

class Heat(enum.Enum):
    HIGH = {value}

class Level(enum.IntFlag):
    TOP = {value}

class Unique:
    def __reduce__(self):
        return "ONLY"

ONLY = Unique()
ONLY.value = {value}
""")
        assert run_script(mt, """
            from settings import Heat, Level, ONLY
            calls = [(lambda: Heat.HIGH.value,), (lambda heat: heat.value, Heat.HIGH),
                     (int, Level.TOP), (lambda only: only.value, ONLY)]
            with mtsched.Executor("my.run", n=2, slots=1) as pool:
                for number, call in enumerate(calls):
                    print(pool.options(id=f"call-{number}").submit(*call).result())
            """).stdout.split() == [value] * 4


def test_a_named_call_follows_its_modules_however_it_reaches_them(mt):
    script = """
        import helper, folder.inner

        def main():
            import helper as local
            calls = [(lambda: local.value(),), (lambda module: module.value(), helper),
                     (lambda name: getattr(helper, name)(), "value"), (helper.by_name, "value"),
                     (lambda module=helper: module.value(),), (lambda: folder.inner.value(),)]
            with mtsched.Executor("my.run", n=2, slots=1) as pool:
                for number, call in enumerate(calls):
                    print(pool.options(id=f"call-{number}").submit(*call).result())
                for place in "ab":
                    os.makedirs(place, exist_ok=True)
                    os.chdir(place)
                    assert pool.options(id="where").submit(os.getcwd).result() == os.getcwd()
                    os.chdir("..")
        main()
        """
    for value, runs in ("1", 6), ("1", 0), ("22", 6):
        mt.write("ran")
        for path in "helper.py", "folder/inner.py":
            mt.write(path, f"def value():\n    print(file=open('ran', 'a'))\n    return {value}\n"
                           "def by_name(name): return globals()[name]()\n")
        assert run_script(mt, script).stdout.split() == [value] * 6
        assert len((mt.dir / "ran").read_text()) == runs


EXTENSION = """
#include <Python.h>
static PyObject *value(PyObject *self, PyObject *args) { return PyLong_FromLong(VALUE); }
static PyMethodDef methods[] = {{"value", value, METH_NOARGS}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "solver", NULL, -1, methods};
PyMODINIT_FUNC PyInit_solver(void) { return PyModule_Create(&module); }
"""


def test_a_named_call_runs_again_when_its_extension_is_rebuilt(mt):
    headers = sysconfig.get_paths()["include"]
    if not shutil.which("cc") or not (mt.dir / headers / "Python.h").exists():
        pytest.skip("it needs a compiler and Python's headers")
    mt.write("solver.c", EXTENSION)
    for value in "12":
        subprocess.run(["cc", "-shared", "-fPIC", f"-I{headers}", f"-DVALUE={value}", "solver.c",
                        "-o", "solver.so"], cwd=mt.dir, check=True)
        assert run_script(mt, """
            import solver
            with mtsched.Executor("my.run", n=2, slots=1) as pool:
                print(pool.options(id="a").submit(solver.value).result(),
                      pool.options(id="b").submit(lambda: solver.value()).result())
            """).stdout.split() == [value] * 2


def test_what_is_named_runs_again_after_a_future_that_has(mt):
    script = """
        with mtsched.Executor("my.run", n=2, slots=1, rerun=sys.argv[2:]) as pool:
            word = sys.argv[1]
            firsts = {"call": pool.options(id="call").submit(len, word),
                      "command": pool.command(["true", word], id="command"),
                      "unnamed": pool.submit(abs, 1)}
            cf.wait(firsts.values())
            for name, first in firsts.items() if word != "stop" else ():
                pool.options(id=f"a-{name}", after=first).submit(note, "ran", name)
                pool.command(f"echo {name} >> ran", id=f"b-{name}", after=first)
        """

    def run(*arguments):
        mt.write("ran")
        run_script(mt, script, *arguments)
        return sorted(mt.lines("ran"))
    everything = sorted(["call", "command", "unnamed"] * 2)
    assert run("x") == everything
    assert run("x") == run("x") == ["unnamed"] * 2
    assert run("y") == everything
    assert run("y", "call", "command") == everything
    assert run("stop") == [] and run("y") == everything


@pytest.mark.parametrize("edited", ["model", "config"])
def test_a_result_is_never_stored_for_other_code_than_has_made_it(mt, edited):
    files = {"config": "SCALE = 1\n",
             "model": "from config import SCALE\ndef value(): return SCALE\n"}
    script = f"""
        import importlib, model
        imported_ns = time.time_ns()

        def late():
            import model
            return model.value()

        def edit(moment):
            if sys.argv[1] == moment:
                while note("clock") or os.stat("clock").st_ctime_ns <= imported_ns:
                    time.sleep(0.001)  # the times of files are coarse
                note("{edited}.py", "SCALE = 22")

        edit("before")
        if "{edited}" == "config":  # the model keeps the old value all the same
            importlib.reload(sys.modules["config"])
        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            gate = cf.Future()
            futures = [pool.options(id=f"call-{{number}}", **keys).submit(lambda f, _: f(), f, gate)
                       for number, (f, keys) in enumerate([
                           (late, {{}}), (model.value, {{}}), (model.value, {{"stdout": "out"}})])]
            edit("waiting")
            gate.set_result(0)
            for future in futures:
                if sys.argv[1] == "waiting":
                    error_of(future, ImportError, "{edited}.py has changed")
                else:
                    print(future.result())
        """
    for moment, value in ("waiting", None), ("never", "1"), ("before", "22"), ("never", "1"):
        for name, text in files.items():
            mt.write(f"{name}.py", text)
        assert run_script(mt, script, moment).stdout.split() == ([value] * 3 if value else [])


def test_an_edit_does_not_fail_a_named_call_that_has_its_code(mt):
    mt.write("model.py", "def value(wait): return wait() or 1\n")
    run_script(mt, """
        import model
        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            futures = [pool.options(id=name).submit(model.value, lambda: note("began")
                                                    or await_file("go")) for name in "ab"]
            await_file("began")
            note("model.py", "def value(wait): return 2")
            note("go")
            assert [future.result() for future in futures] == [1, 1]
        """)


def test_a_named_call_follows_argv_and_code_that_it_reaches_indirectly(mt):
    pytest.importorskip("numpy")
    script = """
        import argparse, importlib, helper

        def parse():
            parser = argparse.ArgumentParser()
            parser.add_argument("value")
            return parser.parse_args().value

        calls = (lambda: sys.argv[1], parse, lambda: helper.Kind.value(), lambda: helper.ufunc(0),
                 lambda: helper.Base.__subclasses__()[0].VALUE,
                 lambda: importlib.import_module("helper").Derived.VALUE)
        with mtsched.Executor("my.run", n=2, slots=1) as pool:
            for number, call in enumerate(calls):
                print(pool.options(id=f"call-{number}").submit(
                    lambda call: note("ran") or call(), call).result())
            sys.argv[1] = "other"
            assert pool.submit(parse).result() == "other"
        """
    for value, runs in ("1", 6), ("1", 6), ("22", 12):
        mt.write("helper.py", f"""
import numpy

class Meta(type):
    def value(cls):
        return {value}

class Kind(metaclass=Meta):
    pass

class Base:
    pass

class Derived(Base):
    VALUE = {value}

ufunc = numpy.frompyfunc(lambda x: {value}, 1, 1)
""")
        assert run_script(mt, script, value).stdout.split() == [value] * 6
        assert len(mt.lines("ran")) == runs


def test_a_call_waits_for_its_threads_but_not_for_daemons_or_a_pool(mt):
    run_script(mt, """
        import threading

        class Saver(threading.Thread):
            def run(self):
                threading.Timer(0.2, note, ["by timer"]).start()

        def watch():
            while threading.main_thread().is_alive():
                time.sleep(0.1)

        def start():
            threading.Thread(target=watch).start()
            sys.kept = cf.ThreadPoolExecutor()
            sys.kept.submit(int).result()
            threading.Thread(target=time.sleep, args=[999], daemon=True).start()
            Saver().start()

        with mtsched.Executor("my.run") as pool:
            pool.submit(start).result(60)
            assert os.path.exists("by timer")
        """)
