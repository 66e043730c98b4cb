"""What rank 0 pays for tasks of a second on a million simulated cores."""
import json
from functools import partial
from pathlib import Path

from bench import Bench, Case, Suite, Word, execute

CORES, TASKS_PER_CORE = 128, 32
FIGURES = ("rank 0 alone", "with shared-memory messages", "with TCP messages", "% of slots busy")


def figures(bench: Bench, ranks_per_host: int, has_output: bool, folder: Path) -> list[float]:
    words: list[Word] = [bench.size(8192), CORES, ranks_per_host, TASKS_PER_CORE]
    if has_output:
        words.append("output")
    run = json.loads(execute([bench.program("simulated_hosts"), *words],
                             folder).stdout.splitlines()[-1])

    def messages_s(hosts: int) -> float:
        send_us, receive_us = map(float, execute(
            [*bench.launch_words(2, hosts), bench.program("message_cost"), bench.size(16_000),
             run["sent_bytes"] // run["sent"], run["received_bytes"] // run["received"]],
            folder).stdout.split())
        return float(run["sent"] * send_us + run["received"] * receive_us) / 1e6

    return [*(run["tasks"] / (run["cpu_s"] + added_s)
              for added_s in (0, messages_s(0), messages_s(2))), 100 * run["busy"]]


def suite(bench: Bench, name: str, ranks_per_host: int, has_output: bool) -> Suite:
    left: dict[str, float] = {}

    def take(figure: str, folder: Path) -> float:
        if figure not in left:
            left.update(zip(FIGURES, figures(bench, ranks_per_host, has_output, folder)))
        return left.pop(figure)

    return Suite(name, f"tasks per second of rank 0's processor, on {bench.size(8192)} hosts", "",
                 [Case(figure, "", partial(take, figure)) for figure in FIGURES])


def suites(bench: Bench) -> list[Suite]:
    return [suite(bench, "million", 1, False), suite(bench, "million-output", 1, True),
            suite(bench, "million-ranks", CORES, False)]
