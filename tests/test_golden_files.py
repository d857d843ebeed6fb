import json

import pytest
from google.adk.evaluation.eval_set import EvalSet
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.cases.case import Case, LoggedStep
from burnish.cases.eval_sets import eval_set_drafts
from burnish.cases.export import eval_set
from burnish.cases.files import read_cases, read_placed_cases
from burnish.core.errors import InputError
from burnish.core.session import ToolCall, Turn
from conftest import as_json, burnish, error_of

USE = {"id": "c1", "name": "search_kb", "args": {"topic_name": "vpn"}}
RESPONSE = {"id": "c1", "name": "search_kb", "response": {"the_article": "12 hours"}}
STATE = {"team_name": "a"}


def said(text):
    return {"parts": [{"text": "Let me think.", "thought": True}, {"text": text, "function_call": None}]}


def current(steps):
    first = {"user_content": said("Hello"), "final_response": said("Hi"), "intermediate_data": None}
    second = {"user_content": said("And the vpn?"), "final_response": said("12 hours."), "intermediate_data": steps}
    session = {"app_name": "a", "user_id": "u", "state": STATE}
    return {
        "eval_set_id": "s",
        "eval_cases": [{"eval_id": "e", "conversation": [first, second], "session_input": session}],
    }


STEPS = [
    {"author": "desk", "content": {"parts": [{"function_call": USE}]}},
    {"author": "desk", "content": {"parts": [{"function_response": RESPONSE}]}},
]
CURRENT = current({"tool_uses": [USE], "tool_responses": [RESPONSE]})
OLD_USE = {"tool_name": "search_kb", "tool_input": USE["args"], "mock_tool_output": RESPONSE["response"]}
QUERIES = [
    {"query": "Hello", "reference": "Hi"},
    {"query": "And the vpn?", "reference": "12 hours.", "expected_tool_use": [OLD_USE]},
]
SESSION = {
    "state": STATE | {"set_later": 1},
    "events": [
        {"author": "user", "content": said("Hello")},
        {"author": "desk", "content": said("Hi"), "actions": {"state_delta": {"set_later": 1}}},
        {"author": "user", "content": said("And the vpn?")},
        *STEPS,
        {"author": "desk", "content": said("12 hours.")},
    ],
}


def read(tmp_path, content, name="cases.json"):
    (tmp_path / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return read_cases(tmp_path / name)


@pytest.mark.parametrize(
    ("document", "state"),
    [
        (CURRENT, STATE),
        (EvalSet.model_validate(CURRENT).model_dump(mode="json", by_alias=True), STATE),
        ({"evalCases": CURRENT["eval_cases"]}, STATE),
        (current({"invocation_events": STEPS}), STATE),
        (QUERIES, {}),
        ([{"name": "e", "data": QUERIES, "initial_session": {"state": STATE}}], STATE),
        (SESSION, STATE),
    ],
)
def test_each_of_adks_shapes_gives_a_case_for_each_turn(tmp_path, document, state):
    first, second = read(tmp_path, document)
    assert (first.question, first.reference, first.history, first.expected_tool) == ("Hello", "Hi", [], None)
    assert (second.question, second.reference, second.expected_tool) == ("And the vpn?", "12 hours.", "search_kb")
    set_by_it = {"set_later": 1} if document is SESSION else {}
    assert (second.history, second.state) == ([Turn(user="Hello", answer="Hi", state=set_by_it)], state)
    assert first.conversation == second.conversation is not None
    assert second.recorded_calls == [ToolCall(name="search_kb", args=USE["args"], result=RESPONSE["response"])]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"eval_cases": [{"eval_id": "a", "conversationScenario": {"startingPrompt": "Hi"}}]}, "conversation_scenario"),
        ({"eval_cases": [{"eval_id": "a"}]}, r"eval_cases\[0\] has no conversation"),
        ({"eval_cases": [{"conversation": [{}]}]}, r"conversation\[0\].user_content: Field required"),
        ({"eval_cases": [{"conversation": [{"user_content": {"parts": []}}]}]}, "turn 1: .* no text"),
        ([{"query": "Hi"}, {"reference": "Hello"}], r"\[1\].query: Field required"),
        ([{"query": "Hi"}] * 201, "limit of 200"),
        ('[{"question": "Why?", "state": {"a": "\\ud800"}}]', "invalid Unicode"),
        *((f'[{{"question": "Why?", "state": {{"a": {"[" * n}{"]" * n}}}}}]', "nested over 100") for n in (110, 600)),
        ({"resourceSpans": []}, "ADK eval sets and CSV"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_lacks_something_says_what(tmp_path, document, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, document)


@pytest.mark.parametrize(
    "text",
    [
        'question,contains,expected_tool,role\n"How long, then?",12 hours|vpn,search_kb,dev\n',
        '\ufeffOur cases;;;\r\n;;;\r\nRole;Question ;Expected Tool;CONTAINS\r\n;;;\r\nDev;How long, then?;search_kb;"12 hours\nvpn"',  # noqa: E501
        'Owner\tQuery\tTool\tContains\tRole\t\nIT\tHow long, then?\tsearch_kb\t"[""12 hours"", ""vpn""]"\tdev\t\n',
    ],
)
def test_a_sheet_gives_the_same_case_however_it_was_saved(tmp_path, text):
    expected = Case(question="How long, then?", contains=["12 hours", "vpn"], expected_tool="search_kb", role="dev")
    assert read(tmp_path, text, "cases.CSV") == [expected]


def test_a_sheet_has_a_column_for_each_check(tmp_path):
    text = (
        "Question,Expected tool,Expected args,Not contains,Forbidden tools,Max tool calls,User turns,Judge rubric\n"
        'Cancel A1,cancel,"{""order"": ""A1""}",sorry,wipe|drop,0,"Yes, do|Bye",Be brief.\n'
    )
    expected = Case(
        question="Cancel A1",
        expected_tool="cancel",
        expected_args={"order": "A1"},
        not_contains=["sorry"],
        forbidden_tools=["wipe", "drop"],
        max_tool_calls=0,
        user_turns=["Yes, do", "Bye"],
        judge_rubric="Be brief.",
    )
    assert read(tmp_path, text, "cases.csv") == [expected]
    ((_, draft),) = eval_set_drafts(json.loads(json.dumps(eval_set([expected], "desk"))), tmp_path)
    assert Case(**draft) == expected
    with pytest.raises(InputError, match="line 2: expected_args needs expected_tool"):
        read(tmp_path, 'question,expected_args\nWhy?,"{""a"": 1}"', "cases.csv")


def test_a_sheet_with_one_column_needs_no_quotes(tmp_path):
    assert read(tmp_path, "Question\nWell, why?", "cases.csv") == [Case(question="Well, why?")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("topic,text\nvpn,Why?", "no column is headed 'question'"),
        ("question,contians\nWhy?,12", "did you mean 'contains'"),
        ("question,role\nWhy?,dev\nWell, why?,dev", "line 3: more cells than headings"),
        ("question,role\n,dev", "line 2: the row has no question"),
        ('question\n"Why?\nHow?', "line 2: not valid CSV"),
        ("question,role\nWhy?,test", "line 2: role"),
        ("question\nWhy?\n\nwhy", "line 2 and line 4 have the same question"),
    ],
)
def test_a_broken_sheet_names_the_line_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text, "cases.csv")


