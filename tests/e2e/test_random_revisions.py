"""Random pipelines get random edits between starts and kills. Whenever mtsched exits with 0, its
files must equal those of a fresh run. E2E_SEEDS=FIRST-LAST tries other seeds."""
import json
import os
import random
import shutil
import signal

import pytest

from harness import MTSCHED, wait_until

FIRST_SEED, LAST_SEED = map(int, os.environ.get("E2E_SEEDS", "1-4").split("-"))
STEPS = 9
# It leaves a half-written file behind if it is killed.
TOOL = """out=$1; shift; mkdir -p "${out%/*}"; echo half > "$out"; echo "$out" >> ran.log
test ! -e "broken.$MTSCHED_TASK_ID" || exit 1
sum=$(cat "$@" | cksum); echo "VERSION $SALT $sum" > "$out"
"""


class Project:
    """All that a user edits. The stages are a random graph over samples and regions."""

    def __init__(self, dice):
        self.dice = dice
        self.rows = [self.new_row() for _ in range(dice.randint(2, 3))]
        self.columns = ["name", "level", "note"]
        self.regions = ["r1", "r2"]
        self.data = {}
        self.versions = {"a.sh": 0, "b.sh": 0}
        self.stages = []
        for index in range(dice.randint(3, 6)):
            self.stages.append({
                "id": f"s{index}", "salt": 0, "tool": dice.choice(list(self.versions)),
                "level": dice.choice(["sample", "sample", "region", "all", "found", "submitted"]),
                "source": dice.choice(self.stages) if self.stages else None,
                "declares": dice.random() < 0.6})

    def new_row(self):
        return {"name": f"n{self.dice.randrange(10**6)}", "level": "1", "note": "x", "more": "y"}

    def edit(self):
        dice, row = self.dice, self.dice.choice(self.rows)
        kind = dice.randrange(9)
        if kind == 0:
            self.data[row["name"]] = dice.randrange(10)
        elif kind == 1:
            self.versions[dice.choice(list(self.versions))] += 1
        elif kind == 2:
            self.rows.insert(dice.randint(0, len(self.rows)), self.new_row())
        elif kind == 3 and len(self.rows) > 1:
            self.rows.remove(row)
        elif kind == 4:
            row[dice.choice(["level", "note"])] = str(dice.randrange(10))
        elif kind == 5:
            self.columns = dice.sample(["name", "level", "note", "more"], 4)
            dice.shuffle(self.rows)
        elif kind == 6:
            self.regions = dice.sample(["r1", "r2", "r3"], dice.randint(1, 3))
        else:
            dice.choice(self.stages)["salt"] += 1

    def outputs(self, stage, name=None):
        names = [name] if name else sorted(row["name"] for row in self.rows)
        if stage["level"] == "region":
            return [f"out/{stage['id']}/{one}.{region}"
                    for one in names for region in sorted(self.regions)]
        if stage["level"] == "sample":
            return [f"out/{stage['id']}/{one}" for one in names]
        return [f"out/{stage['id']}/all"]

    def tasks(self, stage):
        name, source, level = stage["id"], stage["source"], stage["level"]
        by_sample = level in ("sample", "region")
        own = "{item.name}" if by_sample else None
        reads = (self.outputs(source, own) if source
                 else [f"data/{one}" for one in ([own] if own else sorted(self.names()))])
        out = f"out/{name}/" + {"sample": own, "region": f"{own}.{{item.region}}"}.get(level, "all")
        task = {"id": name, "outputs": [out], "command": ["sh", stage["tool"], out, *reads],
                "env": {"SALT": f"{stage['salt']}" + (" {item.level}" if by_sample else "")}}
        if stage["declares"]:
            task["inputs"] = reads
        elif source and by_sample and source["level"] in ("sample", "region"):
            task["after_each"] = {"id": source["id"], "on": "name"}
        elif source:
            task["after"] = source["id"]
        if level == "sample":
            task["items_from"] = "sheet.csv"
        elif level == "region":
            task["product"] = {"row": {"from": "sheet.csv"}, "region": self.regions}
        return [task, *self.followers(name, level, out)]

    @staticmethod
    def followers(name, level, out):
        """Work that is found on the way, and goes to a file that its tasks share."""
        digits = f"cksum < {out} | cut -c 1-3 | fold -w 1"
        if level == "found":
            return [{"id": f"{name}-list", "command": digits, "inputs": [out],
                     "stdout": f"out/{name}/list", "outputs": [f"out/{name}/list"]},
                    {"id": f"{name}-each", "items_from": f"out/{name}/list",
                     "after": f"{name}-list", "command": "echo {item}", "stdout": "out/shared"}]
        if level == "submitted":
            task = json.dumps({"command": f"echo {name} %s", "stdout": "out/shared"})
            return [{"id": f"{name}-send", "after": name,
                     "command": f"printf '{task}\\n' $({digits}) | "
                                f'{MTSCHED} submit "$MTSCHED_RUN" --format jsonl -'}]
        return []

    def names(self):
        return [row["name"] for row in self.rows]

    def files(self):
        lines = [self.columns, *([row[column] for column in self.columns] for row in self.rows)]
        tasks = [task for stage in self.stages for task in self.tasks(stage)]
        tasks.append({"id": "names", "items_from": "sheet.csv", "command": "echo {item.name}",
                      "stdout": "out/shared"})
        tasks.append({"id": "twin", "command": "echo twin", "stdout": "out/shared"})
        return {"jobs.json": json.dumps(tasks, indent=1),
                "sheet.csv": "".join(",".join(line) + "\n" for line in lines),
                **{tool: TOOL.replace("VERSION", str(version))
                   for tool, version in self.versions.items()},
                **{f"data/{name}": f"{name} {self.data.get(name, 0)}\n" for name in self.names()}}


