"""Real traces of ADK and Pydantic AI, as files and through a server that keeps to Tempo's documented limits."""

import base64
import json
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlparse

import pytest
from logged import EXPECTED, by_id, captured, expected, otlp, outline, saved, spans_of

from burnish.core.errors import InputError, ServiceError
from burnish.logs import messages, tempo
from burnish.logs.sources import read_sessions, read_traces

ADK, PYDANTIC_AI = captured("traces/adk_2"), captured("traces/pydantic_ai_5")
TOOL_CALL, TWO_TURN, AGENT_TOOL = 0, 2, 5
DAY = 86400


def copy(value):
    return json.loads(json.dumps(value))


def in_hex(encoded):
    return base64.b64decode(encoded).hex()


def set_attribute(spans, name, key, text):
    for span in spans:
        if span["name"].startswith(name):
            others = [pair for pair in span["attributes"] if pair["key"] != key]
            span["attributes"] = [*others, {"key": key, "value": {"stringValue": text}}]
    return spans


@pytest.mark.parametrize("name", ["adk_1", "adk_2", *(f"pydantic_ai_{version}" for version in range(2, 7))])
def test_every_schema_and_format(name):
    sessions = by_id(saved(captured(f"traces/{name}")))

    is_adk = name.startswith("adk")
    assert {key: outline(each) for key, each in sessions.items()} == expected("structured" if is_adk else "transfer")
    assert [call.result for call in sessions["parallel"].tool_calls] == [{"A1": "shipped"}, {"B2": "shipped"}]
    assert sessions["tool_error"].failure == "order backend unavailable"
    for each in sessions.values():
        assert (each.tokens, each.truncated) == (27 * each.model_requests, False)
        assert (each.agent, each.app_name, each.model) == ("support", "shop", "scripted")
        assert (each.agent_id, each.prompt_version) == ((None, None) if is_adk else ("orders", "3"))
        assert each.instruction.startswith("You are support.")


@pytest.mark.parametrize("name", ["adk_no_content", "pydantic_ai_no_content"])
def test_a_trace_with_no_content_has_its_counts_and_no_answer(name):
    run = read_traces([saved(captured(f"traces/{name}")[:1])], 1).sessions[0]
    assert (outline(run), run.tokens, run.truncated) == ((True, 0, 2, [("", None, [("get_order", {})])]), 54, True)


