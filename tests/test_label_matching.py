"""A label stays with its conversation, whatever the files are called and whatever was redacted."""

import json
import random
from pathlib import Path

import pytest
from logged import saved

from burnish.core.session import Label, Session, Turn
from burnish.logs.sources import read_sessions
from burnish.privacy import Redactor
from burnish.reports.review import server
from burnish.scoring.label_file import LabelFile
from burnish.scoring.label_matching import with_labels
from conftest import as_json, error_of

LABELS = Path(".burnish/labels.jsonl")
GOOD, BAD = Label(usefulness="meaningful"), Label(usefulness="unhelpful")
PICK = {"by": "doubt", "rank": 0, "pool": "p", "pool_size": 9}


def chat(question, answer="Ask at the desk."):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def log(name, questions, record=lambda number, said: {"messages": said}):
    Path(name).parent.mkdir(exist_ok=True)
    return saved([record(number, chat(question)) for number, question in enumerate(questions)], name)


def ids(*sources):
    return [session.session_id for session in read_sessions(sources).sessions]


@pytest.fixture
def review(monkeypatch):
    """Labels what is left, and returns the questions that had a label already."""

    def run(label, *sources):
        sites = []
        monkeypatch.setattr(server, "serve_until_interrupted", lambda site, _: sites.append(site))
        as_json("review", *sources)
        work = sites[0].worklist
        known = sorted(work.session(each).turns[0].user for each in range(len(work)) if work.label_at(each))
        while (position := work.next_from(0)) is not None:
            work.label(position, label)
        return known

    return run


def stored():
    return sorted((each.turns[0].user, each.label.usefulness) for each in LabelFile(LABELS).sessions())


def test_a_made_id_follows_the_content():
    questions = [f"Where is room {number}?" for number in range(50)]
    shuffled = random.Random(0).sample(questions, 50)
    first = dict(zip(questions, ids(log("mon/chats.jsonl", questions)), strict=True))
    rated = log("other.jsonl", shuffled, lambda number, said: {"messages": said, "rating": number})
    assert dict(zip(shuffled, ids(rated), strict=True)) == first
    assert len(set(first.values())) == 50
    assert all(Redactor().session(each).session_id == each.session_id for each in read_sessions([rated]).sessions)


def test_a_repeated_conversation_counts_each_time_and_a_grown_copy_of_a_log_counts_once():
    monday, tuesday = log("mon/chats.jsonl", ["Hi", "Why?", "Hi"]), log("tue/chats.jsonl", ["Hi", "Why?", "Hi", "How?"])
    assert len(set(ids(monday))) == 3
    assert ids(monday, tuesday, "mon") == ids(tuesday)


@pytest.mark.parametrize(
    "record",
    [
        lambda number, said: {"messages": said},
        lambda number, said: {"id": number, "messages": said},
        lambda number, said: {"task_id": number, "traj": said},
    ],
)
def test_tuesdays_labels_leave_mondays_alone(review, record):
    monday = log("mon/chats.jsonl", ["Lunch?", "Mail ann@example.com", "Hi", "Hi"], record)
    tuesday = log("tue/chats.jsonl", ["Parking?", "Mail bob@example.com", "Hi"], record)
    assert review(GOOD, monday) == []
    before = stored()
    assert review(BAD, tuesday) == ["Hi"]
    assert [each for each in stored() if each[1] == "meaningful"] == before
    assert (len(before), len(stored())) == (4, 6)
    assert len(review(BAD, monday, tuesday)) == 6


def test_conversations_that_share_an_id_are_both_labelled_and_take_no_signal(review):
    def record(number, said):
        return {"id": "s1", "messages": said}

    logs = log("a.jsonl", ["Lunch?"], record), log("b.jsonl", ["Parking?"], record)
    review(GOOD, *logs)
    assert stored() == [("Lunch?", "meaningful"), ("Parking?", "meaningful")]
    Path("s.csv").write_text("session_id,solved\ns1,yes")
    assert "different conversations in the logs have the id 's1'" in error_of("sessions", *logs, "--signals", "s.csv")
    grown = log("c.jsonl", ["Lunch?"], lambda _, said: {"id": "s1", "messages": said + chat("And tea?")})
    assert all(each.signals for each in read_sessions([logs[0], grown], signals="s.csv").sessions)


