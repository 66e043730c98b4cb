"""Naming tasks by their items, and the output of many tasks at once."""
from harness import await_files

ECHO = "echo {id} | tee -a ran.log"


def named(mt, name):
    return mt.output(name).split()


def test_items_columns_and_dots(mt):
    mt.write("t.csv", "sample,region,note\nlung,chr1,x\nskin,chr1,y\nlung,chr2,z\n")
    mt.job([{"id": "call", "items_from": "t.csv",
             "command": ": {item.region} {item.sample}; " + ECHO},
            {"id": "a.b", "items": ["x.fq.gz", "c", "x.fq.gz", "run.1"]},
            {"id": "a", "items": ["b.c", "b.d"]}, {"id": "pad", "array": "001-003"}],
           defaults={"command": ECHO})
    mt.run(ranks=None)
    assert named(mt, "call.lung") == ["call.1", "call.3"]
    assert named(mt, "call.note=y") == ["call.2"]
    assert named(mt, "call.region=chr1") == named(mt, "call.chr1") == ["call.1", "call.2"]
    assert named(mt, "call.sample=lung region=chr2") == ["call.3"]
    assert named(mt, "a.b.x.fq.gz") == ["a.b.1", "a.b.3"]
    assert named(mt, "a.b.run.1") == ["a.b.4"]
    assert named(mt, "a.b.d") == ["a.2"]
    assert named(mt, "pad.002") == ["pad.2"]
    assert mt.cli("explain", "jobs.run", "call.lung").stdout.startswith("call.lung has 2 tasks")
    for name, message in [("a.b.c", "names an item of a and one of a.b"),
                          ("call.lugn", 'did you mean "call.lung"?'),
                          ("call.y", "no such element or item"), ("pad.9", "no such element")]:
        assert message in mt.cli("output", "jobs.run", name, code=2).stderr
        assert message in mt.run("--rerun", name, ranks=None, code=2).stderr

    mt.write("ran.log")
    mt.run("--rerun=call.lung", "--rerun=a.b.d", "--rerun=call.lung", "--rerun=call.3")
    assert sorted(mt.lines("ran.log")) == ["a.2", "call.1", "call.3"]


def test_products(mt):
    mt.write("t.csv", "sample,reads\nlung,1.fq\nskin,2.fq\n")
    mt.job([{"id": "p", "command": ": {item.region} {item.sample}; " + ECHO,
             "product": {"s": {"from": "t.csv"}, "region": ["X", "Y"], "seed": "01-02"}}])
    mt.run(ranks=None)
    for name, numbers in [("skin", [5, 6, 7, 8]), ("Y", [3, 4, 7, 8]), ("seed=02", [2, 4, 6, 8]),
                          ("reads=1.fq", [1, 2, 3, 4]), ("sample=skin region=X seed=02", [6])]:
        assert named(mt, f"p.{name}") == [f"p.{number}" for number in numbers]
    assert 'did you mean "p.skin"?' in mt.cli("output", "jobs.run", "p.skim", code=2).stderr
    assert mt.output("p.6", "--tag") == "sample=skin region=X seed=02\tp.6\n"
    task = mt.report()["p.6"]
    assert task["item"] == {"sample": "skin", "reads": "2.fq", "region": "X", "seed": "02"}
    assert task["command"] == ": X skin; echo p.6 | tee -a ran.log"
    mt.write("ran.log")
    mt.run("--rerun=p.region=X", ranks=None)
    assert sorted(mt.lines("ran.log")) == ["p.1", "p.2", "p.5", "p.6"]


def test_an_id_that_is_also_an_item_means_the_id_and_says_so(mt):
    mt.job([{"id": "k", "items": [3, 2, 1, 50], "command": ECHO}])
    mt.run(ranks=None)
    warning = "k.1 is taken for an id, that of the item 3; for the item 1, write k.item=1"
    shown = mt.cli("output", "jobs.run", "k.1")
    assert shown.stdout == "k.1\n" and warning in shown.stderr
    assert warning in mt.run("--rerun=k.1", ranks=None).stderr
    for name, element in [("k.item=1", "k.3"), ("k.2", "k.2"), ("k.50", "k.4")]:
        shown = mt.cli("output", "jobs.run", name)
        assert (shown.stdout, shown.stderr) == (element + "\n", "")


def test_cancelling_by_item(mt):
    mt.job([{"id": "t", "items": ["a", "lung", "b", "lung"], "command": await_files("go")}])
    run = mt.start()
    run.wait_until(lambda: mt.exists("jobs.run/journal"))
    assert "nothing was cancelled" in mt.cli("cancel", "jobs.run", "t.a", "t.lun", code=2).stderr
    assert "cancelled 2 tasks" in mt.cli("cancel", "jobs.run", "t.lung").stdout
    mt.write("go")
    run.wait(1)
    assert list(mt.report().states.values()) == ["succeeded", "cancelled"] * 2


def test_case_71_the_elements_without_output_are_named_and_the_rest_tagged(mt):
    mt.job([{"id": "pre", "items": ["liver", "lung", "skin", "a\tb"],
             "command": "test {item} != skin"},
            {"id": "count", "items": ["liver", "lung", "skin", "a\tb"], "after_each": "pre",
             "command": r"test {item} != lung && printf '1\n\n' && sleep 0.01 && printf 2"},
            {"id": "one", "command": "echo x"}])
    mt.run(code=1)
    shown = mt.cli("output", "jobs.run", "count", "--tag")
    assert shown.stdout == "liver\t1\nliver\t\nliver\t2\na b\t1\na b\t\na b\t2\n"
    failed, skipped = shown.stderr.splitlines()
    assert "count.2 (lung): it failed" in failed and "count.3 (skin): it was skipped" in skipped
    plain = mt.cli("output", "jobs.run", "count")
    assert (plain.stdout, plain.stderr) == ("1\n\n21\n\n2", shown.stderr)
    assert mt.output("one", "--tag") == "one\tx\n"
    assert mt.cli("output", "jobs.run", "count.skin").stderr.splitlines() == [skipped]


def test_a_missing_file_does_not_hide_the_other_elements(mt):
    mt.job([{"id": "t", "items": ["a", "b", "c"], "command": "echo 1", "stdout": "{item}.txt"}])
    mt.run(ranks=None)
    (mt.dir / "b.txt").unlink()
    shown = mt.cli("output", "jobs.run", "t", "--tag", code=2)
    assert shown.stdout == "a\t1\nc\t1\n" and "t.2 (b): the output went to" in shown.stderr
