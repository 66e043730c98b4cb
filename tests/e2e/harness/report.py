"""The output of `report --json`."""
import itertools
import json


class Report:
    """report["id"] is a task; `summary`, `agents` and `tasks` are as in the JSON."""

    def __init__(self, text):
        document = json.loads(text)
        self.summary = document["summary"]
        self.agents = document["agents"]
        self.jobs = document["jobs"]
        self.arrays = {array["id"]: array for array in document["arrays"]}
        self.tasks = document["tasks"]
        self._by_id = {task["id"]: task for task in self.tasks}

    def __getitem__(self, task_id):
        return self._by_id[task_id]

    @property
    def states(self):
        return {task["id"]: task["state"] for task in self.tasks}

    def elements(self, array_id):
        elements = [task for task in self.tasks if task["id"].startswith(array_id + ".")]
        assert elements, f"no array {array_id}"
        return elements


def most_at_once(tasks):
    """How many of these tasks of a report overlapped."""
    changes = sorted([(task["start_s"], 1) for task in tasks]
                     + [(task["end_s"], -1) for task in tasks])
    return max(itertools.accumulate(change for _, change in changes))
