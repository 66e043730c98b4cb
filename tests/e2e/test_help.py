"""The help, the man page and the completion come from one table, and the manual agrees with it."""
import os
import pty
import re
import shlex

import pytest

from harness import BUILD, REPOSITORY, SANITIZED
from harness.mpi import need

MAN_PAGE = BUILD / "to-install/mtsched.1"
COMPLETION = BUILD / "to-install/completion.bash"
OPTION = r"(?<![\w-])(--[a-z][a-z-]*|-n)\b"


class Help:
    def __init__(self, mt):
        overview = mt.cli("--help").stdout
        self.commands = set(re.findall(r"^  ([a-z]+) ", overview, re.MULTILINE))
        self.pages = {command: mt.cli(command, "--help").stdout for command in self.commands}
        rows = re.findall(r"^  (-[a-z-]+)(?: (\S+))?", "".join(self.pages.values()), re.MULTILINE)
        self.options = {option for option, _ in rows} | {"--version"}
        self.keywords = {option: set(value.split("|")) for option, value in rows
                         if re.fullmatch(r"[a-z-]+(\|[a-z-]+)+", value)}
        assert {"run", "check"} <= self.commands
        assert {"--pin", "--policy", "--format", "--overhead"} <= set(self.keywords)


@pytest.fixture(scope="module")
def usage(module_mt):
    return Help(module_mt)


def complete(mt, *words):
    """What is offered for the last word."""
    script = ('source "$0"; COMP_WORDS=(mtsched "$@"); COMP_CWORD=$#; _mtsched; '
              'for reply in "${COMPREPLY[@]}"; do printf "%s\\0" "$reply"; done')
    shell = mt.spawn(["bash", "-uc", script, COMPLETION, *words]).wait()
    assert shell.stderr == ""
    return set(shell.stdout.split("\0")[:-1])


def test_each_command_has_a_help_of_its_own(mt, usage):
    for command, page in usage.pages.items():
        assert f"Usage: mtsched {command} " in page
        assert mt.cli("help", command).stdout == page
        assert max(map(len, page.splitlines())) <= 80
        assert set(re.findall(r"^  (-[a-z-]+)", page, re.MULTILINE)) == complete(mt, command, "-")
    assert "--slots" not in mt.cli("--help").stdout + usage.pages["simulate"]
    assert "MTSCHED_SLOTS" in usage.pages["run"] and "MTSCHED_FRESH" not in usage.pages["run"]


def test_help_is_printed_once_under_mpirun(mt):
    assert mt.run("run", "--help", file=None, ranks=3).stdout.count("Usage:") == 1


def test_manual_has_every_option(usage):
    pages = "".join(page.read_text() for page in (REPOSITORY / "docs").glob("*.md"))
    assert usage.options - set(re.findall(OPTION, pages)) == set()


def test_manual_has_no_other_option(usage):
    """Other programs' options stand in the manual too, so this goes by where an option stands."""
    named = set()
    for page in (REPOSITORY / "docs").glob("*.md"):
        text = page.read_text()
        places = re.findall(r"(?<![\w/-])mtsched ((?:(?! : | -- |  )[^`|;&#\n])*)", text)
        # The table that has a column "In a job file" is of the options of a DAG file's tasks.
        for table in re.findall(r"^\| Option \|(?!.*job file).*\n((?:\|.*\n)+)", text, re.M):
            places += re.findall(r"^\| (.*?) \|", table, re.MULTILINE)
        named.update(re.findall(OPTION, " ".join(places)))
    assert {"--kill-grace", "--html"} <= named
    # `exec` and `submit` take the keys of job files as options, and --bridge is only for programs.
    keys = {"--cpus", "--procs", "--time-limit", "--after", "--env"}
    assert named - usage.options <= keys | {"--bridge"}


def test_help_lists_just_the_keywords_that_are_taken(mt, usage):
    for option, keywords in usage.keywords.items():
        command = min(command for command, page in usage.pages.items() if f"  {option} " in page)
        said = mt.cli(command, "absent", f"{option}=?", code=2).stderr
        assert set(re.split(", | or ", re.search("must be (.*), not", said)[1])) == keywords


def test_option_of_another_command_is_refused_with_its_owner(mt):
    assert "--csv: belongs to mtsched report" in mt.cli("status", "a.run", "--csv", code=2).stderr
    assert "belongs to a live run" in mt.cli("simulate", "a.json", "--slots=2", code=2).stderr
    assert 'unexpected argument "a" after "doctor"' in mt.cli("doctor", "a", code=2).stderr


