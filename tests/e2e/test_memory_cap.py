"""Under `ulimit -v`, what does not fit is refused, and what was running goes on."""
import json
import resource

import pytest

from harness import PROGRAMS, SANITIZED

pytestmark = pytest.mark.skipif(SANITIZED, reason="AddressSanitizer cannot run under a memory cap")
MIB = 1 << 20


def capped(mib):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (mib * MIB, mib * MIB))}


def test_any_cap_brings_a_whole_run_or_a_refusal(mt):
    mt.job([{"array": "1-3", "command": "true"}])
    codes = set()
    for mib in (100, 130, 150, 170, 200, 260, 320, 380):
        run = mt.run("--fresh", ranks=None, code=None, **capped(mib))
        assert run.code == 0 or (run.code == 2 and "out of memory" in run.stderr), str(run)
        codes.add(run.code)
    assert codes == {0, 2}


def test_threads_do_not_take_their_stacks_from_ulimit_s(mt):
    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (128 * MIB, resource.RLIM_INFINITY))
        resource.setrlimit(resource.RLIMIT_AS, (900 * MIB, 900 * MIB))
    if resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY:
        pytest.skip("the stack's limit cannot be raised")
    mt.job(["true"])
    mt.run(ranks=None, preexec_fn=limit)


def leave_room(process, mib):
    with open(f"/proc/{process.pid}/statm") as sizes:
        limit = int(sizes.read().split()[0]) * resource.getpagesize() + mib * MIB
    resource.prlimit(process.pid, resource.RLIMIT_AS, (limit, limit))


@pytest.fixture
def live(mt):
    """A run that stays, with 48 MiB to spare."""
    mt.job([])
    run = mt.start("--stay", "--slots=1", ranks=None, **capped(4096))
    run.wait_until(lambda: "no deadline" in run.stdout, "the run's first line")
    leave_room(run, 48)
    yield run
    mt.cli("cancel", "jobs.run")
    run.wait(None)
    assert run.code in (0, 1, 75) and "recorded in" in run.stdout, str(run)


def submit(mt, tasks, code):
    mt.write("more.json", json.dumps(tasks))
    return mt.cli("submit", "jobs.run", "more.json", code=code)


# None of these can start, since the run has one slot.
BATCHES = {
    "elements": lambda size: [{"array": f"1-{size * 100}", "command": "true", "cpus": 2}],
    "tasks": lambda size: [{"command": f"true {n}", "cpus": 2} for n in range(size * 2)],
    "items": lambda size: [{"items": [str(n) for n in range(size * 20)], "command": "true",
                            "cpus": 2}],
    "text": lambda size: [{"command": ["true", "x" * 100000], "cpus": 2}] * (size // 100),
}


@pytest.mark.parametrize("kind", BATCHES)
def test_a_submission_that_does_not_fit_is_refused_and_the_run_goes_on(mt, live, kind):
    size = 500
    while (answer := submit(mt, BATCHES[kind](size), code=None)).code == 0:
        size = size * 5 // 4
    assert size > 500 and answer.code == 2 and "out of memory" in answer.stderr, str(answer)
    assert "memory" in submit(mt, BATCHES[kind](size * 10), code=2).stderr
    assert live.code is None


def test_a_call_without_room_for_its_stack_fails_alone(mt, live):
    submit(mt, [{"id": "call", "call": [str(PROGRAMS / "libcalls.so"), "absent"]},
                {"id": "next", "after_any": "call", "command": "true"}], code=0)
    live.wait_until(lambda: mt.report().states["next"] == "succeeded", "the next task")
    assert "ulimit -v" in mt.report()["call"]["reason"]
