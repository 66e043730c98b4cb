"""Jobs that join a live run, and leave it."""
import contextlib
import os
import signal
import socket
from pathlib import Path

import pytest

from harness import MTSCHED, PROGRAMS, await_files, wait_until
from harness.jobs import Job
from harness.mpi import build_world
from harness.scripts import run_script

WHERE = "echo $E2E_JOB >> {id}.where; "


def held(name, gate="go", **keys):
    return {"id": name, "command": WHERE + await_files(gate), **keys}


def where(mt, task):
    return mt.lines(f"{task}.where")


def test_second_job_adds_its_agents_and_both_exit_with_the_runs_code(mt):
    mt.job([held("a"), held("b"), {"id": "c", "command": "exit 3", "after": ["a", "b"]}])
    first = Job(mt, "first", joins=False).await_agents(1)
    second = Job(mt, "second")
    second.wait_until(lambda: where(mt, "b"))
    mt.write("go")
    first.wait(1), second.wait(1)
    assert (where(mt, "a"), where(mt, "b")) == (["first"], ["second"])
    agents = mt.report().agents
    assert [agent["rank"] for agent in agents] == [1, 3]
    assert agents[0]["group"] != agents[1]["group"]
    assert not list((mt.dir / "jobs.run/join").iterdir())


@pytest.mark.parametrize("library", ["own", "openmpi5"])
def test_task_runs_in_the_named_group_that_has_grown_to_fit_it(mt, library):
    mt.job([{"id": "wide", "nodes": 3, "launch": "each", "command": WHERE + "true"},
            {"id": "mpi", "nodes": 3, "command": [build_world(mt, library)],
             "env": {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}}])
    first = Job(mt, "first", "--stay", ranks=[(3, ["--group=g1"]), (2, ["--group=g2"])])
    first.await_agents(4)
    assert "3" in mt.cli("explain", "jobs.run", "wide").stdout
    assert set(mt.report().states.values()) == {"waiting"}
    second = Job(mt, "second", "--group=g2")
    mt.cli("wait", "jobs.run")
    mt.cli("cancel", "jobs.run")
    first.wait(), second.wait()
    assert sorted(where(mt, "wide")) == ["first", "first", "second"]
    report = mt.report()
    groups = {agent["rank"]: agent["group"] for agent in report.agents}
    assert [groups[rank] for rank in report["wide"]["ranks"]] == ["g2"] * 3


def test_no_task_spans_jobs_without_a_named_group_and_no_call_with_one(mt):
    library = str(PROGRAMS / "libcalls.so")
    mt.job([{"id": "call", "nodes": 3, "call": [library, "describe", "described"]},
            {"id": "pair", "nodes": 2, "call": [library, "describe", "described"]},
            {"id": "four", "nodes": 4, "launch": "each", "command": "true"}])
    jobs = [Job(mt, "first", "--stay", "--group=g").await_agents(1)]
    jobs.append(Job(mt, "unnamed").await_agents(2))
    jobs.append(Job(mt, "named", "--group=g", ranks=3))
    mt.cli("wait", "jobs.run", "pair")
    assert mt.report().states == {"call": "waiting", "pair": "succeeded", "four": "waiting"}
    mt.cli("cancel", "jobs.run")
    for job in jobs:
        job.wait(75)


def test_job_gets_only_tasks_that_fit_its_time_and_drains_at_its_end(mt):
    checkpoints = ("trap 'touch saved; exit' USR1; " + WHERE
                   + "[ -e saved ] || { " + await_files("never") + "; }")
    mt.job([held("first", priority=3), held("long", estimate="1h", priority=2),
            {"id": "saves", "command": checkpoints, "preempt": "checkpoint"}])
    first = Job(mt, "first").await_agents(1)
    short = Job(mt, "short", "--walltime=10m")
    short.wait_until(lambda: where(mt, "saves"))
    short.signal_rank0(signal.SIGUSR1)
    short.wait(75)
    mt.write("go")
    first.wait()
    assert where(mt, "long") == ["first"] and where(mt, "saves") == ["short", "first"]


def test_job_leaves_at_its_deadline_and_its_task_runs_again_elsewhere(mt):
    mt.job([held("a"), held("b")])
    first = Job(mt, "first").await_agents(1)
    Job(mt, "short", "--walltime=4s").wait(75)
    mt.write("go")
    first.wait()
    assert "its allocation ends" in first.text and where(mt, "b")[-1] == "first"


def test_idle_job_leaves_unless_it_is_the_last(mt):
    mt.job([held("a")])
    first = Job(mt, "first", "--stay", "--idle-timeout=0.2s").await_agents(1)
    assert "--idle-timeout" in Job(mt, "idle", "--idle-timeout=0.2s").wait(75).text
    mt.write("go")
    mt.cli("wait", "jobs.run")
    last = Job(mt, "last", "--stay")
    first.wait(75)
    assert mt.cli("exec", "jobs.run", "--", "echo", "still live").stdout == "still live\n"
    mt.cli("cancel", "jobs.run")
    last.wait()


