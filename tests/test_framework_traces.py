"""Langfuse exports, OpenInference traces and the Agents SDK's spans, as the real libraries write them."""

import json
import logging
import random
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from logged import A1, C3, DATA, EXPECTED, by_id, captured, expected, otlp, outline, saved, spans_of

from burnish.core.errors import InputError
from burnish.logs.sources import read_sessions, read_traces
from burnish.logs.spans import from_otlp
from burnish.logs.values import column_name

SHIPPED = EXPECTED["tool_call"][3]
SHARED = expected("transfer", "structured") | {"routed": (True, 0, 3, SHIPPED)}
RETURNS = "How long do returns take?"
GRAPHS = SHARED | {
    "reviewed": (True, 0, 3, SHIPPED),
    "approved": (True, 0, 2, SHIPPED),
    "waiting": (True, 0, 1, [("Where is order A1?", None, [A1])]),
    "retrieval": (True, 0, 1, [(RETURNS, "Five days.", [("Articles", {"query": RETURNS})])]),
}
SDK = SHARED | {"transfer": (True, 0, 3, [("Refund order C3", "Refunded C3.", [("transfer_to_billing", {}), C3])])}
CAPTURES = {
    **dict.fromkeys(("langfuse", "openinference", "openinference_responses"), GRAPHS),
    **dict.fromkeys(("agents_sdk", "agents_sdk_streamed", "agents_sdk_responses_with_text"), SDK),
}
SYSTEM, ASKED = {"role": "system", "content": "Help."}, {"role": "user", "content": "Where is A1?"}
CALLED = {"role": "assistant", "tool_calls": [{"id": "c", "name": "get_order", "args": {"order_id": "A1"}}]}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "shipped"}
ANSWERED = {"role": "assistant", "content": "Shipped."}
LOOKUP = ("Where is A1?", "Shipped.", [A1])


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("burnish"), "propagate", True)
    caplog.set_level(logging.INFO, "burnish")
    return caplog


def require_the_scenarios(sessions, scenarios):
    assert {name: outline(each) for name, each in sessions.items()} == scenarios
    assert [call.result for call in sessions["parallel"].tool_calls] == [{"A1": "shipped"}, {"B2": "shipped"}]
    assert sessions["tool_call"].tool_calls[0].said == "Let me look."
    assert sessions["tool_error"].tool_calls[0].error == "order backend unavailable"
    for name, each in sessions.items():
        assert (each.model, each.tokens, each.truncated) == ("scripted", 27 * each.model_requests, name == "waiting")
        assert each.instruction == "You are support." + "\n\nYou are billing." * (name == "transfer")
        if name != "retrieval":
            assert [tool["function"]["name"] for tool in each.tools][:2] == ["get_order", "expert"]
            assert (each.agent, each.tools[0]["function"]["parameters"]["required"]) == ("support", ["order_id"])


def test_what_the_installed_libraries_write():
    """In a process of its own, since tracing is set up for a whole process."""
    subprocess.run([sys.executable, str(DATA.parent / "capture_frameworks.py"), "."], check=True)
    for name, scenarios in CAPTURES.items():
        require_the_scenarios(by_id(f"{name}.jsonl.gz"), scenarios)


@pytest.mark.parametrize("name", ["langfuse", "agents_sdk"])
def test_records_may_be_doubled_shuffled_and_split_over_files(name):
    records = captured(f"traces/{name}") * 2
    random.Random(0).shuffle(records)
    require_the_scenarios(by_id(saved(records[:50], "a"), saved([{"data": records[50:]}], "b")), CAPTURES[name])


def test_each_turn_is_a_run_for_check_traces():
    runs = read_traces([str(DATA / "traces/langfuse.jsonl.gz")], 1).sessions
    assert [(len(run.turns), run.context_turns) for run in runs if run.session_id == "two_turn"] == [(1, 0), (2, 1)]


@pytest.mark.parametrize(
    ("name", "why"),
    [("agents_sdk_responses", "only the id of a response span"), ("agents_sdk_no_content", "content was not recorded")],
)
def test_spans_with_no_text_keep_their_calls_and_are_unscored(name, why, said):
    sessions = by_id(DATA / f"traces/{name}.jsonl.gz")
    assert {(turn.user, turn.answer) for each in sessions.values() for turn in each.turns} == {("", None)}
    assert all(each.truncated for each in sessions.values())
    assert [call.name for call in sessions["transfer"].tool_calls] == ["transfer_to_billing", "get_order"]
    assert why in said.text


