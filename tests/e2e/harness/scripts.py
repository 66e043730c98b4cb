"""Runs Python scripts that use the package in the checkout."""
import os
import sys
import textwrap

from .settings import BUILD, REPOSITORY

PARSL_PYTHON = REPOSITORY / "build-conda" / "parsl" / "bin" / "python"
PRELUDE = """\
import concurrent.futures as cf, contextlib, json, os, signal, subprocess, sys, time
import mtsched


def await_file(name):
    deadline = time.monotonic() + 60
    while not os.path.exists(name):
        assert time.monotonic() < deadline, name
        time.sleep(0.01)


def note(name, text=""):
    with open(name, "a") as file:
        file.write(f"{text}\\n")


def error_of(future, kind, *words):
    error = future.exception(60)
    assert type(error) is kind and all(word in str(error) for word in words), repr(error)
    return error


"""


def script_environment():
    return {"PATH": f"{BUILD}:{os.environ['PATH']}", "PYTHONPATH": REPOSITORY / "python",
            "PYTHONDONTWRITEBYTECODE": "1"}


def start_script(mt, text, *arguments, name="script.py", python=sys.executable, env=None):
    """The script finds the names of PRELUDE, and checks what it gets by itself."""
    mt.write(name, PRELUDE + textwrap.dedent(text))
    return mt.spawn([python, name, *arguments], env={**script_environment(), **(env or {})})


def run_script(mt, text, *arguments, **options):
    return start_script(mt, text, *arguments, **options).wait()
