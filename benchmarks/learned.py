#!/usr/bin/env python3
"""Prints tables of docs/performance.md: the learned policy against HEFT on public workflows."""
import argparse
import json
import statistics
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLUSTERS = ROOT / "jobs/clusters"
FOUR_SPEEDS = CLUSTERS / "four-speeds.json"
NOISY_SEEDS = range(1, 6)
LARGE = ("_1000", "_997")

# From a workflow, a cluster, the noise and the seed to a makespan.
Planner = Callable[[Path, Path, float, int], float]


def output_of(*argv: object) -> str:
    return subprocess.run([str(word) for word in argv], check=True, capture_output=True,
                          text=True).stdout


def simulated(build: Path, *options: object) -> Planner:
    @cache
    def plan(file: Path, cluster: Path, noise: float, seed: int) -> float:
        report = output_of(build / "mtsched", "simulate", file, "--cluster", cluster, "--json",
                           "--noise", noise, "--seed", seed, *options)
        return float(json.loads(report)["summary"]["makespan_s"])
    return plan


def baseline(build: Path, name: str) -> Planner:
    return lambda *case: float(output_of(build / "benchmarks/planners", name, *case))


def ratios(planner: Planner, heft: Planner, files: list[Path], cluster: Path,
           noise: float = 0) -> list[float]:
    return [planner(file, cluster, noise, seed) / heft(file, cluster, noise, seed)
            for file in files for seed in (NOISY_SEEDS if noise else [0])]


def planners(build: Path, models: list[Path]) -> dict[str, Planner]:
    table = {"heft": simulated(build, "--policy=heft"),
             "best of 64 perturbed HEFT runs": baseline(build, "perturbed"),
             "search": simulated(build, "--policy=search"),
             "the lookahead alone": baseline(build, "lookahead")}
    choices: dict[str, list[str]] = {"built-in": []}
    choices.update({path.name: [f"--model={path}"] for path in models})
    for name, options in choices.items():
        for rollouts in 1, 64:
            table[f"{name}, --rollouts {rollouts}"] = simulated(build, "--rollouts", rollouts,
                                                                *options)
    return table


def print_row(name: str, *values: float) -> None:
    print("|", " | ".join([name, *(f"{value:.3f}" for value in values)]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with dax/ and wfformat/")
    parser.add_argument("models", type=Path, nargs="*", help="models beside the built-in one")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    args = parser.parse_args()
    dax = sorted(args.data.glob("dax/*_*.xml"))
    sets = {"small": [file for file in dax if not file.stem.endswith(LARGE)],
            "large": [file for file in dax if file.stem.endswith(LARGE)],
            "wfformat": sorted(args.data.glob("wfformat/*.json"))}
    if not all(sets.values()):
        parser.error(f"{args.data} lacks dax/*.xml or wfformat/*.json")
    table = planners(args.build, args.models)
    heft, mean = table["heft"], statistics.geometric_mean
    print("| Planner | Mean | Worst | Mean with --noise 0.3 |\n|---|--:|--:|--:|")
    for name, planner in table.items():
        exact = ratios(planner, heft, sets["small"], FOUR_SPEEDS)
        print_row(name, mean(exact), max(exact),
                  mean(ratios(planner, heft, sets["small"], FOUR_SPEEDS, 0.3)))
    print("\n| One pass on |", " | ".join(sets), "| Worst |\n|---|--:|--:|--:|--:|")
    for cluster in sorted(CLUSTERS.glob("*.json")):
        found = [ratios(table["built-in, --rollouts 1"], heft, files, cluster)
                 for files in sets.values()]
        print_row(cluster.name, *map(mean, found), max(max(values) for values in found))
    print("\n| Planning | heft, ms | learned, ms | Ratio |\n|---|--:|--:|--:|")
    for file in sets["large"]:
        times = output_of(args.build / "benchmarks/planners", "time", file, FOUR_SPEEDS).split()
        heft_us, learned_us = (statistics.median(map(int, times[at::2])) for at in (0, 1))
        print_row(file.stem, heft_us / 1000, learned_us / 1000, learned_us / heft_us)


if __name__ == "__main__":
    main()
