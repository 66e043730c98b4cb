"""No source files call each other in a circle, so each can be read and tested before its users."""
import graphlib
import subprocess

import pytest

from harness.settings import BUILD, REPOSITORY, TIMEOUT_S


def unit_of(source):
    """The files that share the core's private state count as one."""
    return "the core" if '#include "sched/core.h"' in source.read_text() else source.name


def calls_between_files():
    sources = {}
    for source in REPOSITORY.glob("src/*/*.c"):
        objects = BUILD.glob(f"CMakeFiles/mtsched*.dir/{source.relative_to(REPOSITORY)}.o")
        compiled = max(objects, key=lambda path: path.stat().st_mtime)
        sources[str(compiled)] = f"{source.parent.name}/{unit_of(source)}"
    command = ["nm", "--print-file-name", "--portability", "--extern-only", *sources]
    symbols = subprocess.run(command, capture_output=True, text=True, check=True,
                             timeout=TIMEOUT_S).stdout
    definer, uses = {}, []
    for line in symbols.splitlines():
        compiled, rest = line.rsplit(": ", 1)
        name, kind = rest.split()[:2]
        if kind == "U":
            uses.append((sources[compiled], name))
        elif name.startswith("mt_"):
            definer[name] = sources[compiled]
    calls = {unit: set() for unit in sources.values()}
    for user, name in uses:
        calls[user] |= {definer.get(name, user)} - {user}
    return calls


def test_no_files_call_each_other_in_a_circle():
    calls = calls_between_files()
    graphlib.TopologicalSorter(calls).prepare()
    calls["rank0/dispatch.c"].add("rank0/run.c")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(calls).prepare()
