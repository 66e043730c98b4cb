"""Every shape of workload under every command, at one size and at ten times that size."""
import json
import os
import random
import subprocess
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Callable

from bench import TIMEOUT_S, Bench, Case, Suite, Task, array

TINY, FACTOR = 100, 10
# Below these, a difference from the tiny workload is mostly noise.
LEAST_S, LEAST_BYTES = 0.02, 2 << 20
CALL: Task = {"call": ["./empty.so", "nothing"]}


def listed(count: int, keys: Callable[[int], Task]) -> list[Task]:
    return [{"id": f"t{index}", **CALL, **keys(index)} for index in range(count)]


def drawn(index: int, least: int, most: int) -> int:
    return random.Random(index).randint(least, most)


def table(count: int, folder: Path, **keys: object) -> Task:
    rows = "".join(f"s{index},{index % 50},{drawn(index, 1024, 16383)}\n" for index in range(count))
    (folder / "rows.csv").write_text("sample,batch,mb\n" + rows)
    return {"id": "rows", "items_from": "rows.csv", **CALL, **keys}


def with_inputs(count: int, folder: Path) -> list[Task]:
    (folder / "in").mkdir()
    for number in range(1, count + 1):
        (folder / f"in/{number}").touch()
    return [array(count, id="a", inputs=["in/{item}"], **CALL)]


def two_stages(count: int, folder: Path) -> list[Task]:
    entries = {"s": f"1-{count // 20}"}
    return [{"id": "a", "product": {**entries, "part": "1-19"}, **CALL},
            {"id": "b", "product": entries, "after_each": {"id": "a", "on": "s"}, **CALL}]


@dataclass(frozen=True)
class Shape:
    tasks: Callable[[int, Path], list[Task]]
    policy: str = "blevel"
    hosts: Callable[[int], int] = lambda count: 4  # of the simulated cluster
    exit_code: int = 0


