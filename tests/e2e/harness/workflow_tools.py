"""Follows the recipes of docs/workflow-tools.md, as they are written there."""
import os
import re
import shlex
import signal

from .launcher import launcher
from .mpi import need
from .settings import BUILD, PROGRAMS, REPOSITORY
from .waiting import wait_until

START, SYNC, SUBMIT, MAKE, END = re.findall(
    r"^```bash\n(.*?)\n```$", (REPOSITORY / "docs/workflow-tools.md").read_text(), re.M | re.S)
RECIPES = {"cluster-sync": SYNC, "cluster": SUBMIT, "make": MAKE}

SNAKEFILE = """
rule total:
    input: "world.txt", expand("parts/{n}.txt", n=range(PARTS))
    output: "total.txt"
    resources: mem_mb=400
    shell: "cat {input} | cksum > {output}"

rule part:
    output: "parts/{n}.txt"
    threads: lambda wildcards: 1 + (int(wildcards.n) % 10 == 0)
    resources: mem_mb=300
    shell: "echo {wildcards.n} ${{MTSCHED_CPUS:-{threads}}} $GREETING > {output}"

rule world:
    output: "world.txt"
    resources: procs=PROCS, mem_mb=400
    shell: "MPIRUN WORLD | cut -d ' ' -f 1-4 | sort > {output}"
"""


def environment(mt):
    """CI=true makes Snakemake look at its jobs each second, and not every ten."""
    return {"PATH": f"{BUILD}:{os.environ['PATH']}", "CI": "true", "GREETING": "hello there",
            "XDG_CACHE_HOME": mt.dir.parent / "cache", "MAKEFLAGS": None, "MAKELEVEL": None}


def start_script(mt, *pieces, before=(), **options):
    need("snakemake", "make")
    script = "\n".join(pieces)
    return mt.spawn([*before, "bash", "-c", script], env=environment(mt), **options)


def write_snakefile(mt, folder, parts, procs, is_local):
    """Only a task's mpirun knows by itself how many processes to start."""
    words = launcher().command([(str(procs), [])]) if is_local else [launcher().path]
    text = SNAKEFILE.replace("PARTS", str(parts)).replace("PROCS", str(procs))
    text = text.replace("MPIRUN", shlex.join(words)).replace("WORLD", str(PROGRAMS / "world"))
    return mt.write(f"{folder}/Snakefile", text).parent


def results_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.txt")
            if not path.relative_to(folder).parts[0].startswith((".", "flow.run"))}


def check_snakemake(mt, recipe, parts, procs, before=(), timeout=120):
    """Returns the report of a workflow that has made the same files as without mtsched."""
    local = write_snakefile(mt, "local", parts, procs, is_local=True)
    start_script(mt, "snakemake --cores 2", cwd=local).wait(timeout=timeout)
    sent = write_snakefile(mt, "sent", parts, procs, is_local=False)
    start_script(mt, START, recipe, END, before=before, cwd=sent).wait(timeout=timeout)
    assert results_in(sent) == results_in(local) and len(results_in(sent)) == parts + 2
    assert len(mt.lines("sent/world.txt")) == procs
    return mt.report("sent/flow.run")


def write_rules(mt, command, count):
    """The same rules for both tools. The last one comes after all the others."""
    names = [f"part{number}" for number in range(count)]
    mt.write("Makefile", f"last: {' '.join(names)}\n\ttouch last\npart%:\n\t{command}; touch $@\n")
    mt.write("Snakefile", f"rule last:\n    input: {names}\n    output: touch('last')\n"
                          f"rule part:\n    output: 'part{{n}}'\n    resources: mem_mb=300\n"
                          f"    shell: '{command}; touch {{output}}'\n")


def check_failure(mt, recipe, before=()):
    write_rules(mt, "exit 3", 1)
    flow = start_script(mt, START, recipe, END, before=before).wait(2 if recipe == MAKE else 1)
    assert ("Error 3" if recipe == MAKE else "Error in rule part") in flow.stderr
    assert not mt.exists("last") and mt.report("flow.run").summary["failed"] == 1


def check_ctrl_c(mt, recipe, before=()):
    """The signal goes to the tool's process group, as from a terminal. The run is in another."""
    write_rules(mt, "echo >> began; sleep 600", 2)
    run = start_script(mt, START, "touch live; wait", before=before)
    run.wait_until(lambda: mt.exists("live"), "the run")
    tool = start_script(mt, START.splitlines()[0],
                        re.sub(r"^(snakemake|make) ", r"exec \g<0>", recipe, flags=re.M))
    tool.wait_until(lambda: len(mt.lines("began")) == 2, "both jobs")
    os.killpg(tool.pid, signal.SIGINT)
    tool.wait(None)
    wait_until(lambda: not any("MTSCHED_TASK_ID" in process.env for process in mt.processes()),
               "the tasks to end")
    wait_until(lambda: mt.report("flow.run").summary["cancelled"] == 2, "their records")
    mt.cli("exec", "flow.run", "--", "true")
    mt.cli("cancel", "flow.run")
    run.wait()
    assert not mt.exists("last")
