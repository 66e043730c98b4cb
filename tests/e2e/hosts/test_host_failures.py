"""Whole hosts that die, are cut off, or fail whatever they are given."""
import pytest

from harness import await_files, launcher
from harness.faults import HANGS_ONCE, IMPATIENT, LOG, await_first_attempts

HOSTS = {"h1": 1, "h2": 1, "h3": 1, "h4": 1}


@pytest.mark.parametrize("action, host", [("kill", "h3"), ("cut", "h3"), ("cut", "h2")])
def test_launch_finishes_without_a_host(mt, action, host):
    if action == "cut" and not launcher().is_open_mpi:
        pytest.skip("in the bed, MPICH's messages bypass the network")
    # h2 has rank 0.
    elements = [f"held.{n}" for n in range(1, 5)]
    mt.job([{"id": "before", "array": "1-8", "command": LOG},
            {"id": "held", "array": "1-4", "after": ["before"], "command":
             f"if [ $(uname -n) = {host} -o $MTSCHED_ATTEMPT -gt 1 ]; then {HANGS_ONCE}; else "
             f"echo $MTSCHED_AGENT > {{id}}.1; {await_files('go')}; fi"},
            {"id": "after", "array": "1-8", "after": ["held"], "command": LOG},
            {"id": "wide", "hosts": 3, "after": ["after"], "launch": "each",
             "command": "uname -n >> survivors"}])
    # The bed lets MPICH use shared memory, which a cut would not break.
    run = mt.launch("--hosts=h2:1,h1:1,h3:1,h4:1", "--slots=1", IMPATIENT,
                    env={"UCX_TLS": "self,tcp"})
    await_first_attempts(mt, run, elements)
    mt.spawn(["bed-host", action, host]).wait()
    try:
        mt.write("go")
        run.wait()
    finally:
        mt.spawn(["bed-host", "mend", host]).wait()
    assert set(mt.report().states.values()) == {"succeeded"}
    assert len(mt.lines("ran.log")) == 16
    assert len(set(mt.lines("survivors"))) == 3
    # A host whose processes were killed answers again, as after a reboot.
    if action == "cut":
        assert host not in mt.lines("survivors")


def test_host_that_fails_everything_is_set_aside(mt):
    mt.job([{"id": "t", "array": "1-60",
             "command": "[ $(uname -n) != h3 ] || { echo >> wasted; exit 1; }; sleep 0.05"}])
    run = mt.run("--slots=1", hosts=HOSTS)
    assert run.text.count("is set aside") == 1 and "host h3 is set aside" in run.text
    assert mt.report().summary["succeeded"] == 60
    assert 3 <= len(mt.lines("wasted")) < 20


def test_tasks_that_fail_everywhere_set_no_host_aside(mt):
    mt.job([{"id": "bad", "array": "1-40", "command": "false"},
            {"id": "wide", "hosts": 4, "after_any": ["bad"], "launch": "each", "command": "true"}])
    assert "set aside" not in mt.run("--slots=1", hosts=HOSTS, code=1).text
    report = mt.report()
    assert (report.summary["failed"], report["wide"]["state"]) == (40, "succeeded")


def test_lock_holds_against_other_hosts_until_its_run_is_dead(mt):
    mt.job([{"id": "a", "command": LOG}, {"id": "b", "after": ["a"], "command": HANGS_ONCE}])
    run = mt.start(hosts={"h2": 2})
    await_first_attempts(mt, run, ["b"])
    assert "on h2); stop it" in mt.run(hosts={"h3": 1}, code=2).stderr
    mt.spawn(["bed-host", "kill", "h2"]).wait()
    run.wait(None)  # Open MPI 5 returns 0 when a whole host dies.
    mt.run(hosts={"h3": 1, "h4": 2})
    assert mt.lines("ran.log") == ["a"]
    assert mt.report().summary["succeeded"] == 2
