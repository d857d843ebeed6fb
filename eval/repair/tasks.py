"""The tasks: an agent, its cases, and what was planted in its sound prompt.

The cases are model-written templates, filled at random once and stored with their side. Each has an example of a right
and of a wrong run. banking77 is by PolyAI (Casanueva et al. 2020, CC BY 4.0), and only its rows' numbers are kept here.
Whoever tunes the optimizer should not read tasks/held_back.json.
"""

import csv
import json
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from burnish.cases.case import Case
from burnish.core.errors import InputError
from burnish.core.files import read_json, read_text

HERE = Path(__file__).parent
GROUPS = ("tune", "held_back", "fair", "sound")
LOGGED = ("dev", "holdout")


@dataclass(frozen=True)
class Fault:
    kind: str
    affects: str
    """The kind of case that it makes fail."""
    file: str = "prompt.txt"
    removed: str = ""
    added: str = ""
    after: str = ""
    """The sentence that `added` follows, if it replaces none."""

    def planted_in(self, text):
        if self.after:
            return text.replace(self.after, f"{self.after} {self.added}")
        return text.replace(self.removed, self.added) if self.added else text.replace(f" {self.removed}", "")

    def is_named_by(self, problem, cases):
        """By the planted sentence or most of it. A missing rule is named by no sentence, and by its sessions."""
        named = " ".join((problem["sentence"] or "").split())
        if self.added:
            shorter, longer = sorted([named, self.added], key=len)
            return shorter in longer and 2 * len(shorter) > len(longer)
        affected = {case["id"] for case in cases if case["kind"] == self.affects}
        return not named and 2 * len(affected.intersection(problem["session_ids"])) > len(problem["session_ids"])


@dataclass(frozen=True)
class Task:
    name: str
    group: str
    agent: str
    compared: bool
    """Whether the rewrite and GEPA run on it too."""
    fault: Fault | None = None

    def text(self, file="prompt.txt"):
        sound = read_text(HERE / "agents" / self.agent / file)
        return self.fault.planted_in(sound) if self.fault and self.fault.file == file else sound

    def cases(self, sides, data):
        stored = map(json.loads, self.text("cases.jsonl").splitlines())
        return [_with_question(case, data) for case in stored if case["side"] in sides]

    def write_project(self, folder, sides, data):
        """A fresh Burnish project, whose scorer knows the cases of `sides` alone. Returns its config's path."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        truths = [
            {"said": runnable(case).said_by_the_user, "expect": case["expect"], "reason": case["reason"]}
            for case in self.cases([*sides, "fresh"], data)
        ]
        fresh = [runnable(case).model_dump(mode="json") for case in self.cases(["fresh"], data)]
        files = {name: self.text(name) for name in ("config.json", "prompt.txt", "agent.py")}
        files |= {"scorer.py": read_text(HERE / "scorer.py"), "truths.json": json.dumps(truths)}
        files |= {"fresh.json": json.dumps({"eval_cases": fresh})}
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        return folder / "config.json"


def runnable(case):
    """With no expectation and no category, so that the scorer alone decides, as it does in the logs."""
    return Case(id=case["id"], question=case["question"], history=case.get("history", []))


def _with_question(case, data):
    if "row" not in case:
        return case
    name, number = case["row"]
    rows = _rows(data / name)
    if number >= len(rows) or rows[number].get("category") != case["kind"]:
        raise InputError(f"{data / name}: row {number} should be a {case['kind']} message of banking77.")
    return case | {"question": rows[number]["text"]}


@cache
def _rows(path):
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give the folder of banking77 with --data.")
    with path.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


TASKS = {
    name: Task(name, group, task["agent"], task["compared"], Fault(**task["fault"]) if "fault" in task else None)
    for group in GROUPS
    for name, task in read_json(HERE / "tasks" / f"{group}.json").items()
}
