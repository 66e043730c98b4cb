"""What the HTML report says about tasks, as a user reads it in a real browser."""
import json
import sys

import pytest

from harness.page import names, page, page_data, point_at, simulate, tip_at

ONE_SLOT = {"hosts": [{"slots": 1}]}
SECRET = "hunter2-token"


def table(browser, selector):
    return browser.evaluate(f"[...document.querySelectorAll('{selector} tr')].slice(1)"
                            ".map(row => [...row.cells].map(cell => cell.textContent))")


def families(browser):
    return sorted(row[0] for row in table(browser, "#requests"))


def open_task(browser, name):
    """Returns the facts that the task's row opens to."""
    browser.type("#search", name)
    browser.click("#tasks td")
    return dict(zip(browser.texts("#tasks dt"), browser.texts("#tasks dd")))


def is_in_window(browser, selector):
    return browser.evaluate(
        f"{{ const box = document.querySelector('{selector}').getBoundingClientRect();"
        "box.height > 0 && box.top >= 0 && box.bottom <= innerHeight + 1 }")


@pytest.fixture(scope="module")
def pipeline(module_mt):
    module_mt.write("samples.csv", "sample,reads\nlung2,a 1.fq\nlung,b.fq\nliver,<b>.fq\n")
    each = {"items_from": "samples.csv"}
    module_mt.job([
        {"id": "align", **each, "env": {"TOKEN": SECRET},
         "command": "test {item.sample} != lung && : {item.reads}"},
        {"id": "sort", **each, "command": ": {item.sample}", "after_each": ["align"]},
        {"id": "none", "items": [], "command": "true", "after": ["sort"]},
        {"id": "index", "command": ["false", "--kmer=31"]},
        {"id": "call", "array": "1-3", "command": "true", "after": ["index", "none"]},
        {"id": "summary", "command": "true", "after": ["call.2"]},
        {"id": "tidy", "command": "true", "after_any": ["summary"]},
        {"id": "flaky", "retries": 2, "command": r"""case {attempt} in
            1) printf '\033[1;31mout of\033[0m \033]8;;x\033\\luck\033(B\n' >&2; echo no; exit 1;;
            2) printf ' 5%%\r50%%\r\n\nonly stdout\n'; exit 1;;
            3) printf 'BAM\0\1';; esac"""}])
    module_mt.run(ranks=None, code=1)
    return page(module_mt, "jobs.run")


def test_items_and_commands_are_shown_and_searched(pipeline, browser):
    assert SECRET not in pipeline.read_text()
    browser.open(pipeline)
    assert open_task(browser, "align.3")["Item"] == "sample=liver reads=<b>.fq"
    assert browser.texts("#tasks .command") == ["test liver != lung && : '<b>.fq'"]
    browser.type("#search", "--kmer")
    assert names(browser) == ["index"]
    browser.type("#search", "lung")
    assert names(browser)[:2] == ["sort.2", "align.2"]
    assert set(names(browser)[2:]) == {"align.1", "sort.1", "align.3"}


def test_a_failure_lists_all_that_was_skipped_for_it(pipeline, browser):
    browser.open(pipeline)
    lost = ["call.1", "call.2", "call.3", "summary"]
    assert open_task(browser, "index")["Skipped for it"] == "4 tasks: 3 of call, summary"
    assert open_task(browser, "align.2")["Skipped for it"] == (
        "5 tasks: sort.2 (lung), 3 of call, summary")
    assert names(browser) == ["align.2", "sort.2", *lost]
    browser.click("#tasks button:last-child")
    assert names(browser) == ["align.2", "sort.2", *lost]
    browser.click("#cause")
    assert len(names(browser)) == 13
    assert open_task(browser, "summary")["Goes back to"] == (
        "align.2 (sample=lung reads=b.fq), index")


