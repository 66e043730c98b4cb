"""Scripts with #SBATCH --array as a FILE. slurm/test_array_scripts.py compares them with sbatch."""
import json

import pytest


def script(mt, directives, body="true", first_line="#!/bin/bash"):
    return mt.write("job.sh", f"{first_line}\n#SBATCH {directives}\n{body}\n").name


def keys_of(mt, *arguments):
    job = json.loads(mt.cli("convert", *arguments).stdout)
    return {**job["defaults"], **job["tasks"][0]}


@pytest.mark.parametrize("directives, keys", [
    ("--arr=[1-3,2,7]%2 -p gpu -vHA me # -c 9", {"array": "1-3,7", "max_parallel": "2",
                                                 "cpus": "1"}),
    ("-a001-009:4 -t1:30 --mem 100KB", {"array": "1-9:4", "time_limit": "2m", "memory": "1M"}),
    ("-a 1 -t 1-2:3 -c 3 --mem-per-cpu=1gb", {"time_limit": "1563m", "memory": "3072M"}),
    ("-a 1 -t 0 --mem=0 --gres=gpu:a100:2 --cpus-per-gpu=3",
     {"time_limit": None, "memory": None, "gpus": "2", "cpus": "6"}),
    ("-a 1 -N1 -n4 --gres=gpu", {"cpus": "4", "gpus": "1", "procs": None}),
    ("-a 1 -N2 --ntasks-per-node=2 --mem=1G --gpus-per-task=1",
     {"procs": "4", "launch": "root", "memory": "512M", "gpus": "1"}),
    ("-a 1 --exclusive -c 8", {"hosts": "1", "cpus": None}),
    ("-a 1-3 -J 'a b' -D w -o %x/%3a%%%q -e /e{id}",
     {"array": "001-3", "cwd": "w", "stdout": "w/a b/{item}%%q", "stderr": "/e{{id}}"}),
])
def test_directives_become_keys(mt, directives, keys):
    found = keys_of(mt, script(mt, directives))
    assert {key: found.get(key) for key in keys} == keys


def test_array_is_named_after_the_file(mt):
    (mt.dir / script(mt, "-a 1")).rename(mt.dir / "my fit.v2.sh")
    assert keys_of(mt, "my fit.v2.sh")["id"] == "my_fit_v2"


def test_settings_overrule_directives(mt):
    found = keys_of(mt, script(mt, "--mem=1G"), "--set=array=3-5", "--set=memory=2G")
    assert (found["array"], found["memory"], found["env"]["SLURM_ARRAY_TASK_COUNT"]) == (
        "3-5", "2G", "3")


@pytest.mark.parametrize("directives, cause", [
    ("-a 3-1", ":2: #SBATCH --array"), ("-a 1-5000000", "limit"), ("-a 1 --mem=1.5G", "--mem"),
    ("-a 1 -d afterok:7", "--dependency"), ("-a 1 --export=NONE", "--export"),
    ("-a 1 --open-mode=append", "--open-mode"), ("-a 1 --gres=lscratch:9", "lscratch"),
    ("-a 1 --cpus=2", "ambiguous"), ("-a 1 --tiem=2", "did you mean --time"),
    ("-a 1 \N{EN DASH}c 2", "where an option should be"), ("-a 1 -J 'x", "quote"),
    ("-a 1 --mem=1 --mem-per-cpu=1", "only one of"), ("-a 1 -c", "needs a value"),
    ("-a 1\n#PBS -l ncpus=2", ":3: sbatch would read"), ("-a 1 -o %a -e %2a", "one width"),
    ("-c 2\ntrue\n#SBATCH -a 1", ":4: the script has no #SBATCH --array")])
def test_what_cannot_be_honoured_is_refused_by_name(mt, directives, cause):
    assert cause in mt.cli("check", script(mt, directives), code=2).stderr


def test_script_runs_as_a_file_with_its_variables_and_line_numbers(mt):
    body = ('[[ ${BASH_SOURCE[0]} == "$0" ]] && greet {item} $A $SLURM_ARRAY_TASK_ID '
            '$SLURM_ARRAY_TASK_COUNT $SLURM_CPUS_PER_TASK $LINENO\n'
            'mkdir "scratch.${SLURM_JOB_ID}"; echo $SLURM_ARRAY_JOB_ID >&2; false; echo went on')
    name = script(mt, "-a 8-9 -c 2 -o %A_%3a.out\n#SBATCH --export=ALL,A=1", body, "#!/bin/bash -e")
    (mt.dir / name).write_bytes(mt.read(name).replace("\n", "\r\n").encode())
    mt.run("--slots=2", file=name, code=1, env={"BASH_FUNC_greet%%": '() { echo "$@"; }'})
    array = next(mt.dir.glob("*_008.out")).name.partition("_")[0]
    assert mt.lines(f"{array}_009.out") == ["{item} 1 9 2 2 4", array]
    assert len(list(mt.dir.glob("scratch.*"))) == 2


