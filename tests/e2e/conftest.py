"""The fixtures of the end-to-end tests. To run one file by hand, after a build in build/:

    /usr/bin/python3 -m pytest tests/e2e/test_dependencies.py
"""
import os

import pytest

pytest.register_assert_rewrite("harness")

from harness import DATA, SANITIZED, TESTS, Workspace  # noqa: E402
from harness.browser import CHROMIUM, Browser  # noqa: E402

SKIPPED = 77


def workspace(tmp_path_factory, name):
    space = Workspace(tmp_path_factory.mktemp(name))
    yield space
    space.close()


@pytest.fixture
def mt(tmp_path_factory):
    """An empty folder to run in. Afterwards no process and no sanitizer report may be left."""
    yield from workspace(tmp_path_factory, "test")


@pytest.fixture(scope="module")
def module_mt(tmp_path_factory):
    """The same, for one run that all the tests of a file look at."""
    yield from workspace(tmp_path_factory, "module")


@pytest.fixture
def data():
    """The folder of public workloads."""
    if not DATA.is_dir():
        pytest.skip(f"no data folder at {DATA}")
    return DATA


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if SANITIZED or not CHROMIUM:
        pytest.skip("needs Chromium, and a build without sanitizers")
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    yield chromium
    problems, chromium.problems = chromium.problems, []
    assert not problems


def pytest_runtest_setup(item):
    bed = item.path.parent.name
    if item.path.parent != TESTS and os.environ.get("BED") != bed:
        pytest.skip(f"runs only under tests/beds/{bed}.sh")


def pytest_sessionfinish(session, exitstatus):
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    went_well = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    if went_well and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = SKIPPED
