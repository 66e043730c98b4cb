"""MPI programs for tasks to run, and what they print."""
import shutil

import pytest

from .processes import MARK
from .settings import PROGRAMS, REPOSITORY, TESTS

WORLD = str(PROGRAMS / "world")


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def apart(*argv):
    """A task's command with a temporary folder of its own, so that Open MPI jobs cannot meet."""
    return ["sh", "-c", f'TMPDIR=$(mktemp -d -p "${MARK}/mpi") exec "$@"', "sh", *argv]


def build_world_with_mpich(mt):
    need("mpicc.mpich")
    program = mt.dir / "world-mpich"
    mt.spawn(["mpicc.mpich", "-o", program, TESTS / "programs" / "world.c"]).wait()
    return str(program)


def build_world(mt, library):
    if library == "own":
        return WORLD
    if library == "mpich4":
        return build_world_with_mpich(mt)
    prefix = REPOSITORY / "build-conda" / library
    if not (prefix / "packages").exists():
        pytest.skip(f"needs scripts/install-from-conda.sh {library}")
    mt.spawn([prefix / "bin/mpicc", "-o", library, TESTS / "programs/world.c",
              f"-Wl,-rpath,{prefix}/lib"], env={"OMPI_CC": "cc", "MPICH_CC": "cc"}).wait()
    return f"./{library}"


def world_hosts(output):
    """Checks that the processes of programs/world.c were one world; returns each rank's host."""
    rows = sorted((*map(int, line.split()[1:5]), line.split()[5])
                  for line in output.splitlines() if line.startswith("world "))
    hosts, size = [row[-1] for row in rows], len(rows)
    assert rows == [(rank, size, sum(range(size)), hosts.count(host), host)
                    for rank, host in enumerate(hosts)]
    return hosts
