"""The Session of one run in a trace, by OpenTelemetry's GenAI conventions as ADK and Pydantic AI follow them."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json, to_json

from burnish.core.session import NO_END, Session, ToolCall, Turn, reported_error, stop_reason
from burnish.logs import messages
from burnish.logs.messages import Message
from burnish.logs.spans import Span
from burnish.logs.trace_runs import Request, TraceRun
from burnish.logs.values import structured

_ADK = "gcp.vertex.agent."
_ARGUMENTS = ("gen_ai.tool.call.arguments", "tool_arguments", f"{_ADK}tool_call_args")
_RESULTS = ("gen_ai.tool.call.result", "tool_response", f"{_ADK}tool_response")
_ALWAYS_JSON = (
    *("gen_ai.input.messages", "gen_ai.output.messages", "pydantic_ai.all_messages"),
    *(f"{_ADK}llm_request", f"{_ADK}llm_response"),
)
_CONTENT = (*_ALWAYS_JSON, *_ARGUMENTS, *_RESULTS, "gen_ai.system_instructions", "final_result", "metadata")
_UNRECORDED = (None, "<not specified>", "<not serializable>")
# Tempo's default limit is 2,048 bytes. A character that the cut splits is dropped or replaced.
_TEMPO_CUT = range(2045, 2055)


def to_session(run: TraceRun, partial: bool = False) -> Session:
    """`partial` says that the trace is known to lack spans."""
    spans = run.spans
    own = [request for request in run.requests if not request.inner]
    replies = [message for request in own for message in _output(request)]
    *context, asked = messages.turns(messages.without_relays(_conversation(run, own))) or [Turn(user="")]
    calls = [_tool_call(span) for span in run.tools if not _is_bookkeeping(span)]
    # A tool that the model's provider runs has no span.
    calls += messages.tool_calls(reply for reply in replies if reply.results)
    errors = [span.error for span in run.agents if span.error]
    answer = None if errors else _answer(run, replies, calls)
    if own and not answer:
        errors += [span.error for span in own[-1].spans if span.error]
    failure = errors[0] if errors else None if run.ended else NO_END
    stopped = _stopped(own[-1]) if own else None
    failed = sum(call.error is not None for call in calls) + sum(bool(each.spans[0].error) for each in run.requests)
    counts = [count for request in run.requests if (count := _tokens(request)) is not None]
    start, end = min(span.start_ns for span in spans), max(span.end_ns for span in spans)
    # A gateway's agent span has no conversation, and its own name for the agent.
    agents = [span for span in run.agents if "gen_ai.conversation.id" in span.attributes] or run.agents
    labelled = [*agents, *(span for request in own for span in request.spans), *run.around, *spans]
    service = _label(labelled, "service.name")
    prompts = dict.fromkeys(filter(None, map(_instruction, own)))
    unrecorded = not asked.user or (not replies and not answer and not failure)
    return Session(
        session_id=_label(labelled, "gen_ai.conversation.id", f"{_ADK}session_id", "session.id") or spans[0].trace_id,
        trace_id=spans[0].trace_id,
        agent=_label(labelled, "gen_ai.agent.name", "agent_name", "gen_ai.workflow.name"),
        agent_id=_label(labelled, "agent_id"),
        prompt_version=_label(labelled, "prompt_version"),
        app_name=_label(labelled, "app_name") or (None if str(service).startswith("unknown_service") else service),
        user_id=_label(labelled, "user.id", "user_id"),
        model=_label(labelled, "gen_ai.request.model", "model_name", "gen_ai.response.model"),
        started_at=datetime.fromtimestamp(start / 1e9, UTC),
        complete=failure is None,
        failure=failure,
        truncated=partial or unrecorded or _lacks_a_tool(run, replies) or any(map(_is_cut, spans)),
        errors=max(failed, int(bool(failure or stopped))),
        tokens=sum(counts) if counts else None,
        model_requests=len(run.requests),
        latency_ms=round((end - start) / 1e6, 3),
        turns=[*context, Turn(user=asked.user, answer=answer, tool_calls=calls, stopped=stopped)],
        instruction="\n\n".join(prompts) or None,
    )


def _get(spans: Iterable[Span], *keys: str) -> Any:
    found = (span.attributes.get(key) for span in spans for key in keys)
    return next((value for value in found if value not in _UNRECORDED), None)


def _json(spans: Iterable[Span], key: str, kind: type) -> Any:
    """Empty where the attribute is absent or cut. Half a conversation would pair the answer with another question."""
    found = (structured(span.attributes.get(key)) for span in spans)
    return next((value for value in found if value and isinstance(value, kind)), kind())


def _label(spans: list[Span], *keys: str) -> Any:
    """From a run's `metadata`, a span's attributes or its resource's."""
    for key in keys:
        for span in spans:
            for labels in (_json([span], "metadata", dict), span.attributes, span.resource):
                if isinstance(value := labels.get(key), str | int | float) and value != "":
                    return value
    return None


