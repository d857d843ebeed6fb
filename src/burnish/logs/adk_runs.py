"""One Session for each invocation in the ADK plugin's log."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec

from burnish.core.session import NO_END, NO_RESULT, Session, reported_error, stop_reason
from burnish.logs.adk_log import Invocation
from burnish.logs.adk_rows import TOOL_EVENTS, Event
from burnish.logs.adk_text import calls_a_tool, unwrap
from burnish.logs.messages import arguments
from burnish.logs.values import hex_id, load

_IN_ORDER = attrgetter("at", "rank")
_IS_CUT = attrgetter("cut")
_FATAL = ("INVOCATION_ERROR", "AGENT_ERROR")


def runs_of(run: Invocation, inner: list[Invocation]) -> Iterator[Session]:
    """`inner` holds the invocations of the agents that this one used as tools."""
    events = sorted(run.events.values(), key=_IN_ORDER)
    if run.id is not None:
        yield _session(run, events, inner)
        return
    # An export without invocation_id: each message from the user opens a run.
    starts = [index for index, event in enumerate(events) if event.type == "USER_MESSAGE_RECEIVED" and index]
    for start, end in zip([0, *starts], [*starts, len(events)], strict=True):
        yield _session(run, events[start:end], [] if start else inner)


def _session(run: Invocation, events: list[Event], inner: list[Invocation]) -> Session:
    own: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        own[event.type].append(event)
    everything = events
    if inner:
        everything = sorted([*events, *(event for each in inner for event in each.events.values())], key=_IN_ORDER)
    calls = _tool_calls(everything, run.agent)
    requests, tokens, model_errors = _model_use(everything)
    asked, replies = own["USER_MESSAGE_RECEIVED"], own["LLM_RESPONSE"]
    # Older plugins write no AGENT_RESPONSE; there, the model's last reply is the answer.
    answers = [event.value for event in own["AGENT_RESPONSE"]]
    if not answers and replies and not calls_a_tool(replies[-1].value):
        answers = [replies[-1].value]
    answer = "\n".join(filter(None, map(unwrap, answers))) or None
    failure = _failure(own, answer)
    stopped = stop_reason(replies[-1].finish_reason) or replies[-1].error if replies else None
    # A run that ended well, yet lacks a tool's rows, has lost evidence.
    lost = any(call["error"] == NO_RESULT for call in calls) or (
        not calls and any(calls_a_tool(event.value) for event in replies)
    )
    cut = any(each.lacks_a_row for each in (run, *inner)) or any(map(_IS_CUT, everything))
    ends = own["INVOCATION_COMPLETED"] or own["INVOCATION_ERROR"]
    user = (asked[0].value or "") if asked else ""
    prompts = dict.fromkeys(event.value for event in own["LLM_REQUEST"])
    trace_id = run.trace_id or run.id
    author = replies[-1].agent if replies and replies[-1].agent != run.agent else None
    fields = {
        "session_id": run.session_id,
        "agent": run.agent,
        "agent_id": run.agent_id,
        "app_name": run.app_name,
        "user_id": run.user_id,
        "trace_id": trace_id and hex_id(trace_id),
        "model": (own["LLM_REQUEST"][0].name or None) if own["LLM_REQUEST"] else None,
        "started_at": events[0].at,
        "prompt_version": run.version,
        "complete": failure is None,
        "failure": failure,
        "truncated": cut or ((lost or not user) and not failure),
        "errors": max(sum(call["error"] is not None for call in calls) + model_errors, int(bool(failure or stopped))),
        "tokens": tokens,
        "model_requests": requests,
        "latency_ms": (ends and ends[-1].value) or (events[-1].at - events[0].at).total_seconds() * 1000,
        "turns": [{"user": user, "answer": answer, "tool_calls": calls, "stopped": stopped, "author": author}],
        "instruction": "\n\n".join(filter(None, prompts)) or None,
        "state": kept_state(run.state) if run.state else {},
    }
    return Session.model_validate(fields)


def _failure(own: dict[str, list[Event]], answer: str | None) -> str | None:
    ends = own["INVOCATION_COMPLETED"]
    if fatal := [event for kind in _FATAL for event in own[kind]] or [event for event in ends if event.error]:
        return fatal[0].error or "the run raised an error"
    # Older plugins have no event for a run that raised, and may log its end as usual.
    if not answer and (errors := own["LLM_ERROR"] or own["TOOL_ERROR"]):
        return errors[-1].error or "the run raised an error"
    if not own["USER_MESSAGE_RECEIVED"]:
        return "the log lacks the user's message"
    return None if ends else NO_END


def _model_use(events: list[Event]) -> tuple[int, int | None, int]:
    """Requests, tokens and errors."""
    requests = errors = 0
    totals: dict[object, int] = {}
    replies = set()
    unmatched = count(-1, -1)
    for event in events:
        if event.type == "LLM_REQUEST":
            requests += 1
        elif event.type == "LLM_RESPONSE":
            # Streaming logs a row per chunk, each with the running total.
            replies.add(request := event.span_id or requests or next(unmatched))
            errors += event.error is not None
            if event.tokens is not None:
                totals[request] = max(event.tokens, totals.get(request, 0))
        elif event.type == "LLM_ERROR":
            errors += 1
    return requests or len(replies), sum(totals.values()) if totals else None, errors


def _tool_calls(events: list[Event], own_agent: str | None) -> list[dict[str, Any]]:
    calls: list[dict[str, Any]] = []
    open_calls: dict[tuple[str | None, str], deque[dict[str, Any]]] = defaultdict(deque)
    said = None
    for event in events:
        if event.type == "LLM_RESPONSE":
            said = unwrap(event.value) if calls_a_tool(event.value) else None
        if event.type not in TOOL_EVENTS:
            continue
        name = event.name or ""
        # The result's row has no arguments, so it is joined to the start's by span.
        waiting = open_calls[event.span_id, name]
        if event.type == "TOOL_ERROR" and not waiting:
            # ADK 1.21 logs an error under the agent's span.
            waiting = next((queue for key, queue in reversed(open_calls.items()) if queue and key[1] == name), waiting)
        if event.type == "TOOL_COMPLETED" and not waiting and calls and calls[-1].get("raised") == name:
            continue  # A callback answered in place of the tool that raised.
        if event.type == "TOOL_STARTING" or not waiting:
            args = None if event.type == "TOOL_COMPLETED" else event.value
            calls.append({"name": name, "args": arguments(args), "error": NO_RESULT, "said": said or None})
            calls[-1]["author"], said = None if event.agent == own_agent else event.agent, None
            waiting.append(calls[-1])
        if event.type == "TOOL_COMPLETED":
            waiting.popleft().update(result=event.value, error=reported_error(event.value) or event.error)
        elif event.type == "TOOL_ERROR":
            waiting.popleft().update(error=event.error or "error", raised=name)
    return calls


def kept_state(state: dict[str, Any]) -> Any:
    """Without the temp: keys, whose values the plugin hides, and held to the limit on nesting."""
    return load(msgspec.json.encode({key: value for key, value in state.items() if not key.startswith("temp:")}))