def langfuse_tables():
    observations = captured("traces/langfuse")
    roots = [each for each in observations if not each["parentObservationId"]]
    traces = [
        {"id": root["traceId"], "timestamp": root["startTime"], "userId": "u1", "tags": ["1"]}
        | {key: root[key] for key in ("name", "sessionId", "input", "output")}
        for root in roots
    ]
    scores = [
        {"name": "solved", "dataType": "BOOLEAN", "value": 1, "traceId": each["id"], "timestamp": each["timestamp"]}
        for each in traces
    ]
    return traces, [each | {"sessionId": None} for each in observations], scores


def of(trace, rows):
    return [row for row in rows if row["traceId"] == trace["id"]]


def as_csv(rows, name, cell=lambda value: json.dumps(value) if isinstance(value, list | dict) else value):
    pd.DataFrame([{key: cell(value) for key, value in row.items() if value is not None} for row in rows]).to_csv(name)
    return name


def in_snake_case(rows):
    return [{column_name(key): value for key, value in row.items()} for row in rows]


LANGFUSE_EXPORTS = {
    "download": lambda traces, observations, scores: [
        saved({"trace": each | {"scores": of(each, scores)}, "observations": of(each, observations)} for each in traces)
    ],
    "API": lambda traces, observations, scores: [
        saved(each | {"scores": of(each, scores), "observations": of(each, observations)} for each in traces)
    ],
    "pages": lambda traces, *rest: [
        saved({"data": rows, "meta": {}} for rows in (*rest, [each | {"observations": ["id"]} for each in traces]))
    ],
    "batch": lambda *tables: [saved(in_snake_case(rows), f"{number}.jsonl") for number, rows in enumerate(tables)],
    "batch CSV": lambda *tables: [as_csv(in_snake_case(rows), f"{number}.csv") for number, rows in enumerate(tables)],
    "UI CSV": lambda traces, observations, _: [
        as_csv([each | {"solved": [1]} for each in traces], "traces.csv", json.dumps),
        as_csv(observations, "observations.csv", json.dumps),
    ],
}


@pytest.mark.parametrize("export", LANGFUSE_EXPORTS)
def test_each_export_of_langfuse(export):
    sessions = by_id(*LANGFUSE_EXPORTS[export](*langfuse_tables()))
    require_the_scenarios(sessions, GRAPHS)
    assert all((each.signals, each.user_id) == ({"solved": True}, "u1") for each in sessions.values())


def test_traces_without_their_observations(said):
    sessions = by_id(saved(langfuse_tables()[0][:4] + langfuse_tables()[0][-1:]))
    assert outline(sessions["two_turn"])[3] == EXPECTED["two_turn"][3]
    assert outline(sessions["retrieval"])[3] == [(RETURNS, "Five days.", [])]
    assert [name for name, each in sessions.items() if each.truncated] == ["retrieval"]
    assert "Export observations too" in said.text
    assert sessions["two_turn"].instruction is None


def test_generations_alone_hold_the_conversation():
    sessions = by_id(saved(each for each in captured("traces/langfuse") if each["type"] == "GENERATION"))
    assert [outline(sessions[name]) for name in ("two_turn", "routed")] == [GRAPHS["two_turn"], GRAPHS["routed"]]
    assert [sessions[name].truncated for name in ("two_turn", "routed", "reviewed")] == [False, False, True]


def observation(at, given, reply, kind="GENERATION", trace="t", **more):
    times = {"startTime": 1_800_000_000 + at, "endTime": 1_800_000_000.5 + at}
    return {"id": f"o{at}", "traceId": trace, "type": kind, "input": given, "output": reply} | times | more


def only(*records):
    (session,) = by_id(saved(records)).values()
    return session


@pytest.mark.parametrize(("typed", "tokens"), [("1,500", 1500), ("1.500", 1500), ("20.0", 20), ("#N/A", None)])
def test_a_csv_that_went_through_a_spreadsheet(typed, tokens):
    row = observation(0, [ASKED], "Shipped.", sessionId="s", totalUsage=typed)
    assert by_id(as_csv([{key.upper(): cell for key, cell in row.items()}], "log.csv"))["s"].tokens == tokens


