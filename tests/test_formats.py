"""A project whose store is of format 1. It has a finished cycle, and one that stopped before its gate."""

import json
import tarfile
from pathlib import Path

import pytest
from logged import DATA, by_id, saved

from burnish.cases.golden_set import GoldenVersion
from burnish.cases.mining import Mined
from burnish.core.session import Session
from burnish.cycle.checkpoint import Progress
from burnish.cycle.records import CycleResult, Questions, Sessions, Start
from burnish.gate.holdout_budget import HoldoutUses
from burnish.gate.measure import Measurement
from burnish.gate.record import GateRecord
from burnish.gate.tested_models import ModelsTested
from burnish.optimize.search import Search
from burnish.optimize.teacher import Lessons
from burnish.release.history import History
from burnish.release.promotion import Promotion
from burnish.release.registry import PromptVersion
from burnish.reports.pages.content import RunContent
from burnish.reports.pages.writing import run_page
from burnish.scoring.report import QualityReport
from conftest import Desk, as_json, error_of
from scripted import GOOD, questions

FINISHED, UNFINISHED = "20270102_122222_961227_39e9", "20270102_122228_368258_05f1"
RECORDS = {
    "golden/*.json": GoldenVersion,
    "gates/wear.json": HoldoutUses,
    "gates/models.json": ModelsTested,
    "gates/*.json": GateRecord,
    "history.json": History,
    "versions/*.json": PromptVersion,
    "progress/*.json": Progress,
    "labels.jsonl": Session,
    "start.json": Start,
    **dict.fromkeys(("traffic.json", "fresh_traffic.json", "refresh.json"), Questions),
    "sessions.json": Sessions,
    "quality.json": QualityReport,
    "golden.json": Mined,
    "teacher.json": Lessons,
    "optimizer.json": Search,
    "gate.json": GateRecord,
    "release.json": Promotion,
    "measure.json": Measurement,
    "result.json": CycleResult,
    "page.json": RunContent,
}


@pytest.fixture(autouse=True)
def old(tmp_path):
    with tarfile.open(DATA / "format_1_project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return Desk(tmp_path)


def read(path):
    return json.loads(Path(path).read_text())


def is_within(old, new):
    """Whether `new` has all that `old` has, its format aside."""
    if isinstance(old, dict):
        return all(key == "format" or (key in new and is_within(value, new[key])) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def test_every_record_opens_whole():
    paths = [path for top in (".burnish", "reports") for path in Path(top).rglob("*.json*") if path.name != "key.json"]
    assert len(paths) > 100
    for path in paths:
        kind = next(kind for pattern, kind in RECORDS.items() if path.match(pattern))
        record = kind.model_validate_json(path.read_bytes())
        assert is_within(read(path), record.model_dump(mode="json")), path
        assert kind.model_validate_json(record.model_dump_json()) == record, path
        assert kind is not RunContent or b"<h1>" in run_page(record)


def test_an_old_verdict_passes_as_it_did():
    stored = read(f".burnish/cycles/{FINISHED}/quality.json")
    report = QualityReport.model_validate(stored)
    expected = [(each["usefulness"], each["grounding"]) == ("meaningful", "grounded") for each in stored["verdicts"]]
    assert [verdict.passed for verdict in report.verdicts] == expected
    assert 0 < report.rate.value == stored["quality"] < 1


def test_the_commands_that_read_the_store():
    assert as_json("golden", "list") == read("golden_list.json")
    assert [each["version"] for each in as_json("prompt", "versions")["versions"]] == [1, 2, 3]
    actions = [entry["action"] for entry in as_json("prompt", "history")["history"]]
    assert actions == ["start", "release", "hold", "reject", "reset"]
    status = as_json("status")
    assert (status["version"], [cycle["outcome"] for cycle in status["cycles"]]) == (1, ["promoted", "unfinished"])
    assert "Version 1 is live" in Path(as_json("history")["page"]).read_text()
    assert "rolled back or rejected" in error_of("gate", "candidate.txt", "--publish")


def test_the_unfinished_cycle_goes_on_from_its_gate():
    (result,) = as_json("cycle", "--resume")["cycles"]
    assert (result["cycle_id"], result["outcome"]) == (UNFINISHED, "promoted")
    assert as_json("prompt", "show")["text"] == read(f".burnish/cycles/{UNFINISHED}/optimizer.json")["finalist"]


def test_wear_is_kept(old):
    worn = read(".burnish/gates/wear.json")["uses"]
    record = old.gate(GOOD, code=0)
    assert record["level"] == pytest.approx(0.1 / 6)
    assert read(".burnish/gates/wear.json")["uses"] == dict.fromkeys(worn, 2)


def test_a_new_cycle_adds_to_the_old_cases_and_leaves_the_prompts_in_format_1(old):
    old.configure(scorers=["scripted:uses_the_articles"])
    before = {case["id"]: case["role"] for case in as_json("golden", "list")["cases"]}
    result = old.cycle(questions(80)[40:])
    assert (result["outcome"], result["version_after"]) == ("promoted", 4)
    assert before.items() < {case["id"]: case["role"] for case in as_json("golden", "list")["cases"]}.items()
    assert {read(path)["format"] for path in Path(".burnish/prompts").rglob("*.json")} == {1}
    stages = ("sessions", "quality", "golden", "teacher", "gate")
    assert {read(Path(result["report_dir"]) / f"{stage}.json")["format"] for stage in stages} == {2}


def test_a_user_is_erased_from_it():
    leaver = json.loads(Path("logs.jsonl").read_text().splitlines()[0])
    question = leaver["turns"][0]["user"]

    def holders():
        paths = (path for top in (".burnish", "reports") for path in Path(top).rglob("*.json*"))
        return [path for path in paths if question in path.read_text()]

    assert holders()
    assert as_json("golden", "remove", "--user", leaver["user_id"])["sessions"] == 1
    assert holders() == []
    assert as_json("golden", "list") == read("golden_list.json")


def test_a_session_file_may_use_a_key_that_format_1_ignored(desk):
    record = {"session_id": "a", "tools": ["search"], "turns": [{"user": "Hi", "answer": "Hello", "author": {"id": 1}}]}
    assert by_id(saved([record]))["a"].turns[0].answer == "Hello"
