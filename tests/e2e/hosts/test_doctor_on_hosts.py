"""`mtsched doctor` where one host has another view of the run directory."""
import os

import pytest

from harness import MTSCHED, launcher


@pytest.mark.parametrize("mount, cause", [
    ("-t tmpfs own runs", "h2 cannot see the run directory"),
    ("--bind -o ro runs runs", "Read-only file system")], ids=["unshared", "read-only"])
def test_host_that_cannot_use_the_folder_is_named(mt, mount, cause):
    (mt.dir / "runs").mkdir()
    doctor = [MTSCHED, "doctor", "--run-dir=runs"]
    apart = ["unshare", "--mount", "sh", "-c", f'mount {mount} && exec "$@"', "sh", *doctor]
    run = mt.spawn(launcher().command([(1, doctor), (1, apart)], {"h1": 1, "h2": 1}, ())).wait(1)
    assert cause in run.text and "host       h2" in run.stdout and "--run-dir" in run.stdout
    assert "OMPI_MCA" not in run.stdout and os.listdir(mt.dir / "runs") == []