def test_scores_become_signals(said):
    def score(name, value, kind="NUMERIC", **more):
        return {"name": name, "value": value, "dataType": kind, "traceId": "t", "timestamp": "2027-01-01"} | more

    session = only(
        observation(0, [ASKED], "Shipped.", sessionId="s"),
        observation(1, [ASKED, ANSWERED, ASKED], "Still.", sessionId="s", trace="u"),
        *(score("stars", 4, timestamp="2027-01-02"), score("stars", 2), score("tone", 0.2)),
        score("tone", 0.9, traceId="u"),
        score("thumb", 0, "CATEGORICAL", stringValue="thumbs_up"),
        score("topic", 0, "CATEGORICAL", stringValue="billing"),
        score("output", 0, "CORRECTION"),
        score("csat", 5, traceId=None, sessionId="s"),
        score("solved", False, "BOOLEAN", traceId=None, subject={"kind": "observation", "id": "o0", "traceId": "t"}),
    )
    assert session.signals == {"stars": 4, "tone": 0.9, "thumb": True, "csat": 5, "solved": False}
    assert "left out: 'topic'" in said.text
    with pytest.raises(InputError, match="their traces are not among the sources"):
        read_sessions([saved([score("stars", 4)])])


@pytest.mark.parametrize(
    ("given", "reply"),
    [
        ({"messages": [SYSTEM, ASKED]}, {"choices": [{"message": ANSWERED, "finish_reason": "stop"}]}),
        ({"system": "Help.", "messages": [ASKED]}, [{"type": "text", "text": "Shipped."}]),
        ({"instructions": "Help.", "input": "Where is A1?"}, {"object": "response", "output": [ANSWERED]}),
        (
            {"contents": [{"parts": [{"text": "Where is A1?"}]}], "config": {"system_instruction": "Help."}},
            {"candidates": [{"content": {"role": "model", "parts": [{"text": "Shipped."}]}}]},
        ),
        ({"messages": [[SYSTEM, ASKED]]}, {"generations": [[{"text": "Shipped.", "message": ANSWERED}]]}),
        (json.dumps(json.dumps([SYSTEM, ASKED])), json.dumps("Shipped.")),
    ],
)
def test_each_providers_request_and_response(given, reply):
    session = only(observation(0, given, reply))
    assert (outline(session), session.instruction) == ((True, 0, 1, [("Where is A1?", "Shipped.", [])]), "Help.")


def test_a_trace_may_hold_several_turns_and_a_request_only_what_is_new():
    history = [SYSTEM, ASKED, CALLED, RESULT, ANSWERED, {"role": "user", "content": "Sure?"}]
    records = [observation(0, history[:2], CALLED), observation(1, [RESULT], ANSWERED), observation(2, history, "Yes.")]
    assert outline(only(*records)) == (True, 0, 3, [LOOKUP, ("Sure?", "Yes.", [])])
    assert outline(only(records[-1]))[3] == [LOOKUP, ("Sure?", "Yes.", [])]


def test_what_a_graph_says_to_its_model_is_not_the_users():
    node = {"parentObservationId": "o0", "metadata": {"langgraph_node": "write"}}
    critique = [ASKED, {"role": "assistant", "content": "Dunno."}, {"role": "user", "content": "Try again."}]
    steps = [observation(1, [ASKED], "Dunno.", **node), observation(2, critique, "Shipped.", **node)]
    assert outline(only(observation(0, None, None, "CHAIN"), *steps))[3] == [("Where is A1?", "Shipped.", [])]


def test_a_failed_request_that_was_made_again():
    failed = observation(0, [ASKED], None, level="ERROR", statusMessage="429")
    assert outline(only(failed, observation(1, [ASKED], "Shipped."))) == (
        True,
        1,
        2,
        [("Where is A1?", "Shipped.", [])],
    )
    assert only(failed).failure == "429"


def test_a_tools_result_may_go_straight_to_the_user():
    root = observation(0, None, {"messages": [ASKED, CALLED, RESULT]}, "CHAIN")
    session = only(root, observation(1, [ASKED], CALLED, parentObservationId="o0"))
    assert (outline(session)[3], session.truncated) == ([("Where is A1?", "shipped", [A1])], False)


