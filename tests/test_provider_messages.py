"""What the providers' and frameworks' own libraries write, and the parts that only one form has."""

import json
import logging
from pathlib import Path

import pytest
from anthropic.types import Message as AnthropicMessage
from google.genai import types
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict
from langgraph.checkpoint.memory import InMemorySaver
from logged import by_id, saved
from openai.types.responses import Response
from pydantic_core import to_jsonable_python

from burnish.core.session import NO_RESULT
from burnish.logs import messages, pauses
from burnish.logs.sources import read_sessions
from conftest import burnish

ASKED = {"role": "user", "content": "Where is A1?"}
ANSWER = {"role": "assistant", "content": "It has shipped."}
CALL = {"name": "get_order", "args": {"order": "A1"}, "id": "c1"}
PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}}
SCHEMA = {"type": "function", "function": {"name": "get_order", "description": "Finds it.", "parameters": PARAMETERS}}
THREAD = {"configurable": {"thread_id": "t1"}}


def only(*records):
    (session,) = by_id(saved(records)).values()
    return session


def calls(session):
    return [(call.name, call.args, call.result, call.error) for call in session.tool_calls]


def problem(*records):
    (found,) = read_sessions([saved([*records, {"id": "good", "messages": [ASKED, ANSWER]}])]).problems
    return found


@pytest.fixture
def notes(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("burnish"), "propagate", True)
    caplog.set_level(logging.INFO, "burnish")
    return caplog


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def get_order(order: str) -> dict:
    """Finds it."""
    return {"status": "shipped"}


def graph(**options):
    about = {
        "response_metadata": {"model_name": "m1"},
        "usage_metadata": {"input_tokens": 4, "output_tokens": 1, "total_tokens": 5},
    }
    replies = [
        AIMessage("", tool_calls=[CALL], **about),
        AIMessage("It has shipped.", **about),
        AIMessage("Monday.", **about),
    ]
    return create_agent(Scripted(messages=iter(replies)), [get_order], checkpointer=InMemorySaver(), **options)


def test_what_a_langgraph_agent_saves():
    agent = graph()
    agent.invoke({"messages": [ASKED]}, THREAD)
    state = agent.invoke({"messages": [("user", "When?")]}, THREAD)
    named = {
        "snapshot": [agent.get_state(THREAD)._asdict()],
        "history": [each._asdict() for each in agent.get_state_history(THREAD)],
        "checkpoints": [each._asdict() for each in agent.checkpointer.list(THREAD)],
        "rows": [{"session_id": "t1", "message": json.dumps(each)} for each in messages_to_dict(state["messages"])],
    }
    unnamed = {
        "state": [state],
        "dumpd": [dumpd(state)],
        "list": [messages_to_dict(state["messages"])],
        "lines": state["messages"],
    }
    for form, records in (named | unnamed).items():
        session = only(*to_jsonable_python(records, fallback=str))
        assert [(turn.user, turn.answer) for turn in session.turns] == [
            ("Where is A1?", "It has shipped."),
            ("When?", "Monday."),
        ]
        assert calls(session) == [("get_order", {"order": "A1"}, {"status": "shipped"}, None)], form
        assert (session.model, session.tokens, session.model_requests, session.complete) == ("m1", 15, 3, True), form
        assert (session.session_id == "t1") == (form in named)
    assert "model_dump()" in problem(json.loads(json.dumps(state, default=str)))


def test_a_graph_that_waits_for_a_person_is_no_error():
    agent = graph(middleware=[HumanInTheLoopMiddleware({"get_order": True})])
    for record in (agent.invoke({"messages": [ASKED]}, THREAD), agent.get_state(THREAD)._asdict()):
        session = only(to_jsonable_python(record, fallback=str))
        assert (session.complete, session.truncated, session.errors) == (True, True, 0)


