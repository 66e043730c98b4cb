"""`report --csv`, `--trace` and `--html`, and the page in a real browser."""
import collections
import csv
import io
import itertools
import json
import os
import resource
import signal

import pytest

from harness import await_files
from harness.browser import ALT, CTRL
from harness.page import names, page, page_data, point_at, simulate, tip_at

MARKUP = "</script><!--<script><img src=x onerror=alert(1)>"
FORMULA = '=1+1;@SUM(A1), "é"'
# Seconds: prepare 0-10 and the two low tasks from 0; urgent 4-6 on all slots but prepare's; wide
# once everything else has ended, at 32; last 42-47.
STORY = [
    {"id": "prepare", "estimate": 10},
    {"id": "paused", "estimate": 30, "preempt": "suspend"},
    {"id": "saved", "estimate": 20, "preempt": "checkpoint", "cpus": 2},
    {"id": "urgent", "array": "1-3", "estimate": 2, "submit_at": 4, "priority": 1},
    {"id": "slow", "estimate": 5, "time_limit": 3, "retries": 1, "after": ["prepare"]},
    {"id": "never", "estimate": 1, "after": ["slow"]},
    {"id": "wide", "estimate": 10, "hosts": 2, "after": ["prepare", "paused", "saved"]},
    {"id": "last", "estimate": 5, "after": ["wide", "urgent"]},
]


@pytest.fixture(scope="module")
def story(module_mt):
    return simulate(module_mt, STORY, "story", code=None)


@pytest.fixture(scope="module")
def hostile(module_mt):
    module_mt.job([
        {"id": MARKUP, "command": r"printf 'a \377 \033[31m </script> needle\n' >&2; exit 3"},
        {"id": FORMULA, "command": "true", "memory": "64M", "time_limit": "1h"},
        {"id": "-needs", "command": "true", "after": [MARKUP]}], name=MARKUP)
    module_mt.run("--group", MARKUP, ranks=None, code=1)
    return "jobs.run"


def events(mt, run):
    return json.loads(mt.cli("report", run, "--trace", "-").stdout)["traceEvents"]


def slices(mt, run):
    return sorted((event["name"], event["cat"], event["ts"] / 1e6,
                   (event["ts"] + event["dur"]) / 1e6)
                  for event in events(mt, run) if event["ph"] == "X")


def rows(mt, run):
    return list(csv.DictReader(io.StringIO(mt.cli("report", run, "--csv").stdout)))


def test_csv_agrees_with_json(module_mt, story):
    def number(text):
        return float(text) if text else None
    table = rows(module_mt, story)
    assert [(row["id"], row["state"], int(row["attempts"]), number(row["start_s"]),
             number(row["end_s"]), row["reason"] or None) for row in table] == [
        (task["id"], task["state"], task["attempts"], task["start_s"], task["end_s"],
         task["reason"]) for task in module_mt.report(story).tasks]
    wide = next(row for row in table if row["id"] == "wide")
    assert (wide["ranks"], wide["hosts"], wide["slots"], wide["elapsed_s"]) == (
        "1 2", "big1 big2", "4", "10.000000")


def test_csv_holds_no_formula(module_mt, hostile):
    table = rows(module_mt, hostile)
    assert [row["id"] for row in table] == [MARKUP, '\'=1+1;\'@SUM(A1), "é"', "'-needs"]
    assert table[1]["memory_bytes"] == str(64 << 20)


def test_output_cannot_drive_a_terminal_but_is_exact_in_a_file(module_mt, hostile):
    screen, terminal = os.openpty()
    module_mt.cli("output", hostile, MARKUP, "--stderr", stdout=terminal)
    os.close(terminal)
    with open(screen, "rb") as shown:
        assert shown.readline() == rb"a \xff \x1b[31m </script> needle" + b"\r\n"
    piped = module_mt.cli("output", hostile, MARKUP, "--stderr")
    assert piped.stdout_bytes == b"a \xff \x1b[31m </script> needle\n"


def test_trace_has_every_attempt_and_suspension(module_mt, story):
    assert [piece for piece in slices(module_mt, story)
            if piece[0] in ("paused", "saved", "slow", "wide")] == [
        ("paused", "succeeded", 0, 4), ("paused", "succeeded", 6, 32),
        ("saved", "preempted", 0, 4), ("saved", "succeeded", 6, 22),
        ("slow", "failed", 13, 16), ("slow", "retried", 10, 13),
        ("wide", "succeeded", 32, 42), ("wide", "succeeded", 32, 42)]
    trace = events(module_mt, story)
    assert [(event["ph"], event["name"], event["ts"]) for event in trace if event["ph"] in "be"
            ] == [("b", "paused suspended", 4e6), ("e", "paused suspended", 6e6)]
    busy = [event["args"]["busy"] for event in trace if event["ph"] == "C"]
    assert (max(busy), busy[-1]) == (4, 0)


