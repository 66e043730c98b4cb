"""A real workflow of 1,738 tasks, each of which fails unless its parents have run."""
import json

import pytest


@pytest.mark.parametrize("ranks, options", [(64, []), (2, ["--slots=256"]),
                                            (None, ["--slots=256"])])
def test_every_task_runs_exactly_once(mt, data, ranks, options):
    file = data / "jobs" / "montage.json"
    ids = [task["id"] for task in json.loads(file.read_text())["tasks"]]
    mt.run(*options, file=file, ranks=ranks, timeout=180)

    assert len(ids) == 1738
    assert sorted(mt.lines("ran.log")) == sorted(ids)
    report = mt.report("montage.run")
    assert report.summary["succeeded"] == len(ids)
    agents = {rank for task in report.tasks for rank in task["ranks"]}
    assert agents == (set(range(1, ranks)) if ranks else {0})
