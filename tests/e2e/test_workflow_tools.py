"""Snakemake and make on one host. slurm/test_workflow_tools_on_hosts.py has them on three."""
import pytest

from harness import await_files
from harness.workflow_tools import (END, MAKE, RECIPES, START, SUBMIT, SYNC, check_snakemake,
                                    start_script)


def test_snakemake_submits_and_asks(mt):
    report = check_snakemake(mt, SUBMIT, parts=2, procs=2,
                             before=["env", "MTSCHED_SLOTS=2"])
    assert report.summary["succeeded"] == 1 + 4


@pytest.mark.parametrize("name", ["cluster-sync", "cluster"])
def test_rule_that_can_never_run_fails_the_workflow(mt, name):
    mt.write("Snakefile", "rule big:\n    output: 'a'\n    threads: 999\n    shell: 'touch a'\n")
    assert "needs 999 CPUs" in start_script(mt, START, RECIPES[name], END).wait(1).stderr
    assert mt.report("flow.run").summary["waiting"] == 0


def test_rule_is_held_to_its_memory(mt):
    mt.write("Snakefile", "rule hog:\n    output: 'a'\n    resources: mem_mb=150\n    run:\n"
                          "        import time; hoard = b'x' * 200_000_000; time.sleep(600)\n")
    start_script(mt, START, SYNC, END).wait(1)
    assert mt.report("flow.run").tasks[-1]["cause"] == "memory"


def test_status_program_does_not_wait_for_a_run_that_has_ended(mt):
    ask = 'mtsched-snakemake-status "$id" >> said'
    start_script(mt, START, 'id=$(mtsched submit flow.run -- sleep 600)', ask,
                 "mtsched-snakemake-cancel", ask, "mtsched cancel flow.run; wait", ask).wait()
    assert mt.lines("said") == ["running", "running", "failed"]


def test_recursive_make_runs_its_lines_side_by_side(mt):
    mt.write("Makefile", "all:\n\t$(MAKE) -C sub WORD='a b'\n")
    wait = await_files("a.began", "b.began").replace("$", "$$")
    mt.write("sub/Makefile", f"all: a b\na b:\n\t@touch $@.began; {wait}\n"
                             "\t@echo '$(WORD)' $(shell echo {item}) $$MTSCHED_CPUS | tee $@\n")
    make = start_script(mt, "export MTSCHED_SLOTS=2", START, MAKE, END).wait()
    assert mt.read("sub/a") == mt.read("sub/b") == "a b {item} 1\n"
    assert make.stdout.count("a b {item} 1\n") == 2 and "jobserver" not in make.stderr


@pytest.mark.parametrize("head, lines", [
    (".POSIX:", ["false; touch went_on"]),
    (".SHELLFLAGS = -e -c", ["false; touch went_on"]),
    (".ONESHELL:\n.SHELLFLAGS = -e -c", ["@false", "touch went_on"])])
def test_make_keeps_the_makefiles_settings_for_its_shell(mt, head, lines):
    lines = ["@touch began", *lines]
    mt.write("Makefile", f"{head}\nall:\n" + "".join(f"\t{line}\n" for line in lines))
    make = start_script(mt, START, MAKE, END).wait(2)
    assert "Error 1\n" in make.stderr and mt.exists("began") and not mt.exists("went_on")
    assert mt.report("flow.run").summary["failed"] == 1
