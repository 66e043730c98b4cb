"""The command line: help, check, report, options from the environment, and what a run prints."""
import fcntl
import os
import pty
import re
import select
import struct
import termios

import pytest

from harness import await_files

TASKS = [{"id": "good", "array": "1-4", "command": ["sleep", "0.05"]},
         {"id": "broken", "command": "seq -f 'complaint %g.' 500 >&2; exit 3"},
         {"id": "orphan", "command": "true", "after": ["broken"]}]


@pytest.fixture(scope="module")
def ran(module_mt):
    module_mt.job(TASKS)
    module_mt.console = module_mt.run("run", "jobs.json", "--slots=3", file=None, ranks=3,
                                      code=1).text
    return module_mt


def test_version_and_help(mt):
    assert re.match(r"mtsched \d+\.\d+\.\d+", mt.cli("--version").stdout)
    text = mt.cli("--help").stdout
    for command in ("run", "check", "report", "output"):
        assert command in text
    assert "--slot-policy" in mt.cli("run", "--help").stdout
    assert list(mt.dir.iterdir()) == []


def test_check_summarises_and_runs_nothing(mt):
    mt.job([{"id": "a", "array": "1-76", "command": "touch ran"},
            {"command": "touch ran", "after": ["a"]}])
    assert "77 tasks" in mt.cli("check", "jobs.json").stdout
    assert [path.name for path in mt.dir.iterdir()] == ["jobs.json"]


def test_first_line_gives_the_capacity(ran):
    assert re.search(r"\b1 host\b.*\b2 agents\b.*\b6 slots\b", ran.console)


def test_summary_explains_the_failure(ran):
    for text in ("4 succeeded", "1 failed", "1 skipped", "broken", "complaint 500."):
        assert text in ran.console
    assert "complaint 1." not in ran.console
    assert len(ran.console.splitlines()) < 30


def test_output_that_is_not_a_terminal_gets_plain_lines(mt):
    # Long enough for a terminal to have been redrawn.
    mt.job(["sleep 0.7"])
    console = mt.run().text
    assert "1 succeeded" in console and not re.search("[\r\x1b]", console)


def test_terminal_gets_a_progress_line(mt):
    mt.job([{"array": "1-37", "command": ["true"], "estimate": 1},
            {"command": await_files("go"), "estimate": "1h"}])
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
    shown = bytearray()

    def shows_progress():
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return re.search(rb"\x1b\[K[^\n]*\b37/38\b[^\n]*left", shown)

    run = mt.start("--slots=2", ranks=None, stdout=terminal, stderr=terminal, env={"TERM": "xterm"})
    run.wait_until(shows_progress, "a redrawn line with the counts and the time left")
    mt.write("go")
    run.wait()
    os.close(terminal)
    os.close(screen)


def test_json_report(ran):
    report = ran.report()
    counts = {"tasks": 6, "succeeded": 4, "failed": 1, "skipped": 1, "cancelled": 0, "waiting": 0,
              "running": 0, "preemptions": 0, "stop_reason": "done"}
    assert {key: report.summary[key] for key in counts} == counts
    assert set(report.summary) >= {"mean_wait_s", "mean_completion_s", "p99_completion_s"}
    assert all(set(agent) >= {"rank", "host", "group", "slots"} for agent in report.agents)
    assert all(set(task) >= {"id", "state", "attempts", "ranks", "start_s", "end_s", "exit_code",
                             "signal", "reason", "cpu_s", "max_rss_bytes"} for task in report.tasks)

    started = [task for task in report.tasks if task["start_s"] is not None]
    busy_s = sum(task["end_s"] - task["start_s"] for task in started)
    makespan_s = report.summary["makespan_s"]
    assert makespan_s == pytest.approx(max(task["end_s"] for task in started), abs=0.05)
    # Slots are offered until the run stops, which can be any time after the last task. The exact
    # value is tested in simulations.
    assert 0 < report.summary["utilization"] <= busy_s / (6 * makespan_s) + 0.001


def test_table_report(ran):
    table = ran.cli("report", "jobs.run").stdout
    assert re.search(r"broken +failed", table) and re.search(r"orphan +skipped", table)


def test_options_come_from_the_environment_unless_given(mt):
    mt.job([{"array": "1-4", "command": ["true"], "resources": {"licence": 1}}])
    mt.run("--group=given", ranks=3, env={
        "MTSCHED_SLOTS": 5, "MTSCHED_GROUP": "ignored", "MTSCHED_RUN_DIR": "elsewhere",
        "MTSCHED_SLOT_POLICY": "Round-Robin", "MTSCHED_SHARED_RESOURCE": "licence=4"})
    report = mt.report("elsewhere")
    assert [(agent["slots"], agent["group"]) for agent in report.agents] == [(5, "given")] * 2
    assert sorted(task["ranks"] for task in report.tasks) == [[1], [1], [2], [2]]

    again = mt.run(env={"MTSCHED_RUN_DIR": "elsewhere", "MTSCHED_FRESH": 1})
    assert "nothing left to do" in again.text
