"""What a task is told under PBS and LSF, which are known by their documented variables."""
import pytest

JOBS = {
    "PBS_NODEFILE": {"PBS_JOBID": "7.server", "PBS_NODEFILE": "/dev/null", "PBS_NODENUM": 3,
                     "PBS_VNODENUM": 3, "PBS_TASKNUM": 9, "PBS_NP": 64, "PBS_NUM_NODES": 8},
    "LSB_DJOB_HOSTFILE": {"LSB_JOBID": "7", "LSB_DJOB_HOSTFILE": "/dev/null", "LSF_PM_TASKID": 3,
                          "LSB_HOSTS": "a a b b", "JSM_NAMESPACE_RANK": 3},
}


@pytest.mark.parametrize("host_file", JOBS)
def test_task_gets_its_own_host_file_and_nothing_of_the_agents_place(mt, host_file):
    command = f"env > {{id}}; grep -cx $(uname -n) ${host_file}"
    mt.job([{"id": "plain", "cpus": 2, "command": command},
            {"id": "wide", "procs": 3, "launch": "root", "command": command}])
    mt.run("--slots=3", "--walltime=1h", env=JOBS[host_file])
    assert (mt.output("plain"), mt.output("wide")) == ("2\n", "3\n")
    for task in ("plain", "wide"):
        kept = {line.split("=")[0] for line in mt.lines(task)} & set(JOBS[host_file])
        assert kept == {host_file, host_file[:3] + "_JOBID"}
