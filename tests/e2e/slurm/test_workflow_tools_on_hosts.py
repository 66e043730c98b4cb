"""Snakemake and make send their jobs to a run on the three hosts of an allocation."""
import hashlib
import shutil

import pytest

from harness import REPOSITORY, SANITIZED
from harness.installation import cache_value
from harness.workflow_tools import (END, MAKE, RECIPES, START, SYNC, check_ctrl_c, check_failure,
                                    check_snakemake, start_script)

ALLOCATION = ["salloc", "--quiet", "--nodes=3", "--ntasks=6"]


def hosts_of(report):
    hosts = {agent["rank"]: agent["host"] for agent in report.agents}
    return [{hosts[rank] for rank in task["ranks"]} for task in report.tasks]


def test_snakemake_makes_the_same_files(mt):
    jobs = 8 if SANITIZED else 200
    report = check_snakemake(mt, SYNC, parts=jobs - 2, procs=4, before=ALLOCATION, timeout=800)
    assert report.summary["succeeded"] == 1 + jobs
    assert set().union(*hosts_of(report)) == {"h1", "h2", "h3"}
    assert sum(len(hosts) > 1 for hosts in hosts_of(report)) == 1


@pytest.mark.skipif(SANITIZED, reason="it compiles the program twice")
def test_make_builds_the_same_mtsched(mt):
    build = mt.dir / "build"

    def digests():
        return {str(path): hashlib.sha256(path.read_bytes()).hexdigest()
                for path in [*build.glob("CMakeFiles/mtsched*/**/*.o"), build / "mtsched"]}
    # Unoptimised, which halves the time.
    mt.spawn([cache_value("CMAKE_COMMAND"), "-G", "Unix Makefiles", "-S", REPOSITORY, "-B", build,
              "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_RULE_MESSAGES=OFF",
              f"-DMPI_C_COMPILER={cache_value('MPI_C_COMPILER')}"]).wait()
    shutil.copytree(build, mt.dir / "configured")
    start_script(mt, "make -j 2 -C build mtsched").wait(timeout=400)
    local = digests()
    shutil.rmtree(build)
    (mt.dir / "configured").rename(build)
    start_script(mt, START, f"{MAKE} -C build mtsched", END, before=ALLOCATION).wait(timeout=600)

    assert digests() == local and len(local) > 100
    report = mt.report("flow.run")
    compiling = [hosts for task, hosts in zip(report.tasks, hosts_of(report))
                 if " -MD " in task["command"]]
    assert len(compiling) == len(local) - 1 and set().union(*compiling) == {"h1", "h2", "h3"}


@pytest.mark.parametrize("name", RECIPES)
def test_failed_rule_fails_the_workflow(mt, name):
    check_failure(mt, RECIPES[name], before=ALLOCATION)


@pytest.mark.parametrize("name", RECIPES)
def test_ctrl_c_leaves_no_task_running(mt, name):
    check_ctrl_c(mt, RECIPES[name], before=ALLOCATION)
