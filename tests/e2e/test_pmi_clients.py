"""A process that speaks to its agent in a way that is not served fails at once, with the reason."""
import pytest

INIT_2 = r"printf 'cmd=init pmi_version=2 pmi_subversion=0\n' >&3; read -r _ <&3"
CLIENTS = {
    "newer": (r"printf 'cmd=init pmi_version=3 pmi_subversion=0\n' >&3", 'version "3" of PMI'),
    "other": ("printf 'HELLO' >&3", '"HELLO" to descriptor 3'),
    "unknown": (r"printf 'cmd=frobnicate\n' >&3", 'PMI-1 command "frobnicate"'),
    "unknown-2": (f"{INIT_2}; printf '9     cmd=frob;' >&3", 'PMI-2 command "frob"'),
    "malformed-2": (f"{INIT_2}; printf '8     cmd=frob' >&3", "not PMI-2"),
    "endless": ("printf 'cmd=%70000s' x >&3", "not PMI-1"),
    "hasty": (r"printf 'cmd=barrier_in\ncmd=barrier_in\n' >&3", "before its last one was answered"),
}
SPAWN = r"mcmd=spawn\nnprocs=1\nexecname=a b\ntotspawns=2\nspawnssofar=%s\nendcmd\n"


@pytest.fixture(scope="module")
def report(module_mt):
    module_mt.write("declined.sh", f"printf '{SPAWN}' 1 2 >&3; read -r first <&3\n"
                    r"printf 'cmd=lookup_name service=s\n' >&3; read -r second <&3"
                    '\necho "$first"; echo "$second"')
    module_mt.job([{"id": "declined", "procs": 1, "command": ["sh", "declined.sh"]}, *(
        {"id": name, "procs": 2, "command": ["sh", "-c", f"[ $RANK = 0 ] || ({words}); sleep 999"]}
        for name, (words, _) in CLIENTS.items())])
    module_mt.run("--slots=2", code=1)
    return module_mt.report()


@pytest.mark.parametrize("name", CLIENTS)
def test_the_reason_names_the_process_and_what_it_said(report, name):
    assert report[name]["reason"].startswith("process 1 on ")
    assert CLIENTS[name][1] in report[name]["reason"]


def test_what_a_program_can_do_without_gets_one_error_and_the_task_goes_on(module_mt, report):
    assert report["declined"]["state"] == "succeeded"
    assert [line.split()[:2] for line in module_mt.output("declined").splitlines()] == [
        ["cmd=spawn_result", "rc=-1"], ["cmd=lookup_result", "rc=-1"]]
