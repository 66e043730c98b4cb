"""An array script and `map` inside a real allocation. sbatch itself says what is right."""
import re

from harness import MTSCHED, launcher

SCRIPT = """#!/bin/bash -e
#SBATCH --arr=5,3-7:2%3 -J "two words" # --mem=1
#SBATCH -n 2 --mem-per-cpu 100MB -t1:30 -D out
#SBATCH -o %x_%A_%2a.%u%%.txt --export=ALL,A=1
env | grep -E '^(SLURM_(ARRAY_TASK|JOB_NAME|SUBMIT_DIR|MEM_PER_CPU)|A=)' | sort
echo $PWD $SLURM_NTASKS $LINENO >&2
srun echo from srun
#SBATCH --mem=1
"""


def srun(*words):
    return ["srun", "--mpi=" + ("pmix" if launcher().is_open_mpi else "pmi2"), "--nodes=3",
            "--ntasks=6", MTSCHED, *words]


def take_outputs(mt):
    outputs = {re.sub(r"_\d+_", "_A_", path.name): path.read_text()
               for path in mt.dir.glob("out/*")}
    for path in list(mt.dir.glob("out/*")):
        path.unlink()
    return outputs


def test_script_writes_what_it_writes_under_sbatch(mt):
    mt.write("job.sh", SCRIPT)
    (mt.dir / "out").mkdir()
    mt.spawn(["sbatch", "--wait", "job.sh"]).wait()
    expected = take_outputs(mt)
    assert len(expected) == 3 and all(text.count("from srun") == 2 for text in expected.values())
    mt.spawn(srun("job.sh")).wait()
    assert take_outputs(mt) == expected


def test_map_under_srun_takes_a_long_input_and_uses_all_hosts(mt):
    items = [f"{number:05}" + "x" * 50000 for number in range(60)]
    with open(mt.write("../items", "\n".join(items))) as stdin:
        run = mt.spawn(srun("map", "echo {item} | cut -c -5; uname -n >&2"), stdin=stdin).wait()
    assert run.stdout.split() == [item[:5] for item in items]
    assert set(run.stderr.split()) == {"h1", "h2", "h3"}
    assert list(mt.dir.iterdir()) == []
