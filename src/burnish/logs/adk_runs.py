"""One Session for each invocation in the ADK plugin's log."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec

from burnish.core.reasoning import without_reasoning
from burnish.core.session import NO_END, NO_MESSAGE, NO_RESULT, Attachment, Session, stop_reason
from burnish.logs import pauses
from burnish.logs.adk_calls import calls_in, replies_in
from burnish.logs.adk_log import Invocation
from burnish.logs.adk_parts import without_unmarked_thoughts
from burnish.logs.adk_rows import RESUMED, Event, Usage
from burnish.logs.adk_text import PluginReply, unwrap
from burnish.logs.cut_runs import CutRun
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
    replies = replies_in(everything)
    calls = calls_in(everything, replies, run.agent)
    requests, tokens, model_errors = _model_use(everything)
    asked, responses = own["USER_MESSAGE_RECEIVED"], own["LLM_RESPONSE"]
    last = replies[id(responses[-1])] if responses else PluginReply()
    stopped = stop_reason(responses[-1].finish_reason) or responses[-1].error if responses else None
    answer, is_sure = _answer(own, last, run.logs_answers)
    failure = _failure(own, answer)
    if not (answer or failure or stopped) and own["NODE_ERROR"]:
        stopped = str(own["NODE_ERROR"][-1].value or "error")
    is_paused = _is_paused(own)
    if not (answer or failure or stopped or is_paused) and (last.calls_a_tool or not responses):
        answer = pauses.shown_result([call for call in calls if not inner or call.author is None])
    # A run that ended well, yet lacks a tool's rows, has lost evidence.
    lost = any(call.error == NO_RESULT for call in calls) or (
        all(call.built_in for call in calls) and any(replies[id(event)].calls_a_tool for event in responses)
    )
    user, files = (asked[0].value or "", asked[0].more or []) if asked else ("", [])
    lacks_a_step = any(each.lacks_a_row for each in (run, *inner)) or (not failure and (lost or is_paused))
    lacks_text = any(map(_IS_CUT, everything)) or not (failure or ((user or files) and (is_sure or stopped)))
    ends = own["INVOCATION_COMPLETED"] or own["INVOCATION_ERROR"]
    # The time that a paused run waited is not the agent's.
    latency = sum(float(event.value or 0) for event in (ends if own[RESUMED] else ends[-1:]))
    prompts = dict.fromkeys(event.value for event in own["LLM_REQUEST"])
    trace_id = run.trace_id or run.id
    author = responses[-1].agent if responses and responses[-1].agent != run.agent else None
    turn = {"user": user, "answer": answer, "tool_calls": calls, "stopped": stopped, "author": author}
    turn |= {"attachments": files, "answer_attachments": [Attachment()] if _has_a_file(responses, last) else []}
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
        "truncated": lacks_a_step or lacks_text,
        "errors": max(sum(call.error is not None for call in calls) + model_errors, int(bool(failure or stopped))),
        "tokens": tokens,
        "model_requests": requests,
        "latency_ms": latency or (events[-1].at - events[0].at).total_seconds() * 1000,
        "turns": [turn],
        "instruction": "\n\n".join(filter(None, prompts)) or None,
        "state": kept_state(run.state) if run.state else {},
    }
    if lacks_text and not lacks_a_step:
        is_whole = is_sure and not any(map(_IS_CUT, own["AGENT_RESPONSE"] or everything))
        return CutRun.model_validate(fields | {"has_its_answer": is_whole})
    return Session.model_validate(fields)


def _answer(own: dict[str, list[Event]], last: PluginReply, logs_answers: bool) -> tuple[str | None, bool]:
    """The answer, and whether it is certain. Only AGENT_RESPONSE is free of thoughts, and older plugins lack it."""
    if own["AGENT_RESPONSE"] or last.calls_a_tool or not last.texts:
        texts, is_sure = [unwrap(event.value) for event in own["AGENT_RESPONSE"]], True
    else:
        usage = own["LLM_RESPONSE"][-1].more or Usage()
        counts = usage.thoughts_token_count or 0, usage.candidates_token_count
        texts, is_sure = without_unmarked_thoughts(last.texts, *counts)
        if logs_answers and texts:
            # Either all of it was a thought, or the answer's row is lost.
            return None, False
    return "\n".join(filter(None, map(without_reasoning, texts))) or None, is_sure


def _has_a_file(responses: list[Event], last: PluginReply) -> bool:
    """Whether the last reply has a file. An empty part is logged alike, but takes no tokens or ends a stream."""
    if not last.has_other_part or last.calls_a_tool:
        return False
    is_streamed = len(responses) > 1 and responses[-2].span_id == responses[-1].span_id
    is_empty = responses[-1].more and not responses[-1].more.candidates_token_count
    return not is_empty and not (is_streamed and last.texts)


def _is_paused(own: dict[str, list[Event]]) -> bool:
    """Whether the log ends while a call waits, with nothing said to the user."""
    since = own[RESUMED][-1].at if own[RESUMED] else None
    if any(pauses.is_waiting(event.value) for event in own["TOOL_COMPLETED"] if not since or event.at > since):
        return True
    later = [kind for kind in (RESUMED, "AGENT_RESPONSE", "LLM_REQUEST") if own[kind]] if own["TOOL_PAUSED"] else None
    return later is not None and all(own[kind][-1].at <= own["TOOL_PAUSED"][-1].at for kind in later)


def _failure(own: dict[str, list[Event]], answer: str | None) -> str | None:
    ends = own["INVOCATION_COMPLETED"]
    if fatal := [event for kind in _FATAL for event in own[kind]] or [event for event in ends if event.error]:
        return fatal[0].error or "the run raised an error"
    # Older plugins have no event for a run that raised, and may log its end as usual.
    if not answer and (errors := own["LLM_ERROR"] or own["TOOL_ERROR"]):
        return errors[-1].error or "the run raised an error"
    if not own["USER_MESSAGE_RECEIVED"] and not own[RESUMED]:
        return NO_MESSAGE
    return None if ends and not any(event.at > ends[-1].at for event in own[RESUMED]) else NO_END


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


def kept_state(state: dict[str, Any]) -> Any:
    """The state without its temp: keys, whose values the plugin hides. Raises if it is nested too deep."""
    return load(msgspec.json.encode({key: value for key, value in state.items() if not key.startswith("temp:")}))
