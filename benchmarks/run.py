#!/usr/bin/python3
"""Runs the benchmarks, and writes a CSV file and an SVG plot for each suite."""
import argparse
import csv
import os
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from bench import HERE, Bench, Case, Suite, Unavailable
from plots import Point, plot, show
from suites import against_build, all_suites

LAUNCHER = "mpirun --oversubscribe -n {ranks}"
HOSTS_LAUNCHER = (shlex.quote(str(HERE.parent / "tests/beds/hosts.sh"))
                  + " -n {hosts} mpirun --host {host_list} -n {ranks}")


def measure(suite: Suite, repeats: int, scratch: Path) -> list[Point]:
    """Takes the cases in turn, so that a drifting machine affects all alike."""
    samples: dict[Case, list[float]] = {case: [] for case in suite.cases}
    for _ in range(repeats):
        for case in list(samples):
            try:
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    samples[case].append(case.measure(Path(folder)))
            except Unavailable as lack:
                print(f"  {case.series} {case.x}: left out: {lack}")
                del samples[case]
    return [Point(case.series, case.x, statistics.median(values), min(values), max(values))
            for case, values in samples.items()]


def print_figures(suite: Suite, points: list[Point]) -> None:
    for point in points:
        print(f"  {point.series} {point.x}".ljust(44),
              f"{show(point.median)} ({show(point.least)} to {show(point.most)})")
    medians: dict[tuple[str, object], float] = {
        (point.series, point.x): point.median for point in points}
    for above, below in suite.ratios:
        if above in medians and below in medians:
            names = (f"{series} {x}".strip() for series, x in (above, below))
            print(f"  {' / '.join(names)} = {medians[above] / medians[below]:.2f}")


def write_files(suite: Suite, points: list[Point], out: Path) -> None:
    with (out / f"{suite.name}.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([
            ["series", suite.x_label or "work", "median", "least", "most", "unit"],
            *([p.series, p.x, p.median, p.least, p.most, suite.unit] for p in points)])
    (out / f"{suite.name}.svg").write_text(
        plot(f"{suite.name}: {suite.unit}", suite.x_label, points), encoding="utf-8")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("suites", nargs="*", help="names; none means all")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build", help="build folder")
    parser.add_argument("--against", type=Path, metavar="BUILD",
                        help="another build folder, for the suite of that name")
    parser.add_argument("--out", type=Path, default=HERE / "results",
                        help="for results and runs; all hosts must see it")
    parser.add_argument("--data", type=Path, default=HERE.parent.parent / "shared/data",
                        help="has WfInstances workflows in wfformat/, for the replay suite")
    parser.add_argument("--repeats", type=int, default=3, help="of each measurement")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the task counts")
    parser.add_argument("--launcher", default=LAUNCHER, help="starts {ranks} ranks")
    parser.add_argument("--hosts-launcher", default=HOSTS_LAUNCHER,
                        help="starts {ranks} ranks on {hosts} hosts")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    bench = Bench(arguments.build.resolve(), arguments.data.resolve(), arguments.launcher,
                  arguments.hosts_launcher, arguments.scale)
    suites = {suite.name: suite for suite in all_suites(bench)}
    if arguments.against:
        suites["against"] = against_build(bench, arguments.against.resolve())
    if unknown := set(arguments.suites) - set(suites):
        sys.exit(f"unknown suite {', '.join(sorted(unknown))}; there are {', '.join(suites)}")
    if not bench.program("spawn_loop").exists():
        sys.exit(f"{bench.build} has no build; run: cmake -S . -B build && "
                 "cmake --build build --target benchmark_programs")
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.suites or suites:
        print(f"{name}: {suites[name].unit}; median (least to most)", flush=True)
        if points := measure(suites[name], arguments.repeats, arguments.out.resolve()):
            print_figures(suites[name], points)
            write_files(suites[name], points, arguments.out)


if __name__ == "__main__":
    main()
