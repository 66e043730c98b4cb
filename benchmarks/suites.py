"""What is measured. Each suite is one plot; its ratios are the figures that matter."""
import json
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Callable, Iterator

import corners
import growth
import million
import peers
import python_pools
import up_to_date
from bench import HERE, Bench, Case, Suite, Task, Unavailable, array, execute, sleeps, trues

TWO_SLOTS = ("--slots", 1)  # on three ranks
IDLE_S = 7.5  # two heartbeats


def empty_calls(bench: Bench, count: int) -> Task:
    return array(count, id="calls", call=[str(bench.program("libempty_call.so")), "nothing"])


def spawn(bench: Bench) -> Suite:
    count = bench.size(20_000)

    def net(ranks: int, folder: Path) -> float:
        return bench.net_s(folder, trues(count), ranks, *TWO_SLOTS)

    return Suite("spawn", f"s for {count} /bin/true (mtsched: net)", "", [
        Case("bare loop", "", lambda folder: peers.bare_loop(bench, folder, count)),
        Case("3 ranks", "", partial(net, 3)),
        Case("64 ranks", "", partial(net, 64)),
    ], [(("3 ranks", ""), ("bare loop", "")), (("64 ranks", ""), ("bare loop", ""))])


def against_peers(bench: Bench) -> Suite:
    count = bench.size(10_000)
    runners: list[tuple[str, Callable[[Bench, Path, int], float], int]] = [
        ("xargs", peers.xargs, count),
        ("GNU parallel", peers.gnu_parallel, bench.size(1000)),
        ("Makeflow", peers.makeflow, bench.size(1000)),
        ("pegasus-mpi-cluster", peers.pegasus_mpi_cluster, count),
        ("HyperQueue", peers.hyperqueue, count),
    ]

    def scaled(runner: Callable[[Bench, Path, int], float], tasks: int, folder: Path) -> float:
        return runner(bench, folder, tasks) * count / tasks

    cases = [Case(name, "", partial(scaled, runner, tasks)) for name, runner, tasks in runners]
    own = Case("mtsched", "", lambda folder: bench.wall_s(folder, trues(count), 3, *TWO_SLOTS))
    return Suite("peers", f"s for {count} /bin/true on 2 slots", "", [own, *cases],
                 [((case.series, ""), ("mtsched", "")) for case in cases])


def nothing_to_do(bench: Bench) -> Suite:
    count = bench.size(100_000)
    cases = up_to_date.cases(bench, count)
    return Suite("up-to-date", f"s to find {count} tasks with an input and an output done", "",
                 cases, [((own.series, ""), (peer.series, ""))
                         for own in cases[:2] for peer in cases[2:]])


def chain_of(count: int) -> list[Task]:
    return [{"id": index, "command": ["/bin/true"], "after": [index - 1][:index]}
            for index in range(count)]


def chain(bench: Bench) -> Suite:
    count = bench.size(2000)
    tasks = chain_of(count)
    return Suite("chain", f"s for a chain of {count} (mtsched: net)", "", [
        Case("bare loop", "", lambda folder: peers.bare_loop(bench, folder, count, 1)),
        Case("mtsched", "", lambda folder: bench.net_s(folder, tasks, 3, *TWO_SLOTS)),
    ], [(("mtsched", ""), ("bare loop", ""))])


def exec_latency(bench: Bench) -> Suite:
    count = bench.size(500)
    program = str(bench.build / "mtsched")

    def each_ms(words: list[str], folder: Path) -> float:
        began = time.perf_counter()
        for _ in range(count):
            subprocess.run(words, cwd=folder, check=True)
        return (time.perf_counter() - began) / count * 1000

    def in_live_run(words: list[str], folder: Path) -> float:
        with subprocess.Popen([*bench.launch_words(3), program, "--stay", "--run-dir", "live.run",
                               "--slots", "1"], cwd=folder, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE) as run:
            assert run.stdout and run.stdout.readline()
            try:
                return each_ms([program, "exec", "live.run", "--", *words], folder)
            finally:
                execute([program, "cancel", "live.run"], folder)
                run.communicate()

    return Suite("exec", "ms from start to exit, one at a time", "", [
        Case("true alone", "", partial(each_ms, ["true"])),
        Case("mtsched exec -- true", "", partial(in_live_run, ["true"]))])


