"""Each way to install gives an mtsched that works outside the checkout."""
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import BUILD, REPOSITORY, SANITIZED, launcher
from harness.installation import Installation, cache_value
from harness.mpi import need

pytestmark = pytest.mark.skipif(SANITIZED, reason="nobody installs a sanitized build")

CMAKE, CPACK = cache_value("CMAKE_COMMAND"), cache_value("CMAKE_CPACK_COMMAND")


def shell(mt, installation, script, code=0):
    return mt.spawn(["sh", "-ec", script], env=installation.user_environment(mt)).wait(code)


def run_the_example_of_call(mt, installation):
    shutil.copytree(installation.manual / "jobs", mt.dir / "jobs")
    shell(mt, installation, "mpirun -n 5 mtsched jobs/multi-node.json")
    assert mt.lines("out/multi-node/result.txt")[-1].startswith("3.14159265")


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_installed_files(mt):
    installation = Installation.of(mt)
    manual = {"README.md", "CHANGELOG.md", "LICENSE", "jobs/libpi.so"} | {
        f"{folder}/{name}" for folder in ("docs", "jobs")
        for name in files_under(REPOSITORY / folder) - {"CMakeLists.txt"}}
    assert files_under(installation.prefix) == {
        "bin/mtsched-snakemake-status", "bin/mtsched-snakemake-cancel",
        "bin/mtsched", "include/mtsched.h", "share/pkgconfig/mtsched.pc",
        "share/man/man1/mtsched.1", "share/bash-completion/completions/mtsched",
        *(f"lib/python3/dist-packages/mtsched/{path.name}"
          for path in (REPOSITORY / "python/mtsched").iterdir() if path.is_file()),
        "share/mtsched/job.schema.json", *(f"share/doc/mtsched/{name}" for name in manual)}
    assert os.access(installation.manual / "jobs/slurm.sbatch", os.X_OK)


def test_no_library_is_loaded_from_the_current_folder(mt):
    mt.write("libc.so.6", "not a library")
    mt.cli("--version", env={"LD_LIBRARY_PATH": None})


def test_pkg_config_is_all_that_a_plain_compiler_needs(mt):
    installation = Installation.of(mt)
    shutil.copy(installation.manual / "jobs/pi.c", mt.dir)
    mt.job([{"call": ["./pi.so", "integrate", 1000, "pi.txt"]}])
    versions = shell(mt, installation, f"""
        {cache_value("CMAKE_C_COMPILER")} -shared -fPIC -Wl,--no-undefined -o pi.so pi.c \\
            $(pkg-config --cflags --libs mtsched)
        mpirun -n 2 mtsched jobs.json >&2
        echo mtsched $(pkg-config --modversion mtsched)
        mtsched --version""").stdout.splitlines()
    assert versions[0] == versions[1]
    assert mt.read("pi.txt").startswith("3.14159")


def test_deb(mt):
    need("dpkg-deb", "dpkg-shlibdeps", "file")
    if not cache_value("MPIEXEC_EXECUTABLE").startswith("/usr/bin/"):
        pytest.skip("this MPI is not Debian's")
    mt.spawn([CPACK, "--config", BUILD / "CPackConfig.cmake", "-B", mt.dir],
             umask=0o077).wait(timeout=200)
    [package] = mt.dir.glob("mtsched_*.deb")
    depends = mt.spawn(["dpkg-deb", "--field", package, "Depends"]).wait().stdout
    names = {entry.split()[0] for entry in depends.split(",")}
    assert ("openmpi-bin" if launcher().is_open_mpi else "mpich") in names
    for library in "libc6", "libhwloc", "libopenmpi" if launcher().is_open_mpi else "libmpich":
        assert any(name.startswith(library) for name in names), depends
    for entry in mt.spawn(["dpkg-deb", "--contents", package]).wait().stdout.splitlines():
        assert re.match(r"(.rwxr-xr-x|-rw-r--r--) root/root .* \./usr/", entry)

    mt.spawn(["dpkg-deb", "--extract", package, "root"]).wait()
    run_the_example_of_call(mt, Installation(mt.dir / "root/usr"))


@pytest.fixture(scope="module")
def clone(module_mt):
    """The last commit, configured as on a cluster: no PMIx, no expat, and hwloc from a module."""
    need("git")
    if not (REPOSITORY / ".git").exists():
        pytest.skip("this is not a git checkout")
    mt, folder = module_mt, module_mt.dir / "c++ (clone)"
    mt.spawn(["git", "clone", "--depth=1", REPOSITORY.as_uri(), folder]).wait()
    module = mt.dir / "module"
    module.mkdir()
    hwloc = Path(cache_value("hwloc_LIBRARY"))
    for library in hwloc.parent.glob("libhwloc.so*"):
        shutil.copy(library, module)
    # Unoptimised, which halves the time.
    mt.spawn([CMAKE, "-S", folder, "-B", folder / "any name", "-DCMAKE_BUILD_TYPE=None",
              "-DMTSCHED_WERROR=ON", "-DMTSCHED_PMIX=OFF", "-DCMAKE_DISABLE_FIND_PACKAGE_EXPAT=ON",
              f"-Dhwloc_LIBRARY={module / hwloc.name}",
              *(f"-D{name}={cache_value(name)}" for name in ("MPI_C_COMPILER",
                                                             "MPIEXEC_EXECUTABLE"))],
             env={"LIBRARY_PATH": module}).wait()
    return folder


def test_source_archive_holds_exactly_what_a_clone_does(mt, clone):
    for litter in ("jobs.run/output/1-0.out", "jobs/[results]/journal", "jobs/[results]/lock",
                   "out/a.txt", "build-old/mtsched", "tests/e2e/__pycache__/conftest.pyc"):
        (clone / litter).parent.mkdir(parents=True, exist_ok=True)
        (clone / litter).touch()
    mt.spawn([CPACK, "--config", clone / "any name/CPackSourceConfig.cmake", "-B", mt.dir]).wait()
    [path] = mt.dir.glob("mtsched-*.tar.gz")
    with tarfile.open(path) as archive:
        packed = {entry.name.partition("/")[2]: (archive.extractfile(entry).read(), entry.mode)
                  for entry in archive if entry.isfile()}
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=clone, text=True, timeout=60)
    assert set(packed) == set(tracked.split("\0")[:-1])
    for name, (content, mode) in packed.items():
        assert (content, mode) == ((clone / name).read_bytes(),
                                   (clone / name).stat().st_mode & 0o777), name


def test_build_of_a_clone_outlives_it(mt, module_mt, clone):
    mt.spawn([CMAKE, "--build", clone / "any name", "--parallel", 2]).wait(timeout=480)
    assert not (clone / "any name/benchmarks/planners").exists()
    installation = Installation.of(mt, clone / "any name")
    hidden = clone.rename(clone.with_name("gone"))
    try:
        run_the_example_of_call(mt, installation)
    finally:
        hidden.rename(clone)

    libraries = mt.spawn(["ldd", installation.program], env={"LD_LIBRARY_PATH": None}).wait()
    # An MPI that brings an hwloc of its own has that one loaded first.
    beside_mpi = Path(cache_value("MPI_C_COMPILER")).parents[1] / "lib"
    home = beside_mpi if any(beside_mpi.glob("libhwloc.so*")) else module_mt.dir / "module"
    assert f"{home}/libhwloc.so" in libraries.stdout
    assert "without PMIx" in shell(mt, installation, "mtsched --version").stdout
    mt.write("workflow.xml", '<adag><job id="a" runtime="1"/></adag>')
    assert "without expat" in shell(mt, installation, "mtsched check workflow.xml", code=2).stderr
