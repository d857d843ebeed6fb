"""A conversation of log_writers.py as traces: one for each turn, with spans for the agent, its requests and calls."""

import json
from datetime import UTC, datetime
from hashlib import sha256
from itertools import count
from typing import Any, NamedTuple


class Step(NamedTuple):
    kind: str
    name: str
    id: str
    parent: str | None
    start: int
    end: int
    """In seconds since 1970."""
    given: Any
    output: Any


def traces_of(conversation, shown=json.dumps):
    """Each trace's id, and its steps as they end. `shown` gives the text of a tool's result."""
    said, clock = [{"role": "system", "content": conversation.instruction}], count(1_800_000_000)
    for number, exchange in enumerate(conversation.exchanges):
        trace_id = sha256(f"{conversation.id} {number}".encode()).hexdigest()[:32]
        root, began, steps = f"{trace_id[:12]}ffff", next(clock), []
        said.append({"role": "user", "content": exchange.user})
        for reply in exchange.replies:
            calls = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.args)}}
                for call in reply.calls
            ]
            answer = {"role": "assistant", "content": reply.text or None} | ({"tool_calls": calls} if calls else {})
            made = [
                ("LLM", "chat", list(said), answer),
                *(("TOOL", c.name, c.args, shown(c.result)) for c in reply.calls),
            ]
            for kind, name, given, output in made:
                span_id = f"{trace_id[:12]}{len(steps):04x}"
                steps.append(Step(kind, name, span_id, root, next(clock), next(clock), given, output))
            said += [answer, *({"role": "tool", "tool_call_id": c.id, "content": shown(c.result)} for c in reply.calls)]
        answer = exchange.replies[-1].text
        yield trace_id, [*steps, Step("AGENT", "support", root, None, began, next(clock), exchange.user, answer)]


def _iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _tools(conversation):
    return [{"type": "function", "function": tool} for tool in conversation.tools]


def langfuse(conversation):
    """As the public API gives a trace."""

    def observation(trace_id, step):
        row = {"id": step.id, "traceId": trace_id, "parentObservationId": step.parent, "name": step.name}
        row |= {"type": step.kind, "startTime": _iso(step.start), "endTime": _iso(step.end), "level": "DEFAULT"}
        row |= {"input": step.given, "output": step.output, "metadata": {}, "statusMessage": None}
        if step.kind == "LLM":
            tools = [{"role": "tool", "content": tool} for tool in _tools(conversation)]
            row |= {"type": "GENERATION", "model": conversation.model, "input": step.given + tools}
            row["usageDetails"] = {"input": 20, "output": 7, "total": 27}
        return row

    return [
        {
            **{"id": trace_id, "name": "support", "timestamp": _iso(steps[-1].start), "sessionId": conversation.id},
            **{"input": steps[-1].given, "output": steps[-1].output},
            "observations": [observation(trace_id, step) for step in steps],
            "scores": [{"name": "score", "value": conversation.score, "dataType": "NUMERIC", "traceId": trace_id}],
        }
        for trace_id, steps in traces_of(conversation)
    ]


def _flattened(value, key):
    if isinstance(value, list):
        item = {"tool_calls": "tool_call", "tools": "tool"}.get(key.rpartition(".")[2], "message")
        value = {f"{number}.{item}": each for number, each in enumerate(value)}
    if not isinstance(value, dict):
        return {} if value is None else {key: value}
    return {flat: leaf for name, inner in value.items() for flat, leaf in _flattened(inner, f"{key}.{name}").items()}


def _openinference_attributes(conversation, step):
    texts = (each if isinstance(each, str) else json.dumps(each) for each in (step.given, step.output))
    attributes = {"openinference.span.kind": step.kind, "session.id": conversation.id}
    attributes |= zip(("input.value", "output.value"), texts, strict=True)
    if step.kind == "AGENT":
        attributes |= {"evaluations.0.evaluation.name": "score", "evaluations.0.evaluation.score": conversation.score}
    if step.kind == "LLM":
        model = {"model_name": conversation.model, "input_messages": step.given, "output_messages": [step.output]}
        model["tools"] = [{"json_schema": json.dumps(tool)} for tool in _tools(conversation)]
        attributes |= _flattened(model | {"token_count": {"prompt": 20, "completion": 7}}, "llm")
    return attributes


def openinference(conversation):
    """As a collector writes OTLP JSON."""
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue"}

    def span(trace_id, step):
        pairs = _openinference_attributes(conversation, step).items()
        return {
            **{"traceId": trace_id, "spanId": step.id, "parentSpanId": step.parent, "name": step.name},
            **{"startTimeUnixNano": f"{step.start}000000000", "endTimeUnixNano": f"{step.end}000000000"},
            "attributes": [{"key": key, "value": {kinds[type(value)]: value}} for key, value in pairs],
        }

    return [
        {"resourceSpans": [{"scopeSpans": [{"spans": [span(trace_id, step) for step in steps]}]}]}
        for trace_id, steps in traces_of(conversation)
    ]


def phoenix(conversation):
    """As its API lists spans."""
    return [
        {
            **{"name": step.name, "context": {"trace_id": trace_id, "span_id": step.id}, "parent_id": step.parent},
            **{"span_kind": step.kind, "start_time": _iso(step.start), "end_time": _iso(step.end), "status_code": "OK"},
            "attributes": _openinference_attributes(conversation, step),
        }
        for trace_id, steps in traces_of(conversation)
        for step in steps
    ]


def agents_sdk(conversation):
    def data(step):
        if step.kind == "AGENT":
            return {"type": "agent", "name": step.name, "tools": [tool["name"] for tool in conversation.tools]}
        if step.kind == "TOOL":
            return {"type": "function", "name": step.name, "input": json.dumps(step.given), "output": step.output}
        about = {"model": conversation.model, "usage": {"input_tokens": 20, "output_tokens": 7}}
        return {
            "type": "generation",
            "input": step.given,
            "output": [step.output],
            "tools": _tools(conversation),
        } | about

    records = []
    for trace_id, steps in traces_of(conversation, shown=str):
        about = {"workflow_name": "Support", "group_id": conversation.id, "metadata": {"score": conversation.score}}
        records.append({"object": "trace", "id": f"trace_{trace_id}"} | about)
        records += (
            {"object": "trace.span", "id": step.id, "trace_id": f"trace_{trace_id}", "parent_id": step.parent}
            | {"started_at": _iso(step.start), "ended_at": _iso(step.end), "span_data": data(step), "error": None}
            for step in steps
        )
    return records
