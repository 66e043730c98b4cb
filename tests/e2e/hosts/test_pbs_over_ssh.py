"""A PBS job whose other ranks are started over ssh, and so have none of its variables."""
from harness import launcher
from harness.hardware import gpu_machine, with_programs

QSTAT = """cat <<'END'
    exec_host = h1/0*32+h2.site/0*6+h2.site/1*4
    exec_vnode = (h1:ncpus=32:mem=1048576kb)+(v[0]:ncpus=3:mem=100mb+v[1]:ncp
\tus=3:mem=100mb)+(v[2]:ncpus=4:mem=312mb)
    Resource_List.walltime = 01:00:00
END"""


def test_chunks_give_each_host_its_cores_and_all_are_one_group(mt):
    mt.job([{"id": "both", "hosts": 2, "launch": "each", "command": "true"}])
    machine = "core:64 pu:1"
    run = mt.run(hosts={"h1": 1, "h2": 1},
                 mpirun=["-x", "HWLOC_SYNTHETIC"] if launcher().is_open_mpi else [],
                 env={**with_programs(mt, qstat=QSTAT), "PBS_JOBID": "7.pbs", "NCPUS": 1,
                      "HWLOC_SYNTHETIC": machine})
    assert [(agent["host"], agent["slots"], agent["group"]) for agent in mt.report().agents] == [
        ("h1", 32, "7.pbs"), ("h2", 10, "7.pbs")]
    assert "1.5 GiB of memory" in run.stdout


def test_gpu_list_of_the_first_host_is_not_used_on_another(mt):
    mt.job([{"command": "true"}])
    qstat = "echo '    exec_vnode = (h1:ncpus=1:ngpus=2)+(h2:ncpus=1:ngpus=2)'"
    carried = ["-x", "HWLOC_XMLFILE", "-x", "CUDA_VISIBLE_DEVICES"]
    run = mt.run(hosts={"h1": 1, "h2": 1}, mpirun=carried if launcher().is_open_mpi else [],
                 env={**with_programs(mt, qstat=qstat), **gpu_machine(mt), "PBS_JOBID": "7.pbs",
                      "CUDA_VISIBLE_DEVICES": "0,1"})
    assert " 2 GPUs" in run.stdout
