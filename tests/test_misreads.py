"""Files that could be taken for something that they are not."""

import csv
import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from logged import DATA, by_id, saved

from burnish.cases.case import Case, LoggedStep
from burnish.cases.export import write_export
from burnish.cases.files import read_cases, read_placed_cases, read_questions
from burnish.core.errors import InputError
from burnish.core.session import Attachment, ToolCall, Turn
from burnish.logs.sources import of_project, read_sessions
from conftest import as_json, burnish, error_of

ASKED = ["Is a tandem extra?", "pets allowed?"]
LINES = (DATA / "traffic.jsonl").read_text()
ARRAY = json.dumps([{"question": question} for question in ASKED], indent=1)
TABLE = "question,category\nIs a tandem extra?,bikes\npets allowed?,pets\n"


def written(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


@pytest.mark.parametrize("wrapping", ["{}", "\n```text\n{}\n```\n\n", "~~~\r\n{}\r\n~~~"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("t.jsonl", LINES), ("t.txt", LINES), ("t.json", ARRAY), ("t.txt", ARRAY), ("t.jsonl", ARRAY)),
        *(
            ("t.csv", TABLE),
            ("t.txt", TABLE),
            ("t.txt", "\n".join(ASKED)),
            ("t.txt", "\n".join(["Questions:", *ASKED])),
        ),
        ("t.csv", "question,max_tokens\nIs a tandem extra?,5\npets allowed?,5\nTotal,10"),
        ("t.md", "- Is a tandem extra?\n- pets allowed?"),
        ("t.txt", "1. Is a tandem extra?\n2. pets allowed?"),
        ("t.md", "| Question | Category |\n|---|:--|\n| Is a tandem extra? | bikes |\n| pets allowed? | pets |"),
    ],
)
def test_traffic_gives_its_questions_and_nothing_else(name, text, wrapping):
    assert [case.question for case in read_questions(written(name, wrapping.format(text)))] == ASKED


def test_a_cycle_asks_the_questions_of_a_json_lines_file(desk):
    (result,) = as_json("cycle", "--eval-only", "--traffic", DATA / "traffic.jsonl")["cycles"]
    sessions = json.loads((Path(result["report_dir"]) / "sessions.json").read_text())["sessions"]
    assert sorted(session["turns"][0]["user"] for session in sessions) == ASKED


