"""A run across hosts that share nothing but files and a network."""
from harness import await_files, wait_until


def test_tasks_run_on_every_host_with_rank_0s_environment(mt):
    mt.job([{"id": "one", "array": "1-5", "command":
             "echo $(uname -n) $GREETING; touch {item}; " + await_files(*"12345")},
            {"id": "wide", "nodes": 5, "after": ["one"], "launch": "root",
             "command": 'cat "$MTSCHED_NODE_FILE"'}])
    mt.run("--slots=1", hosts={"h1": 1, "h2": 2, "h3": 2}, env={"GREETING": "hello"})

    report = mt.report()
    hosts = [agent["host"] for agent in report.agents]
    assert hosts == ["h1", "h2", "h2", "h3", "h3"]
    for task in report.elements("one"):
        assert mt.output(task["id"]) == f"{hosts[task['ranks'][0]]} hello\n"
    assert sorted(mt.output("wide").split()) == hosts


def test_the_bed_can_cut_off_mend_and_kill_a_host(mt):
    def bed_host(*arguments):
        return mt.spawn(["bed-host", *arguments]).wait().stdout

    def answers():
        # Nothing listens there, so a host that can be reached refuses at once.
        knock = mt.spawn(["timeout", "1", "bash", "-c", ": < /dev/tcp/h4/9"]).wait(None)
        return knock.code == 1

    bed_host("cut", "h4")
    assert not answers()
    bed_host("mend", "h4")
    wait_until(answers, "h4 to answer again")

    victim = mt.spawn(["bed-host", "run", "h4", "sleep", "99"])
    wait_until(lambda: bed_host("pids", "h4").split() == [str(victim.pid)])
    bed_host("kill", "h4")
    victim.wait(-9)