def test_langchains_failed_and_repeated_calls():
    block = {"type": "tool_use", "id": "c1", "name": "get_order", "input": {}}
    said = [
        HumanMessage([{"type": "text", "text": "Hi"}, {"type": "image", "base64": "AAAA", "mime_type": "image/png"}]),
        AIMessage(
            [block],
            tool_calls=[CALL],
            invalid_tool_calls=[{"name": "refund", "args": "{a", "id": "c2", "error": "bad"}],
        ),
        ToolMessage("Timed out", tool_call_id="c1", status="error"),
        AIMessage(
            [{"type": "reasoning", "reasoning": "Hm"}, "I could"], response_metadata={"stop_reason": "max_tokens"}
        ),
    ]
    session = only([each.model_dump() for each in said])
    assert calls(session) == [
        ("get_order", {"order": "A1"}, "Timed out", "Timed out"),
        ("refund", {"arguments": "{a"}, None, "bad"),
    ]
    (turn,) = session.turns
    assert (turn.answer, turn.stopped, turn.attachments[0].mime_type) == ("I could", "max_tokens", "image/png")


def test_anthropics_request_and_response():
    page = {"type": "web_search_result", "url": "https://example.com", "title": "News", "encrypted_content": "AAAA"}
    content = [
        {"type": "thinking", "thinking": "Hm", "signature": "s"},
        {"type": "text", "text": "I will search."},
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "strike"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [page]},
        {"type": "text", "text": "There is "},
        {"type": "text", "text": "a strike."},
    ]
    usage = {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 100}
    reply = AnthropicMessage(
        id="m", type="message", role="assistant", model="m1", content=content, stop_reason="end_turn", usage=usage
    )
    failed = {
        "type": "tool_result",
        "tool_use_id": "c1",
        "is_error": True,
        "content": [{"type": "text", "text": "Down"}],
    }
    request = {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [
            {"name": "get_order", "description": "Finds it.", "input_schema": PARAMETERS},
            {"type": "web_search_20250305", "name": "web_search"},
        ],
        "messages": [
            ASKED,
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "get_order", "input": {}}]},
            {"role": "user", "content": [failed, {"type": "text", "text": "Any news?"}]},
        ],
    }
    session = only({"request": request, "response": reply.model_dump(mode="json")})
    assert [(turn.user, turn.answer) for turn in session.turns] == [
        ("Where is A1?", None),
        ("Any news?", "There is a strike."),
    ]
    assert calls(session) == [("get_order", {}, "Down", "Down"), ("web_search", {"query": "strike"}, None, None)]
    assert [(call.built_in, call.said) for call in session.tool_calls] == [(False, None), (True, "I will search.")]
    assert (session.instruction, session.tools, session.model, session.tokens) == ("Be brief.", [SCHEMA], "m1", 115)
    assert (session.model_requests, session.complete, session.truncated) == (2, True, False)


def response(name, *output, **more):
    fields = {"created_at": 1.7e9, "model": "m1", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return Response(id=name, object="response", output=list(output), **fields | more).model_dump(mode="json")


def words(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]}


def test_the_tools_that_openai_runs():
    mcp = {"server_label": "shop", "name": "refund", "arguments": '{"order": "A1"}'}
    reply = response(
        "r1",
        {
            "type": "file_search_call",
            "id": "f",
            "status": "completed",
            "queries": ["A1"],
            "results": [{"text": "Sent"}],
        },
        {"type": "mcp_call", "id": "p", "error": None, "output": "Done", **mcp},
        words("It was"),
        instructions="Be brief.",
        tools=[{"type": "function", "strict": None} | SCHEMA["function"], {"type": "web_search"}],
        incomplete_details={"reason": "max_output_tokens"},
    )
    session = only({"request": {"input": "Where is A1?"}, "response": reply})
    assert [(call.name, call.args, call.built_in) for call in session.tool_calls] == [
        ("file_search", {"queries": ["A1"]}, True),
        ("refund", {"order": "A1"}, False),
    ]
    assert "Sent" in str(session.tool_calls[0].result)
    assert (session.turns[0].answer, session.turns[0].stopped) == ("It was", "max_output_tokens")
    assert (session.instruction, session.tools, session.model, session.model_requests) == (
        "Be brief.",
        [SCHEMA],
        "m1",
        1,
    )

    asks = {"type": "mcp_approval_request", "id": "a", **mcp}
    told = {"type": "mcp_approval_response", "approval_request_id": "a"}
    ran = {"type": "mcp_call", "id": "p", "approval_request_id": "a", "output": "Done", **mcp}
    for rest, result in (([told | {"approve": False}], pauses.DECLINED), ([told | {"approve": True}, ran], "Done")):
        assert calls(only([ASKED, asks, *rest, ANSWER])) == [("refund", {"order": "A1"}, result, None)]


