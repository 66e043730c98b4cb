#!/usr/bin/python3
"""Kills agents, keepers, rank 0 and mpirun in real runs of a random dependency graph, and suspends
whole runs. With --jobs, three jobs share each run, and whole jobs are killed, stopped and signalled
too.

The seed decides the graph, how the job is started, the victims and how far the run has got when
each dies. A failing seed's folder is kept.
"""
import argparse
import collections
import contextlib
import functools
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

from harness import MTSCHED, Workspace, launcher, poll, wait_until
from harness.faults import HEARTBEAT_TIMEOUT_S, IMPATIENT, kill_together, suspended
from harness.jobs import Job

TASKS = 40
RANKS = 4
OPTIONS = ["--slots=2", IMPATIENT, "--kill-grace=1s"]
MODES = ["mpirun", "launch", "recovery", "launch"]
VICTIMS = ["agent", "keeper", "agent and keeper", "rank 0", "mpirun"]
# Fewer than crash_limit, or a task could rightly fail.
MOST_KILLS = 3
MOST_STARTS = MOST_KILLS + 2
# The lock shows an attempt that starts while an earlier one still lives.
COMMAND = ("exec 9> {id}.lock; flock -n 9 || echo overlap {id} >> log; "
           "echo start {id} >> log; echo {id} begins; sleep $PAUSE; echo {id} ends; "
           "[ -z $OUT ] || echo {id} >&$OUT; echo end {id} >> log")
FOREIGN = "a line of the user's own"


def invent_tasks(dice):
    tasks = []
    for number in range(TASKS):
        parents = dice.sample(range(number), min(number, dice.randrange(3)))
        task = {"id": f"t{number}", "command": COMMAND, "after": [f"t{n}" for n in parents],
                "env": {"PAUSE": dice.choice(["0", "0.02", "0.1", "0.25"])},
                "stdout": "shared", "time_limit": HEARTBEAT_TIMEOUT_S}
        if dice.random() < 0.05:
            task.update(nodes=2, launch="root")
        else:
            task.update(pipe_forward={"OUT": "forwarded"})
        tasks.append(task)
    return tasks