def test_products_and_joins(mt, browser):
    def by_sample(name):
        return [{"id": name, "on": "sample"}]
    samples = {"sample": ["lung", "skin"]}
    grid = {**samples, "region": ["chr1", "chr2", "chr3"]}
    mt.job([
        {"id": "call", "product": grid, "command": "test {item.sample}{item.region} != skinchr2"},
        {"id": "merge", "product": samples, "command": ": {item.sample}",
         "after_each": by_sample("call")},
        {"id": "plot", "product": grid, "command": ": {item.sample} {item.region}",
         "after_each": by_sample("call")}])
    mt.run(ranks=None, code=1)
    browser.open(page(mt, "jobs.run"))
    facts = open_task(browser, "call.5")
    assert facts["Item"] == "sample=skin region=chr2"
    assert facts["Skipped for it"] == "4 tasks: merge.2 (skin), 3 of plot"
    assert names(browser) == ["call.5", "merge.2", "plot.4", "plot.5", "plot.6"]
    browser.type("#search", "lung chr3")
    assert names(browser) == ["call.3", "plot.3"]


def test_each_attempt_shows_what_it_printed(pipeline, browser):
    browser.open(pipeline)
    open_task(browser, "out of luck")
    assert browser.texts("#tasks .quiet")[1:] == [
        "End of stdout, attempt 3", "End of stdout, attempt 2", "End of stderr, attempt 1"]
    assert browser.texts("#tasks .output") == ["(binary data)", "50%\nonly stdout", "out of luck"]


def test_attempts_of_earlier_starts_stay(mt, browser):
    mt.job([{"id": "t",
             "command": "test {attempt} = 2 || echo try {attempt} >&2; sleep .1; false"}])
    for _ in range(4):
        mt.run(ranks=None, code=1)
    browser.open(page(mt, "jobs.run"))
    assert [fact for fact in open_task(browser, "t") if fact.startswith("Attempt")] == [
        f"Attempt {number}" for number in (1, 2, 3, 4)]
    assert browser.texts("#tasks .output") == ["try 4", "try 3", "try 1"]
    assert browser.evaluate("run.pathRun") >= 4e5
    assert "1 host" in browser.texts("#figures")[0]


def test_stale_results_are_marked(mt, browser):
    mt.write("step.sh", "true\n")
    mt.job([{"id": "fresh", "command": "true"}, {"id": "old", "command": "sh step.sh"}])
    mt.run(ranks=None)
    mt.write("step.sh", "echo edited\n")
    mt.run(ranks=None, code=1)
    browser.open(page(mt, "jobs.run"))
    assert browser.texts("#verdict") == ["finished, 1 stale"]
    assert browser.texts("#figures .key") == ["1 succeeded", "1 stale"]
    assert "stale" in browser.texts("#marks .key")
    first = table(browser, "#tasks")[0]
    assert first[:2] == ["old", "stale"] and "step.sh" in first[-1]


def test_a_large_array_costs_its_command_once(mt, browser):
    def array(command):
        return [{"id": "tile", "array": "00001-20000", "estimate": 1, "command": command}]
    short = page(mt, simulate(mt, array("true"), "short"))
    long = page(mt, simulate(mt, array("render " + "-x " * 300 + "in/{item}.png {id}"), "long"))
    assert long.stat().st_size < short.stat().st_size + 50_000
    browser.open(long)
    browser.type("#search", "in/00142.png")
    browser.click("#tasks td")
    assert browser.texts("#tasks .command") == ["render " + "-x " * 300 + "in/00142.png tile.142"]


def test_items_are_bounded_and_failures_keep_theirs(mt):
    mt.write("items", "".join(f"{number}-{'x' * 7000}\n" for number in range(3000)))
    data = page_data(mt, simulate(mt, [
        {"id": "big", "items_from": "items", "estimate": 1},
        {"id": "bad", "items": ["needle"], "estimate": 2, "time_limit": 1}], "big", code=None))
    assert sum(map(len, data["texts"])) < 17 << 20
    assert data["unlabelled"] > 0 and "needle" in data["texts"]


def test_the_very_name_is_found_first(mt, browser):
    numbers = [*range(4200, 4300), "x-42", 142, 42]
    browser.open(page(mt, simulate(mt, [{"id": str(n), "estimate": 1} for n in numbers], "jobs")))
    browser.type("#search", "42")
    assert names(browser)[:3] == ["42", "x-42", "4200"]


