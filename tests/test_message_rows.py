"""Logs with a message in each record, and messages that could pass for a whole conversation."""

import json

import pytest
from logged import by_id, outline, saved

from burnish.logs.sources import read_sessions

ASKED, ANSWERED = {"role": "user", "content": "Refund 7"}, {"role": "assistant", "content": "Done."}
CALLED = {"role": "assistant", "tool_calls": [{"id": "c", "name": "refund", "args": {"order": 7}}]}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "ok"}
SAID = [ASKED, {"role": "assistant", "content": "Sure?"}, {"role": "user", "content": "Yes"}, CALLED, RESULT, ANSWERED]
TURNS = [("Refund 7", "Sure?", []), ("Yes", "Done.", [("refund", {"order": 7})])]


def rows(seconds, said=SAID):
    return [each | {"session_id": "s", "timestamp": 1.8e9 + at} for each, at in zip(said, seconds, strict=True)]


TIMED, BY_TURN, UNTIMED = rows(range(6)), rows([0, 0, 1, 1, 1, 1]), [each | {"session_id": "s"} for each in SAID]
EXPORTS = {
    "doubled": [TIMED * 2],
    "doubled, with one time": [rows([0] * 6) * 2],
    "split": [TIMED[2:], TIMED[:2]],
    "overlapping": [TIMED[:4], TIMED[2:]],
    "split, with no times": [UNTIMED[:2], UNTIMED[2:]],
    "saved twice, with no times": [UNTIMED[:2], UNTIMED, UNTIMED],
    "newest row first": [BY_TURN[::-1]],
    "newest turn first": [BY_TURN[2:] + BY_TURN[:2]],
    "with the agent as a user": [[each | {"user_id": each["role"]} for each in TIMED]],
}


@pytest.mark.parametrize("export", EXPORTS)
def test_rows_with_one_id_are_one_conversation(export):
    session = by_id(*(saved(records, f"{number}.jsonl") for number, records in enumerate(EXPORTS[export])))["s"]
    assert (outline(session)[3], session.truncated) == (TURNS, False)


def test_words_may_be_said_twice_under_the_conversations_one_time():
    assert len(by_id(saved(rows([0] * 4, [*SAID[:2], ASKED, ANSWERED])))["s"].turns) == 2


@pytest.mark.parametrize("key", ["user_id", "app_name"])
def test_an_id_that_two_users_or_apps_have(key):
    log = saved(rows(range(4), [ASKED | {key: "a"}, SAID[1], ASKED | {key: "b"}, ANSWERED]))
    found = [(getattr(each, key), [turn.answer for turn in each.turns]) for each in read_sessions([log]).sessions]
    assert found == [("a", ["Sure?"]), ("b", ["Done."])]


@pytest.mark.parametrize("as_one_line", [False, True])
def test_the_id_may_be_in_a_rows_metadata(as_one_line):
    records = [each | {"metadata": json.dumps({"sessionId": name})} for name in "ab" for each in (ASKED, ANSWERED)]
    assert list(by_id(saved([records] if as_one_line else records))) == ["a", "b"]


def session_of(*said):
    return by_id(saved([{"session_id": "s", "messages": said}]))["s"]


def test_keys_in_camel_case():
    result = {"role": "tool", "toolCallId": "c", "content": "no", "isError": True}
    session = session_of(ASKED, {"role": "assistant", "toolCalls": CALLED["tool_calls"]}, result, ANSWERED)
    assert [(call.name, call.args, call.error) for call in session.tool_calls] == [("refund", {"order": 7}, "no")]


@pytest.mark.parametrize(
    "said",
    [
        [ASKED, RESULT],
        [ASKED, RESULT | {"name": "refund"}],
        [ASKED, CALLED | {"tool_calls": [*CALLED["tool_calls"], {"id": "d", "name": "find"}]}, RESULT, RESULT],
        [ASKED, CALLED, RESULT | {"content": "[cleared]"}],
        [{"role": "user", "content": "Here is a summary of the conversation to date:\n\nA refund."}, ASKED],
    ],
)
def test_a_lost_call_result_or_history_leaves_the_session_unscored(said):
    session = session_of(*said, ANSWERED)
    assert (session.truncated, session.turns[0].user) == (True, "Refund 7")


def test_a_state_that_ends_on_a_structured_response():
    session = session_of(ASKED, CALLED, RESULT | {"content": "Returning structured response: order=7"})
    assert outline(session) == (True, 0, 1, [("Refund 7", '{"order":7}', [])])


@pytest.mark.parametrize("output", [{"answer": "Done."}, ["Done."], 0])
def test_an_output_in_no_known_form_is_named_and_is_no_crash(output):
    reading = read_sessions([saved([{"messages": [ASKED], "output": output}, {"messages": [ASKED, ANSWERED]}])])
    assert "line 1: its output is neither text nor messages" in reading.problems[0]
    assert [each.complete for each in reading.sessions] == [True]
