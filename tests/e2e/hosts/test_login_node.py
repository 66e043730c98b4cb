"""Watching and steering from a host that is no part of the run."""
from harness import MTSCHED


def test_a_login_node_needs_only_the_run_directory(mt):
    def on_login_node(*arguments, code=0):
        return mt.spawn(["bed-rsh", "h3", MTSCHED, *arguments]).wait(code).stdout

    run_dir = mt.dir / "jobs.run"
    mt.job([{"id": "hold", "array": "1-3", "command": "sleep 999"}])
    run = mt.start("--slots=1", "--stay", hosts={"h1": 1, "h2": 1})
    run.wait_until(lambda: mt.exists("jobs.run/journal") and mt.report().summary["running"] == 2)
    assert [line.split()[-1] for line in on_login_node("status", run_dir, code=75).splitlines()
            if line.startswith("host")] == ["h1", "h2"]
    assert "0 of 2 slots are free" in on_login_node("explain", run_dir, "hold.3")
    on_login_node("submit", run_dir, mt.job([{"id": "new", "command": "true"}], file="more.json"))
    on_login_node("cancel", run_dir, "hold")
    run.wait_until(lambda: mt.report()["new"]["state"] == "succeeded")
    on_login_node("cancel", run_dir)
    run.wait(1)
    assert "stopped (cancelled)" in on_login_node("status", run_dir, code=1)