def test_what_geminis_library_dumps():
    schema = types.Schema(type="OBJECT", properties={"order": types.Schema(type="STRING")})
    declared = types.FunctionDeclaration(name="get_order", description="Finds it.", parameters=schema)
    config = types.GenerateContentConfig(
        system_instruction="Be brief.", tools=[types.Tool(function_declarations=[declared])]
    )
    contents = [
        types.UserContent("Where is A1?"),
        types.ModelContent(types.Part.from_function_call(name="get_order", args={"order": "A1"})),
        types.Content(role="tool", parts=[types.Part.from_function_response(name="get_order", response={"at": "sea"})]),
    ]
    parts = [types.Part(text="Hm", thought=True), types.Part(text="At")]
    reply = types.GenerateContentResponse(
        candidates=[types.Candidate(content=types.ModelContent(parts), finish_reason="MAX_TOKENS")],
        model_version="m1",
        usage_metadata={"total_token_count": 9},
    )
    for by_alias in (False, True):
        record = {"request": {"contents": contents, "config": config}, "response": reply}
        session = only(to_jsonable_python(record, by_alias=by_alias))
        assert calls(session) == [("get_order", {"order": "A1"}, {"at": "sea"}, None)]
        assert (session.turns[0].answer, session.turns[0].stopped) == ("At", "MAX_TOKENS")
        assert (session.instruction, session.tools, session.model, session.tokens) == ("Be brief.", [SCHEMA], "m1", 9)
    blocked = only({"contents": "Hi", "model": "m1", "response": {"promptFeedback": {"blockReason": "SAFETY"}}})
    assert (blocked.turns[0].user, blocked.turns[0].stopped) == ("Hi", "SAFETY")


def test_forms_may_be_mixed():
    items = [
        ["human", "Hi"],
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
        {"type": "tool", "content": "1", "tool_call_id": "c"},
        {"role": "model", "parts": [{"text": "One"}]},
    ]
    (turn,) = messages.turns(messages.read(items))
    assert (turn.user, turn.tool_calls[0].result, turn.answer) == ("Hi", "1", "One")


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ([ASKED, {"type": "teleport"}], "'teleport'"),
        ([ASKED, {"role": "assistant", "content": [{"type": "hologram"}]}], "'hologram'"),
        ([ASKED, {"role": "assistant", "parts": [{"type": "hologram"}]}], "'hologram'"),
        ([ASKED, {"role": "model", "parts": [{"hologram": {}}]}], "'hologram'"),
        ({"request": {"messages": [ASKED]}, "response": {"reply": "Hi"}}, "its response is in no known form"),
        ({"model": "m1", "input": str([ASKED])}, "the value of input is not valid JSON"),
        ({"messages": [ASKED], "response": json.dumps(ANSWER)[:-5]}, "the value of response is not valid JSON"),
        ({"messages": [ASKED, ANSWER], "tools": str([SCHEMA])}, "the value of tools is not valid JSON"),
        ([each | {"ticket_id": number} for number in (1, 2) for each in (ASKED, ANSWER)], "differ in 'ticket_id'"),
    ],
)
def test_what_is_not_understood_is_named(record, cause):
    assert cause in problem(record)


@pytest.mark.parametrize(
    "record",
    [
        {"input": [ASKED], "output": [words("Here.")], "previous_response_id": "lost"},
        [{"type": "item_reference", "id": "lost"}, ASKED, ANSWER],
        [ASKED, {"type": "compaction", "encrypted_content": "AAAA"}, ANSWER],
        [{"role": "tool", "tool_call_id": "lost", "content": "1"}, ASKED, ANSWER],
    ],
)
def test_a_history_that_is_partly_elsewhere_is_truncated(record):
    assert only(record).truncated


