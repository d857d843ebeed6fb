"""Problems and conversations on odd logs."""

import json
from pathlib import Path

import pytest
from large import problem
from test_erasure import LEAVER, holding
from test_explain import BOTCHED, with_analyst
from test_problems import FULL, SORRY, found_in, judged, logged, page_of, write_logs

from burnish.cases.steps import Cutter
from burnish.core.session import Session, ToolCall, Turn
from burnish.privacy.titles import names_someone
from burnish.reports.pages.content import Judged
from conftest import as_json, burnish
from scripted import GOOD, questions


@pytest.mark.parametrize(
    ("error", "is_wrong"),
    [
        ("An unexpected error occurred", False),
        ("Could not save information: database is locked", False),
        ("Failed to send message", False),
        ("Unable to reach the mail server", False),
        ("401 Invalid API key", False),
        ("Missing credentials", False),
        ("403: authentication required", False),
        ("Unexpected keyword argument 'cc'", True),
        ("Could not parse message", True),
        ("Failed to send: invalid address", True),
        ("message is too long", True),
        ("Badly formatted address", True),
    ],
)
def test_a_write_is_wrong_only_if_the_tool_rejected_its_arguments(error, is_wrong):
    call = ToolCall(name="send", args={"to": "a", "message": "b"}, error=error)
    session = Session(session_id="s", turns=[Turn(user="Send it", tool_calls=[call])])
    assert Cutter(session, []).case(session.steps[0], None).logged.passed is (False if is_wrong else None)


@pytest.mark.parametrize(
    ("title", "message", "expected"),
    [
        ("refund ethan luggage", "refund ethan luggage", True),
        ("Refuses to remove Ethan", "Ethan must come off the booking.", True),
        ("Refuses to remove Ethan", "Remove my son.", True),
        ("upgrade mczorblat seat", "Please upgrade McZorblat.", True),
        ("Refuses Zorblat", "Passenger: Zorblat", True),
        ("mark bill paid", "Mark the bill as paid", False),
        ("vpn login", "My VPN login fails", False),
        ("quiero cancelar pedido", "Quiero cancelar mi pedido", False),
    ],
)
def test_a_name_is_found_however_it_is_typed(title, message, expected):
    assert names_someone(title, [message]) == expected


def test_a_failed_call_shows_the_rest_of_its_result_and_that_it_was_only_proposed(tmp_path):
    call = ToolCall(name="pay", error="error", result={"status": "error", "why": "Card expired"}, is_write=True)
    session, verdict = judged("a", calls=[call, ToolCall(name="look", error="Error: no", result="Error: no")])
    page_of(tmp_path / "page.html", failed=[Judged(session=session, verdict=verdict)])
    sheet = (tmp_path / "page.html").read_text().partition('class="sheet"')[2]
    assert (sheet.count("Card expired"), sheet.count("Proposed."), sheet.count("Error: no")) == (1, 1, 1)


def test_errors_in_a_script_without_spaces_keep_their_words():
    calls = [{"name": "cancel", "args": {}, "error": f"订单{number}已发货"} for number in (11, 12)]
    as_json("report", write_logs(logged("好", *calls)), "--html", "page.html")
    assert '2 ×</b><samp class="text">订单…已发货<' in Path("page.html").read_text()


def test_conversations_that_share_an_id_are_counted_and_listed_under_their_own_problem():
    sessions = [logged(), logged(SORRY), logged("Done.", FULL), logged("Booked.", FULL)]
    logs = write_logs(*(each | {"session_id": "same"} for each in sessions))
    expected = [("rebook returns an error", 2), ("The agent declines without calling a tool", 1)]
    assert found_in(logs, "--html", "page.html") == expected
    cards = Path("page.html").read_text().split('class="card problem"')[1:]
    assert [card.count('class="link"') for card in cards] == [2, 1]


def test_a_saved_explanation_keeps_a_sentence_that_no_session_shows_and_says_when_it_fits_no_session():
    stale = {"title": "A stale rule", "sessions": 0, "session_ids": [], "sentence": "It is free."}
    other = {"title": "It gives up", "sessions": 1, "session_ids": ["gone"], "sentence": "Give up."}
    counts = dict.fromkeys(("version", "sessions", "failed", "unscored", "agent_runs", "model_calls", "usd"), 1)
    Path("explained.json").write_text(json.dumps(counts | {"problems": [other, stale]}))
    shown = burnish("report", write_logs(logged()), "--explained", "explained.json")
    assert shown.stdout.startswith("1. A stale rule (0 sessions)")
    assert "explained.json has 1 problem that none of these sessions has" in shown.stderr


def botched_printers(desk, title):
    with_analyst(desk, lambda document: [problem(document, ("delete", "Botch printer."), title=title)])
    desk.write("prompt.txt", f"{GOOD}Botch printer.")
    turns = [{"user": question, "answer": BOTCHED} for question in questions(24, ["printer"])]
    return [{"session_id": f"s{n}", "user_id": f"u{n}", "turns": [each]} for n, each in enumerate(turns)]


def test_explain_lists_the_tool_errors_of_sessions_that_passed(desk):
    sessions = botched_printers(desk, "It botches printers")
    sessions.append({"session_id": "ok", **logged("Done.", FULL), "label": {"task": True}})
    found = as_json("explain", desk.write_lines("logs.jsonl", sessions))["problems"]
    assert [(each["title"], each["sessions"]) for each in found] == [
        ("It botches printers", 24),
        ("rebook returns an error", 1),
    ]


def test_erasure_reaches_a_writers_title_and_the_names_of_attachments(desk):
    sessions = botched_printers(desk, "It botches quokka printers")
    files = [{"name": "quokka.pdf", "mime_type": "application/pdf"}]
    turn = {"user": "Is the quokka printer on?", "answer": BOTCHED, "attachments": files, "answer_attachments": files}
    sessions.append({"session_id": "own", "user_id": LEAVER, "turns": [turn]})
    as_json("cycle", "--from", desk.write_lines("logs.jsonl", sessions))
    assert holding(desk.folder, b"botches quokka")
    as_json("golden", "remove", "--user", LEAVER)
    assert holding(desk.folder, b"quokka.pdf") == {"logs.jsonl"}
    assert holding(desk.folder, b"quokka") == {"logs.jsonl"}
    assert any(name.endswith("report.html") for name in holding(desk.folder, b"it botches printers"))
