"""Runs as a task, and prints the share of one core that mtsched uses on this host meanwhile."""
import os
import sys
import time
from pathlib import Path

SETTLE_S = 1.0


def is_ours(process: Path) -> bool:
    try:
        # Simulated hosts share one process table, and differ in their host name's namespace.
        return ((process / "comm").read_text().strip() in ("mtsched", "task-keeper")
                and os.readlink(process / "ns/uts") == os.readlink("/proc/self/ns/uts")
                and os.readlink(process / "cwd") == os.getcwd())
    except OSError:
        return False


def cpu_seconds(processes: list[Path]) -> float:
    return sum(int(stat.read_text().split()[0]) for process in processes
               for stat in process.glob("task/*/schedstat")) / 1e9


def main() -> None:
    time.sleep(SETTLE_S)
    processes = [process for process in Path("/proc").glob("[0-9]*") if is_ours(process)]
    if not processes:
        sys.exit("no mtsched process is visible")
    began, before = time.monotonic(), cpu_seconds(processes)
    time.sleep(float(sys.argv[1]))
    print((cpu_seconds(processes) - before) / (time.monotonic() - began))


if __name__ == "__main__":
    main()
