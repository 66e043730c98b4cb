"""Files mean what their authors meant: values arrive as typed, and mistakes get their cause."""
import gzip
import json

import pytest


def test_numbers_arrive_as_typed(mt):
    mt.write("jobs.json", """[
        {"id": "padded", "array": "008-010,100", "stdout": "out/{item}",
         "command": "echo $MTSCHED_ITEM {id} $(({item} + 1))"},
        {"id": "typed", "items": [2.50, 1e3, 12345678901234567890], "env": {"T": 1.0},
         "command": ["sh", "-c", "echo $0 $1 $T", "{item}", -0.10]}]""")
    mt.run()
    assert [mt.read(f"out/{item}") for item in ("008", "010", "100")] == [
        "008 padded.8 9\n", "010 padded.10 11\n", "100 padded.100 101\n"]
    assert mt.output("typed").splitlines() == [
        f"{item} -0.10 1.0" for item in ("2.50", "1e3", "12345678901234567890")]


def test_padding_a_range_or_a_number_is_an_edit(mt):
    for array, item in ("1", "2.5"), ("01", "2.50"):
        mt.write("jobs.json", """[{"id": "a", "array": "%s", "command": "echo {item} >> log"},
            {"id": "b", "items": [%s], "command": "echo {item} >> log"}]""" % (array, item))
        mt.run(ranks=None)
    assert sorted(mt.lines("log")) == ["01", "1", "2.5", "2.50"]


def test_a_tilde_is_the_home_folder_in_paths_but_not_in_items(mt):
    home = mt.dir / "my {id}"
    mt.write(home / "items", "~/item\n")
    mt.write(home / "in", "input\n")
    mt.write(home / "program", '#!/bin/sh\npwd; cat; echo piped >&$P; echo filed > part\n', 0o755)
    mt.job([{"command": ["~/program"], "cwd": "~", "stdin": "~/in", "stdout": "~/out",
             "pipe_forward": {"P": "~/piped"}, "file_forward": {"~/part": "~/filed"}},
            {"items_from": "~/items", "command": "echo {item} >&2", "stderr": "{item}"}])
    mt.run(env={"HOME": home})
    assert mt.lines(home / "out") == [str(home), "input"]
    assert mt.lines(home / "piped") + mt.lines(home / "filed") == ["piped", "filed"]
    assert mt.lines("~/item") == ["~/item"]


def test_an_item_that_bash_would_run_is_refused_before_anything_runs(mt):
    mt.write("rows.csv", "name,n\n$(touch ran),1\nb,a[$(touch ran)]\n")
    mt.job([{"items_from": "rows.csv", "command": "touch began; (( {item.n} )); echo {item.name}"}])
    assert '"a[$(touch ran)]", a value of {item.n}, is not a whole number' in mt.run(code=2).stderr
    assert not mt.exists("ran") and not mt.exists("began")


def test_a_list_joins_continued_lines_and_takes_the_affixes_of_disbatch(mt):
    mt.write("sub/log")
    mt.run(file=mt.write("jobs.txt", "echo id,num_gpu > header\n"
                                     "#DISBATCH PREFIX cd sub ; \n#DISBATCH SUFFIX  >> log\n"
                                     "echo one \\\n  two\n"))
    assert mt.lines("header") == ["id,num_gpu"] and mt.lines("sub/log") == ["one two"]
    assert mt.report().summary["succeeded"] == 2


@pytest.mark.parametrize("line, name", [
    ("#DISBATCH BARRIER", "#DISBATCH BARRIER"), ("barrier", "pylauncher's barrier"),
    ("4,./prog", "pylauncher's core count"), ("./prog $LAUNCHER_JID", "$LAUNCHER_JID")])
def test_a_line_for_another_launcher_is_refused_by_name(mt, line, name):
    file = mt.write("jobs.txt", f"touch ran\n{line}\ntouch ran\n")
    assert f"jobs.txt:2: {name}" in mt.run(file=file, ranks=None, code=2).stderr
    assert not mt.exists("ran")


def test_the_variable_of_a_slurm_array_is_fine_inside_one(mt):
    mt.run(file=mt.write("jobs.txt", "echo $SLURM_ARRAY_TASK_ID"), env={"SLURM_ARRAY_TASK_ID": 7})
    assert mt.output("1") == "7\n"


def test_a_value_is_not_taken_for_a_missing_column(mt):
    mt.write("rows.csv", "name,kind\nliver,control\nlung,sample\nskin,control\n")
    mt.job([{"items_from": "rows.csv", "command": "echo {item.sample}"}])
    assert 'unknown column "sample"; the header has: name, kind' in mt.run(code=2).stderr


@pytest.mark.parametrize("content, cause", [
    (gzip.compress(b"1 0 0 5 1 0 0 1 -1\n"), "is compressed with gzip"),
    ("echo a\n".encode("utf-16-le"), "UTF-16 without a byte-order mark"),
    (b'```json\n["true"]\n```\n', "Markdown fence"),
    (b'[{"remarks": "none"}]', 'unknown key "remarks"\n')], ids=range(4))
def test_a_refusal_names_the_cause_and_guesses_nothing(mt, content, cause):
    (mt.dir / "work").write_bytes(content)
    assert cause in mt.cli("check", "work", code=2).stderr


def test_a_far_option_is_not_suggested(mt):
    assert "did you mean" not in mt.cli("simulate", "work", "--dry-ran", code=2).stderr


def test_a_batch_log_with_dates_or_a_header_row_simulates_as_the_clean_one(mt):
    def simulate(header, start):
        mt.write("log", header + "".join(
            f"{n} {start + 10 * n} 0 25 1 -1 -1 1 30\n" for n in range(3)))
        return json.loads(mt.cli("simulate", "log", "--cluster=cluster.json", "--json").stdout)
    mt.write("cluster.json", '{"hosts": [{"count": 2}]}')
    clean = simulate("", 0)
    assert clean["summary"]["makespan_s"] == 50
    assert simulate("", 1356998400) == simulate("job submit wait run procs\n", 0) == clean