WORDS = st.sampled_from(["vpn", "Why not?", "休暇", "a\nb"])
MAYBE = st.none() | WORDS
CALLS = st.lists(
    st.builds(ToolCall, name=WORDS, result=MAYBE | st.just({"error": "x"}), error=MAYBE, withheld=st.booleans()),
    max_size=2,
)


@settings(max_examples=50)
@given(
    st.builds(
        Case,
        **dict.fromkeys(("category", "expected_tool", "reference", "notes", "user", "cycle_id"), MAYBE),
        question=WORDS,
        contains=st.lists(WORDS, max_size=2),
        role=st.sampled_from(["pinned", "dev", "holdout"]),
        history=st.lists(st.builds(Turn, user=WORDS | st.just(""), answer=MAYBE, tool_calls=CALLS), max_size=2),
        earlier_calls=CALLS,
        user_turns=st.lists(WORDS, max_size=2),
        conversation=MAYBE,
        logged=st.none() | st.builds(LoggedStep, answer=MAYBE, writes=CALLS, passed=st.none() | st.booleans()),
        max_tool_calls=st.none() | st.integers(0, 1),
        state=st.dictionaries(WORDS, MAYBE, max_size=2),
        recorded_calls=CALLS,
        expected_calls=CALLS,
        stale=st.booleans(),
    )
)
def test_an_export_passes_through_adk_and_comes_back_whole(case):
    saved_by_adk = EvalSet.model_validate(eval_set([case], "desk")).model_dump(mode="json", by_alias=True)
    assert [Case(**draft) for _, draft in eval_set_drafts(saved_by_adk, "file")] == [case]


def test_import_redacts_and_export_gives_the_same_set_back(desk):
    desk.write("adk.json", CURRENT)
    desk.write("sheet.csv", "question,contains\nIs a@example.com locked?,a@example.com\nis A@example.com locked,")
    assert as_json("golden", "import", "adk.json", "--role", "Dev")["added"] == 2
    assert as_json("golden", "import", "adk.json", "--role", "dev")["merged"] == 2
    assert as_json("golden", "import", "sheet.csv")["added"] == 1
    cases = as_json("golden", "list")["cases"]
    assert [case["role"] for case in cases] == ["dev", "dev", "pinned"]
    assert cases[2]["question"] == f"Is {cases[2]['contains'][0]} locked?"
    assert "example.com" not in str(cases)

    desk.write("exported.json", burnish("golden", "export").stdout)
    as_json("golden", "reset")
    as_json("golden", "import", "exported.json")
    assert as_json("golden", "list")["cases"] == cases
    as_json("golden", "reset")
    desk.configure(eval_cases_path="exported.json")
    assert as_json("golden", "list")["cases"] == cases
    assert "never writes" in error_of("golden", "export", "exported.json")
    assert "--role" in error_of("golden", "import", "adk.json", "--role", "test")


def test_a_list_that_holds_the_word_events_is_not_taken_for_a_saved_session(tmp_path):
    (path := tmp_path / "cases.json").write_text('["events", {"query": "Why?"}]')
    with pytest.raises(InputError, match=r"cases\.json"):
        read_placed_cases(path, "helpdesk")