def test_man_page_has_every_command_option_and_keyword_and_no_other(usage):
    text = re.sub(r"\\f[BIR]", "", MAN_PAGE.read_text()).replace("\\-", "-")
    commands = text.partition(".SH COMMANDS")[2].partition(".SH")[0]
    assert set(re.findall(r"\.TP\n(\w+)", commands)) == usage.commands
    entries = re.findall(r"\.TP\n(.*)", text)
    assert set(re.findall(OPTION, " ".join(entries))) | {"--help", "--version"} == usage.options
    assert usage.keywords == {entry.split()[0]: set(entry.split()[1].split("|"))
                              for entry in entries if re.fullmatch(r"--\S+ [a-z-]+\|\S+", entry)}


def test_man_page_is_well_formed(mt):
    need("groff")
    page = mt.spawn(["groff", "-man", "-ww", "-Tascii", "-P-cbou", MAN_PAGE]).wait()
    assert page.stderr == ""
    assert mt.cli("--version").stdout.splitlines()[0] in page.stdout


def test_completion_has_every_command_option_and_keyword_and_no_other(mt, usage):
    assert complete(mt, "") == usage.commands
    offered = {command: complete(mt, command, "-") for command in usage.commands}
    assert complete(mt, "-").union(*offered.values()) == usage.options
    for option, keywords in usage.keywords.items():
        command = min(command for command in offered if option in offered[command])
        assert complete(mt, command, option, "") == keywords


@pytest.mark.skipif(SANITIZED, reason="hundreds of starts, which only parse options")
def test_each_command_is_offered_just_the_options_that_it_takes(mt, usage):
    # `run` would start MPI to say so. `launch` takes the same, and two more.
    for command in usage.commands - {"run"}:
        taken = {"--help"}
        for option in usage.options - {"--help", "--version"}:
            # The last word is always refused, so nothing starts. The one before may be a value.
            said = mt.cli(command, "absent", option, "--seed=x", "--seed=x",
                          code=125 if command == "exec" else 2,
                          env={"MTSCHED_MPIRUN": "false"}).stderr
            if not re.search(f"unknown option {option};|{option}: belongs to", said):
                taken.add(option)
        assert complete(mt, command, "-") == taken, command
    assert complete(mt, "run", "-") == complete(mt, "launch", "-") - {"-n", "--hosts"}


def test_completion_knows_what_belongs_where(mt):
    for name in "real.json", "results/journal", "rest/deep.run/journal":
        mt.write(name)
    files = {"real.json", "results", "rest"}
    assert complete(mt, "re") == files | {"report"}
    assert complete(mt, "--resource", "gpus", "=", "4", "--fresh", "re") == files
    assert complete(mt, "simulate", "real.json", "--cluster", "=", "re") == files
    assert complete(mt, "real.json", "--pin", "=") == {"auto", "on", "off"}
    assert complete(mt, "simulate", "--policy", "fifo,s") == {"fifo,search", "fifo,srtf",
                                                              "fifo,srsf"}
    assert complete(mt, "report", "") == {"results"}
    assert complete(mt, "report", "rest") == {"rest"}
    assert complete(mt, "output", "--stderr", "rest/") == {"rest/deep.run"}
    assert complete(mt, "output", "results", "") == set()
    assert complete(mt, "submit", "results", "") == files
    assert complete(mt, "run", "--slots", "") == set()
    assert complete(mt, "train", "real.json", "--start-from", "") == files | {"built-in"}
    assert complete(mt, "train", "real.json", "re") == files
    assert complete(mt, "help", "re") == {"report"}


def test_tab_in_a_real_shell_keeps_file_names_as_text(mt):
    typed_for = {"1 é.json": r"1\ ", "2 $(touch ran) `touch ran`;*.json": "2", "3 it's": '"3 i'}
    for name in typed_for:
        mt.write(name)
    mt.write("rc", f"source {shlex.quote(str(COMPLETION))}\n"
                   'mtsched() { printf "%s\\n" "$@" >>got; }\nPS1="$PS1 ready"\n')
    keyboard, terminal = pty.openpty()
    try:
        shell = mt.spawn(["bash", "--rcfile", "rc", "-i"], stdin=terminal,
                         env={"HOME": mt.dir, "INPUTRC": "/dev/null", "TERM": "dumb"})
        shell.wait_until(lambda: "ready" in shell.text, "the prompt")
        keys = "".join(f"mtsched che\t{typed}\t\n" for typed in typed_for.values())
        os.write(keyboard, f"{keys}mtsched --pin=of\t\nexit\n".encode())
        shell.wait()
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert mt.lines("got") == [word for name in typed_for
                               for word in ("check", name)] + ["--pin=off"]
    assert not mt.exists("ran")
