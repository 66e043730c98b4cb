"""Input that is large or too large, and what a run exposes to other users."""
import contextlib
import os
import re
import resource
from pathlib import Path

import pytest

from harness import SANITIZED, await_files, launcher

MIB = 1 << 20


def capped_memory():
    resource.setrlimit(resource.RLIMIT_AS, (1024 * MIB, 1024 * MIB))


# AddressSanitizer reserves terabytes of addresses.
CAPPED = {} if SANITIZED else {"preexec_fn": capped_memory}


def test_array_of_100_million_is_accepted(mt):
    mt.job([{"id": "a", "array": "1-100000000", "command": "true"}])
    assert "100000000" in mt.cli("check", "jobs.json", **CAPPED).stdout


@pytest.mark.parametrize("task, complaint", [
    ({"array": "1-1000000001"}, "limit of 1000000000"),
    ({"id": "x" * 100000}, "an id is longer than the limit"),
    ({"command": "x" * 9 * MIB}, "longer than the limit"),
    ({"items_from": "long-line"}, "longer than the limit"),
    ({"items_from": "huge"}, "larger than the limit of 4"),
])
def test_input_past_a_limit_is_refused(mt, task, complaint):
    mt.write("long-line", "x" * MIB)
    os.truncate(mt.write("huge"), 5 << 30)
    mt.job([{"command": "true", **task}])
    assert complaint in mt.cli("check", "jobs.json", code=2, **CAPPED).stderr


def test_deep_nesting_is_refused(mt):
    mt.write("jobs.json", "[" * MIB)
    assert "64" in mt.cli("check", "jobs.json", code=2, **CAPPED).stderr


@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer cannot run under a memory cap")
def test_run_that_does_not_fit_in_memory_is_refused(mt):
    mt.job([{"id": "a", "array": "1-1000000000", "command": "touch ran"}])
    # MPICH's mpirun may report the rank that it killed, rather than the one that gave up.
    assert "out of memory" in mt.run(code=2 if launcher().is_open_mpi else None, **CAPPED).stderr
    assert not mt.exists("ran")


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10


def test_task_that_prints_a_lot_grows_no_process_of_mtsched(mt):
    mt.job([{"id": "loud", "command": f"echo; touch began; {await_files('print')}; "
             f"head -c {256 * MIB} /dev/zero; touch printed; {await_files('go')}"}])
    run = mt.start()
    run.wait_until(lambda: mt.exists("began"), "the task to start")
    processes = [*mt.ranks().values(), mt.keepers()[1]]
    before = sum(map(peak_memory, processes))
    mt.write("print")
    run.wait_until(lambda: mt.exists("printed"), "the task to print")
    assert sum(map(peak_memory, processes)) - before < 16 * MIB
    mt.write("go")
    run.wait()
    output, = (mt.dir / "jobs.run/output").iterdir()
    assert output.stat().st_size > 256 * MIB
    output.unlink()


def listeners(process):
    """The addresses at which the process can be reached, as (protocol, address) pairs."""
    sockets = {os.path.realpath(fd).rpartition("/")[2]
               for fd in Path(f"/proc/{process.pid}/fd").iterdir()}
    found = []
    for protocol in ["tcp", "tcp6", "udp", "udp6", "unix"]:
        table = Path(f"/proc/{process.pid}/net/{protocol}")
        for row in map(str.split, table.read_text().splitlines()[1:] if table.exists() else []):
            if protocol == "unix":
                inode, address = row[6], row[7:] and row[7]
            else:
                is_open = protocol.startswith("udp") or row[3] == "0A"
                inode, address = row[9], is_open and row[1].partition(":")[0]
            if address and f"socket:[{inode}]" in sockets:
                found.append((protocol, address))
    return found


def test_other_users_find_nothing_to_connect_or_write_to(mt):
    mt.job([{"id": "plain", "command": "echo; touch plain; " + await_files("next")},
            {"id": "mpi", "procs": 2, "after": ["plain"],
             "command": "touch mpi; " + await_files("last")},
            {"id": "last", "after": ["mpi"], "command": "touch ending; " + await_files("go")}])

    def all_listeners():
        found = []
        for process in mt.processes():
            if process.pid != run.pid and "MTSCHED_TASK_ID" not in process.env:
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    found += listeners(process)
        return found

    # The harness has Open MPI use shared memory alone, so that ranks need no listener.
    run = mt.start("--slots=2", "--run-dir=runs/a", umask=0)
    run.wait_until(lambda: mt.exists("plain"), "the plain task")
    of_mpi = all_listeners()
    # The socket for clients turns other users away: see test_interface.py.
    own = [kind for kind, name in of_mpi if name.startswith("@mtsched-")]
    assert own == ["unix"] and (len(of_mpi) == 1 or not launcher().is_open_mpi)
    mt.write("next")
    run.wait_until(lambda: mt.exists("mpi"), "the MPI task")
    assert set(all_listeners()) - set(of_mpi) <= {("tcp", "0100007F")}
    writable = [path for path in [mt.dir / "runs", *(mt.dir / "runs").rglob("*")]
                if path.lstat().st_mode & 0o022]
    mt.write("last")
    run.wait_until(lambda: mt.exists("ending") and all_listeners() == of_mpi, "its server to end")
    mt.write("go")
    run.wait()
    assert writable == []