def _input(request: Request) -> list[Message]:
    if recorded := _json(request.spans, "gen_ai.input.messages", list):
        return messages.with_instruction_in_place(map(messages.from_otel, recorded))
    contents = _json(request.spans, f"{_ADK}llm_request", dict).get("contents", [])
    return messages.with_instruction_in_place(map(messages.from_gemini, contents))


def _output(request: Request) -> list[Message]:
    if recorded := _json(request.spans, "gen_ai.output.messages", list):
        said = [messages.from_otel(each) for each in recorded]
        return [message for message in said if message.texts or any(call.value is not None for call in message.calls)]
    content = _json(request.spans, f"{_ADK}llm_response", dict).get("content")
    return [messages.from_gemini(content)] if content else []


def _conversation(run: TraceRun, own: list[Request]) -> list[Message]:
    """Up to the user's message. Later requests may hold retry prompts, which only look like the user's."""
    if own and (first := _input(own[0])):
        return first
    return [messages.from_otel(each) for each in _json(run.agents[:1], "pydantic_ai.all_messages", list)]


def _instruction(request: Request) -> str | None:
    config = _json(request.spans, f"{_ADK}llm_request", dict).get("config") or {}
    logged = structured(_get(request.spans, "gen_ai.system_instructions")) or config.get("system_instruction")
    if isinstance(logged, list):
        logged = "\n".join(str(part.get("content", "")) if isinstance(part, dict) else str(part) for part in logged)
    own = [messages.instruction(_input(request)), logged if isinstance(logged, str) else None]
    return "\n\n".join(dict.fromkeys(filter(None, own))) or None


def _answer(run: TraceRun, replies: list[Message], calls: list[ToolCall]) -> str | None:
    result = _get(run.agents, "final_result")
    if result is None and calls and calls[-1].name == "set_model_response":
        result = calls[-1].args
    if result is None:
        return messages.answer(replies)
    return result if isinstance(result, str) else to_json(result).decode()


def _stopped(request: Request) -> str | None:
    reasons = structured(_get(request.spans, "gen_ai.response.finish_reasons"))
    response = _json(request.spans, f"{_ADK}llm_response", dict)
    reason = reasons[0] if reasons and isinstance(reasons, list) else reasons or response.get("finish_reason")
    return stop_reason(reason) or response.get("error_code")


def _tokens(request: Request) -> int | None:
    counts = [
        _get(request.spans, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        _get(request.spans, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    ]
    return sum(int(count or 0) for count in counts) if counts != [None, None] else None


def _is_bookkeeping(span: Span) -> bool:
    """ADK's summary of parallel calls, and the function that makes a Pydantic AI agent's output."""
    return (
        span.name.endswith("(merged)")
        or _tool_name(span).startswith(("final_result", "(merged"))
        or str(span.attributes.get("logfire.msg")).startswith("running output function")
    )


def _tool_name(span: Span) -> str:
    return str(span.attributes.get("gen_ai.tool.name") or span.name.removeprefix("execute_tool "))


def _tool_call(span: Span) -> ToolCall:
    result = structured(_get([span], *_RESULTS))
    return ToolCall(
        name=_tool_name(span),
        args=messages.arguments(_get([span], *_ARGUMENTS)),
        result=result,
        error=reported_error(result) or span.error or _get([span], "error.type"),
    )


def _lacks_a_tool(run: TraceRun, replies: list[Message]) -> bool:
    """Whether a tool gave the model a result, and its span is not in the trace."""
    called = {call.name for reply in replies[:-1] if not reply.results for call in reply.calls}
    return any(name and not name.startswith("final_result") for name in called - set(map(_tool_name, run.tools)))


def _is_cut(span: Span) -> bool:
    for key in _CONTENT:
        text = span.attributes.get(key)
        if not isinstance(text, str) or text in _UNRECORDED or structured(text) is not text:
            continue
        if key in _ALWAYS_JSON or len(text.encode()) in _TEMPO_CUT or _is_unfinished_json(text):
            return True
    return False


def _is_unfinished_json(text: str) -> bool:
    try:
        from_json(text)
    except ValueError as error:
        return text.startswith(('{"', '[{"', '["')) and "EOF" in str(error)
    return False
