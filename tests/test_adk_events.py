"""What the user saw of real ADK runs (see capture_events.py), whichever way they were logged."""

import json
import random

import pyarrow
import pyarrow.parquet
import pytest
from google.adk.events import Event, EventActions
from google.adk.events._rewind_events import get_active_events
from google.genai import types
from logged import DATA, by_id, captured, saved, spans_of

from burnish.logs.pauses import DECLINED
from burnish.logs.sources import read_sessions, read_traces
from burnish.scoring.judge import transcript

SOURCES = ("sessions", "rows", "traces_1", "traces_2")
SHIPPED = {"A1": "shipped"}
HANDBOOK = [{"title": "Handbook", "text": "A bicycle costs 7 euros."}]
TRICKY = "Type 'a' | call: get_order | text, or 'b' | other | resp: c' | call: get_order"
APPROVAL = {"earlier_result": {"ticket": "T9", "status": "pending"}, "status": "approved"}


@pytest.fixture(scope="module")
def sessions():
    return {source: by_id(DATA / f"adk_events/{source}.jsonl.gz") for source in SOURCES}


@pytest.mark.parametrize(
    ("name", "answer", "calls"),
    [
        ("thought", "It has shipped.", [("get_order", SHIPPED)]),
        ("planner", "Good day.", []),
        ("streamed", "Good day.", []),
        ("tricky", TRICKY, []),
        ("confirmed", "It is cancelled.", [("cancel", {"A1": "cancelled"})]),
        ("rejected", "I have left it.", [("cancel", DECLINED)]),
        ("login", "It is paid.", [("get_invoice", {"A1": "paid"})]),
        ("long_running", "I have asked.\nIt is approved.", [("ask_manager", APPROVAL)]),
        ("client_tool", "4B.", [("pick_seat", {"seat": "4B"})]),
        ("shown_as_is", '{"A1":"shipped"}', [("show_order", SHIPPED)]),
    ],
)
@pytest.mark.parametrize("source", SOURCES)
def test_one_whole_turn(sessions, source, name, answer, calls):
    session = sessions[source][name]
    (turn,) = session.turns
    assert (turn.answer, [(call.name, call.result) for call in turn.tool_calls]) == (answer, calls)
    assert all(call.args == {"order_id": "A1"} and not call.said for call in turn.tool_calls)
    assert (session.complete, session.truncated, session.errors) == (True, False, 0)
    assert session.model_requests == sessions["rows"][name].model_requests


@pytest.mark.parametrize("source", SOURCES)
def test_no_thought_credential_or_file_reaches_a_session(sessions, source):
    text = "".join(session.model_dump_json() for session in sessions[source].values())
    assert not [each for each in ("Let me think", "Greet them", "SESAME", "gs://desk", "UElYRUxT") if each in text]
    assert sessions[source]["only_thought"].turns[0].answer is None


def test_an_answer_that_may_be_a_thought_is_left_unscored(sessions):
    assert [source for source in SOURCES if sessions[source]["uncounted_thought"].truncated] == ["traces_2"]
    rows = [row for row in captured("adk_events/rows") if row["event_type"] != "AGENT_RESPONSE"]
    lost, older = by_id(saved(rows)), by_id(saved([row | {"event_id": None} for row in rows]))
    assert (lost["thought"].turns[0].answer, lost["thought"].truncated) == (None, True)
    assert (older["thought"].turns[0].answer, older["thought"].truncated) == ("It has shipped.", False)
    assert older["tricky"].turns[0].answer == TRICKY


