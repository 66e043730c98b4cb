"""Checks a simulated schedule against its workflow file, sharing no code with the scheduler."""
import collections
import json
from dataclasses import dataclass, field
from xml.etree import ElementTree

ROUNDING_S = 1e-5


@dataclass
class Job:
    runtime_s: float
    reads: set
    writes: dict  # sizes by name
    parents: list = field(default_factory=list)


def _job(runtime, uses):
    """`uses` holds (link, name, size)."""
    return Job(max(float(runtime), 0), {name for link, name, _ in uses if link == "input"},
               {name: max(float(size), 0) for link, name, size in uses if link == "output"})


def _read_dax(path):
    root = ElementTree.parse(path).getroot()
    jobs = {job.get("id"): _job(job.get("runtime"), [
        (use.get("link"), use.get("file") or use.get("name"), use.get("size", 0))
        for use in job.findall("{*}uses")]) for job in root.findall("{*}job")}
    for child in root.findall("{*}child"):
        jobs[child.get("ref")].parents += [up.get("ref") for up in child.findall("{*}parent")]
    return jobs


def _read_wfformat(path):
    workflow, jobs = json.loads(path.read_text())["workflow"], {}
    if "specification" in workflow:
        sizes = {file["id"]: file["sizeInBytes"] for file in workflow["specification"]["files"]}
        runtimes = {task["id"]: task["runtimeInSeconds"] for task in workflow["execution"]["tasks"]}
        for task in workflow["specification"]["tasks"]:
            jobs[task["id"]] = _job(runtimes[task["id"]], [
                (link, name, sizes[name])
                for link in ("input", "output") for name in task[link + "Files"]])
            jobs[task["id"]].parents = task["parents"]
        return jobs
    for task in workflow.get("tasks") or workflow["jobs"]:
        jobs[task["name"]] = _job(task.get("runtimeInSeconds", task.get("runtime")), [
            (file["link"], file["name"], file.get("sizeInBytes", file.get("size")))
            for file in task["files"]])
        jobs[task["name"]].parents = task["parents"]
    return jobs


def read_workflow(path):
    return _read_dax(path) if path.suffix == ".xml" else _read_wfformat(path)


def faults_of(tasks, jobs, cluster):
    """What is wrong with a report's tasks, on a cluster whose hosts have one slot each."""
    by_id, by_rank, faults = {task["id"]: task for task in tasks}, collections.defaultdict(list), []
    if sorted(task["id"] for task in tasks if task["state"] == "succeeded") != sorted(jobs):
        return ["incomplete"]
    for name, job in jobs.items():
        task = by_id[name]
        (rank,) = task["ranks"]
        by_rank[rank].append((task["start_s"], task["end_s"], name))
        expected_s = job.runtime_s / cluster["hosts"][rank - 1]["speed"]
        if abs(task["end_s"] - task["start_s"] - expected_s) > ROUNDING_S:
            faults.append(f"duration of {name}")
        for parent in job.parents:
            sent = sum(size for file, size in jobs[parent].writes.items() if file in job.reads)
            transfer_s = sent / cluster["bandwidth_mb_s"] / 1e6 * (by_id[parent]["ranks"] != [rank])
            if task["start_s"] < by_id[parent]["end_s"] + transfer_s - ROUNDING_S:
                faults.append(f"{name} starts before its input from {parent}")
    for spans in map(sorted, by_rank.values()):
        faults += [f"{first[2]} overlaps {second[2]}" for first, second in zip(spans, spans[1:])
                   if second[0] < first[1] - ROUNDING_S]
    return faults