def test_labels_whose_ids_came_from_a_files_name_keep_their_conversations(review):
    LABELS.parent.mkdir()
    old = [("Lunch?", "meaningful"), ("Hi", "meaningful"), ("Hi", "partial")]
    lines = [
        {"format": 1, "session_id": f"chats-{number}", "turns": [{"user": question, "answer": "Ask at the desk."}]}
        | {"label": {"usefulness": usefulness, "pick": PICK}}
        for number, (question, usefulness) in enumerate(old, 1)
    ]
    LABELS.write_text("\n".join(map(json.dumps, lines)))
    assert review(BAD, log("tue/chats.jsonl", ["Parking?", "Tea?"])) == []
    assert review(BAD, log("mon/chats.jsonl", ["Hi", "Hi", "Lunch?", "Hi"])) == ["Hi", "Hi", "Lunch?"]
    assert stored() == sorted([*old, *((question, "unhelpful") for question in ("Parking?", "Tea?", "Hi"))])


@pytest.mark.parametrize("session_ids", [("s1", "s1"), ("chats-1", "chat-" + "a" * 14)])
@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("I am Ann Lee, of 4 Elm St, Leeds. Help", "I am [USER_AAAAAAAA], of [ACCOUNT_AAAAAAAA]. Help", True),
        ("Ann here: call [PHONE_AAAAAAAA]", "[USER_AAAAAAAA] here: call 555 0132", True),
        ("我是张伟请退款", "我是[USER_AAAAAAAA]请退款", True),
        ("Call [PHONE_AAAAAAAA] now", "Call [PHONE_BBBBBBBB] now", False),
        ("[USER_AAAAAAAA] paid, call [PHONE_AAAAAAAA]", "Ann left, call [PHONE_AAAAAAAA]", False),
        ("[USER_AAAAAAAA] paid, call 555 0132", "Ann left, call [PHONE_AAAAAAAA]", False),
        ("Call [PHONE_AAAAAAAA]", "Call [PHONE_AAAAAAAA] never", False),
        ("Call [PHONE_AAAAAAAA] now", "Call now", False),
        ("I am Ann", "I am Bob", False),
    ],
)
def test_a_placeholder_stands_for_a_value_and_for_nothing_else(session_ids, one, other, is_same):
    for texts in ((one, other), (other, one)):
        copy, logged = (
            Session(session_id=name, turns=[Turn(user=text, answer="Done.")])
            for name, text in zip(session_ids, texts, strict=True)
        )
        (found,) = with_labels([logged], [copy.model_copy(update={"label": GOOD})])
        assert (found.label == GOOD) == is_same


def test_the_same_words_on_other_evidence_are_another_conversation():
    def session(*results, **fields):
        calls = [{"name": "order", "result": result} for result in results]
        return Session(session_id="1", turns=[Turn(user="Sent?", answer="Yes.", tool_calls=calls)], **fields)

    logged = [session("sent"), session("lost")]
    assert [each.label for each in with_labels(logged, [session("sent", label=GOOD)])] == [GOOD, None]
    assert with_labels(logged[:1], [session(label=GOOD)])[0].label == GOOD


@pytest.mark.parametrize("has_config", [False, True])
def test_a_report_gives_a_label_from_a_files_name_to_its_own_conversation(request, has_config):
    if has_config:
        request.getfixturevalue("desk")
    old = {"session_id": "chats-1", "turns": [{"user": "Lunch?", "answer": "Ask at the desk."}]}
    labels = saved([old | {"label": {"usefulness": "unhelpful", "pick": PICK}}], "labels.jsonl")
    found = as_json("report", log("tue/chats.jsonl", ["Parking?", "Lunch?"]), "--labels", labels)
    assert ["label" in verdict["scores"] for verdict in found["verdicts"]] == [False, True]