class Chaos:
    def __init__(self, mt, seed):
        self.mt = mt
        self.dice = random.Random(seed)
        self.mode = MODES[seed % len(MODES)]
        if self.mode == "recovery" and not launcher().recovery_options:
            self.mode = "mpirun"
        self.tasks = invent_tasks(self.dice)
        self.tally = collections.Counter({f"runs under {self.mode}": 1})
        # By task: how long the log was just after its success was seen in the journal.
        self.recorded_at = {}
        self.run = None

    def start(self):
        self.tally["commands"] += 1
        assert self.tally["commands"] <= MOST_STARTS, f"the run does not complete: {self.run}"
        if self.mode == "launch":
            self.run = self.mt.launch("-n", RANKS, *OPTIONS)
        else:
            self.run = self.mt.start(*OPTIONS, ranks=RANKS, mpirun=(
                launcher().recovery_options if self.mode == "recovery" else ()))

    def note_recorded(self):
        """Returns whether every task is recorded as succeeded."""
        if not self.mt.exists("jobs.run/journal"):
            return False
        succeeded = {task for task, state in self.mt.report().states.items()
                     if state == "succeeded"}
        assert succeeded >= self.recorded_at.keys(), "a recorded success was forgotten"
        lines = len(self.mt.lines("log"))
        for task in succeeded:
            self.recorded_at.setdefault(task, lines)
        return len(succeeded) == TASKS

    def is_complete(self):
        """After the command has ended. If work is left, starts it again, as a user would."""
        assert poll(lambda: not self.mt.processes(), 20), f"left: {self.mt.processes()}"
        is_complete = self.note_recorded()
        if self.mode == "launch":
            assert is_complete and self.run.code == 0, f"launch did not finish: {self.run}"
        elif self.mode == "mpirun":
            assert is_complete or self.run.code != 0, f"a false success: {self.run}"
        if not is_complete:
            self.start()
        return is_complete

    def candidates(self, victim):
        if victim == "mpirun":
            return [process for process in self.mt.processes()
                    if process.rank is None and process.argv[:1] != [str(MTSCHED)]
                    and str(MTSCHED) in process.argv]
        if victim in ("keeper", "agent and keeper"):
            return list(self.mt.keepers().values())
        return [process for rank, process in self.mt.ranks().items()
                if (rank == 0) == (victim == "rank 0")]

    def await_moment(self, lines, victim):
        """Returns False if the run is complete first."""
        def is_due_or_over():
            self.run.end_if_stuck()
            return self.run.code is not None or (
                len(self.mt.lines("log")) >= lines and self.candidates(victim))
        while wait_until(is_due_or_over, "the run to get on") and self.run.code is not None:
            if self.is_complete():
                return False
        return True

    def kill(self, victim, pick):
        targets = self.candidates(victim)
        with contextlib.suppress(ProcessLookupError, ZeroDivisionError, KeyError):
            chosen = [targets[pick % len(targets)]]
            if victim == "agent and keeper":
                chosen.append(self.mt.ranks()[chosen[0].rank])
            kill_together(chosen)
            self.tally[f"kills of {victim}"] += 1

    def suspend(self):
        """For longer than the heartbeat time-out and than the tasks' time limit."""
        with suspended(self.mt):
            time.sleep(HEARTBEAT_TIMEOUT_S + 1)
        self.tally["suspensions"] += 1

    def strike(self, lines, delay_s, victim, pick):
        if not self.await_moment(lines, victim or "agent"):
            return
        time.sleep(delay_s)
        if victim:
            self.kill(victim, pick)
        else:
            self.suspend()
        self.note_recorded()

    def check_shared_files(self):
        shared = self.mt.lines("shared")
        assert sorted(zip(shared[::2], shared[1::2])) == sorted(
            (f"{task['id']} begins", f"{task['id']} ends") for task in self.tasks
        ) and len(shared) == 2 * TASKS, "stdout is not there whole and once"
        assert sorted(self.mt.lines("forwarded")) == sorted(
            [FOREIGN, *(task["id"] for task in self.tasks if "pipe_forward" in task)]
        ), "forwarded data is not there once"

    def check_log(self):
        parents = {task["id"]: set(task["after"]) for task in self.tasks}
        ended = set()
        for number, line in enumerate(self.mt.lines("log")):
            event, task = line.split()
            assert event != "overlap", f"{task} ran twice at once"
            if event == "end":
                ended.add(task)
                continue
            assert number < self.recorded_at[task], f"{task} ran again after it was recorded"
            assert parents[task] <= ended, f"{task} started before its dependencies"
            self.tally["task starts"] += 1
        assert ended == parents.keys(), "a task is recorded as done, but was not"

    def play(self):
        self.mt.job(self.tasks)
        # A kill at no lines comes while MPI starts.
        moments = sorted(max(self.dice.randrange(-5, 2 * TASKS - 10), 0)
                         for _ in range(self.dice.randint(1, MOST_KILLS)))
        strikes = [(lines, self.dice.random() / 20, self.dice.choice(VICTIMS),
                    self.dice.randrange(RANKS)) for lines in moments]
        # A strike without a victim suspends the run.
        strikes.append((self.dice.randrange(1, 2 * TASKS - 20), self.dice.random() / 20, None, 0))
        strikes.sort(key=lambda strike: strike[0])
        self.mt.write("forwarded", FOREIGN + "\n")
        self.mt.write("plan", f"{self.mode} {strikes}\n")
        self.start()
        for strike in strikes:
            self.strike(*strike)
        while self.run.wait(None) and not self.is_complete():
            continue
        self.check_log()
        self.check_shared_files()
        return self.tally