def as_jaeger(spans):
    def tags(pairs):
        return [{"key": pair["key"], "value": next(iter(pair["value"].values()))} for pair in pairs]

    def converted(span):
        start, end = (int(span[f"{key}TimeUnixNano"]) // 1000 for key in ("start", "end"))
        parents = [span["parentSpanId"]] if "parentSpanId" in span else []
        return {
            "traceID": in_hex(span["traceId"]).lstrip("0"),
            "spanID": in_hex(span["spanId"]),
            "operationName": span["name"],
            "references": [{"refType": "CHILD_OF", "spanID": in_hex(parent)} for parent in parents],
            "startTime": start,
            "duration": end - start,
            "tags": [tag for tag in tags(span["attributes"]) if not isinstance(tag["value"], dict)]
            + [{"key": "error", "value": "code" in span["status"]}],
            "logs": [{"fields": tags(event["attributes"])} for event in span.get("events", [])],
        }

    return {"data": [{"traceID": "1", "spans": list(map(converted, spans))}]}


def as_old_tempo(spans):
    return {"batches": [{"instrumentationLibrarySpans": [{"spans": spans}]}]}


def with_hex_ids(spans):
    keys = ("traceId", "spanId", "parentSpanId")
    return otlp([span | {key: in_hex(span[key]) for key in keys if key in span} for span in spans])


def test_spans_that_are_doubled_shuffled_and_split_over_files_of_different_formats():
    spans = [span for document in ADK for span in spans_of(document)]
    spans = random.Random(1).sample(spans * 2, 2 * len(spans))
    exports = [as_jaeger, as_old_tempo, with_hex_ids]
    files = [saved([export(spans[index::3])], f"{index}.json") for index, export in enumerate(exports)]
    assert {key: outline(each) for key, each in by_id(*files).items()} == expected("structured")


@pytest.mark.parametrize("documents", [ADK, PYDANTIC_AI])
def test_a_process_that_died_leaves_one_incomplete_run(documents):
    spans = sorted(spans_of(documents[AGENT_TOOL]), key=lambda span: span["endTimeUnixNano"])
    scope = documents[0]["resourceSpans"][0]["scopeSpans"][0]["scope"]["name"]
    for ended in range(1, len(spans)):
        (run,) = read_traces([saved([otlp(spans[:ended], scope)])], 1).sessions
        assert (run.complete, run.errors, run.turns[-1].user) == (False, 1, "Ask the expert.")


def test_the_spans_of_an_mcp_client_and_server_are_not_more_calls():
    spans = spans_of(PYDANTIC_AI[TOOL_CALL])
    tool = next(span for span in spans if span["name"].startswith("execute_tool"))
    client = copy(tool) | {"name": "tools/call get_order", "spanId": "c", "parentSpanId": tool["spanId"]}
    server = copy(client) | {"spanId": "d", "parentSpanId": "e"}
    added = set_attribute([client, server], "", "mcp.method.name", "tools/call")
    assert outline(by_id(saved([otlp(spans + added)]))["tool_call"]) == EXPECTED["tool_call"]


def test_a_lost_tool_span_makes_the_run_truncated():
    spans = [span for span in spans_of(ADK[TOOL_CALL]) if not span["name"].startswith("execute_tool")]
    assert by_id(saved([otlp(spans)]))["tool_call"].truncated


@pytest.mark.parametrize("documents", [ADK, PYDANTIC_AI])
def test_a_follow_up_has_its_context_even_without_the_first_trace(documents):
    spans = spans_of(documents[TWO_TURN])
    last = [span for span in spans if span["traceId"] == spans[-1]["traceId"]]
    for found in (spans, last):
        run = read_traces([saved([otlp(found)])], 1).sessions[-1]
        assert (outline(run), run.tokens) == ((True, 0, 2, EXPECTED["two_turn"][3]), 54)
        assert run.trace_id == in_hex(last[0]["traceId"])


def test_what_another_agent_said_is_not_the_users_message():
    from google.adk.events import Event
    from google.adk.flows.llm_flows.context._fencing import _present_other_agent_message
    from google.genai import types

    relayed = _present_other_agent_message(Event(author="billing", content=types.ModelContent("Refunded.")))
    said = [types.UserContent("Refund C3"), relayed.content, types.UserContent("Thanks")]
    turns = messages.turns(messages.without_relays(messages.from_gemini(each.model_dump()) for each in said))
    assert [(turn.user, turn.answer) for turn in turns] == [("Refund C3", "Refunded."), ("Thanks", None)]


def test_labels_come_from_a_span_or_the_resource():
    document = otlp(set_attribute(copy(spans_of(ADK[TOOL_CALL])), "invoke_workflow", "prompt_version", "9"))
    document["resourceSpans"][0]["resource"]["attributes"] = [
        {"key": "agent_id", "value": {"stringValue": "orders"}},
        {"key": "service.name", "value": {"stringValue": "unknown_service:python"}},
    ]
    session = by_id(saved([document]))["tool_call"]
    assert (session.agent_id, session.prompt_version, session.app_name) == ("orders", "9", None)


@pytest.mark.parametrize(
    ("key", "message"), [("openinference.span.kind", "no call to a model"), ("http.method", "none has the gen_ai")]
)
def test_other_traces_are_refused_by_name(key, message):
    spans = set_attribute([{"traceId": "1", "spanId": "2", "name": "x", "attributes": []}], "x", key, "value")
    with pytest.raises(InputError, match=message):
        read_sessions([saved([otlp(spans)])])


class FakeTempo(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlparse(self.path)
        self.server.paths.append(url.path)
        if self.server.failures:
            status, reply = self.server.failures.pop(0), "try later"
        elif url.path == "/api/search":
            status, reply = self.search(**dict(parse_qsl(url.query)))
        else:
            status, reply = self.trace(url.path)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def search(self, q, start, end, limit=20, spss=3):
        if not 0 < int(end) - int(start) <= 168 * 3600:
            return 400, "range specified by start and end exceeds 168h0m0s"
        found = [
            {"traceID": f"{number:x}", "startTimeUnixNano": str(at * 10**9)}
            for number, (at, _) in self.server.traces.items()
            if int(start) <= at <= int(end)
        ]
        random.Random(len(self.server.paths)).shuffle(found)
        return 200, {"traces": found[: int(limit)]} if found else {}

    def trace(self, path):
        number = int(path.rpartition("/")[2], 16)
        _, spans = self.server.traces.get(number, (0, []))
        spans = [span | {"traceId": base64.b64encode(number.to_bytes(16)).decode()} for span in copy(spans)]
        for value in (pair["value"] for span in spans for pair in span["attributes"] if "stringValue" in pair["value"]):
            value["stringValue"] = value["stringValue"].encode()[:2048].decode(errors="replace")
        if "/v2/" not in path:
            return (200, {"batches": otlp(spans)["resourceSpans"]}) if spans else (404, "")
        if not self.server.has_v2:
            return 404, "404 page not found"
        return 200, {"trace": otlp(spans) if spans else {}} | ({"status": "PARTIAL"} if self.server.partial else {})

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(tempo, "SEARCH_LIMIT", 4)
    monkeypatch.setattr(tempo, "_RETRY_WAITS", (0, 0))
    server = HTTPServer(("127.0.0.1", 0), FakeTempo)
    vars(server).update(traces={}, paths=[], failures=[], partial=False, has_v2=True)
    server.source = f"tempo+http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


def store(server, seconds_ago, spans=None):
    number = len(server.traces) + 1
    spans = set_attribute(copy(spans or spans_of(PYDANTIC_AI[TOOL_CALL])), "", "gen_ai.conversation.id", str(number))
    server.traces[number] = int(time.time()) - seconds_ago, spans


@pytest.mark.parametrize("has_v2", [True, False])
def test_tempo_gives_every_trace_though_it_has_no_paging(server, has_v2):
    server.has_v2 = has_v2
    for seconds_ago in [*range(100, 1000, 100), *[5000] * 6, 8 * DAY, 13 * DAY, 15 * DAY]:
        store(server, seconds_ago)
    sessions = read_sessions([server.source], period="14d").sessions

    assert sorted(each.trace_id for each in sessions) == [f"{number:032x}" for number in range(1, 18)]
    assert all(outline(each) == EXPECTED["tool_call"] and not each.truncated for each in sessions)


def test_tempo_is_asked_only_for_the_traces_that_are_wanted(server):
    for seconds_ago in range(100, 1300, 100):
        store(server, seconds_ago)

    def numbers(*arguments, **options):
        return {int(each.trace_id, 16) for each in read_traces([server.source], *arguments, **options).sessions}

    assert numbers(60, limit=2) == {1, 2}
    assert sum("/traces/" in path for path in server.paths) == 2
    assert (numbers(6), numbers(1)) == ({1, 2, 3}, set())
    assert (numbers(1, trace_id="B"), numbers(1, trace_id="ff")) == ({11}, set())
    with pytest.raises(InputError, match="not a trace id"):
        numbers(1, trace_id="../search")


@pytest.mark.parametrize(
    ("name", "key", "text"),
    [
        ("execute_tool", "gen_ai.tool.call.result", json.dumps({"notes": "x" * 3000})),
        ("execute_tool", "gen_ai.tool.call.result", "語" * 1000),
        ("invoke_agent", "final_result", "word " * 1000),
        ("chat", "gen_ai.input.messages", json.dumps([{"role": "user", "parts": [{"content": "x" * 3000}]}])),
    ],
    ids=["json", "split character", "answer", "messages"],
)
def test_what_tempo_cut_is_truncated(server, name, key, text):
    spans = set_attribute(copy(spans_of(PYDANTIC_AI[TOOL_CALL])), name, key, text)
    store(server, 10, spans)
    assert read_sessions([server.source]).sessions[0].truncated
    assert key.endswith("messages") or not by_id(saved([otlp(spans)]))["tool_call"].truncated


def test_a_partial_trace_is_truncated(server):
    store(server, 10)
    server.partial = True
    assert read_sessions([server.source]).sessions[0].truncated


def test_an_outage_is_not_no_data_and_never_shows_the_password(server):
    source = server.source.replace("://", "://me:hunter2@")
    server.failures = [429, 503]
    with pytest.raises(InputError, match="No data") as empty:
        read_sessions([source])
    server.failures = [503] * 3
    with pytest.raises(ServiceError, match="answered 503") as outage:
        read_sessions([source])
    assert "hunter2" not in f"{empty.value}{outage.value}"
