"""What another user of the same hosts can learn of a run: nothing, unless its owner shares it."""
import contextlib
import os
import re
import shutil
import stat
from pathlib import Path

import pytest

from harness import MTSCHED, PROGRAMS, REPOSITORY, await_files

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
TASKS = [{"id": "talk", "command": "echo secret"},
         {"id": "wide", "procs": 2, "launch": "each",
          "command": "echo secret > $MTSCHED_TASK_DIR/note; false"}]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def readable_by_others(folder):
    """The files below the folder that the modes let another user open."""
    if not mode(folder) & 0o011:
        return []
    files = [path for path in folder.iterdir() if path.is_file() and mode(path) & 0o044]
    return files + [file for path in folder.iterdir() if path.is_dir()
                    for file in readable_by_others(path)]


@pytest.mark.parametrize("umask", [0, 0o022, 0o077])
@pytest.mark.parametrize("starter", ["run", "launch", "simulate"])
def test_a_new_run_directory_is_closed(mt, starter, umask):
    mt.job([{"command": "echo secret", "estimate": "1s"}])
    more = {"run": [], "launch": ["-n", "2"],
            "simulate": ["--cluster", REPOSITORY / "jobs/clusters/ten-slots.json"]}[starter]
    mt.spawn([MTSCHED, starter, "jobs.json", "--run-dir=runs/a/", *more], umask=umask).wait()
    assert mode(mt.dir / "runs/a") == 0o700


def test_an_empty_folder_is_closed_and_keeps_its_group(mt):
    mt.job(TASKS[:1])
    (mt.dir / "jobs.run").mkdir()
    (mt.dir / "jobs.run").chmod(0o2775)
    mt.run(ranks=None)
    assert mode(mt.dir / "jobs.run") == 0o2700


def test_a_folder_with_the_users_files_stays_open_but_the_runs_files_are_closed(mt):
    mt.job(TASKS)
    own = [mt.write(name, mode=0o644) for name in ("open/notes", "open/output/result")]
    for folder in ("open", "open/output"):
        (mt.dir / folder).chmod(0o755)
    for options in ([], [], ["--fresh"]):
        mt.launch("--run-dir=open", "--slots=2", *options, umask=0o022).wait(1)
        assert sorted(path for path in readable_by_others(mt.dir / "open")
                      if path.suffix != ".nodes") == own
        assert mode(mt.dir / "open") == 0o755
    assert list(mt.dir.glob("open/tasks/*/note"))


@needs_root
@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_one_chmod_shares_a_run_and_a_later_start_leaves_it_shared(mt, umask):
    mt.job(TASKS[:1])
    mt.run(umask=umask)
    mt.dir.chmod(0o755)
    shutil.copy(MTSCHED, mt.dir / "mtsched")

    def as_nobody(*arguments, code):
        return mt.spawn(["./mtsched", *arguments], user=NOBODY, group=NOBODY).wait(code)
    loader = mt.spawn(["./mtsched", "--version"], user=NOBODY, group=NOBODY).wait(None)
    if loader.code != 0:
        pytest.skip("another user cannot load this build's libraries")
    assert "Permission denied" in as_nobody("output", "jobs.run", "talk", code=2).stderr
    assert "another user's" in as_nobody("cancel", "jobs.run", code=2).stderr
    (mt.dir / "jobs.run").chmod(0o755)
    mt.run("--rerun=talk", umask=umask)
    assert as_nobody("output", "jobs.run", "talk", code=0).stdout == "secret\n"
    assert "1 succeeded" in as_nobody("status", "jobs.run", code=0).stdout


def public_text():
    """What every user can list: command lines, socket names, and the temporary folders."""
    texts = [Path("/proc/net/unix").read_text(), *os.listdir("/dev/shm"), *os.listdir("/tmp")]
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            texts.append(Path(f"/proc/{name}/cmdline").read_text(errors="replace"))
    return "\n".join(texts)


@needs_root
def test_a_false_user_id_does_not_open_a_tasks_pmix_server(mt):
    client = PROGRAMS / "clients" / "pmix_client"
    if not client.exists():
        pytest.skip("built without PMIx")
    # The processes never call MPI_Init, so their places in the world stand open.
    mt.job([{"array": "1-2", "procs": 2, "command":
             "env > new$RANK.{item}; mv new$RANK.{item} env$RANK.{item}; " + await_files("go")}])
    mt.dir.chmod(0o755)
    shutil.copy(client, mt.dir / "client")
    run = mt.start("--slots=4")
    run.wait_until(lambda: mt.exists("env1.1", "env1.2"), "the tasks to start")
    first, second = ({name: value for name, _, value in (line.partition("=") for line in lines)
                      if name.startswith("PMIX_")} for lines in map(mt.lines, ["env1.1", "env1.2"]))
    name, server = first["PMIX_NAMESPACE"], first["PMIX_SERVER_URI2"].partition(";")[0]
    server_name = server.rpartition(".")[0]
    folder = Path(first["PMIX_SERVER_TMPDIR"])

    def join(**changes):
        attempt = mt.spawn(["./client", "0"], env={**first, **changes}, user=NOBODY, group=NOBODY)
        return attempt.wait(None).stdout
    try:
        secrets = [re.search("[0-9a-f]{32}", text)[0]
                   for text in (name, server_name, second["PMIX_NAMESPACE"])]
        assert secrets[0] != secrets[2] and not any(text in public_text() for text in secrets)
        assert mode(folder) == 0o700
        if not join(PMIX_NAMESPACE="mtsched"):
            pytest.skip("another user cannot load this build's libraries")
        for wrong in ("mtsched", name[:-1], second["PMIX_NAMESPACE"]):
            assert join(PMIX_NAMESPACE=wrong) == "refused\n"
    finally:
        # This shows that the client works, and that the name alone keeps it out.
        with_the_name = join()
        mt.write("go")
        run.wait(None)
    assert with_the_name == "joined a world of 2\n"
