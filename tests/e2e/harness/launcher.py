"""Hides the differences between the launchers of Open MPI 4, Open MPI 5 and MPICH."""
import functools
import re
import subprocess

from .settings import MPIEXEC, TIMEOUT_S


class Launcher:
    def __init__(self, path):
        self.path = path
        banner = subprocess.run([path, "--version"], capture_output=True, text=True,
                                timeout=TIMEOUT_S).stdout
        version = re.search(r"\((?:Open MPI|OpenRTE)\) (\d+)", banner)
        self.is_open_mpi = version is not None
        self.kind = f"openmpi{version[1]}" if version else "mpich"
        # With these the job outlives a rank. MPICH has no such mode that works.
        self.recovery_options = {"openmpi4": ["--enable-recovery"],
                                 "openmpi5": ["--with-ft", "ulfm"]}.get(self.kind)

    def defaults(self, session_folder):
        """Variables for every process of a test, unless the caller has set them."""
        if not self.is_open_mpi:
            return {}
        return {
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            # A job that ends removes the common folder, even while another is starting in it.
            "OMPI_MCA_orte_tmpdir_base": session_folder,
            "PRTE_MCA_prte_tmpdir_base": session_folder,
            # Probing for fabrics takes half of the start-up, and finds none.
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader",
        }

    def command(self, apps, hosts=None, options=()):
        """`apps` holds (ranks, argument vector) pairs; `hosts` maps names to their ranks."""
        argv = [self.path, *options]
        # Open MPI 5 would take that as leave to ignore the hosts' counts.
        if self.is_open_mpi and not (hosts and self.kind == "openmpi5"):
            argv.append("--oversubscribe")
        if hosts:
            argv += ["--host" if self.is_open_mpi else "-hosts",
                     ",".join(f"{name}:{ranks}" for name, ranks in hosts.items())]
        for ranks, app in apps:
            argv += ["-n", ranks, *app, ":"]
        return argv[:-1]


@functools.cache
def launcher():
    return Launcher(MPIEXEC)
