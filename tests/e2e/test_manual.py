"""The manual's examples work with an installed mtsched, and its links lead somewhere.

docs/architecture.md says which blocks are run.
"""
import json
import re
import shutil

import pytest
from jsonschema import Draft7Validator

from harness import REPOSITORY, SANITIZED
from harness.installation import Installation

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in REPOSITORY.glob("docs/*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def installation(module_mt):
    return Installation.of(module_mt)


def check_and_save_json(mt, installation, text):
    document = json.loads(text)
    keys = document if isinstance(document, dict) else {}
    if isinstance(keys.get("hosts"), list):
        mt.cli("simulate", "jobs/pipeline.json", "--cluster", mt.write("cluster.json", text))
    elif "summary" not in keys:  # as a report has
        if keys and "tasks" not in keys:
            document = [document]
        schema = (installation.prefix / "share/mtsched/job.schema.json").read_text()
        Draft7Validator(json.loads(schema)).validate(document)
        mt.cli("check", mt.write("jobs.json", json.dumps(document)))


@pytest.mark.parametrize("page", ["README.md"] if SANITIZED else PAGES)
def test_examples(mt, installation, page):
    shutil.copytree(installation.manual / "jobs", mt.dir / "jobs")
    env = installation.user_environment(mt)
    for language, text in BLOCK.findall((installation.manual / page).read_text()):
        if language == "sh":
            mt.spawn(["sh", "-exc", text], env=env).wait(timeout=120)
        elif language == "json":
            check_and_save_json(mt, installation, text)
        elif language == "c":
            mt.write("example.c", text)
        elif language == "jsonl":
            mt.cli("check", mt.write("jobs.jsonl", text))
        elif language == "python":
            compile(text, "example.py", "exec")
        else:
            assert language in ("bash", "text", ""), "is this kind of block to be run?"


def prose(path):
    return BLOCK.sub("", path.read_text())


def links(path):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(path)))


def anchors(path):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)}


@pytest.mark.parametrize("page", PAGES)
def test_links_hold_in_the_installed_manual(installation, page):
    path = installation.manual / page
    for link in links(path):
        if "://" not in link:
            file, _, anchor = link.partition("#")
            target = path.parent / file if file else path
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) <= set(links(REPOSITORY / "README.md"))
