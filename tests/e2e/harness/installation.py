"""The build under test, installed as a user would install it."""
import os
import shlex
import shutil

from .launcher import launcher
from .settings import BUILD


def cache_value(name):
    """What CMake has settled for the build under test."""
    lines = (BUILD / "CMakeCache.txt").read_text().splitlines()
    return next(line.partition("=")[2] for line in lines if line.startswith(f"{name}:"))


class Installation:
    def __init__(self, prefix):
        self.prefix = prefix
        self.program = prefix / "bin/mtsched"
        self.manual = prefix / "share/doc/mtsched"

    @classmethod
    def of(cls, mt, build=BUILD):
        """Installs into a workspace, and moves the result, which must not mind."""
        # Naming the component spares the build's own install_manifest.txt.
        mt.spawn([cache_value("CMAKE_COMMAND"), "--install", build, "--component", "Unspecified",
                  "--prefix", mt.dir / "first prefix"], env={"DESTDIR": None}).wait()
        return cls((mt.dir / "first prefix").rename(mt.dir / "prefix"))

    def user_environment(self, mt):
        """For shell commands that say plainly `mtsched`, `mpirun`, `mpicc` and `pkg-config`."""
        tools = {"mpirun": [shutil.which(launcher().path),
                            *["--oversubscribe"] * launcher().is_open_mpi],
                 "mpicc": [cache_value("MPI_C_COMPILER")]}
        for name, argv in tools.items():
            mt.write(f".tools/{name}", f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n', mode=0o755)
        return {"PATH": f"{self.prefix}/bin:{mt.dir}/.tools:{os.environ['PATH']}",
                "PKG_CONFIG_PATH": self.prefix / "share/pkgconfig"}
