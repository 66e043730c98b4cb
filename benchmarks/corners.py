"""Ordinary inputs that could cost far more than they should, each beside its easy twin."""
import json
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench import Bench, Case, Suite, Task, Unavailable, Word, array, execute


def pair(name: str, unit: str, hard: Case, easy: Case) -> Suite:
    return Suite(name, unit, "", [hard, easy], [((hard.series, ""), (easy.series, ""))])


def simulated_s(bench: Bench, folder: Path, file: Word, hosts: Task, *options: Word) -> float:
    (folder / "cluster.json").write_text(json.dumps({"hosts": [hosts]}))
    return execute([bench.build / "mtsched", "simulate", file, "--cluster", "cluster.json",
                    *options], folder).wall_s


def memory_sizes(bench: Bench) -> Suite:
    count = bench.size(16_000)

    def seconds(step_kib: int, folder: Path) -> float:
        draw = random.Random(1).randint
        (folder / "jobs.json").write_text(json.dumps([
            {"memory": f"{-(-draw(1 << 20, 16 << 20) // step_kib) * step_kib}K",
             "estimate": draw(50, 150)} for _ in range(count)]))
        return simulated_s(bench, folder, "jobs.json", {"count": 4, "slots": 32, "memory": "64G"})

    return pair("memory-sizes", f"s to simulate {count} tasks of 1 to 16 GiB",
                Case("a size each", "", partial(seconds, 1)),
                Case("8 sizes", "", partial(seconds, 2 << 20)))


def backfill(bench: Bench) -> Suite:
    def seconds(switch: str, folder: Path) -> float:
        log = bench.data / "swf/lublin_256.swf"
        if not log.exists():
            raise Unavailable(f"{log} is not there")
        return simulated_s(bench, folder, log, {"count": 256}, "--policy=fifo",
                           f"--backfill={switch}")

    return pair("backfill", "s to simulate 10,000 jobs of Lublin's model on 256 hosts",
                Case("on", "", partial(seconds, "on")), Case("off", "", partial(seconds, "off")))


def slow_open(bench: Bench) -> Suite:
    count, sleep = bench.size(320), f"sleep {0.5 * min(bench.scale, 1)}"
    slow = replace(bench, launcher=f"env LD_PRELOAD={bench.program('libslow_open.so')} "
                   + bench.launcher)

    def seconds(keys: Task, folder: Path) -> float:
        return slow.makespan_s(folder, [array(count, **keys)], 2, "--slots", 32)

    return pair("slow-open", f"s for {count} tasks on 32 slots, where opening a file takes 20 ms",
                Case("stdout", "", partial(seconds, {"command": sleep, "stdout": "{item}.slow"})),
                Case("redirection", "", partial(seconds, {"command": sleep + " > {item}.slow"})))


def mixed_output(bench: Bench) -> Suite:
    lines = bench.size(400)

    def seconds(slots: int, folder: Path) -> float:
        """Lines come at one rate in both cases, slowly enough to be captured one by one."""
        execute(["mkfifo", "silent"], folder)
        script = (f"exec 3<> silent; for i in $(seq {lines}); do echo line $i of {{item}}; "
                  f"read -t {slots * 80e-6:.5f} -u 3; done; true")
        tasks = [array(256, id="a", command=["bash", "-c", script])]
        bench.wall_s(folder, tasks, 2, "--slots", slots)
        words: list[Word] = [bench.build / "mtsched", "output", "jobs.run", "a"]
        return min(execute(words, folder).wall_s for _ in range(3))

    return pair("mixed-output", f"s for `output` of 256 tasks of {lines} lines",
                Case("256 at once", "", partial(seconds, 256)),
                Case("4 at once", "", partial(seconds, 4)))


def memory_watch(bench: Bench) -> Suite:
    def reached_mib(others: int, folder: Path) -> float:
        """The others sleep until the one that grows has been ended."""
        tasks: list[Task] = [
            {"id": "all", "command": "sleep 2", "priority": -1},
            {"id": "grows", "command": [str(bench.program("grow"))], "memory": "100M",
             "after": "all"},
            {"id": "end", "command": f'"{bench.build}/mtsched" cancel "$MTSCHED_RUN"',
             "after_any": "grows"},
            *([array(others, command=["sleep", "600"], memory="10M")] if others else [])]
        (folder / "jobs.json").write_text(json.dumps(tasks))
        execute([bench.build / "mtsched", "jobs.json", "--slots", others + 2], folder, (1, 75))
        return float(bench.output(folder, "grows").split()[-1])

    others = bench.size(500)
    return pair("memory-watch", "MiB that a task with a limit of 100 reaches, at 100 a second",
                Case(f"beside {others}", "", partial(reached_mib, others)),
                Case("alone", "", partial(reached_mib, 0)))


def one_task(bench: Bench) -> Suite:
    def median_ms(words: list[Word], folder: Path) -> float:
        times_s = []
        for number in range(21):
            (own := folder / str(number)).mkdir()
            (own / "tasks.txt").write_text("/bin/true\n")
            times_s.append(execute(words, own).wall_s)
        return 1000 * sorted(times_s)[10]

    return pair("one-task", "ms from start to exit, without a launcher",
                Case("mtsched", "", partial(median_ms, [bench.build / "mtsched", "tasks.txt"])),
                Case("xargs", "", partial(median_ms, ["xargs", "-a", "tasks.txt", "env"])))


def one_world(bench: Bench) -> Suite:
    count = bench.size(100)

    def each_ms(launch: str, folder: Path) -> float:
        tasks = [array(count, procs=4, launch=launch, command=["/bin/true"])]
        return 1000 * bench.makespan_s(folder, tasks, 5, "--slots", 1) / count

    return Suite("one-world", "ms for a task of 4 processes of /bin/true", "", [
        Case(f'"launch": "{launch}"', "", partial(each_ms, launch)) for launch in ("all", "each")])


def far_chain(bench: Bench) -> Suite:
    count = bench.size(40)

    def added_ms(folder: Path) -> float:
        """Only the host that rank 0 is not on has the resource."""
        tasks: list[Task] = [{"id": index, "command": ["sleep", "0.1"], "resources": {"far": 1},
                              "after": [index - 1][:index]} for index in range(count)]
        (folder / "jobs.json").write_text(json.dumps(tasks))
        script = '[ "$(hostname)" != "$(cat first)" ] && far=--resource=far=1; exec "$@" $far'
        launcher = bench.launch_words(4, 2)
        (folder / "first").write_text(execute([*launcher[:-1], 1, "hostname"], folder).stdout)
        execute([*launcher, "sh", "-c", script, "sh", bench.build / "mtsched", "jobs.json"], folder)
        report = json.loads(execute([bench.build / "mtsched", "report", "jobs.run", "--json"],
                                    folder).stdout)["tasks"]
        run_s = sum(task["end_s"] - task["start_s"] for task in report)
        return 1000 * float(report[-1]["end_s"] - report[0]["start_s"] - run_s) / (count - 1)

    return Suite("far-chain", "ms between the tasks of 0.1 s in a chain on another host", "",
                 [Case("mtsched", "", added_ms)])


def suites(bench: Bench) -> list[Suite]:
    return [make(bench) for make in (memory_sizes, backfill, slow_open, mixed_output, memory_watch,
                                     one_task, one_world, far_chain)]
