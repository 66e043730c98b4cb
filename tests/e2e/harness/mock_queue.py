"""A batch system in which a job starts only when the test says so.

Run as a program, it is sbatch, squeue, scancel, qsub, qselect, qstat or qdel, as far as their
manuals describe what mtsched uses. Each job is a JSON file in the queue's folder. A file there
called NAME.refuses makes that program fail, and one called NAME.stalls holds it up at its end.
"""
import json
import os
import sys
import time
from pathlib import Path

PROGRAMS = "sbatch", "squeue", "scancel", "sinfo", "qsub", "qselect", "qstat", "qdel"


def load(folder):
    jobs = (json.loads(path.read_text()) for path in folder.glob("*.job"))
    return sorted(jobs, key=lambda job: job["number"])


def store(folder, job, **changes):
    draft = folder / f"{os.getpid()}.draft"
    draft.write_text(json.dumps({**job, **changes}))
    draft.replace(folder / f"{job['number']}.job")


class MockQueue:
    def __init__(self, mt, system="slurm"):
        self.mt, self.system, self.folder = mt, system, mt.dir.parent / "queue"
        self.folder.mkdir()
        for name in PROGRAMS:
            # Slurm's real programs must stay out of reach under either system.
            if name != "sbatch" or system == "slurm":
                (self.folder / name).write_text(
                    f'#!/bin/sh\nexec {sys.executable} -IS {__file__} {self.folder} {name} "$@"\n')
                (self.folder / name).chmod(0o755)
        self.env = {"PATH": f"{self.folder}:{os.environ['PATH']}"}

    def cli(self, *arguments, env=None, **options):
        # The jobs inherit the sanitizer's options, and MPI libraries leak by design.
        return self.mt.cli(*arguments, env={**self.env, **(env or {})},
                           find_leaks=arguments[0] != "batch", **options)

    def batch(self, *arguments, **options):
        return self.cli("batch", "jobs.json", *arguments, **options)

    def status(self, code=75):
        return self.cli("status", "jobs.run", code=code).stdout

    def jobs(self, *states):
        return [job for job in load(self.folder) if not states or job["state"] in states]

    def set(self, job, state):
        store(self.folder, job, state=state)

    def start(self, job=None, env=None):
        """Starts that job, or the first that is queued."""
        job = job or self.jobs("queued")[0]
        self.set(job, "running")
        variable = "SLURM_JOB_ID" if self.system == "slurm" else "PBS_JOBID"
        return job, self.mt.spawn(["sh", "-c", job["script"]], cwd="/",
                                  env={**job["env"], variable: job["id"], **(env or {})})

    def finish(self, started, code=None):
        job, command = started
        command.wait(code)
        self.set(job, "ended")
        return command

    def run_next(self, code=None, env=None):
        return self.finish(self.start(env=env), code)

    def run_all(self):
        """Returns the jobs' exit codes."""
        codes = []
        while self.jobs("queued"):
            codes.append(self.run_next().code)
        return codes


def submit(folder, name, words):
    if "--test-only" in words:
        return
    number = 100
    while True:
        try:
            (folder / f"{number}.taken").touch(exist_ok=False)
            break
        except FileExistsError:
            number += 1
    job_id = str(number) if name == "sbatch" else f"{number}.server"
    script = Path(words[-1]).read_text()
    store(folder, {"number": number, "id": job_id, "state": "queued", "words": words,
                   "script": script, "env": dict(os.environ), "cwd": os.getcwd()})
    print(job_id)


def print_in_full(job):
    print(f"Job Id: {job['id']}\n    Job_Name = mtsched")
    print(f"    job_state = {'Q' if job['state'] == 'queued' else 'R'}")
    line = "    Submit_arguments = " + " ".join(job["words"])
    print("\n\t".join(line[at:at + 70] for at in range(0, len(line), 70)), end="\n\n")


def main(folder, name, words):
    if (folder / f"{name}.refuses").exists():
        sys.exit((folder / f"{name}.refuses").read_text())
    listed = [job for job in load(folder) if job["state"] in ("queued", "running")]
    if name in ("sbatch", "qsub"):
        submit(folder, name, words)
    for job in listed:
        if name == "squeue" and "--format=%i|%T|%r|%o" in words:
            state = "PENDING|Priority" if job["state"] == "queued" else "RUNNING|None"
            print(f"{job['id']}|{state}|{job['words'][-1]}")
        elif name == "qselect":
            print(job["id"])
        elif name == "qstat" and job["id"] in words:
            print_in_full(job)
        elif name in ("scancel", "qdel") and job["id"] in words:
            store(folder, job, state="cancelled")
    while "--test-only" not in words and (folder / f"{name}.stalls").exists():
        time.sleep(0.02)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