@pytest.mark.parametrize("tasks, expected", [
    ([{"id": "stage1"}, {"id": "stage2"}], ["stage1 (1)", "stage2 (1)"]),
    ([{"id": f"stage{s}_{n}"} for s in (1, 2) for n in range(9)], ["stage1_# (9)", "stage2_# (9)"]),
    ([{"id": f"s{s}", "after": [f"s{s - 1}"] if s else []} for s in range(6)],
     [f"s{s} (1)" for s in range(6)]),
    ([{"id": f"s{s}_chr{n}"} for s in range(5) for n in range(6)], ["s#_chr# (30)"]),
    ([{"id": "a", "category": "qc"}, {"id": "b", "array": "1-2", "category": "qc"}], ["qc (3)"])])
def test_which_tasks_share_a_row(mt, browser, tasks, expected):
    browser.open(page(mt, simulate(mt, [{**task, "estimate": 1} for task in tasks], "rows")))
    assert families(browser) == expected


def test_the_peak_is_the_peak(mt, browser):
    def taking(name, mib, memory):
        return {"id": name, "category": "fit", "memory": memory,
                "command": [sys.executable, "-c", f"b'x' * ({mib} << 20)"]}
    mt.job([taking("small", 1, "40M"), taking("large", 60, "1G"), taking("free", 1, None)])
    mt.run(ranks=None)
    browser.open(page(mt, "jobs.run"))
    used, _, requested = table(browser, "#requests")[0][2].partition(" MiB / ")
    assert float(used) > 50 and requested == "1 GiB"
    browser.click("#requests td:nth-child(3) div")
    assert browser.texts("#picked b") == ["large"]


def test_use_is_held_against_what_the_attempt_was_given(mt, browser):
    tasks = [{"id": "t", "estimate": 10, "time_limit": [2, 20, 200]}]
    browser.open(page(mt, simulate(mt, tasks, "steps")))
    assert table(browser, "#requests") == [["t (1)", "10s / 10s", "10s / 20s"]]


def test_each_element_has_the_requests_of_its_row(mt, browser):
    mt.write("sizes.csv", "name,time,limit,gb\nbig,40,100,8\nsmall,20,21,1\n")
    tasks = [{"id": "t", "items_from": "sizes.csv", "estimate": "{item.time}",
              "time_limit": "{item.limit}", "memory": "{item.gb}G"}]
    cluster = {"hosts": [{"slots": 2, "memory": "16G"}]}
    browser.open(page(mt, simulate(mt, tasks, "sizes", cluster)))
    assert table(browser, "#requests") == [["t (2)", "30s / 30s", "40s / 1m 40s" "20s / 21s"]]
    facts = open_task(browser, "t.2")
    assert (facts["Memory"], facts["Planned"]) == ("1 GiB requested", "estimate 20s, limit 21s")


def test_a_sample_holds_the_longest_task(mt):
    hosts = [{"name": "fast", "count": 199}, {"name": "slow", "speed": 0.5}]
    run = simulate(mt, [{"id": "wide", "array": "1-2100", "nodes": 200, "estimate": 1},
                        *({"id": f"t{n}", "estimate": 77 if n == 30 else 1} for n in range(60))],
                   "wide", {"hosts": hosts})
    data = page_data(mt, run)
    assert len(data["tasks"]) < 700 and "t30" in data["texts"]


@pytest.mark.parametrize("estimate, time", [
    (40, "10s / 10s"), ({"quick": 8, "other": 99}, "2s / 2s")])
def test_an_estimate_is_for_the_host_that_ran_the_task(mt, browser, estimate, time):
    cluster = {"hosts": [{"name": "quick", "speed": 4}]}
    browser.open(page(mt, simulate(mt, [{"id": "t", "estimate": estimate}], "fast", cluster)))
    assert table(browser, "#requests")[0][1] == time


@pytest.mark.parametrize("keys, row", [
    ({"time_limit": 3, "retries": 1}, ["t", "50s", "6s"]),
    ({"preempt": "suspend"}, ["t", "50s", "10s"]),
    ({"preempt": "checkpoint"}, ["t", "50s", "10s"])])
def test_the_critical_path_counts_only_work_as_running(mt, browser, keys, row):
    tasks = [{"id": "t", "estimate": 10, **keys},
             {"id": "urgent", "estimate": 50, "submit_at": 1, "priority": 1}]
    browser.open(page(mt, simulate(mt, tasks, "path", ONE_SLOT, code=None)))
    assert [cells[:3] for cells in table(browser, "#path")] == [row]
    assert f"ran for {row[2]}, and waited 50s" in browser.texts("#path-text")[0]