@pytest.mark.parametrize("fate", ["killed", "cut off"])
def test_tasks_of_a_lost_job_run_again_and_never_twice_at_once(mt, fate):
    mt.job([held("a", gate="free"),
            {"id": "b", "command": "exec 9> lock; flock -n 9 || exit 9; " + WHERE
             + "[ $E2E_JOB = first ] || { " + await_files("never") + "; }"}])
    first = Job(mt, "first").await_agents(1)
    second = Job(mt, "second")
    second.wait_until(lambda: where(mt, "b"))
    mt.write("free")
    with second.stopped(only_rank0=True) if fate == "cut off" else contextlib.nullcontext():
        if fate == "killed":
            second.kill()
        first.wait()
    assert second.wait(None).code != 0
    assert where(mt, "b") == ["second", "first"]


def test_jobs_that_start_together_settle_on_one_leader(mt):
    mt.job([{"id": "t", "array": "1-3", "command": WHERE + await_files("go")}])
    jobs = [Job(mt, name) for name in "xyz"]
    jobs[0].wait_until(lambda: all(where(mt, f"t.{n}") for n in (1, 2, 3)))
    mt.write("go")
    assert sum("joined the run" in job.wait().text for job in jobs) == 2
    assert sorted(where(mt, f"t.{n}") for n in (1, 2, 3)) == [["x"], ["y"], ["z"]]


def test_launch_joins(mt):
    mt.job([held("a"), held("b")])
    first = Job(mt, "first", launched=True).await_agents(1)
    second = Job(mt, "second", launched=True)
    second.wait_until(lambda: where(mt, "b"))
    mt.write("go")
    first.wait(), second.wait()
    assert "starting it again" not in first.text + second.text


def test_exec_and_python_calls_run_on_a_joined_host(mt):
    mt.job([held("a")])
    first = Job(mt, "first", "--stay").await_agents(1)
    second = Job(mt, "second").await_agents(2)
    done = mt.cli("exec", "jobs.run", "--", "sh", "-c", "echo $MTSCHED_AGENT; seq 200000")
    assert done.stdout.split() == ["3", *map(str, range(1, 200001))]
    with mt.write("lines", "line\n" * 100000).open() as lines:
        assert mt.cli("exec", "jobs.run", "--", "wc", "-l", stdin=lines).stdout == "100000\n"
    run_script(mt, """
        with mtsched.Executor("jobs.run") as pool:
            assert pool.submit(os.getenv, "MTSCHED_AGENT").result() == "3"
            assert list(pool.map(abs, range(-200, 0))) == list(range(200, 0, -1))
        """)
    mt.write("go")
    mt.cli("wait", "jobs.run")
    mt.cli("cancel", "jobs.run")
    first.wait(), second.wait()


def test_job_of_another_file_or_with_bad_options_is_refused(mt):
    mt.job([held("a")])
    mt.write("other/jobs.json", "[]")
    first = Job(mt, "first").await_agents(1)
    assert "another file" in Job(mt, "other", file="other/jobs.json").wait(2).text
    named = Job(mt, "named", "--run-dir=jobs.run", file="other/jobs.json")
    assert "another file" in named.wait(2).text
    mt.write("copy.json", mt.read("jobs.json"))
    copy = Job(mt, "copy", "--run-dir=jobs.run", file="copy.json").await_agents(2)
    disagreeing = [(2, ["--memory=1G"]), (1, ["--memory=2G"])]
    assert "disagree about --memory" in Job(mt, "bad", ranks=disagreeing).wait(2).text
    assert "--join" in Job(mt, "plain", joins=False).wait(2).text
    mt.write("go")
    first.wait(), copy.wait()


def listening_ports(pid):
    """The TCP addresses on which that process listens."""
    own = set()
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            own.add(os.readlink(fd))
    rows = (line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:])
    return {row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}


def test_port_opens_only_on_request_and_on_loopback_and_strangers_cost_nothing(mt):
    mt.job([held("a"), held("b")])
    first = Job(mt, "first").await_agents(1)
    leader = first.ranks()[0].pid
    before = listening_ports(leader)
    with first.stopped(only_rank0=True):
        second = Job(mt, "second")
        second.wait_until(lambda: list(mt.dir.glob("jobs.run/join/*.request")))
        joiner = second.ranks()[0].pid
        os.kill(joiner, signal.SIGSTOP)
    (address,) = wait_until(lambda: listening_ports(leader) - before)
    assert address.startswith("0100007F:")
    with contextlib.ExitStack() as strangers:
        for rubbish in [b"", b"GET / HTTP/1.0\r\n\r\n", b"\xff" * 5, os.urandom(4096)] * 10:
            line = strangers.enter_context(
                socket.create_connection(("127.0.0.1", int(address[9:], 16)), timeout=30))
            line.sendall(rubbish)
        with contextlib.suppress(ConnectionError):
            assert line.recv(1) == b""
        os.kill(joiner, signal.SIGCONT)
        second.wait_until(lambda: where(mt, "b"))
    assert listening_ports(leader) == before
    mt.write("go")
    first.wait(), second.wait()


def test_job_of_another_version_is_told_so(mt):
    mt.job([held("a")])
    program = MTSCHED.read_bytes()
    assert program.count(b" (protocol %d") == 1
    other = mt.write("other-mtsched", mode=0o755)
    other.write_bytes(program.replace(b" (protocol %d", b" (PROTOCOL %d"))
    first = Job(mt, "first").await_agents(1)
    refused = mt.spawn([other, "jobs.json", "--join"]).wait(2)
    assert "same version" in refused.text
    mt.write("go")
    first.wait()
