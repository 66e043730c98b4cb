"""GROMACS as two MPI tasks that span three Slurm jobs, each going on from its own checkpoint."""
import itertools
import re

from harness import REPOSITORY, await_files, launcher, wait_until
from harness.mpi import need

REPLICAS = ("a", "b")
TOPOLOGY = """[ defaults ]
1 2
[ atomtypes ]
Ar 39.948 0 A 0.34 0.996
[ moleculetype ]
Ar 1
[ atoms ]
1 Ar 1 Ar Ar 1 0
[ system ]
argon
[ molecules ]
Ar 1000
"""
LOG_STEPS = 20
PARAMETERS = f"nsteps=-1\ndt=0.005\nnstlog={LOG_STEPS}\ngen-vel=yes\ngen-temp=90\n"


def prepare(mt):
    atoms = [f"{n:5}Ar      Ar{n:5}" + "".join(f"{0.38 * axis:8.3f}" for axis in place)
             for n, place in enumerate(itertools.product(range(10), repeat=3), 1)]
    mt.write("conf.gro", "\n".join(["argon", "1000", *atoms, "3.8 3.8 3.8\n"]))
    mt.write("topol.top", TOPOLOGY)
    mt.write("grompp.mdp", PARAMETERS)
    for replica in REPLICAS:
        mt.spawn(["gmx", "grompp", "-o", f"{replica}.tpr"]).wait()


def logged_steps(mt, replica):
    log = "\n".join(mt.lines(f"{replica}.log"))
    return [int(step) for step in re.findall(r"Step +Time\n +(\d+) ", log)]


def test_two_simulations_span_three_jobs_and_their_logs_are_whole(mt):
    need("gmx", "gmx_mpi")
    prepare(mt)
    manual = (REPOSITORY / "docs" / "failures.md").read_text()
    mt.write("jobs.json", re.search(r"```json\n([^`]*gmx_mpi[^`]*)```", manual)[1])
    # Each job waits for the test, so that nothing depends on the machine's speed.
    starter = mt.write("starter", '#!/bin/sh\nif [ "$1" != --version ]; then '
                       "echo $SLURM_JOB_ID >> jobs; " + await_files("go.$(wc -l < jobs)")
                       + f'; fi; exec {launcher().path} "$@"\n', 0o755)
    mt.cli("batch", "jobs.json", "--", "--nodes=2", "--exclusive", "--time=60",
           env={"MTSCHED_MPIRUN": starter}, find_leaks=False)
    reached = dict.fromkeys(REPLICAS, 0)
    for number in (1, 2):
        mt.write(f"go.{number}")
        wait_until(lambda: all(max(logged_steps(mt, replica), default=0) > step + LOG_STEPS
                               for replica, step in reached.items()), "both to advance")
        mt.spawn(["scancel", "--batch", "--signal=USR1", mt.lines("jobs")[-1]]).wait()
        wait_until(lambda: len(mt.lines("jobs")) > number, "the next job")
        reached = {replica: logged_steps(mt, replica)[-1] for replica in REPLICAS}
    last = (max(reached.values()) // LOG_STEPS + 5) * LOG_STEPS
    for replica in REPLICAS:
        mt.spawn(["gmx", "convert-tpr", "-s", f"{replica}.tpr", "-nsteps", last,
                  "-o", "ending.tpr"]).wait()
        (mt.dir / "ending.tpr").replace(mt.dir / f"{replica}.tpr")
    mt.write("go.3")
    wait_until(lambda: not mt.spawn(["squeue", "--noheader"]).wait().stdout, "the last job to end")

    assert len(mt.lines("jobs")) == 3 and mt.report().summary["succeeded"] == 2
    for replica in REPLICAS:
        log, steps = mt.read(f"{replica}.log"), logged_steps(mt, replica)
        assert log.count("Restarting from checkpoint, appending") == 2
        assert log.count("Using 2 MPI processes") == 3
        assert steps == sorted(steps) and set(steps) >= set(range(0, last + 1, LOG_STEPS))
        assert mt.read(f"{replica}.err").count("starting mdrun") == 3
