"""How long it takes to find that nothing has to be done, beside build and workflow tools."""
import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Callable, Optional, Sequence

from bench import Bench, Case, Task, Word, execute
from peers import require, write_lines

Preparer = Callable[[Bench, Path, int], Sequence[Word]]
SNAKEFILE = """rule all:
    input: expand("out/{{n}}", n=range({count}))
rule copy:
    input: "in/{{n}}"
    output: "out/{{n}}"
    shell: "cp {{input}} {{output}}"
"""


def write_files(folder: Path, name: str, count: int) -> None:
    (folder / name).mkdir()
    for number in range(count):
        (folder / name / str(number)).write_text(str(number))


def mtsched(is_array: bool, bench: Bench, folder: Path, count: int) -> Sequence[Word]:
    def copy(name: object, **keys: object) -> Task:
        return {**keys, "command": ["cp", f"in/{name}", f"out/{name}"],
                "inputs": [f"in/{name}"], "outputs": [f"out/{name}"]}
    tasks = ([copy("{item}", id="copy", array=f"0-{count - 1}")] if is_array
             else [copy(number, id=f"copy{number}") for number in range(count)])
    (folder / "jobs.json").write_text(json.dumps(tasks))
    (folder / "out").mkdir()
    command: list[Word] = [bench.build / "mtsched", "jobs.json"]
    execute(command, folder)
    return command


def make(options: Sequence[str], _: Bench, folder: Path, count: int) -> Sequence[Word]:
    require("make")
    write_lines(folder / "rules", "out/{0}: in/{0}\n\tcp in/{0} out/{0}", count)
    # On one line, since make is slow to add to a long list of prerequisites.
    goals = " ".join(f"out/{number}" for number in range(count))
    (folder / "Makefile").write_text(f"all: {goals}\ninclude rules\n")
    write_files(folder, "out", count)
    execute(["make", "-r", "-q"], folder)  # it fails if there is anything to do
    return ["make", *options]


def ninja(_: Bench, folder: Path, count: int) -> Sequence[Word]:
    """It trusts only outputs that are in its own log."""
    require("ninja")
    write_lines(folder / "rules", "build out/{0}: copy in/{0}", count)
    (folder / "build.ninja").write_text("rule copy\n  command = cp $in $out\ninclude rules\n")
    execute(["ninja"], folder)
    return ["ninja"]


def snakemake(_: Bench, folder: Path, count: int) -> Sequence[Word]:
    require("snakemake")
    (folder / "Snakefile").write_text(SNAKEFILE.format(count=count))
    write_files(folder, "out", count)
    return ["snakemake", "--cores", 2]


class Trial:
    """Makes the outputs once, and then times the tool as often as it is asked."""

    def __init__(self, bench: Bench, prepare: Preparer, count: int) -> None:
        self.bench, self.prepare, self.count = bench, prepare, count
        self.command: Sequence[Word] = ()
        self.kept: Optional[tempfile.TemporaryDirectory[str]] = None

    def __call__(self, scratch: Path) -> float:
        self.kept = self.kept or tempfile.TemporaryDirectory(dir=scratch.parent)
        folder = Path(self.kept.name)
        if not self.command:
            write_files(folder, "in", self.count)
            self.command = self.prepare(self.bench, folder, self.count)
            execute(["sync"], folder)
        made_ns = (folder / "out/0").stat().st_mtime_ns
        wall_s = execute(self.command, folder).wall_s
        if (folder / "out/0").stat().st_mtime_ns != made_ns:
            raise RuntimeError(f"{self.command[0]} made an output again")
        return wall_s


def cases(bench: Bench, count: int) -> list[Case]:
    tools: dict[str, Preparer] = {
        "mtsched, an array": partial(mtsched, True), "mtsched, listed": partial(mtsched, False),
        "make": partial(make, []), "make -r": partial(make, ["-r"]), "ninja": ninja}
    tenth = Trial(bench, snakemake, max(count // 10, 1))
    return [*(Case(name, "", Trial(bench, prepare, count)) for name, prepare in tools.items()),
            Case("Snakemake, scaled from a tenth", "",
                 lambda folder: tenth(folder) * count / tenth.count)]
