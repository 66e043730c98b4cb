"""Arrays, items and placeholders. One run serves all the tests."""
import pytest

from harness import await_files, most_at_once

AWKWARD_ITEMS = ["two words", "it's", 'say "hi"', "$(touch pasted)", "`touch pasted`", "*", "a;b",
                 "back\\slash", "{id}", "-n", " padded ", "naïve 雪", "two\nlines", "$HOME"]
QUOTINGS = {
    "vector": ["printf", "<%s>", "{item}"],
    "bare": "printf '<%s>' {item}",
    "double": "printf '<%s>' \"{item}\"",
    "single": "printf '<%s>' '{item}'",
    "variable": "printf '<%s>' \"$MTSCHED_ITEM\"",
}


@pytest.fixture(scope="module")
def ran(module_mt):
    module_mt.write("list.txt", "alpha\n\nbeta gamma\nalpha")
    module_mt.job([
        {"id": "range", "array": "0-20:5,99", "command": "echo {id}={item} >> range.log"},
        {"id": "listed", "items_from": "list.txt", "command": ["echo", "{id}", "{item}"]},
        {"id": "braces", "items": ["x"], "env": {"NAME": "{id}/{item}/{attempt}"},
         "command": ["sh", "-c", 'echo "$NAME" "$@"', "sh", "{{item}}", "${item}", "{other}", "{}"],
         "stdout": "deep/er/{item}.txt"},
        {"id": "limited", "array": "1-9", "max_parallel": 2,
         "command": "touch {id}; " + await_files("limited.1", "limited.2") + "; sleep 0.05"},
        "echo $MTSCHED_TASK_ID",
        *({"id": name, "items": AWKWARD_ITEMS, "command": command, "stdout": "printed/{id}"}
          for name, command in QUOTINGS.items())])
    module_mt.run("--slots=4", ranks=3)
    return module_mt


def test_elements_of_a_range_are_named_by_number(ran):
    assert sorted(ran.lines("range.log")) == sorted(
        f"range.{number}={number}" for number in (0, 5, 10, 15, 20, 99))


def test_elements_from_a_file_are_its_non_blank_lines_named_by_position(ran):
    assert [ran.output(task["id"]) for task in ran.report().elements("listed")] == [
        "listed.1 alpha\n", "listed.2 beta gamma\n", "listed.3 alpha\n"]


def test_task_without_an_id_is_named_by_position(ran):
    assert ran.output("5") == "5\n"


def test_only_the_three_placeholders_are_replaced(ran):
    assert ran.read("deep/er/x.txt") == "braces.1/x/1 {item} ${item} {other} {}\n"


@pytest.mark.parametrize("quoting", QUOTINGS)
def test_an_item_is_always_data(ran, quoting):
    for position, item in enumerate(AWKWARD_ITEMS, 1):
        assert ran.read(f"printed/{quoting}.{position}") == f"<{item}>"
    assert not ran.exists("pasted")


def test_max_parallel(ran):
    assert most_at_once(ran.report().elements("limited")) <= 2
