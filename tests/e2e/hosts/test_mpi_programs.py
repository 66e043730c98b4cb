"""Debian's own MPI programs as 4-process tasks on two hosts, against a plain mpirun of each."""
import re
from pathlib import Path

import pytest

from harness.launcher import Launcher
from harness.mpi import build_world_with_mpich, need, world_hosts

HPCC_EXAMPLE = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
MELT = """
units lj
lattice fcc 0.8442
region box block 0 5 0 5 0 5
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 12345 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
fix 1 all nve
thermo 10
run 30
"""
SCRIPT = """
from mpi4py import MPI
world = MPI.COMM_WORLD
squares = world.gather((world.rank ** 2, MPI.Get_processor_name()))
if world.rank == 0:
    print(world.size, squares)
"""


def as_task_and_plain(mt, argv, mpirun="mpirun.openmpi", plain_hosts=None):
    """Runs it in the folders task/ and plain/, and returns both outputs."""
    need(mpirun)
    for folder in ("task", "plain"):
        (mt.dir / folder).mkdir(exist_ok=True)
    mt.job([{"id": "it", "procs": 4, "command": argv, "cwd": "task"}])
    mt.run("--slots=1", hosts={"h1": 3, "h2": 2}, timeout=120)
    report = mt.report()
    hosts = {agent["rank"]: agent["host"] for agent in report.agents}
    assert {hosts[rank] for rank in report["it"]["ranks"]} == {"h1", "h2"}
    plain = mt.spawn(Launcher(mpirun).command([(4, argv)], plain_hosts or {"h1": 2, "h2": 2}),
                     cwd=mt.dir / "plain", env={"OMP_NUM_THREADS": 1})
    return mt.output("it"), plain.wait(timeout=120).stdout


def test_hpcc(mt):
    need("hpcc")
    if not HPCC_EXAMPLE.exists():
        pytest.skip(f"{HPCC_EXAMPLE} is missing")
    small = re.sub(r"(?m)^\d+(\s+Ns)$", r"100\1", HPCC_EXAMPLE.read_text())
    for folder in ("task", "plain"):
        mt.write(f"{folder}/hpccinf.txt", small)
    as_task_and_plain(mt, ["hpcc"], plain_hosts={"h1": 4})  # Its ping-pong is slow over TCP.

    names = r"(?m)^(Success|CommWorldProcs|HPL_N|HPL_[ABX]norm\w|MPIRandomAccess_Errors)=(.*)$"
    task, plain = (dict(re.findall(names, mt.read(f"{folder}/hpccoutf.txt")))
                   for folder in ("task", "plain"))
    assert (task["Success"], task["CommWorldProcs"], task["HPL_N"]) == ("1", "4", "100")
    assert float(task["HPL_XnormI"]) > 0 and task == plain


def test_mpi4py(mt):
    if mt.spawn(["/usr/bin/python3", "-c", "import mpi4py"]).wait(None).code != 0:
        pytest.skip("mpi4py is not installed")
    task, plain = as_task_and_plain(mt, ["/usr/bin/python3", "-c", SCRIPT])
    assert task == plain == "4 [(0, 'h1'), (1, 'h1'), (4, 'h2'), (9, 'h2')]\n"


def test_lammps(mt):
    need("lmp")
    outputs = as_task_and_plain(mt, ["lmp", "-in", str(mt.write("in.melt", MELT))])
    task, plain = (re.search(r"(?s)Step .*?\n(.*)\nLoop time of \S+ on 4 procs", output)[1]
                   for output in outputs)
    assert len(task.splitlines()) == 4 and task == plain


def test_program_built_with_mpich(mt):
    task, plain = as_task_and_plain(mt, [build_world_with_mpich(mt)], "mpirun.mpich")
    assert world_hosts(task) == world_hosts(plain) == ["h1", "h1", "h2", "h2"]