def test_failure_shows_a_command_to_paste(mt):
    name = script(mt, "-a 7 -o out", 'echo "it\'s" $SLURM_ARRAY_TASK_ID\nexit 3')
    pasted = mt.run(file=name, code=1).stdout.partition("  $ ")[2].splitlines()[0]
    (mt.dir / "out").unlink()
    mt.spawn(["bash", "-c", pasted]).wait(3)
    assert mt.lines("out") == ["it's 7"]


def test_script_may_be_in_another_language(mt):
    body = ("import os\nitem = os.environ['SLURM_ARRAY_TASK_ID']\n"
            "print(f'{item} {{item}} \\{item}', os.path.exists(__file__))")
    mt.run(file=script(mt, "-a 4", body, "#!/usr/bin/python3 -Wignore"))
    assert next(mt.dir.glob("slurm-*_4.out")).read_text() == "4 {item} \\4 True\n"


def test_continued_run_notices_edits_that_matter(mt):
    def ran_after(directives, body, *options, code=0):
        (mt.dir / "ran").unlink(missing_ok=True)
        mt.run(*options, file=script(mt, directives, body), code=code, ranks=None)
        return sorted(mt.lines("ran"))
    mt.write("step.sh", "echo $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT >> ran")
    assert ran_after("-a 1 --mem=100", "sh step.sh") == ["1/1"]
    assert ran_after("-a 1 --mem=200\n#SBATCH -t 5", "sh step.sh\n \n") == []
    assert ran_after("-a 1-2", "sh step.sh", code=1) == ["2/2"]
    assert '"--array" has changed' in mt.cli("explain", "job.run", "job.1").stdout
    assert ran_after("-a 1-2", "sh step.sh", "--rerun-changed") == ["1/2"]
    assert ran_after("-a 1-3", "sh step.sh", "--keep-done") == ["3/3"]
    assert ran_after("-a 1-3", "sh step.sh") == []
    assert ran_after("-a 1-2", "sh step.sh $SLURM_ARRAY_TASK_MAX") == ["1/2", "2/2"]
    assert ran_after("-a 1-3", "sh step.sh $SLURM_ARRAY_TASK_MAX") == ["1/3", "2/3", "3/3"]
    mt.write("step.sh", mt.read("step.sh") + "; true")
    assert ran_after("-a 1-3", "sh step.sh $SLURM_ARRAY_TASK_MAX", code=1) == []
    assert mt.report("job.run").summary["stale"] == 3


def test_a_longer_array_is_stale_where_the_script_names_no_file(mt):
    mt.run(file=script(mt, "-a 1-2", "env"), ranks=None)
    mt.run(file=script(mt, "-a 1-3", "env"), ranks=None, code=1)
    assert mt.report("job.run").summary["stale"] == 2


@pytest.mark.parametrize("directives", ["", "-D sub"])
def test_command_to_paste_finds_the_folder_of_submission(mt, directives):
    (mt.dir / "sub").mkdir()
    name = script(mt, f"-a 7 {directives}", "cd $SLURM_SUBMIT_DIR; touch here; exit 3")
    pasted = mt.run(file=name, code=1).stdout.partition("  $ ")[2].splitlines()[0]
    (mt.dir / "here").unlink()
    mt.spawn(["bash", "-c", pasted], env={"HOME": mt.dir / "sub"}).wait(3)
    assert mt.exists("here")


def test_job_id_stays_as_a_label_and_in_a_script_for_later(mt):
    body = ('echo "SLURM_JOB_ID=$SLURM_JOB_ID" "SLURM_JOB_ID: $((SLURM_JOB_ID % 10))"\n'
            "cat > next <<'END'\necho ${SLURM_JOB_ID}a\nEND\n"
            "cat >> next <<END\necho \\$SLURM_JOB_ID\nEND\n: sbatch next\n"
            "awk -v SLURM_JOB_ID=$SLURM_JOB_ID 'BEGIN {print SLURM_JOB_ID}' > by-awk")
    mt.run(file=script(mt, "-a 7 -o %j", body), ranks=None)
    output, = mt.dir.glob("[0-9]*")
    assert output.read_text() == f"SLURM_JOB_ID={output.name} SLURM_JOB_ID: 7\n"
    assert mt.lines("by-awk") == [output.name]
    assert mt.spawn(["sh", "next"], env={"SLURM_JOB_ID": "5"}).wait().stdout == "5a\n5\n"


@pytest.mark.parametrize("directives, setting, variable, value", [
    ("--mem=100M", "300M", "SLURM_MEM_PER_NODE", "300"),
    ("-N2 --mem=100M", "[1G,2G]", "SLURM_MEM_PER_NODE", "1024"),
    ("-c 4 --mem-per-cpu=10M", "1G", "SLURM_MEM_PER_CPU", "256")])
def test_script_is_told_of_memory_that_was_set(mt, directives, setting, variable, value):
    keys = keys_of(mt, script(mt, f"-a 1 {directives}"), f"--set=memory={setting}")
    assert keys["env"][variable] == value