@pytest.mark.parametrize("name", ["unanswered", "client_tool_waits"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_call_that_still_waits_is_unscored_and_no_error(sessions, source, name):
    session = sessions[source][name]
    assert (session.complete, session.truncated, session.errors, len(session.tool_calls)) == (True, True, 0, 1)


@pytest.mark.parametrize("source", SOURCES)
def test_a_blocked_or_cut_reply_is_stopped_and_an_error(sessions, source):
    blocked, cut_off = sessions[source]["blocked"], sessions[source]["cut_off"]
    assert [turn.stopped and turn.stopped.upper() for turn in blocked.turns] == ["SAFETY", None]
    assert (cut_off.turns[0].stopped.upper(), cut_off.errors, blocked.errors) == ("MAX_TOKENS", 1, 1)


@pytest.mark.parametrize(
    ("name", "results"),
    [
        ("search", [[HANDBOOK], [None], [HANDBOOK], "unscored"]),
        ("code", [["42"], ["42"], ["42"], "unscored"]),
        ("executor", [["Code execution result:\n42\n"]] * 4),
        ("workflow", [[{"bicycle": "7 euros"}]] * 2 + ["unscored"] * 2),
        ("asks_for_input", [[{"result": "Monday"}]] * 2 + ["unscored"] * 2),
    ],
)
def test_what_ran_without_a_tool_is_evidence_or_known_to_be_lost(sessions, name, results):
    found = [sessions[source][name] for source in SOURCES]
    assert ["unscored" if each.truncated else [call.result for call in each.tool_calls] for each in found] == results
    assert all(call.built_in for each in found for call in each.tool_calls)


@pytest.mark.parametrize("source", SOURCES)
def test_files_are_attachments(sessions, source):
    asked, alone, drawn = (sessions[source][name].turns[0] for name in ("image_in", "file_alone", "image_out"))
    assert (asked.user, len(asked.attachments), asked.answer_attachments) == ("Which cabin?", 1, [])
    assert (alone.user, alone.attachments[0].mime_type) == ("", "application/pdf")
    assert (drawn.answer, len(drawn.answer_attachments)) == (None, 1)


def test_a_saved_session_has_its_artifacts_and_not_what_was_rewound(sessions):
    assert [file.name for file in sessions["sessions"]["artifact"].turns[0].answer_attachments] == ["label.png"]
    assert [turn.user for turn in sessions["sessions"]["rewound"].turns] == ["One", "Three"]


@pytest.mark.parametrize("source", SOURCES)
def test_a_summary_of_earlier_turns_is_no_answer(sessions, source):
    assert [turn.answer for turn in sessions[source]["compacted"].turns] == ["1", "2", "3"]


def test_the_summarizers_own_span_is_no_answer():
    (document,) = [each for each in captured("adk_events/traces_2") if "compact_events" in json.dumps(each)]
    spans = spans_of(document)
    compaction = next(span for span in spans if span["name"].startswith("compact_events"))
    request = next(span for span in spans if span["name"].startswith("generate_content"))
    moved = {"spanId": "f", "parentSpanId": compaction["spanId"]}
    moved |= {key: compaction[key] for key in ("traceId", "startTimeUnixNano")}
    document["resourceSpans"][0]["scopeSpans"][0]["spans"].append(request | moved)
    assert [turn.answer for turn in by_id(saved([document]))["compacted"].turns] == ["1", "2", "3"]


@pytest.mark.parametrize("source", SOURCES[1:])
def test_the_instruction_beside_a_static_one_is_known(sessions, source):
    assert sessions[source]["static"].instruction.startswith("We open at 9.\n\nBe brief.")


@pytest.mark.parametrize("source", SOURCES[1:])
def test_a_resumed_run_is_one_trace(source):
    runs = read_traces([saved(captured(f"adk_events/{source}"))], 1).sessions
    (run,) = [run for run in runs if run.session_id == "confirmed"]
    assert (run.turns[-1].answer, run.model_requests, run.tokens) == ("It is cancelled.", 2, 54)


def test_rows_that_resume_under_another_invocation_id_join_their_turn(sessions):
    rows = [row for row in captured("adk_events/rows") if row["session_id"] == "confirmed"]
    second = [place for place, row in enumerate(rows) if row["event_type"] == "USER_MESSAGE_RECEIVED"][1]
    rows[second:] = [row | {"invocation_id": "another"} for row in rows[second:]]
    assert by_id(saved(rows[::-1]))["confirmed"] == sessions["rows"]["confirmed"]


def test_a_user_who_types_what_the_plugin_writes_is_still_heard():
    text = json.dumps(captured("adk_events/rows")).replace("What do I type?", "Function response: cancel")
    assert by_id(saved(json.loads(text)))["tricky"].turns[0].user == "Function response: cancel"


def test_parquet_keeps_a_users_attachments(sessions):
    rows = [row for row in captured("adk_events/rows") if row["session_id"] == "image_in"]
    rows = [row | {name: json.dumps(row[name]) for name in ("content", "latency_ms")} for row in rows]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "rows.parquet")
    assert by_id("rows.parquet")["image_in"] == sessions["rows"]["image_in"]


def session_of(*events, by_alias=True):
    dumped = [event.model_dump(mode="json", by_alias=by_alias) for event in events]
    return by_id(saved([{"id": "s", "app_name": "shop", "events": dumped}]))["s"]


def user(text, **more):
    return Event(author="user", content=types.UserContent(text), **more)


def agent(*parts, **more):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return Event(author="support", content=types.Content(role="model", parts=parts) if parts else None, **more)


def test_rewinds_leave_what_adk_leaves():
    for seed in range(40):
        chance, events = random.Random(seed), [user("0", invocation_id="0"), agent("0", invocation_id="0")]
        for turn in map(str, range(1, 9)):
            if int(turn) > 1 and chance.random() < 0.4:
                rewind = EventActions(rewind_before_invocation_id=str(chance.randrange(1, int(turn))))
                events.append(Event(author="user", invocation_id=f"rewind {turn}", actions=rewind))
            events += [user(turn, invocation_id=turn), agent(turn, invocation_id=turn)]
        kept = [event.invocation_id for event in get_active_events(events) if event.author == "user"]
        assert [turn.user for turn in session_of(*events, by_alias=seed % 2 == 0).turns] == kept


SOUND = {"inline_data": {"mime_type": "audio/pcm", "data": b"\0"}}
ASKS, DONE = user("Hello"), agent("Done.")
CALLS = agent({"function_call": {"id": "1", "name": "look"}})


def result(**more):
    response = {"id": "1", "name": "look", "response": {"seen": True}} | more.pop("response", {})
    return Event(author="support", content=types.Content(role="user", parts=[{"function_response": response}]), **more)


# The fields that no captured run shows: the events, and what the last turn and the session must then hold.
BY_HAND = {
    "partial": ([ASKS, agent("Do", partial=True), DONE], {"answer": "Done."}),
    "interrupted": ([ASKS, agent("Do", interrupted=True)], {"truncated": True, "errors": 0}),
    "error_message": ([ASKS, agent(error_message="Overloaded")], {"stopped": "Overloaded", "errors": 1}),
    "turn_complete_reason": ([ASKS, agent(turn_complete_reason="RESPONSE_REJECTED")], {"stopped": "RESPONSE_REJECTED"}),
    "input_transcription": ([Event(author="user", input_transcription={"text": "Hi"}), DONE], {"user": "Hi"}),
    "output_transcription": (
        [ASKS, agent(SOUND), agent(output_transcription={"text": "Done."})],
        {"answer": "Done.", "answer_attachments": []},
    ),
    "audio_transcription": ([ASKS, agent(SOUND | {"audio_transcription": {"text": "Done."}})], {"answer": "Done."}),
    "output": ([ASKS, agent(output={"fare": 7})], {"answer": '{"fare":7}', "complete": True}),
    "escalate": ([ASKS, CALLS, result(actions={"escalate": True})], {"answer": None, "complete": True, "errors": 0}),
    "render_ui_widgets": (
        [ASKS, CALLS, result(actions={"render_ui_widgets": [{"id": "map", "provider": "mcp"}]}), DONE],
        {"answer_attachments": [{"mime_type": None, "name": "map"}]},
    ),
    "function_response": (
        [ASKS, CALLS, result(response={"parts": [SOUND]}), DONE],
        {"attachments": [{"mime_type": "audio/pcm"}]},
    ),
}


@pytest.mark.parametrize("by_alias", [True, False])
@pytest.mark.parametrize("name", BY_HAND)
def test_a_field_of_a_saved_event(name, by_alias):
    events, expected = BY_HAND[name]
    session = session_of(*events, by_alias=by_alias)
    found = {"answer_attachments": []} | session.model_dump() | session.turns[-1].model_dump()
    assert {key: found[key] for key in expected} == expected


# Each has a test above or in test_adk_parts.py.
HANDLED = {
    *BY_HAND,
    *("content", "author", "actions", "invocation_id", "timestamp", "usage_metadata", "grounding_metadata"),
    *("finish_reason", "error_code", "long_running_tool_ids", "skip_summarization", "state_delta", "artifact_delta"),
    *("requested_auth_configs", "rewind_before_invocation_id", "text", "thought", "function_call", "inline_data"),
    *("file_data", "executable_code", "code_execution_result", "tool_call", "tool_response"),
}
UNSEEN = {
    "Only the model sees it": ("compaction", "branch", "isolation_scope", "thought_signature"),
    "A call or a reply says the same": (
        *("transfer_to_agent", "transfer_reason", "requested_tool_confirmations", "set_model_response"),
    ),
    "It names the sources of words that the reply has, and holds none of their text": ("citation_metadata",),
    "It says how to play a file": (
        "media_resolution",
        "video_metadata",
        "media_processing",
        "speech_metadata",
    ),
    "It steers a workflow": ("route", "end_of_agent", "agent_state", "node_info"),
    "It is about the connection": (
        *("turn_complete", "interaction_status", "live_session_resumption_update", "live_session_id", "go_away"),
        *("voice_activity", "interaction_id", "environment_id"),
    ),
    "It is a label or a measurement": (
        *("id", "model_version", "custom_metadata", "part_metadata", "avg_logprobs", "logprobs_result"),
        *("cache_metadata", "cache_creation_token_count"),
    ),
}


@pytest.mark.parametrize("kind", [Event, EventActions, types.Part])
def test_every_field_is_handled_or_known_not_to_change_what_the_user_saw(kind):
    assert not set(kind.model_fields) - HANDLED - {name for names in UNSEEN.values() for name in names}


@pytest.mark.parametrize("source", SOURCES)
def test_the_judge_is_told_that_the_app_asked_for_a_confirmation(sessions, source):
    told = {name: "confirm_it" in json.dumps(transcript(sessions[source][name])) for name in ("confirmed", "login")}
    assert told == {"confirmed": True, "login": False}


def test_a_run_that_is_in_both_rows_and_traces_counts_once():
    (run,) = [
        each
        for each in read_traces([str(DATA / "adk_events/traces_1.jsonl.gz")], 1).sessions
        if each.session_id == "thought"
    ]
    rows = [row | {"trace_id": run.trace_id} for row in captured("adk_events/rows") if row["session_id"] == "thought"]
    both = read_sessions([saved(rows), str(DATA / "adk_events/traces_1.jsonl.gz")]).sessions
    assert [len(session.turns) for session in both if session.session_id == "thought"] == [1]
