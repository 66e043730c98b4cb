"""Clients and their tasks on other hosts than rank 0's."""
from harness import MTSCHED

EXEC = f'{MTSCHED} exec "$MTSCHED_RUN"'


def test_exec_works_on_every_host_without_files(mt):
    mt.job([{"id": "a", "hosts": 2, "launch": "each", "command": f"""
        set -e
        [ $RANK = 1 ] || exit 0
        rmdir "$MTSCHED_RUN/requests"
        hostname
        {EXEC} --hosts 2 -- hostname | sort
        {EXEC} -- seq 1000000 | cksum
        seq 1000000 | cksum
        {EXEC} --procs 2 --stdout file -- hostname"""}])
    mt.run("--slots", "1", hosts={"h1": 2, "h2": 1})
    here, *hosts, passed_on, direct = mt.output("a").splitlines()
    assert (here, hosts) == ("h2", ["h1", "h2"]) and passed_on == direct
    assert sorted(mt.lines("file")) == hosts