def calls(bench: Bench) -> Suite:
    count = bench.size(1_000_000)
    return Suite("calls", "empty calls per second on 3 ranks (mtsched: net)", "", [
        Case("mpi4py.futures", "",
             lambda folder: peers.mpi4py_futures_rate(bench, folder, bench.size(10_000))),
        Case("mtsched", "",
             lambda folder: count / bench.net_s(folder, [empty_calls(bench, count)], 3)),
    ], [(("mtsched", ""), ("mpi4py.futures", ""))])


def pushed_calls(bench: Bench) -> Suite:
    """Long tasks are pushed, one message each way, so this is their cost to the scheduler."""
    count = bench.size(50_000)
    return Suite("pushed-calls", "empty calls per second on 9 ranks, pushed", "", [
        Case("mtsched", "", lambda folder: count / bench.makespan_s(
            folder, [empty_calls(bench, count)], 9, "--dispatch", "push"))])


def idle(bench: Bench) -> Suite:
    def busiest_host_percent(hosts: int, folder: Path) -> float:
        probe: Task = {"id": "probe", "hosts": max(hosts, 1), "launch": "each", "command": [
            sys.executable, str(HERE / "programs/idle_probe.py"), IDLE_S * min(bench.scale, 1)]}
        bench.wall_s(folder, [probe], 64, hosts=hosts)
        return 100 * max(float(share) for share in bench.output(folder, "probe").split())

    return Suite("idle", "% of one core on the busiest host, 64 idle ranks", "", [
        Case("1 host", "", partial(busiest_host_percent, 0)),
        Case("4 hosts", "", partial(busiest_host_percent, 4))])


