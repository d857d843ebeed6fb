"""The benchmark's tasks and its budget."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

from routing.router import QUEUES
from shop.back_office import TOOLS

from burnish.cases.case import Case
from burnish.cases.files import read_cases

HERE = Path(__file__).parent
# About what `adk optimize` gives GEPA by default: 100 runs, of two calls each.
BUDGET = 210
NAMES = ["policy", "routing", "shop"]


@dataclass(frozen=True)
class Task:
    name: str
    folder: Path
    module: str
    tools: list[str]
    cases: list[Case]

    @property
    def first_prompt(self):
        return (self.folder / "prompt.txt").read_text(encoding="utf-8")

    @property
    def dev(self):
        return [case for case in self.cases if case.role == "dev"]

    @property
    def test(self):
        return [case for case in self.cases if case.role == "holdout"]


def load(name, data):
    if name == "routing":
        return Task(name, HERE / name, "router", list(QUEUES), _banking(data / "banking77"))
    cases = read_cases(HERE / name / "cases.json")
    if name == "shop":
        return Task(name, HERE / name, "back_office", [tool.__name__ for tool in TOOLS], cases)
    return Task(name, HERE.parents[1] / "agent" / name, "agent", ["lookup_company_policy", "get_current_date"], cases)


def _banking(folder):
    """banking77 is by PolyAI (Casanueva et al. 2020, CC BY 4.0). Only the numbers of its rows are kept here."""
    cases = []
    for file, numbers in json.loads((HERE / "routing" / "rows.json").read_text(encoding="utf-8")).items():
        with (folder / file).open(encoding="utf-8", newline="") as lines:
            rows = list(csv.DictReader(lines))
        for number in numbers:
            text, intent = rows[number]["text"], rows[number]["category"]
            role = "dev" if file == "train.csv" else "holdout"
            expected = {"expected_tool": intent, "contains": [f"Sent to {intent}."]}
            cases.append(Case(question=text, category=intent, role=role, **expected))
    return cases
