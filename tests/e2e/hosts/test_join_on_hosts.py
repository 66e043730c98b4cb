"""Jobs on hosts of their own that share a run."""
import subprocess

import pytest

from harness import PROGRAMS, await_files
from harness.jobs import Job

LONG = "echo $E2E_JOB >> {id}.starts; " + await_files("go")
# Holds a lock until it is ended, except in the job that is named in the file `heir`.
ALONE = ("exec 9> {id}.lock; flock -n 9 || exit 9; echo $E2E_JOB >> {id}.starts; "
         "grep -qs $E2E_JOB heir || exec sleep 999")


def job_on(mt, name, hosts, *options):
    return Job(mt, name, *options, hosts=hosts, on=next(iter(hosts)))


@pytest.fixture
def cut():
    hosts = []

    def cut_host(host):
        hosts.append(host)
        subprocess.run(["bed-host", "cut", host], check=True, timeout=60)
    yield cut_host
    for host in hosts:
        subprocess.run(["bed-host", "mend", host], check=True, timeout=60)


def test_mpi_program_spans_two_jobs_of_one_group(mt):
    mt.job([{"id": "world", "nodes": 4, "command": [str(PROGRAMS / "world")]}])
    first = job_on(mt, "first", {"h1": 1, "h2": 1}, "--stay", "--group=g").await_agents(2)
    second = job_on(mt, "second", {"h3": 1, "h4": 1}, "--group=g")
    mt.cli("wait", "jobs.run")
    mt.cli("cancel", "jobs.run")
    first.wait(), second.wait()
    assert sorted(line.split()[-1] for line in mt.output("world").splitlines()) == [
        "h1", "h2", "h3", "h4"]


def test_job_without_a_route_says_so(mt, cut):
    mt.job([{"id": "long", "command": LONG}])
    first = job_on(mt, "first", {"h1": 1}).await_agents(1)
    cut("h2")
    refused = job_on(mt, "second", {"h2": 1}).wait(2)
    assert "no route to its leader on h1 (10.77.0.1:" in refused.text
    mt.write("go")
    first.wait()


def test_job_that_is_cut_off_ends_its_task_before_that_runs_again(mt, cut):
    mt.job([{"id": "long", "command": LONG}, {"id": "alone", "command": ALONE}])
    mt.write("heir", "first")
    first = job_on(mt, "first", {"h1": 1}).await_agents(1)
    second = job_on(mt, "second", {"h2": 1})
    second.wait_until(lambda: mt.lines("alone.starts"))
    mt.write("go")
    cut("h2")
    assert "cut off" in second.wait(75).text
    first.wait()
    assert mt.lines("alone.starts") == ["second", "first"]


def test_task_goes_on_when_the_leaders_host_loses_power(mt, cut):
    mt.job([{"id": "alone", "command": ALONE}, {"id": "long", "command": LONG}])
    mt.write("heir", "second")
    first = job_on(mt, "first", {"h2": 1}).await_agents(1)
    second = job_on(mt, "second", {"h3": 1, "h4": 1}, "--slots=1")
    second.wait_until(lambda: mt.lines("long.starts"))
    cut("h2")
    subprocess.run(["bed-host", "kill", "h2"], check=True, timeout=60)
    first.wait(None)
    second.wait_until(lambda: len(mt.lines("alone.starts")) == 2)
    mt.write("go")
    second.wait()
    assert mt.lines("long.starts") == ["second"]