def test_sessions_says_what_the_log_lacks(notes):
    log = saved([[ASKED, {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}, ANSWER]])
    assert by_id(log).popitem()[1].tool_calls[0].error == NO_RESULT
    said = burnish("sessions", log).stderr
    assert "1 of 1 sessions have no system prompt" in said
    assert "1 of 1 sessions have a part missing" in said


def test_a_failed_request_gives_its_error():
    session = only({"request": {"messages": [ASKED]}, "response": {"error": {"message": "Overloaded"}}})
    assert (session.complete, session.failure) == (False, "Overloaded")


def requests(*questions, **fields):
    history = []
    for question in questions:
        history = [*history, {"role": "user", "content": question}]
        reply = {"id": f"r{questions}{len(history)}", "choices": [{"message": ANSWER}], "usage": {"total_tokens": 10}}
        yield {"request": {"messages": history}, "response": reply} | fields
        history = [*history, ANSWER]


def test_requests_of_one_conversation_are_one_session_in_any_order():
    first, second, third = requests("Hi", "A1?", "B2?", session_id="s")
    session = only(third, first | {"rating": 1}, second, second, third)
    assert ([turn.user for turn in session.turns], session.tokens, session.signals) == (
        ["Hi", "A1?", "B2?"],
        30,
        {"rating": 1},
    )


def test_a_reply_that_was_cut_off_stays_so_when_a_later_request_repeats_it():
    first, second = requests("Hi", "A1?", session_id="s")
    first["response"]["choices"][0]["finish_reason"] = "length"
    assert [turn.stopped for turn in only(first, second).turns] == ["length", None]


def test_requests_with_no_id_are_joined_and_conversations_that_start_alike_are_kept(notes):
    found = by_id(saved([*requests("Hi", "A1?"), *requests("Hi"), *requests("Hi", "B2?")])).values()
    assert sorted([turn.user for turn in each.turns] for each in found) == [["Hi"], ["Hi", "A1?"], ["Hi", "B2?"]]
    assert "Joined 2 requests" in notes.text


def test_requests_that_cannot_be_joined_are_not_silently_many(notes):
    assert len(by_id(saved([each["request"] for each in requests("Hi", "A1?", "B2?")]))) == 3
    assert "2 of 3 transcripts are the start of another" in notes.text
    assert (
        len(read_sessions([saved([*requests("Hi", session_id="s"), *requests("A1?", session_id="s")])]).sessions) == 2
    )
    assert "such as 's', have records that do not continue one another" in notes.text


def test_a_conversation_that_openai_keeps():
    records = [
        {"input": text, "conversation": {"id": "conv_1"}, "response": response(text, words("Yes."), created_at=at)}
        for text, at in (("Second?", 1.7e9 + 1), ("First?", 1.7e9))
    ]
    session = only(*records)
    assert (session.session_id, [turn.user for turn in session.turns]) == ("conv_1", ["First?", "Second?"])


def test_a_message_a_line(notes):
    system = {"role": "system", "content": "Be brief."}
    assert only(system, ASKED, ANSWER).instruction == "Be brief."
    assert "3 messages have no session_id, and are read as one conversation" in notes.text
    assert "may be several conversations" in problem(*[system, ASKED, ANSWER] * 2)

    newest_first = [
        each | {"session_id": "s", "timestamp": 1.7e9 + at} for each, at in ((ANSWER, 1), (ASKED, 0), (system, 0))
    ]
    assert only(*newest_first).turns[0].answer == ANSWER["content"]


def test_a_broken_line_truncates_only_the_conversations_that_it_may_be_of():
    names = ("before", "before", "around", "last", "last", None, "next", "next", "around", "after", "after")
    said = {name: iter((ASKED, ANSWER)) for name in names}
    rows = (json.dumps(next(said[name]) | {"session_id": name}) if name else "{broken" for name in names)
    Path("log").write_text("\n".join(rows))
    assert [each.session_id for each in read_sessions(["log"]).sessions if each.truncated] == ["around", "last", "next"]