def test_tasks_that_overlap_get_tracks_of_their_own(mt):
    run = simulate(mt, [{"id": f"t{i}", "estimate": i * 7 % 11, "cpus": 1 + i * 3 % 5}
                        for i in range(300)], "mixed", {"hosts": [{"count": 2, "slots": 9}]})
    tracks = collections.defaultdict(list)
    for event in events(mt, run):
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert sum(map(len, tracks.values())) == 300 and len(tracks) <= 18
    for spans in tracks.values():
        assert all(a[1] <= b[0] for a, b in itertools.pairwise(sorted(spans)))


def critical_path(mt, run):
    data, ids = page_data(mt, run), [task["id"] for task in mt.report(run).tasks]
    return [ids[step[0]] for step in data["path"]]


@pytest.mark.parametrize("tasks, path", [
    # What really took longest counts, whatever the estimates said.
    ([{"id": "a", "estimate": 9, "duration": 1}, {"id": "b", "estimate": 1, "duration": 5},
      {"id": "c", "estimate": 1, "after": ["a", "b"]}], ["b", "c"]),
    ([{"id": "a", "array": "1-2", "estimate": 5, "max_parallel": 1},
      {"id": "b", "array": "1", "estimate": 20, "after_each": ["a"]}], ["a.1", "b.1"]),
    ([{"id": "a", "estimate": 5, "time_limit": 2}, {"id": "b", "estimate": 1, "after": ["a"]},
      {"id": "c", "estimate": 1, "after_any": ["b"]}], ["a", "c"]),
    ([{"id": "a", "estimate": 1}, {"id": "b", "estimate": 1, "after": ["a"], "submit_at": 9}],
     ["b"])])
def test_critical_path(mt, tasks, path):
    assert critical_path(mt, simulate(mt, tasks, "graph", code=None)) == path


def test_a_live_run_then_dead_then_resumed(mt):
    mt.job([{"id": "first", "command": "true"},
            {"id": "held", "command": await_files("go"), "after": ["first"]}])

    def kinds():
        return [piece[:2] for piece in slices(mt, "jobs.run")]
    run = mt.start(ranks=None)
    run.wait_until(lambda: mt.exists("jobs.run/journal") and ("held", "running") in kinds())
    assert critical_path(mt, "jobs.run") == ["first", "held"]
    mt.kill()
    run.wait(None)
    assert kinds() == [("first", "succeeded"), ("held", "interrupted")]
    mt.write("go")
    mt.run(ranks=None)
    assert kinds() == [("first", "succeeded"), ("held", "interrupted"), ("held", "succeeded")]
    data = page_data(mt, "jobs.run")
    assert (len(data["sessions"]), len(data["agents"])) == (2, 1)


def test_stderr_is_bounded_and_failures_come_first(mt):
    mt.write("noise", ("x" * 199 + "\n") * 10)
    mt.job([{"id": "noisy", "array": "1-1100", "command": ["cp", "noise", "/dev/stderr"]},
            {"id": "bad", "command": "echo the cause >&2; false"}])
    mt.run(ranks=None, code=1)
    data = page_data(mt, "jobs.run")
    lines = [data["texts"][line] for *_, line in data["tails"]]
    assert lines[0] == "the cause" and data["unreadTails"] > 0
    assert 2_000_000 < sum(map(len, lines)) < 2_100_000


def test_wide_tasks_count_by_their_agents(mt):
    run = simulate(mt, [{"id": "wide", "array": "1-2100", "nodes": 200, "estimate": 1}], "wide",
                   {"hosts": [{"count": 200}]})
    data = page_data(mt, run)
    assert len(data["tasks"]) < 700
    assert len(data["blocks"]) + sum(band[7] for band in data["bands"]) == 2100 * 200


@pytest.mark.parametrize("options, message", [
    (["--json", "--csv"], "--json and --csv"),
    (["--html", "a.html", "--trace", "a.json"], "--html and --trace"),
    (["--html", "--csv"], "needs the name of a file"),
    (["--html", ""], "is empty"),
    (["--html", "missing/a.html"], "cannot write missing/a.html: No such file"),
    (["--html", "."], "Is a directory"),
    (["--trace", "/dev/full"], "cannot write /dev/full: No space left"),
    (["--trace", "jobs.json"], "the run's job file"),
    (["--html", "jobs.run/journal"], "run's own files"),
    (["--html", "jobs.run/output/../lock"], "run's own files"),
    (["--html", "jobs.run/output/9-9.out"], "run's own files"),
    (["--html", "link.html"], "run's own files")])