@pytest.mark.parametrize(
    "line", ["Question, if I may ask it", "[urgent] Is a tandem extra?", "{name} is my name", "- or is it not?"]
)
def test_a_question_that_only_looks_like_a_format_is_asked(line):
    assert [case.question for case in read_questions(written("t.txt", f"{line}\nWhy?"))] == [line, "Why?"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", f"Here you are:\n```csv\n{TABLE}```\nAnything else?", "line 6: a Markdown fence"),
        ("t.json", f"Here you are:\n```json\n{ARRAY}\n```", "line 2: a Markdown fence"),
        ("t.txt", "```\nWhy?\n```\nAnything else?", "line 1: a Markdown fence"),
        ("t.jsonl", '{"question": "Why?"}\n{"question": ', "line 2, column 13: not valid JSON"),
        ("t.jsonl", '{"question": "Why?"}\n{"qestion": "How?"}', "line 2: unknown key 'qestion'"),
        ("t.txt", "{'question': 'Why?'}", "not valid JSON"),
        ("t.yaml", "- question: Why?", "as JSON"),
        ("t.csv", "question,contains\nWhy?,\"['a', 'b']\"", "line 2: the contains cell is not valid JSON"),
        ("t.json", '[{"question": "Why?", "history": [{"user": "Hi", "reply": "Hello"}]}]', "history[0]: unknown key"),
    ],
)
def test_what_is_ambiguous_is_named(name, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read_questions(written(name, text))


def test_a_fence_in_a_cell_is_text():
    (case,) = read_cases(written("c.csv", '```csv\nquestion,must_refuse\n"Run it:\n```\nls\n```",TRUE\n```'))
    assert (case.question, case.must_refuse) == ("Run it:\n```\nls\n```", True)


def test_a_turn_with_its_answer_under_another_key_is_named():
    assert "unknown key 'response'; did you mean 'answer'?" in error_of("report", DATA / "misspelt-key.jsonl")


@pytest.mark.parametrize(
    ("turn", "meant"),
    [
        *(({key: "Yes."}, "answer") for key in ("Answer", "anwser", "reply", "agentResponse", "respones")),
        ({"answer": None, "output": "Yes."}, "answer"),
        *(({key: [{"name": "look", "args": {}}]}, "tool_calls") for key in ("toolCalls", "tool_call", "tools")),
        *(({"tool_calls": [{"name": "look", key: {"a": 1}}]}, "args") for key in ("arguments", "input", "agrs")),
        *(({"tool_calls": [{"name": "look", key: 0}]}, "result") for key in ("output", "response", "results")),
        ({"tool_calls": [{"name": "look", "exception": "Timeout"}]}, "error"),
    ],
)
def test_a_near_miss_is_skipped_and_named(turn, meant):
    log = saved(
        [{"session_id": "a", "turns": [{"user": "Hi", **turn}]}, {"session_id": "b", "turns": [{"user": "Hi"}]}]
    )
    reading = read_sessions([log])
    assert [session.session_id for session in reading.sessions] == ["b"]
    assert reading.problems[0].endswith(f"did you mean {meant!r}?")


@pytest.mark.parametrize(
    "turn",
    [
        {"answer": "Yes.", "response": {"id": "r1"}, "tools": ["look"], "calls": 0},
        {"answer_id": "r1", "answered": False, "response_time": "3 s", "response": None, "timestamp": "today"},
        {"tool_calls": [{"name": "look", "id": "c1", "type": "function", "tags": "slow", "errors": 0, "status": "ok"}]},
    ],
)
def test_other_keys_are_harmless(turn):
    assert list(by_id(saved([{"session_id": "a", "turns": [{"user": "Hi", **turn}]}]))) == ["a"]


PIECES = [*"=+-@'\"|,;\t\n\r\0 [é休", "\r\n", "\u2028", "\x85", "```", '["', "--", "question", "SUM(A1)"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
NAMES = TEXTS.filter(str.strip)
CALLS = st.lists(st.builds(ToolCall, name=NAMES, result=st.none() | TEXTS), max_size=1)


@settings(max_examples=150, derandomize=True, suppress_health_check=list(HealthCheck), deadline=None)
@given(
    st.builds(
        Case,
        **dict.fromkeys(("reference", "notes", "user", "cycle_id"), st.none() | TEXTS),
        **dict.fromkeys(("contains", "user_turns"), st.lists(NAMES, max_size=2)),
        id=TEXTS,
        question=NAMES,
        category=st.none() | NAMES,
        must_refuse=st.none() | st.booleans(),
        attachments=st.lists(st.just(Attachment(mime_type="image/png", data="AAAA")), max_size=1),
        history=st.lists(st.builds(Turn, user=TEXTS, answer=st.none() | TEXTS, tool_calls=CALLS), max_size=1),
        recorded_calls=CALLS,
        logged=st.none() | st.builds(LoggedStep, passed=st.none() | st.booleans()),
        max_tool_calls=st.none() | st.integers(0, 1),
        max_latency_ms=st.none() | st.just(1.5),
        state=st.dictionaries(TEXTS, TEXTS, max_size=1),
    ),
    st.sampled_from([("x.csv", ","), ("x.tsv", "\t")]),
)
def test_a_csv_export_reads_back_whole_and_holds_no_formula(case, kind):
    path, separator = Path(kind[0]), kind[1]
    write_export(path, [case], "desk", [])
    assert [each for _, each in read_placed_cases(path)] == [case]
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert not any(cell.startswith(tuple("=+-@\t\r")) for cell in cells)


def test_an_edit_of_an_exported_cell_counts():
    write_export(Path("x.csv"), [Case(question="Why?", reference="Because.\n", cycle_id="c1")], "desk", [])
    (case,) = read_cases(written("x.csv", Path("x.csv").read_text().replace('"Because."', "So.")))
    assert (case.reference, case.cycle_id) == ("So.", "c1")


def test_a_case_that_a_spreadsheet_would_cut_is_refused(desk):
    desk.use_cases([{"id": "long", "question": "Why?", "reference": "So. " * 9000}])
    assert "'long' does not fit a CSV file" in error_of("golden", "export", "x.csv")
    assert not Path("x.csv").exists()


def sessions_of(*names):
    turns = [{"user": "Where is the printer?", "answer": "I do not know."}]
    return saved([{"session_id": str(number), "turns": turns} | name for number, name in enumerate(names)])


@pytest.mark.parametrize("command", [("cycle", "--from"), ("review",)])
@pytest.mark.parametrize("key", ["app_name", "agent"])
def test_another_apps_log_does_not_reach_the_project(desk, command, key):
    error = error_of(*command, sessions_of({key: "billing"}, {key: "billing"}))
    assert "No data for 'helpdesk'. The sessions are from: billing" in error
    assert as_json("golden", "list")["cases"] == []


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        ([{}, {}], "01"),
        ([{}, {"app_name": "helpdesk"}], "01"),
        ([{}, {"app_name": "shop"}, {"app_name": "site", "agent": "helpdesk"}, {"agent_id": "helpdesk"}], "23"),
    ],
)
def test_a_session_with_no_name_is_the_projects_unless_the_log_is_shared(names, kept):
    sessions = of_project(read_sessions([sessions_of(*names)]).sessions, "helpdesk")
    assert "".join(session.session_id for session in sessions) == kept


def test_another_apps_saved_session_is_not_imported(desk):
    def session(agent):
        said = [("user", "Why?"), (agent, "So.")]
        events = [{"author": author, "content": {"parts": [{"text": text}]}} for author, text in said]
        return desk.write("session.json", {"id": "s", "appName": "site", "events": events})

    assert "is from 'site', and app_name is 'helpdesk'" in error_of("golden", "import", session("billing"))
    assert as_json("golden", "import", session("helpdesk"))["added"] == 1


@pytest.mark.parametrize("key", ["agent", "assistant_reply", "llmResponse", "answer_text", "model_output", "content"])
def test_any_key_that_reads_as_the_answer_is_named(desk, key):
    desk.write_lines("log.jsonl", [{"session_id": "s", "turns": [{"user": "Bike fee?", key: "It is 7 euros."}]}])
    assert f"unknown key {key!r}; did you mean 'answer'?" in error_of("sessions", "log.jsonl")
    harmless = {"user": "Bike fee?", "agent": "billing", "response_time": "2 s", "error_message": "It broke."}
    desk.write_lines("log.jsonl", [{"session_id": "s", "turns": [harmless]}])
    assert burnish("sessions", "log.jsonl").exit_code == 0