def save(mt, files):
    for name, text in files.items():
        if not mt.exists(name) or mt.read(name) != text:
            mt.write(name, text)


def start_and_kill(mt, dice, options):
    goal = len(mt.lines("ran.log")) + dice.randint(0, 6)
    run = mt.start(*options, ranks=None)
    wait_until(lambda: run.code is not None or len(mt.lines("ran.log")) >= goal)
    if dice.random() < 0.5:
        mt.kill()
    elif run.code is None:
        run.signal(signal.SIGTERM)
    return run.wait(None).code


def expect_as_fresh(mt, files):
    fresh = mt.dir / "fresh"
    shutil.rmtree(fresh, ignore_errors=True)
    save(mt, {f"fresh/{name}": text for name, text in files.items()})
    mt.run(ranks=None, cwd=fresh)
    made = [path.relative_to(fresh) for path in (fresh / "out").rglob("*") if path.is_file()]
    assert len(made) > 3
    for path in made:
        assert sorted(mt.lines(path)) == sorted(mt.lines(fresh / path)), path


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_exit_0_means_the_files_of_a_fresh_run(mt, seed):
    dice = random.Random(seed)
    project = Project(dice)
    versions = [project.files()]
    for step in range(STEPS):
        for _ in range(dice.randint(0, 2)):
            project.edit()
        is_undone = dice.random() < 0.25
        files = dice.choice(versions) if is_undone else project.files()
        versions.append(files)
        save(mt, files)
        outputs = [path for path in sorted(mt.dir.glob("out/*/*")) if path.is_file()]
        if outputs and dice.random() < 0.3:
            dice.choice(outputs).unlink()
        broken = mt.dir / f"broken.{dice.choice(project.stages)['id']}{dice.choice(['', '.1'])}"
        is_last = step == STEPS - 1
        if not is_last and dice.random() < 0.2:
            broken.touch()
        options = ["--rerun-changed"] if is_last or dice.random() < 0.5 else []
        if not is_last and dice.random() < 0.35:
            code = start_and_kill(mt, dice, options)
        else:
            code = mt.run(*options, ranks=None, code=0 if is_last else None).code
            assert code in (0, 1)
        broken.unlink(missing_ok=True)
        if code == 0:
            expect_as_fresh(mt, files)
