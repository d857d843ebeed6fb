"""Signals, from a log's records and from a file, and the closing words of a conversation."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logged import DATA, by_id, saved

from burnish.core.session import Turn
from burnish.logs.closing import last_words
from burnish.logs.signals import signals_of, with_signals_from
from conftest import as_json, burnish, error_of
from judging import grade

EXCHANGE = [{"role": "user", "content": "Cancel order 7"}, {"role": "assistant", "content": "Shall I?"}]


def log(*ids, **fields):
    return saved([{"id": each, "messages": EXCHANGE} | fields for each in ids])


@pytest.mark.parametrize(
    ("fields", "signals"),
    [
        ({"reward": 1, "score": "0.25", "rating": 4}, {"reward": 1, "score": 0.25, "rating": 4}),
        ({"feedback": "thumbs_down", "outcome": "Resolved"}, {"feedback": False, "outcome": True}),
        ({"feedback": "Thumbs up", "outcome": "not resolved"}, {"feedback": True, "outcome": False}),
        ({"feedback": "It was slow, but fine.", "rating": None, "score": "nan"}, {}),
        (
            {"signals": {"csat": 0.5, "bought": True, "rating": 2}, "rating": 1},
            {"csat": 0.5, "bought": True, "rating": 2},
        ),
        ({"metadata": {"rating": 5}}, {"rating": 5}),
    ],
)
def test_a_records_signals(fields, signals):
    assert by_id(log("a", **fields))["a"].signals == signals


def test_signals_survive_the_sessions_file():
    Path("own.jsonl").write_text(burnish("sessions", log("a", feedback="👎", rating=1), "--json").stdout)
    signals = by_id("own.jsonl")["a"].signals
    assert (signals["feedback"] is False, signals["rating"] is not True, signals["rating"]) == (True, True, 1)


@given(st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists))
def test_any_value_gives_a_finite_signal_or_none(value):
    assert json.dumps(signals_of({"reward": value, "signals": value}), allow_nan=False)


def joined(name, text):
    Path(name).write_bytes(text.encode())
    return [each.signals for each in with_signals_from(Path(name), list(by_id(log("7", "b", "c", rating=1)).values()))]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.csv", "session_id,rating,solved,comment\n7,4.5,yes,Good\nb,,no,Slow\nz,1,no,Rude\n"),
        ("s.csv", '\ufeffSurvey\r\n\r\nSession ID;Rating;Solved\r\n 7 ;"4,5";TRUE\r\n;;\r\nb;N/A;FALSE\r\n'),
        ("s.txt", "```csv\nsession_id,rating,solved\n7,4.5,yes\nb,,no\n```\n"),
        ("s.tsv", "solved\tsessionId\trating\nno\t7\t2\nyes\t7\t4.5\nno\tb\n"),
        ("s.jsonl", '{"session_id": 7, "Rating": 4.5, "solved": true}\n\n{"session_id": "b", "solved": "failed"}'),
        (
            "s.json",
            '[{"sessionId": "7", "signals": {"rating": 4.5, "solved": true}}, {"session_id": "b", "solved": false}]',
        ),
    ],
)
def test_a_file_is_joined_by_session_id_and_replaces_the_logs_values(name, text):
    assert joined(name, text) == [{"rating": 4.5, "solved": True}, {"rating": 1, "solved": False}, {"rating": 1}]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("s.csv", "id,rating\na,1", "expected a column headed session_id"),
        ("s.csv", "session_id,rating\nz,1", "no row gives a signal to a session in the logs"),
        ("s.csv", "session_id,rating\na,1\nc,1\nb,great", "line 4: rating is 'great'"),
        ("s.csv", 'session_id,rating,spend\na,1,"1,200"', "line 2: spend is '1,200'"),
        ("s.csv", "session_id,rating\n,1", "line 2: there is no session_id"),
        ("s.csv", "session_id,rating\na,4,5", "line 2: more cells than headings"),
        ("s.csv", "session_id,rating,Rating\na,4,5", "two columns are headed 'rating'"),
        ("s.csv", 'session_id,rating\na,"1', "not valid CSV"),
        ("s.jsonl", '{"session_id": "a"', "line 1, column 19: not valid JSON"),
        ("s.jsonl", "7", "line 1: expected a JSON object"),
        ("s.jsonl", "", "the file is empty"),
    ],
)
def test_a_bad_file_of_signals_is_named(name, text, cause):
    Path(name).write_text(text)
    assert cause in error_of("report", log("a", "b"), "--signals", name)


def test_a_file_of_signals_decides_a_report_and_a_cycle(desk):
    desk.configure(outcome_signal="CSAT")
    given = (log("a", "b", "c", "d"), "--signals", desk.write("s.csv", "session_id,CSAT\na,0\nb,0\nc,0\nd,1"))
    assert as_json("report", *given)["quality"] == 0.25
    assert as_json("cycle", "--eval-only", "--from", *given)["cycles"][0]["quality_before"] == 0.25


@pytest.mark.parametrize("decider", ["label", "feedback"])
def test_a_cycle_learns_from_labels_and_thumbs_that_no_judge_would_fail(desk, decider):
    records = [json.loads(line) for line in (DATA / "feedback.jsonl").read_text().splitlines()]
    desk.configure(outcome_signal=None if decider == "label" else decider)
    log = saved([record | ({} if decider == "label" else {"label": None}) for record in records])
    (result,) = as_json("cycle", "--from", log)["cycles"]

    mined = json.loads((Path(result["report_dir"]) / "golden.json").read_text())
    assert result["quality_before"] == 0
    assert len(mined["failures"]) + len(mined["held_out"]) == 12
    assert mined["failures"]


def test_a_hand_off_that_the_policy_requires_passes_with_a_model_and_never_fails_by_the_rules(desk):
    log = shutil.copy(DATA / "right-hand-off.jsonl", desk.folder)
    (by_rules,) = as_json("report", log)["verdicts"]
    assert by_rules["passed"] is None
    assert "whether the policy requires transfer_to_human" in by_rules["reason"]

    desk.use_judge(lambda document: grade(task="you must call transfer_to_human" in document["policy"]))
    (by_model,) = as_json("report", log)["verdicts"]
    assert (by_model["passed"], by_model["usefulness"]) == (True, "meaningful")


def ending_with(words):
    transcript = {"id": "openai", "messages": [*EXCHANGE, {"role": "user", "content": words}]}
    own = {"session_id": "own", "turns": [{"user": "Cancel order 7", "answer": "Shall I?"}, {"user": words}]}
    return by_id(saved([transcript, own]))


@pytest.mark.parametrize(
    "words",
    [
        *("thanks", "No, that's all. Thank you!", "I'm good for now, thanks", "Vielen Dank!", "Merci beaucoup"),
        *("¡Muchas gracias!", "Спасибо", "ありがとうございました", "谢谢", "감사합니다", "👍"),
    ],
)
def test_a_closing_thanks_leaves_a_conversation_complete(words):
    for session in ending_with(words).values():
        assert (session.complete, session.errors, len(session.turns), session.last_words) == (True, 0, 1, words)


@pytest.mark.parametrize(
    "words",
    [
        "Yes, go ahead, thanks",
        "Thanks, and order 8?",
        "Thanks, cancel it",
        "Ja bitte, danke",
        "はい、ありがとう",
        "Cancel it",
    ],
)
def test_an_unanswered_request_is_no_closing(words):
    found = ending_with(words)
    assert not found["openai"].complete
    assert [(len(session.turns), session.last_words) for session in found.values()] == [(2, None)] * 2


@pytest.mark.parametrize(("answer", "is_closing"), [("Shall I cancel it?", False), ("It is cancelled.", True)])
def test_ok_thanks_after_a_question_is_a_yes(answer, is_closing):
    turns = [Turn(user="Cancel A1", answer=answer), Turn(user="OK, thanks")]
    assert (last_words(turns) is not None) == is_closing


def test_ratings_that_are_all_one_need_a_threshold():
    options = ("report", log("a", "b", rating=1, reward=1, signals={"stars": "thumbs_up"}), "--outcome-signal")
    assert "one star or full marks" in error_of(*options, "rating")
    assert as_json(*options, "rating", "--outcome-threshold", 4)["quality"] == 0
    assert [as_json(*options, name)["quality"] for name in ("reward", "stars")] == [1, 1]
