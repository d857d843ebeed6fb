"""A command replaces its own earlier output, and no other file."""

import json
from pathlib import Path

import pytest

from burnish import run_report
from burnish.core.errors import InputError
from conftest import as_json, burnish, error_of

SESSION = {"session_id": "s1", "turns": [{"user": "Where is the printer?", "answer": "On floor 4."}]}
CONTRACT = {"agent_id": "helpdesk", "version": "1", "prompt": "Where is the printer?", "eval": {"max_tokens": 9}}
WRITERS = {
    "export.json": ("golden", "export"),
    "export.csv": ("golden", "export"),
    "history.html": ("history", "--html"),
    "report.html": ("report", "log.jsonl", "--html"),
    "check.md": ("check", "live", "--repeat", 1, "--report-path"),
    "checked.json": ("check", "live", "--repeat", 1, "--json-report-path"),
    "check.xml": ("check", "live", "--repeat", 1, "--junit-path"),
}


@pytest.fixture(autouse=True)
def project(desk):
    desk.write_lines("log.jsonl", [SESSION])
    desk.write("prompt_eval.json", [CONTRACT])
    as_json("golden", "add", "Où est l'imprimante ?")


@pytest.mark.parametrize("name", WRITERS)
def test_a_persons_file_is_refused_before_any_run(desk, world, name):
    mine = desk.write(name, "question\n<!doctype html><title>Mine</title>")
    for path in (mine, Path("prompt.txt"), Path("config.json"), Path("log.jsonl")):
        before = path.read_bytes()
        assert path.name in error_of(*WRITERS[name], path)
        assert path.read_bytes() == before
    assert world.requests == []


def test_an_output_replaces_one_of_its_own_kind_and_of_no_other():
    for name, command in WRITERS.items():
        Path(name).touch()
        for _ in range(2):
            written = Path(name).stat().st_ino
            assert burnish(*command, name).exit_code in (0, 1)
            assert Path(name).stat().st_ino != written
    outputs = {name: Path(name).read_bytes() for name in WRITERS}
    for name, command in WRITERS.items():
        for other in outputs.keys() - {name}:
            Path(name).write_bytes(outputs[other])
            assert "is not an earlier" in error_of(*command, name)
            assert Path(name).read_bytes() == outputs[other]


def test_the_json_beside_a_markdown_report_a_link_and_the_python_api_are_held_to_it(desk):
    desk.write("notes.json", {"mine": 1})
    assert "notes.json exists" in error_of("check", "live", "--report-path", "notes.md")
    Path("link.html").symlink_to("notes.json")
    assert "link.html exists" in error_of("history", "--html", "link.html")
    with pytest.raises(InputError, match=r"link\.html exists"):
        run_report("log.jsonl", html="link.html")
    assert json.loads(Path("notes.json").read_text()) == {"mine": 1}
    assert "not a folder" in error_of("check", "live", "--junit-path", "notes.json/r.xml")


@pytest.mark.parametrize("key", ["eval_cases_path", "traffic_pool"])
def test_an_export_that_the_config_now_reads_is_an_input(desk, key):
    as_json("golden", "export", "mine.csv")
    desk.configure(**{key: "mine.csv"})
    assert "never writes" in error_of("golden", "export", "mine.csv")


def test_an_export_is_in_the_format_that_its_name_promises():
    assert "does not write .xlsx" in error_of("golden", "export", "cases.xlsx")
    assert not Path("cases.xlsx").exists()


def test_labels_are_never_added_to_a_log(desk):
    desk.write_lines("other.jsonl", [SESSION])
    desk.write_lines("partly.jsonl", [SESSION, SESSION | {"session_id": "s2", "label": {"grounding": "grounded"}}])
    for source, labels in (("log.jsonl", "other.jsonl"), ("partly.jsonl", "partly.jsonl")):
        assert f"{labels} is a log" in error_of("review", source, "--labels", labels)


def test_a_report_refuses_its_page_before_the_judge_is_paid(desk):
    judge = desk.use_judge(lambda document: pytest.fail("The judge was asked."))
    assert "is not an earlier" in error_of("report", "log.jsonl", "--html", desk.write("mine.html", "<p>Mine"))
    assert judge.requests == []