DAX = """<adag><job id="ID1" name="mProject" runtime="1"/>
<job id="ID2" name="mProject" runtime="1"/><job id="ID3" name="mAdd" runtime="1"/></adag>"""
KINDS = list(enumerate(["mProject", "mProject", "mAdd"]))


def wfformat(name, program):
    return json.dumps({"workflow": {
        "specification": {"tasks": [{"id": f"ID{n}", "name": name(n, kind)} for n, kind in KINDS]},
        "execution": {"tasks": [{"id": f"ID{n}", "runtimeInSeconds": 1,
                                 "command": {"program": program(kind)}} for n, kind in KINDS]}}})


@pytest.mark.parametrize("text", [
    DAX, wfformat(lambda n, _: f"ID{n}", str), wfformat(lambda _, kind: kind, lambda _: "a script"),
    json.dumps({"workflow": {"tasks": [{"name": f"ID{n}", "category": kind, "runtime": 1}
                                       for n, kind in KINDS]}})],
    ids=["dax", "pegasus", "nextflow", "1.4"])
def test_imported_workflows_keep_their_types(mt, browser, text):
    mt.write("flow", text)
    mt.write("cluster.json", json.dumps(ONE_SLOT))
    mt.write("converted.json", mt.cli("convert", "flow").stdout)
    for file in "flow", "converted.json":
        mt.cli("simulate", file, "--cluster=cluster.json", "--run-dir", f"{file}.run")
        browser.open(page(mt, f"{file}.run"))
        assert families(browser) == ["mAdd (1)", "mProject (2)"]
    browser.type("#search", "madd")
    assert len(names(browser)) == 1


def test_a_category_is_no_part_of_the_work(mt):
    for category in "old", "new":
        mt.job([{"id": "t", "command": "echo ran >>log", "category": category}])
        mt.run(ranks=None)
    assert (mt.dir / "log").read_text() == "ran\n"
    assert "new" in page_data(mt, "jobs.run")["texts"]


def test_times_stay_exact_after_the_first_day(mt, browser):
    browser.open(page(mt, simulate(mt, [{"id": "a", "estimate": "26h25m10s"},
                                        {"id": "b", "estimate": 5, "after": ["a"]}], "days")))
    assert "Makespan1d 2h 25m" in browser.texts("#figures")[0]
    assert open_task(browser, "b")["Attempt 1"].startswith("5s, from 1d 2h 25m 10s,")
    assert "1d 2h 25m 10s" in browser.texts("#tasks td")
    browser.click("#tasks button")
    assert browser.texts("#range") == ["Showing 15s from 1d 2h 25m"]


@pytest.fixture(scope="module")
def busy(module_mt):
    return page(module_mt, simulate(module_mt, [{"id": "t", "array": "1-80", "estimate": 40}],
                                    "busy", {"hosts": [{"count": 4, "slots": 10}]}))


def test_keys_need_no_focus_but_leave_typing_alone(busy, browser):
    browser.open(busy)
    browser.press("+")
    assert browser.texts("#range") == ["Showing 50s from 15s"]
    browser.click("#show-path")
    browser.press("ArrowLeft")
    assert browser.texts("#range") == ["Showing 50s from 5s"]
    assert not browser.evaluate("{ const event = new KeyboardEvent('keydown', {key: 'ArrowDown', "
                                "cancelable: true, bubbles: true}); "
                                "!document.body.dispatchEvent(event) }"), "the page must scroll"
    browser.press("/")
    browser.press("0")
    assert browser.texts("#range") == ["Showing 50s from 5s"]
    browser.press("Escape")
    browser.press("0")
    assert browser.texts("#range") == ["Showing 1m 20s from 0s"]


def test_details_open_inside_a_small_window(busy, browser):
    browser.resize(1280, 600)
    try:
        browser.open(busy)
        for seconds in 5, 75:
            point = point_at(browser, seconds, lane=40)
            browser.click(point)
            assert is_in_window(browser, "#picked")
            assert tip_at(browser, point).startswith(browser.texts("#picked b")[0])
            browser.press("Escape")
        browser.click("#tasks tbody tr:last-child")
        assert is_in_window(browser, "#tasks .details")
    finally:
        browser.resize(1280, 900)