@pytest.mark.parametrize(
    ("records", "why"),
    [
        ([observation(0, [ASKED], None)], "answer was not recorded"),
        ([observation(0, "<truncated due to size exceeding limit>", "Shipped.")], "lack the user's message"),
        ([observation(0, json.dumps([SYSTEM, ASKED])[:-9], "Shipped.")], "lack the user's message"),
        ([observation(0, [ASKED], "Shipped."), observation(1, "Give it a title", "A1")], "which one answered"),
    ],
)
def test_a_gap_is_named_and_leaves_the_session_unscored(records, why, said):
    assert only(*records).truncated
    assert why in said.text


def test_a_call_with_no_result_says_so():
    session = only(observation(0, [ASKED, CALLED], ANSWERED))
    assert (session.truncated, session.tool_calls[0].error) == (True, "no result")


def test_smolagents_prose_is_read_as_calls():
    call = {"id": "c", "type": "function", "function": {"name": "python_interpreter", "arguments": "print(find())"}}
    given = [
        ("system", "End with final_answer."),
        ("user", "New task:\nWhere is A1?"),
        *(("assistant", "My plan."), ("user", "Now proceed and carry out this plan.")),
        *(("assistant", f"Thought: look.\nCalling tools:\n{[call]}"), ("user", "Observation:\nshipped")),
    ]
    session = only(observation(0, given, 'Thought: done.\n```py\nfinal_answer("Shipped.")\n```'))
    assert outline(session)[3] == [
        ("Where is A1?", "Shipped.", [("python_interpreter", {"arguments": "print(find())"})])
    ]
    assert session.tool_calls[0].result == "shipped"


@pytest.mark.parametrize("name", ["adk_1", "adk_2", "pydantic_ai_2", "pydantic_ai_5"])
def test_adk_and_pydantic_ai_keep_their_tools_and_read_the_same_through_langfuse(name):
    direct, records = by_id(saved(captured(f"traces/{name}"))), []
    assert "get_order" in [tool["function"]["name"] for tool in direct["two_turn"].tools]
    for span in (span for document in captured(f"traces/{name}") for span in from_otlp(document)):
        moved = (span.attributes.pop(f"gen_ai.{side}.messages", None) for side in ("input", "output"))
        own = {"id": span.id, "parentObservationId": span.parent_id, "name": span.name, "statusMessage": span.error}
        own |= {"startTime": span.start_ns, "endTime": span.end_ns, "level": span.error and "ERROR"}
        metadata = {"attributes": span.attributes, "scope": {"name": span.scope}}
        records.append(observation(0, *moved, "SPAN", span.trace_id, metadata=metadata) | own)
    assert {key: each.turns for key, each in by_id(saved(records)).items()} == {
        key: each.turns for key, each in direct.items()
    }


def edited_spans(edit):
    spans = spans_of(captured("traces/openinference")[0])
    for span in spans:
        span["attributes"] = [pair for pair in span["attributes"] if edit(pair["key"], pair["value"]) is not False]
    return by_id(saved([otlp(spans, "openinference")]))


def test_messages_that_a_limit_on_attributes_dropped_come_from_the_whole_input():
    require_the_scenarios(edited_spans(lambda key, _: not key.startswith("llm.input_messages.1.")), GRAPHS)


def test_hidden_or_cut_text_is_not_read_as_what_was_said():
    def hide(key, value):
        if key.endswith((".value", "message.content")):
            value["stringValue"] = "__REDACTED__"

    def cut(key, value):
        if key in ("input.value", "llm.input_messages.0.message.content"):
            value["stringValue"] = "x" * 2048

    for edit in (hide, cut):
        sessions = edited_spans(edit).values()
        assert all(each.truncated and "REDACTED" not in each.model_dump_json() for each in sessions)


def unflattened(attributes, lists_only=False):
    """As Phoenix nests them. A dataframe has a column for each list, and dotted keys within it."""
    tree, lists = {}, {}
    for key, value in attributes.items():
        names = key.split(".")
        if at := next((place for place, name in enumerate(names) if name.isdigit()), 0):
            item = lists.setdefault(".".join(names[:at]), {}).setdefault(int(names[at]), {})
            item[".".join(names[at + 1 :])] = value
        else:
            tree[key] = json.loads(value) | {"langgraph_path": None} if key == "metadata" else value
    tree |= {key: [unflattened(items[at], lists_only) for at in sorted(items)] for key, items in lists.items()}
    if lists_only:
        return tree
    nested = {}
    for key, value in tree.items():
        *path, leaf = key.split(".")
        branch = nested
        for name in path:
            branch = branch.setdefault(name, {})
        branch[leaf] = value
    return nested