SHAPES = {
    "array": Shape(lambda n, _: [array(n, id="a", **CALL)]),
    "list": Shape(lambda n, _: listed(n, lambda i: {})),
    "chain": Shape(lambda n, _: listed(n, lambda i: {"after": [f"t{i - 1}"][:i]})),
    "fan in": Shape(lambda n, _: listed(n, lambda i: {
        "after": [f"t{j}" for j in range(i if i == n - 1 else 0)]})),
    "fan out": Shape(lambda n, _: listed(n, lambda i: {"after": ["t0"][:i]})),
    "graph": Shape(lambda n, _: listed(n, lambda i: {
        "estimate": drawn(i, 1, 100),
        "after": sorted({f"t{drawn(i + k * n, 0, i - 1)}" for k in range(min(i, 3))})})),
    "many arrays": Shape(lambda n, _: [
        array(10, id=f"a{i}", after_each=[f"a{i - 1}"][:i], **CALL) for i in range(n // 10)]),
    "after_each": Shape(lambda n, _: [array(n // 2, id="a", **CALL),
                                      array(n // 2, id="b", after_each="a", **CALL)]),
    "join": Shape(two_stages),
    "inputs": Shape(with_inputs),
    "priorities": Shape(lambda n, _: listed(n, lambda i: {"priority": drawn(i, 0, n)})),
    "own memory": Shape(lambda n, _: listed(n, lambda i: {
        "memory": f"{drawn(i, 1 << 20, 16 << 20)}K", "estimate": drawn(i, 50, 150)})),
    "table": Shape(lambda n, folder: [table(n, folder, memory="{item.mb}M")]),
    "max_parallel": Shape(lambda n, folder: [
        table(n, folder, memory="{item.mb}M", max_parallel=50)]),
    "failures": Shape(lambda n, _: [
        array(n // 2, id="a", call=["./empty.so", "missing"], retries=1),
        array(n // 2, id="b", after_each="a", **CALL)], exit_code=1),
    "arrivals": Shape(lambda n, _: listed(n, lambda i: {"submit_at": i / n / 100})),
    "shortest first": Shape(lambda n, _: listed(n, lambda i: {"estimate": drawn(i, 1, n)}), "srtf"),
    "wide among narrow": Shape(lambda n, _: listed(n, lambda i: {
        "cpus": 24 if i % 10 == 0 else 1, "estimate": drawn(i, 50, 150)})),
    "many hosts": Shape(lambda n, _: [array(n, id="a", duration=1, **CALL)],
                        hosts=lambda count: count // 100),
    "memory on many hosts": Shape(lambda n, _: listed(n, lambda i: {
        "memory": f"{drawn(i, 1, 16)}G", "estimate": drawn(i, 50_000, 150_000) / 1000}),
        "fifo", lambda count: count // 100),
    "wide on many hosts": Shape(lambda n, _: listed(n, lambda i: {
        "cpus": 24 if i % 100 == 0 else 1, "estimate": drawn(i, 50_000, 150_000) / 1000}),
        "fifo", lambda count: count // 100),
}


def commands(shape: Shape, last: str) -> dict[str, list[str]]:
    run = ["jobs.json", "--slots=32", "--memory=64G", f"--policy={shape.policy}"]
    return {
        "check": ["check", "jobs.json"], "convert": ["convert", "jobs.json"],
        "simulate": ["simulate", "jobs.json", "--cluster=cluster.json", f"--policy={shape.policy}"],
        "run": run, "dry run": [*run, "--dry-run"], "run again": run,
        "status": ["status", "jobs.run"], "report": ["report", "jobs.run"],
        "json": ["report", "jobs.run", "--json"], "csv": ["report", "jobs.run", "--csv"],
        "html": ["report", "jobs.run", "--html", "out"],
        "trace": ["report", "jobs.run", "--trace", "out"],
        "explain": ["explain", "jobs.run", last], "output": ["output", "jobs.run", last],
        "wait": ["wait", "jobs.run"],
    }


def use_of(words: list[str], folder: Path, exit_code: int) -> tuple[float, float]:
    """Seconds and peak bytes. GNU time is small, whereas a child of Python inherits its peak."""
    began = time.perf_counter()
    done = subprocess.run(["/usr/bin/time", "-q", "-f", "%M", "-o", "peak", *words], cwd=folder,
                          stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, timeout=TIMEOUT_S, check=False)
    wall_s = time.perf_counter() - began
    if done.returncode not in (0, exit_code):
        raise RuntimeError(f"{words} exited {done.returncode}: {done.stderr[-2000:]!r}")
    return wall_s, 1024 * float((folder / "peak").read_text())


Uses = dict[str, tuple[float, float]]


def uses_of_shape(bench: Bench, shape: Shape, count: int, folder: Path) -> Uses:
    (folder / "empty.so").symlink_to(bench.program("libempty_call.so"))
    tasks = shape.tasks(count, folder)
    (folder / "jobs.json").write_text(json.dumps(tasks))
    (folder / "cluster.json").write_text(json.dumps(
        {"hosts": [{"count": shape.hosts(count), "agents": 32, "slots": 1, "memory": "64G"}]}))
    os.sync()  # or the journal's first sync would pay for these files
    return {name: use_of([str(bench.build / "mtsched"), *words], folder, shape.exit_code)
            for name, words in commands(shape, str(tasks[-1]["id"])).items()}


def uses_of_processes(bench: Bench, count: int, folder: Path) -> Uses:
    """What needs real processes, which take too long for the full count."""
    program, count = str(bench.build / "mtsched"), max(count // 10, 1)
    (folder / "shared.json").write_text(json.dumps(
        [array(count, id="a", command=["/bin/echo", "{item}"], stdout="all")]))
    (folder / "made.json").write_text(json.dumps(
        [array(count, id="a", command=["touch", "{item}.made"], outputs=["{item}.made"])]))
    (folder / "more.json").write_text(json.dumps(
        [{"id": f"t{index}", "command": ["/bin/true"]} for index in range(count)]))
    (folder / "submits.json").write_text(json.dumps(
        [{"command": f'"{program}" submit "$MTSCHED_RUN" more.json'}]))
    return {name: use_of([program, *words], folder, 0) for name, words in {
        "map": ["map", "/bin/echo {item}", *map(str, range(count))],
        "shared file": ["shared.json"], "output": ["output", "shared.run", "a"],
        "outputs": ["made.json"], "submit": ["submits.json"]}.items()}


def net_ratio(figures: list[float], least: float) -> float:
    tiny, small, large = figures
    return max(large - tiny, least) / max(small - tiny, least)


@dataclass
class Rows:
    """One measurement gives the rows of all commands, which are then handed out one by one."""
    measure: Callable[[int, Path], Uses]
    count: int
    left: dict[tuple[str, str], float] = field(default_factory=dict)

    def take(self, command: str, kind: str, folder: Path) -> float:
        if (command, kind) not in self.left:
            uses: list[Uses] = []
            # The first only warms up: after the files of the shape before have been removed, making
            # a run directory once takes 20 ms longer, which would be subtracted from both sizes.
            for count in (TINY, TINY, self.count, FACTOR * self.count):
                (folder / str(len(uses))).mkdir()
                uses.append(self.measure(count, folder / str(len(uses))))
            del uses[0]
            for name in uses[0]:
                times_s, peaks = ([use[name][which] for use in uses] for which in (0, 1))
                self.left[name, "time"] = net_ratio(times_s, LEAST_S)
                self.left[name, "memory"] = peaks[2] / peaks[1]
                self.left[name, "net memory"] = net_ratio(peaks, LEAST_BYTES)
        return self.left.pop((command, kind))


def suite(bench: Bench) -> Suite:
    count = max(bench.size(10_000), TINY)
    groups = [(name, Rows(partial(uses_of_shape, bench, shape), count), list(commands(shape, "")))
              for name, shape in SHAPES.items()]
    groups.append(("processes", Rows(partial(uses_of_processes, bench), count),
                   ["map", "shared file", "output", "outputs", "submit"]))
    return Suite("growth", f"times the cost of {count} tasks, at {FACTOR} times as many", "", [
        Case(f"{name}: {command}", kind, partial(rows.take, command, kind))
        for name, rows, names in groups for command in names
        for kind in ("time", "memory", "net memory")])
