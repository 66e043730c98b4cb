"""Each file has one writing host, since NFS garbles appends from several."""
from harness import await_files

HOSTS = {"h1": 1, "h2": 1, "h3": 1}
SAYS = "echo $(uname -n) $(stat -L -c %F /proc/$$/fd/1)"


def test_only_the_roots_host_writes_a_multi_node_tasks_file(mt):
    mt.job([{"id": "wide", "hosts": 3, "launch": "each", "stdout": "log", "stderr": "log",
             "command": f"{SAYS}; echo error >&2; " + await_files("go")},
            {"id": "count", "after": "wide", "command": "wc -l < log"}])
    run = mt.start(hosts=HOSTS)
    # The root's output is there while the task runs.
    run.wait_until(lambda: len(mt.lines("log")) == 2, "the root's output")
    mt.write("go")
    run.wait()
    kinds = dict(line.split(" ", 1) for line in mt.lines("log") if line != "error")
    assert sorted(kinds) == list(HOSTS)
    assert sorted(kind.split()[0] for kind in kinds.values()) == ["fifo", "fifo", "regular"]
    assert mt.output("count") == "6\n" and mt.output("wide") == mt.read("log")


def test_failures_of_a_bad_host_leave_nothing_in_a_shared_file(mt):
    mt.job([{"id": "t", "array": "1-60", "stdout": "all",
             "command": "echo {item}; [ $(uname -n) != h2 ] && sleep 0.1"}])
    assert "h2 is set aside" in mt.run("--slots=1", hosts=HOSTS).text
    assert sorted(map(int, mt.lines("all"))) == list(range(1, 61))