def dispatch(bench: Bench) -> Suite:
    count, long_s = bench.size(4000), 2 * min(bench.scale, 1)
    quick: Task = {"command": ["/bin/true"]}
    slow: Task = {"command": ["sleep", long_s]}
    mixed = [slow if index % (count // 4) == count // 8 else quick
             for index in range(count)]
    works: dict[str, list[Task]] = {"instant": trues(count), "4 long among instant": mixed}

    def makespan(mode: str, work: str, folder: Path) -> float:
        return bench.makespan_s(folder, works[work], 5, "--slots", 1, "--dispatch", mode)

    return Suite("dispatch", f"s for {count} tasks on 4 slots", "", [
        Case(mode, work, partial(makespan, mode, work))
        for work in works for mode in ("push", "pull", "auto")
    ], [(("auto", work), ("push", work)) for work in works])


def memory(bench: Bench) -> Suite:
    # The lock file names rank 0's process, so this needs rank 0 on the agents' host.
    probe: Task = {"id": "probe", "priority": -1, "cpus": 2, "command":
                   "read -r _ _ pid _ <\"$MTSCHED_RUN/lock\"; grep VmHWM /proc/$pid/status"}

    def peak_bytes(tasks: list[Task], folder: Path) -> float:
        folder.mkdir()
        (folder / "empty.so").symlink_to(bench.program("libempty_call.so"))
        bench.wall_s(folder, [*tasks, probe], 3, *TWO_SLOTS)
        return int(bench.output(folder, "probe").split()[1]) * 1024

    def as_array(count: int) -> list[Task]:
        return [empty_calls(bench, count)]

    def as_product(count: int) -> list[Task]:
        return [{"product": {"a": f"1-{max(count // 100, 1)}", "b": "1-10", "c": list(range(10))},
                 "call": ["./empty.so", "nothing", "{item.a}"]}]

    def as_list(count: int) -> list[Task]:
        return [{"id": f"task{index}", "call": ["./empty.so", "nothing"]} for index in range(count)]

    def per_task(count: int, write: Callable[[int], list[Task]], folder: Path) -> float:
        tasks = write(count)
        return (peak_bytes(tasks, folder / "full") - peak_bytes([], folder / "empty")) / count

    elements, listed = bench.size(10_000_000), bench.size(1_000_000)
    return Suite("memory", "bytes per task at rank 0's peak, above an empty run", "", [
        Case(f"array of {elements}", "", partial(per_task, elements, as_array)),
        Case(f"product of {elements}", "", partial(per_task, elements, as_product)),
        Case(f"list of {listed}", "", partial(per_task, listed, as_list))])


def task_count(bench: Bench) -> Suite:
    def call_us(count: int, folder: Path) -> float:
        return bench.net_s(folder, [empty_calls(bench, count)], 3) / count * 1e6

    def process_us(count: int, folder: Path) -> float:
        return bench.makespan_s(folder, trues(count), 3, *TWO_SLOTS) / count * 1e6

    few_calls, many_calls = bench.size(500_000), bench.size(5_000_000)
    few, many = bench.size(2000), bench.size(100_000)
    return Suite("task-count", "µs per task", "tasks", [
        *(Case("calls", count, partial(call_us, count)) for count in (few_calls, many_calls)),
        *(Case("/bin/true", count, partial(process_us, count)) for count in (few, many)),
    ], [(("calls", many_calls), ("calls", few_calls)), (("/bin/true", many), ("/bin/true", few))])


def big_file(bench: Bench) -> Suite:
    def seconds(folder: Path) -> float:
        (folder / "empty.so").symlink_to(bench.program("libempty_call.so"))
        tasks: list[Task] = [{"id": f"task{index}", "call": ["./empty.so", "nothing", "x" * 150]}
                             for index in range(bench.size(1_000_000))]
        return bench.wall_s(folder, tasks, 3)

    return Suite("big-file", f"s to run a job file of {200 * bench.scale:g} MB", "",
                 [Case("mtsched", "", seconds)])


def scheduler_alone(bench: Bench) -> Suite:
    def cost_us(agents: int, folder: Path) -> float:
        return float(execute([bench.program("scheduler_alone"), agents, bench.size(2_000_000)],
                             folder).stdout)

    counts = [1000, 10_000, 100_000]
    return Suite("scheduler-alone", "µs of processor per task", "simulated agents",
                 [Case("core", agents, partial(cost_us, agents)) for agents in counts],
                 [(("core", 10 * agents), ("core", agents)) for agents in counts[:-1]])


def ranks_and_hosts(bench: Bench) -> Iterator[Suite]:
    count = bench.size(2000)

    def rate(ranks: int, hosts: int, folder: Path) -> float:
        return count / bench.makespan_s(folder, trues(count), ranks, "--pin", "off", hosts=hosts)

    yield Suite("ranks", "/bin/true per second", "ranks",
                [Case("mtsched", ranks, partial(rate, ranks, 0)) for ranks in (2, 4, 16, 64)])
    yield Suite("hosts", "/bin/true per second", "hosts", [
        Case("mtsched", hosts, partial(rate, hosts + 1, hosts)) for hosts in (1, 4, 16)])


def efficiency(bench: Bench) -> Iterator[Suite]:
    """Tasks sleep, so that a small machine can stand in for many cores."""
    def percent(agents: int, slots: int, count: int, seconds: float, folder: Path) -> float:
        makespan_s = bench.makespan_s(folder, sleeps(count, seconds), agents + 1, "--slots", slots)
        return 100 * count * seconds / (agents * slots) / makespan_s

    seconds = 0.1 * min(bench.scale, 1)
    yield Suite("scaling", f"% efficiency, tasks of {seconds:g} s", "agents of 4 slots", [
        Case(kind, agents, partial(percent, agents, 4, count, seconds)) for agents in (1, 4, 16)
        for kind, count in (("strong", 128), ("weak", 32 * agents))])
    yield Suite("task-length", "% efficiency on 4 slots", "task length in ms", [
        Case("mtsched", ms, partial(percent, 2, 2, 4 * max(bench.size(1000) // ms, 1), ms / 1e3))
        for ms in (1, 10, 100, 1000)])


def multi_node(bench: Bench) -> Suite:
    count, program = bench.size(8), bench.program("empty_mpi")

    def per_task(keys: Task, folder: Path) -> float:
        return bench.makespan_s(folder, [array(count, **keys)], 5, "--slots", 1) / count

    call = {"nodes": 4, "call": empty_calls(bench, 1)["call"]}
    return Suite("multi-node", "s per 4-process task", "", [
        Case("fresh mpirun", "", lambda folder: bench.empty_job_s(folder, 4)),
        Case("MPI program", "", partial(per_task, {"procs": 4, "command": [str(program)]})),
        Case("call", "", partial(per_task, call)),
    ], [(("MPI program", ""), ("fresh mpirun", ""))])


def slot_policy(bench: Bench) -> Suite:
    count = bench.size(2000)
    works: dict[str, list[Task]] = {
        "instant": trues(count),
        "whole agents among small": [
            array(8, command=["sleep", 0.8], priority=1),
            array(4, command=["sleep", 0.2], nodes=1, launch="each")]}

    def makespan(policy: str, work: str, folder: Path) -> float:
        return bench.makespan_s(folder, works[work], 5, "--slots", 4, "--slot-policy", policy)

    return Suite("slot-policy", "s on 4 agents of 4 slots", "", [
        Case(policy, work, partial(makespan, policy, work))
        for work in works for policy in ("bias", "round-robin")
    ], [(("round-robin", work), ("bias", work)) for work in works])


def replay(bench: Bench) -> Suite:
    """Real workflows, scaled to a few seconds, live against simulated."""
    def live_over_simulated(name: str, folder: Path) -> float:
        workflow = bench.data / "wfformat" / f"{name}-001.json"
        if not workflow.exists():
            raise Unavailable(f"{workflow} is not there")
        (folder / "cluster.json").write_text('{"hosts": [{"agents": 2, "slots": 2}]}')
        simulated_s = bench.makespan_in(folder, "simulate", workflow, "--cluster", "cluster.json",
                                        "--policy", "heft")
        target_s = 4 * min(bench.scale, 1)
        execute([*bench.launch_words(3), bench.build / "mtsched", workflow, "--run-dir", "live",
                 "--replay", target_s / simulated_s, "--policy", "heft", "--slots", 2], folder)
        return bench.makespan_in(folder, "report", "live") / target_s

    names = ["montage-chameleon-2mass-005d", "epigenomics-chameleon-hep-1seq-100k",
             "soykb-chameleon-10fastq-10ch"]
    return Suite("replay", "live makespan over simulated, under heft", "", [
        Case(name.split("-")[0], "", partial(live_over_simulated, name)) for name in names])


def preemption(bench: Bench) -> Suite:
    tasks: list[Task] = [
        {"id": "long", "command": "sleep 1; sleep 1", "estimate": 2, "preempt": "suspend"},
        {"id": "short", "command": "sleep 0.2", "estimate": 0.2, "submit_at": 0.3}]

    def short_ends_s(policy: str, folder: Path) -> float:
        bench.wall_s(folder, tasks, 2, "--slots", 1, "--policy", policy)
        report = execute([bench.build / "mtsched", "report", "jobs.run", "--json"], folder).stdout
        return float(json.loads(report)["tasks"][1]["end_s"])

    return Suite("preemption", "s until a short task ends that arrived behind one of 2 s", "", [
        Case(policy, "", partial(short_ends_s, policy)) for policy in ("fifo", "srtf")])


def against_build(bench: Bench, other_build: Path) -> Suite:
    """The work of spawn, chain and calls, done in turn by this build and by another."""
    work: dict[str, tuple[list[Task], int]] = {
        "spawn": (trues(bench.size(20_000)), 3),
        "spawn on 64": (trues(bench.size(20_000)), 64),
        "chain": (chain_of(bench.size(2000)), 3),
        "calls": ([empty_calls(bench, bench.size(1_000_000))], 3),
        "echo": ([array(bench.size(10_000), command=["/bin/echo", "{item}"])], 3)}

    def net(build: Path, name: str, folder: Path) -> float:
        tasks, ranks = work[name]
        return (replace(bench, build=build).wall_s(folder, tasks, ranks, *TWO_SLOTS)
                - bench.empty_job_s(folder, ranks))

    builds = {"this": bench.build, "other": other_build}
    return Suite("against", "s, net", "work",
                 [Case(series, name, partial(net, build, name))
                  for name in work for series, build in builds.items()],
                 [(("this", name), ("other", name)) for name in work])


def python_calls(bench: Bench) -> list[Suite]:
    def suite(name: str, unit: str, cases: list[tuple[str, str, str, int]]) -> Suite:
        """Each case is a series, a pool, its work and a count. Ratios are to the first."""
        def rate(pool: str, work: str, count: int, folder: Path) -> float:
            return count / python_pools.seconds(bench, pool, work, count, folder)
        return Suite(name, f"{unit} a second on 2 workers", "",
                     [Case(series, "", partial(rate, pool, work, bench.size(count)))
                      for series, pool, work, count in cases],
                     [((cases[0][0], ""), (case[0], "")) for case in cases[1:]])

    return [
        suite("python-submit", "empty calls, one submit each,", [
            ("mtsched", "mtsched", "submit", 20_000),
            ("mpi4py.futures", "mpi4py", "submit", 20_000),
            ("ProcessPoolExecutor", "processes", "submit", 20_000),
            ("Dask", "dask", "submit", 5000), ("Parsl", "parsl", "submit", 5000)]),
        suite("python-map", "empty calls in a map", [("mtsched", "mtsched", "map", 1_000_000)]),
        suite("python-latency", "empty calls, one at a time,", [
            ("ProcessPoolExecutor", "processes", "one-by-one", 2000),
            ("mtsched", "mtsched", "one-by-one", 2000)]),
        suite("python-numpy", "calls that import and use numpy", [
            ("warm workers", "mtsched", "numpy", 200), ("commands", "mtsched", "commands", 200)])]


def joined_job(bench: Bench) -> Suite:
    """Both jobs work at once, with a slot each, so that they meet the same machine."""
    count, seconds = bench.size(2000), 0.01
    program = str(bench.build / "mtsched")

    def cancel(folder: Path) -> None:
        subprocess.run([program, "cancel", "jobs.run"], cwd=folder, capture_output=True,
                       check=False)

    def efficiency_of(job: int, folder: Path) -> float:
        (folder / "more.json").write_text(json.dumps(sleeps(count, seconds)))
        words = [*bench.launch_words(2), program, "--join", "--stay", "--run-dir", "jobs.run",
                 "--slots", "1"]
        with ExitStack() as jobs:
            for _ in range(2):
                run = jobs.enter_context(subprocess.Popen(
                    words, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL))
                jobs.callback(cancel, folder)
                assert run.stdout and run.stdout.readline()
            execute([program, "submit", "jobs.run", "more.json"], folder)
            execute([program, "wait", "jobs.run"], folder)
        report = json.loads(execute([program, "report", "jobs.run", "--json"], folder).stdout)
        own = [task for task in report["tasks"] if task["ranks"] == [report["agents"][job]["rank"]]]
        span_s = max(task["end_s"] for task in own) - min(task["start_s"] for task in own)
        return float(len(own) * seconds / span_s)

    return Suite("joined", "share of a slot's time that 10 ms tasks use", "", [
        Case("leader's agent", "", partial(efficiency_of, 0)),
        Case("joined job's agent", "", partial(efficiency_of, 1)),
    ], [(("joined job's agent", ""), ("leader's agent", ""))])


def all_suites(bench: Bench) -> list[Suite]:
    return [spawn(bench), against_peers(bench), chain(bench), exec_latency(bench),
            nothing_to_do(bench),
            calls(bench), pushed_calls(bench), *python_calls(bench),
            idle(bench), dispatch(bench), memory(bench), task_count(bench), big_file(bench),
            scheduler_alone(bench), *ranks_and_hosts(bench), *efficiency(bench),
            joined_job(bench),
            multi_node(bench), slot_policy(bench), replay(bench), preemption(bench),
            *corners.suites(bench), *million.suites(bench), growth.suite(bench)]