class ChaosOfJobs(Chaos):
    """Three jobs start at once. For each that is struck another is started, as by a queue."""
    JOBS = 3
    FATES = ["killed", "rank 0 killed", "agent killed", "terminated", "drained", "rank 0 stopped"]

    def __init__(self, mt, seed):
        super().__init__(mt, seed)
        self.tally.clear()
        self.jobs, self.struck = [], []
        # Long enough for jobs to come and go meanwhile.
        for task in self.tasks:
            task["env"]["PAUSE"] = self.dice.choice(["0", "0.1", "0.3", "0.6"])

    def start(self):
        name = f"job{len(self.jobs)}"
        self.jobs.append(Job(self.mt, name, "--group=all", ranks=3))
        self.tally["jobs"] += 1

    def live_jobs(self):
        return [job for job in self.jobs if job.code is None and job.ranks()]

    def whole_jobs(self):
        """Those that are in the run, and have not been struck."""
        return [job for job in self.jobs
                if job.code is None and job.stdout and job not in self.struck]

    def leader_pid(self):
        return int([*self.mt.read("jobs.run/lock").split(), 0, 0, 0][2])

    def strike(self, gate, fate, hits_leader, pick):
        """Some tasks wait at the gate until just before, so that no run is over too soon."""
        wait_until(lambda: self.mt.exists(f"{gate}.reached"), "the run to get on", 120)
        self.note_recorded()
        jobs = wait_until(lambda: len(jobs := self.whole_jobs()) > 1 and jobs, "jobs to strike")
        ranks = {job: job.ranks() for job in jobs}
        leaders = [job for job in jobs
                   if self.leader_pid() in (process.pid for process in ranks[job].values())]
        job = leaders[0] if hits_leader and leaders else jobs[pick % len(jobs)]
        self.struck.append(job)
        self.mt.write(gate)
        time.sleep(self.dice.random() / 5)
        with contextlib.suppress(ProcessLookupError, KeyError):
            if fate == "killed":
                kill_together(list(ranks[job].values()))
            elif fate.endswith("killed"):
                kill_together([ranks[job][0 if fate == "rank 0 killed" else 1 + pick % 2]])
            elif fate == "rank 0 stopped":
                with job.stopped(only_rank0=True):
                    time.sleep(self.dice.choice([0.5, 1.5, 2.5]) * HEARTBEAT_TIMEOUT_S)
            else:
                os.kill(ranks[job][0].pid,
                        signal.SIGTERM if fate == "terminated" else signal.SIGUSR1)
            self.tally[f"{'leaders' if job in leaders else 'other jobs'}: {fate}"] += 1
        self.start()

    def play(self):
        gated = sorted(self.dice.sample(range(5, TASKS - 10), self.dice.randint(1, MOST_KILLS)))
        strikes = [(f"gate{number}", self.dice.choice(self.FATES), self.dice.random() < 0.7,
                    self.dice.randrange(6)) for number in gated]
        for number in gated:
            task, gate = self.tasks[number], f"gate{number}"
            del task["time_limit"]
            task["command"] = COMMAND.replace(
                "sleep $PAUSE", f"touch {gate}.reached; until [ -e {gate} ]; do sleep 0.05; done")
            for later in self.tasks[number + 8:]:
                later["after"] = sorted({*later["after"], task["id"]})
        self.mt.job(self.tasks)
        self.mt.write("forwarded", FOREIGN + "\n")
        self.mt.write("plan", f"{strikes}\n")
        for _ in range(self.JOBS):
            self.start()
        for strike in strikes:
            self.strike(*strike)
        wait_until(lambda: self.note_recorded() or not self.live_jobs(), "the run's end", 120)
        codes = [job.wait(None).code for job in self.jobs]
        assert poll(lambda: not self.mt.processes(), 20), f"left: {self.mt.processes()}"
        assert self.note_recorded() and 0 in codes, "\n".join(map(str, self.jobs))
        self.tally["handovers"] += sum(job.text.count("takes the run over") for job in self.jobs)
        self.check_log()
        self.check_shared_files()
        return self.tally


def play_seed(seed, kind=Chaos):
    folder = Path(tempfile.mkdtemp(prefix=f"chaos-{seed}-"))
    mt = Workspace(folder)
    began = time.monotonic()
    try:
        tally = kind(mt, seed).play()
        mt.close()
    except (AssertionError, pytest.fail.Exception) as error:
        mt.kill()
        print(f"seed {seed}: FAILED, see {folder}: {error}", flush=True)
        return collections.Counter(failures=1)
    shutil.rmtree(folder)
    print(f"seed {seed}: complete in {time.monotonic() - began:.1f} s", flush=True)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=1, help="runs side by side")
    parser.add_argument("--jobs", action="store_true", help="three jobs share each run")
    options = parser.parse_args()
    play = functools.partial(play_seed, kind=ChaosOfJobs if options.jobs else Chaos)
    seeds = range(options.first_seed, options.first_seed + options.runs)
    with multiprocessing.Pool(options.at_once) as pool:
        total = sum(pool.imap_unordered(play, seeds), collections.Counter())
    print(f"{options.runs - total['failures']} of {options.runs} runs complete")
    for name, count in sorted(total.items()):
        print(f"  {name}: {count}")
    return total["failures"] > 0


if __name__ == "__main__":
    sys.exit(main())