def test_refusals(module_mt, hostile, options, message):
    def contents():
        return {path: path.read_bytes() for path in module_mt.dir.rglob("*") if path.is_file()}
    if not module_mt.exists("link.html"):
        (module_mt.dir / "link.html").symlink_to("jobs.run/journal")
    before = contents()
    assert message in module_mt.cli("report", hostile, *options, code=2).stderr
    assert contents() == before


def test_a_failed_write_keeps_the_old_page(module_mt, story):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    out = module_mt.write(f"{story}/report.html", "old")
    failed = module_mt.cli("report", story, "--html", out, code=2, preexec_fn=limit_file_size)
    assert "File too large" in failed.stderr
    assert [path.read_text() for path in out.parent.glob("report*")] == ["old"]
    module_mt.cli("report", story, "--html", out)
    assert out.read_text().startswith("<!DOCTYPE html>")


def test_the_page_tells_the_story(module_mt, story, browser):
    browser.open(page(module_mt, story))
    assert browser.texts("#verdict") == ["finished, 1 failed"]
    assert browser.texts("#marks .key") == ["failed", "failed attempt", "checkpointed",
                                            "suspended", "on several agents", "critical path"]
    assert browser.texts("#path td:first-child") == ["paused", "wide", "last"]
    assert any("slow (1)3s / 5s3s / 3s" == row for row in browser.texts("#requests tr"))
    assert "big1, big2 (ranks 1, 2)" in tip_at(browser, point_at(browser, 37))
    tips = [tip_at(browser, point_at(browser, 2, lane)) for lane in (0.5, 1.5, 2.7, 3.7)]
    assert sum("saved checkpointed" in tip for tip in tips) == 2
    busy = point_at(browser, 44)[0], browser.box("#utilization")["y"] + 20
    assert "1 of 4 slots busy" in tip_at(browser, busy)


def test_zoom_and_pan(module_mt, story, browser):
    browser.open(page(module_mt, story))
    whole = browser.texts("#range")
    assert whole == ["Showing 47s from 0s"]
    wide = point_at(browser, 37)
    browser.wheel(wide, -200, CTRL)
    assert browser.texts("#range")[0].startswith("Showing 21.1s from 20.")
    assert tip_at(browser, wide).startswith("wide")
    browser.drag(point_at(browser, 25), point_at(browser, 35))
    assert browser.texts("#range")[0].startswith("Showing 21.1s from 10.")
    browser.wheel(wide, -200, ALT)
    assert browser.evaluate("view.bottom - view.top") < 2
    browser.click("#zoom-reset")
    assert browser.texts("#range") == whole
    browser.click(wide)
    browser.click("#picked .details button")
    assert browser.texts("#range") == ["Showing 30s from 17s"]


def test_search_and_sort(module_mt, story, browser):
    browser.open(page(module_mt, story))
    assert names(browser)[:2] == ["slow", "never"]
    browser.click("#tasks th:nth-child(7)")
    assert names(browser)[:2] == ["paused", "saved"]
    browser.click("#tasks th:nth-child(7)")
    assert (names(browser)[0], names(browser)[-1]) == ("urgent.1", "never")
    browser.type("#search", "TIME limit")
    assert names(browser) == ["slow"]
    browser.type("#search", "nothing like it")
    assert browser.texts("#shown") == ["No task matches."]


def test_text_stays_text_in_the_page(module_mt, hostile, browser):
    browser.open(page(module_mt, hostile))
    assert browser.texts("h1") == [MARKUP]
    assert names(browser) == [MARKUP, "-needs", FORMULA]
    assert any("/ 64 MiB" in row for row in browser.texts("#requests tr"))
    browser.type("#search", "needle")
    browser.click("#tasks td")
    assert browser.texts("#tasks .output") == [r"a \xff  </script> needle"]
    assert "</script> needle" in browser.texts("#tasks .command")[0]
    assert browser.evaluate("[document.images.length, document.scripts.length]") == [0, 2]


def test_a_huge_run_is_sampled_but_drawn_whole(mt, browser):
    run = simulate(mt, [{"id": "many", "array": "1-200001", "estimate": 1},
                        {"id": "bad", "estimate": 2, "time_limit": 1}], "huge", code=None)
    path = page(mt, run)
    assert path.stat().st_size < 4_000_000
    browser.open(path)
    assert "of the 200,002 tasks" in browser.texts("#notes")[0]
    assert names(browser)[0] == "bad"
    assert browser.evaluate("run.blocks.reduce((sum, block) => sum + block.count, 0)") == 200_002