def phoenix_rows(shape):
    for span in from_otlp(captured("traces/openinference")[0]):
        row = {
            "name": span.name,
            "span_kind": span.attributes.pop("openinference.span.kind"),
            "parent_id": span.parent_id,
            "start_time": pd.Timestamp(span.start_ns // 1000, unit="us", tz="UTC"),
            "end_time": pd.Timestamp(span.end_ns // 1000, unit="us", tz="UTC"),
            "status_code": "ERROR" if span.error else "OK",
            "status_message": span.error or "",
            "events": [],
        }
        ids = {"trace_id": span.trace_id, "span_id": span.id}
        if shape == "columns":
            columns = {f"attributes.{key}": value for key, value in unflattened(span.attributes, True).items()}
            yield row | {f"context.{key}": value for key, value in ids.items()} | columns
        else:
            yield row | {
                "context": ids,
                "attributes": span.attributes if shape == "flat" else unflattened(span.attributes),
            }


PHOENIX_EXPORTS = {
    "flat": lambda rows: Path("log").write_text(json.dumps({"data": rows, "next_cursor": None}, default=str)),
    "nested": lambda rows: Path("log").write_text(json.dumps(rows, default=str)),
    "columns JSON Lines": lambda rows: pd.DataFrame(rows).to_json(
        "log", orient="records", lines=True, date_format="iso"
    ),
    "columns CSV": lambda rows: pd.DataFrame(rows).set_index("context.span_id", drop=False).to_csv("log"),
    "columns Parquet": lambda rows: pd.DataFrame(rows).to_parquet("log"),
}


@pytest.mark.parametrize("export", PHOENIX_EXPORTS)
def test_each_export_of_phoenix(export):
    PHOENIX_EXPORTS[export](list(phoenix_rows(export.split()[0])))
    require_the_scenarios(by_id("log"), GRAPHS)


def test_a_csv_of_numpys_arrays_is_refused():
    PHOENIX_EXPORTS["columns Parquet"](list(phoenix_rows("columns")))
    pd.read_parquet("log").to_csv("log")
    reading = read_sessions(["log"])
    assert "Save the dataframe as JSON Lines or Parquet" in reading.problems[0]
    assert [each.session_id for each in reading.sessions if not each.truncated] == []


def test_annotations_and_evals_become_signals():
    rows = json.loads(pd.DataFrame(phoenix_rows("columns")).to_json(orient="records", date_format="iso"))
    rows[0] |= {
        "eval.correct.score": 1,
        "eval.correct.label": "correct",
        "annotation_name": "tone",
        "result.score": 0.5,
    }
    rows[1]["attributes.session.evaluations"] = [{"evaluation.name": "solved", "evaluation.label": "resolved"}]
    apart = {"span_id": rows[2]["context.span_id"], "name": "thumb", "annotator_kind": "HUMAN"}
    sessions = by_id(saved(rows), saved([{"data": [apart | {"result": {"label": "thumbs_down"}}]}], "annotations"))
    assert {name: each.signals for name, each in sessions.items() if each.signals} == {
        "tool_call": {"correct": 1, "tone": 0.5, "solved": True, "thumb": False}
    }


@pytest.mark.parametrize("lost", ["", None])
@pytest.mark.parametrize("name", ["langfuse", "agents_sdk", "openinference"])
def test_a_span_with_no_id_is_named_and_leaves_only_its_session_unscored(name, lost):
    records = captured(f"traces/{name}")
    spans = spans_of(records[0]) if name == "openinference" else records
    spans[1]["spanId" if name == "openinference" else "id"] = lost
    reading = read_sessions([saved(records)])
    assert [problem.partition(": ")[2] for problem in reading.problems] == ["a span lacks its trace id or its own"]
    assert {each.session_id for each in reading.sessions if each.truncated} - {"waiting"} == {"tool_call"}
    assert len(reading.sessions) == len(CAPTURES[name])


@pytest.mark.parametrize("parents", [("o1", None), ("o2", "o1")])
def test_a_trace_whose_spans_are_their_own_ancestors_is_named(parents):
    ring = [observation(at, {}, "ok", "TOOL", parentObservationId=parent) for at, parent in enumerate(parents, 1)]
    reading = read_sessions([saved([observation(0, [ASKED], "Hi."), *ring, observation(3, [ASKED], "Hi.", trace="u")])])
    assert (reading.problems, len(reading.sessions)) == (["trace t: a span is its own parent or ancestor"], 1)


SUMMARY = {"role": "user", "content": "Here is a summary of the conversation to date:\n\nOrders."}
CALLED_AGAIN = {"role": "assistant", "tool_calls": [{"id": "d", "name": "get_order", "args": {"order_id": "C3"}}]}
RESULT_AGAIN = RESULT | {"tool_call_id": "d"}


def with_tools(*said):
    return {"messages": said, "tools": [{"name": "get_order", "parameters": {}}]}


def test_a_summary_of_earlier_turns_needs_their_runs():
    first = observation(0, [ASKED], "Shipped.", sessionId="s")
    second = observation(1, [SUMMARY, {"role": "user", "content": "Sure?"}], "Yes.", trace="u", sessionId="s")
    session = only(first, second)
    assert ([turn.user for turn in session.turns], session.truncated) == (["Where is A1?", "Sure?"], False)
    assert only(second).truncated


def test_a_summary_in_mid_turn_is_not_the_users_message():
    last = observation(2, with_tools(SUMMARY, CALLED, RESULT), ANSWERED)
    session = only(observation(0, with_tools(ASKED), CALLED), observation(1, "Sum this up.", "Orders."), last)
    assert (outline(session)[3], session.truncated) == ([LOOKUP], False)
    assert only(last).truncated


@pytest.mark.parametrize("placeholder", ["[cleared]", "(removed)"])
def test_a_result_that_was_cleared_later_is_as_the_model_first_saw_it(placeholder):
    cleared = [ASKED, CALLED, RESULT | {"content": placeholder}, CALLED_AGAIN, RESULT_AGAIN]
    session = only(observation(0, [ASKED, CALLED, RESULT], CALLED_AGAIN), observation(1, cleared, ANSWERED))
    assert ([call.result for call in session.tool_calls], session.truncated) == (["shipped", "shipped"], False)


def test_a_cleared_result_is_otherwise_in_its_span_or_lost():
    cleared = [ASKED, CALLED, RESULT | {"content": "[cleared]"}]
    ran, last = observation(0, A1[1], "shipped", "TOOL", name="get_order"), observation(1, cleared, ANSWERED)
    assert ([call.result for call in only(ran, last).tool_calls], only(ran, last).truncated) == (["shipped"], False)
    assert only(last).truncated
    assert only(observation(0, [*cleared, ANSWERED, ASKED], "Still.")).truncated


def test_a_result_with_no_call_leaves_a_trace_unscored():
    assert only(observation(0, [ASKED, RESULT], ANSWERED)).truncated


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ({"messages": [ASKED, ANSWERED | {"content": "No."}]}, "No."),
        ({"messages": [ASKED, ANSWERED, ANSWERED | {"content": "Bye."}]}, "Shipped.\nBye."),
        *(({"answer": "I cannot say."}, "I cannot say."), ("I cannot say.", "I cannot say.")),
        *(("ok", "Shipped."), ('{"messages": [{"ro', "Shipped."), ("Reply(text='Shipped.')", "Shipped.")),
        ({"messages": [ASKED]}, "Shipped."),
    ],
)
def test_the_answer_is_what_the_run_put_out(output, answer):
    session = only(observation(0, None, output, "CHAIN"), observation(1, [ASKED], ANSWERED, parentObservationId="o0"))
    assert (session.turns[0].answer, session.truncated) == (answer, False)


def test_a_structured_response_is_the_answer_and_no_call():
    called = {"role": "assistant", "tool_calls": [{"id": "c", "name": "Status", "args": {"late": False}}]}
    state = {"messages": [ASKED, called, RESULT | {"content": "Noted."}], "structured_response": {"late": False}}
    session = only(observation(0, None, state, "CHAIN"), observation(1, [ASKED], called, parentObservationId="o0"))
    assert (outline(session), session.truncated) == ((True, 0, 1, [("Where is A1?", '{"late":false}', [])]), False)


def test_a_call_whose_arguments_were_cleared_later_counts_once():
    cleared = CALLED | {"tool_calls": [CALLED["tool_calls"][0] | {"args": {}}]}
    session = only(observation(0, [ASKED], CALLED), observation(1, [ASKED, cleared, RESULT], ANSWERED))
    assert outline(session)[3] == [LOOKUP]
