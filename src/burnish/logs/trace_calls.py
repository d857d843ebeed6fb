"""The calls of one run in a trace, and the runs that only go on with a call that was paused."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from burnish.core.session import ToolCall
from burnish.logs import messages, pauses
from burnish.logs.messages import Message
from burnish.logs.spans import Span
from burnish.logs.trace_content import ADK, ARGUMENTS, RESULTS, ModelOutput, attribute, input_of
from burnish.logs.trace_runs import ModelRequest, TraceRun
from burnish.logs.values import MALFORMED, structured

CONVERSATION = ("langfuse.session.id", "gen_ai.conversation.id", f"{ADK}session_id", "session.id")


def with_resumptions(runs: list[TraceRun]) -> Iterator[TraceRun]:
    """Merges each run that only resumes a paused call into the run before it. Such a run has a trace of its own."""
    latest: dict[object, tuple[TraceRun, set[object], int]] = {}
    joined: set[int] = set()
    for run in sorted(runs, key=lambda run: run.spans[0].start_ns):
        spans = run.spans
        key = str(attribute(spans, *CONVERSATION) or id(run)), str(attribute(spans, "user.id", "user_id"))
        paused, known, ended = latest.get(key, (run, set(), 0))
        if known and _resumes(run, known):
            joined.add(id(run))
            for request in run.requests[:1]:
                request.resumes = True
            paused.agents[:0], paused.ended = run.agents, run.ended
            paused.requests += run.requests
            paused.tools += run.tools
            paused.waited_ns += max(spans[0].start_ns - ended, 1)
        else:
            paused, known = run, set()
        known |= {mark for span in run.tools for mark in (tool_name(span), _call_id(span)) if mark}
        failed = not run.ended or any(span.error for span in run.agents)
        latest[key] = paused, set() if failed else known, max(span.end_ns for span in spans)
    return (run for run in runs if id(run) not in joined)


def _resumes(run: TraceRun, known: set[object]) -> bool:
    """Whether the run opens by rerunning a known call, or by giving the model the result of one."""
    if run.tools and (not run.requests or run.tools[0].start_ns < run.requests[0].spans[0].start_ns):
        return _call_id(run.tools[0]) in known
    with suppress(*MALFORMED):
        given = input_of(run.requests[0])
        return bool(given[-1].results) and any(call.name in known for call in _late(given))
    return False


def _late(given: list[Message]) -> list[ToolCall]:
    """The calls of the turn that a request goes on with."""
    return messages.turns(given)[-1].tool_calls if given and given[-1].results else []


def calls_of(
    run: TraceRun, own: list[ModelRequest], inputs: list[list[Message]], outputs: list[ModelOutput]
) -> list[ToolCall]:
    timed: list[tuple[int, ToolCall]] = []
    places: dict[object, int] = {}
    for span in (span for span in run.tools if not _is_bookkeeping(span)):
        call = _tool_call(span)
        # A paused call runs again under its own id.
        place = places.setdefault((call.as_code, (run.waited_ns and _call_id(span)) or span.id), len(timed))
        if place < len(timed):
            call = call.model_copy(update={"asked_first": timed[place][1].asked_first})
        timed[place : place + 1] = [(timed[place][0] if place < len(timed) else span.start_ns, call)]
    by_code = {call.as_code: place for place, (_, call) in enumerate(timed)}
    for number, (request, given, output) in enumerate(zip(own, inputs, outputs, strict=True)):
        at = request.spans[0].start_ns
        for late in _late(given) if request.resumes or not number else []:
            if (known := by_code.get(late.as_code)) is None:
                timed.append((0, late))
            elif late.result is not None and (call := timed[known][1]).result != pauses.DECLINED:
                timed[known] = timed[known][0], call.model_copy(update=pauses.late_outcome(call.result, late.result))
        timed += [(at, call) for call in given[-1].built_in] if number and given else []
        # A tool that the model's provider runs has no span.
        for reply in output.said:
            timed += [(at, call) for call in messages.tool_calls([reply]) if call.built_in]
    return [call for _, call in sorted(timed, key=lambda pair: pair[0])]


def is_waiting(run: TraceRun, own: list[ModelRequest]) -> bool:
    """Whether the run ended on a call that has no result yet."""
    after = own[-1].spans[0].start_ns if own else 0
    last = [span for span in run.tools if span.start_ns > after and not _is_bookkeeping(span) and not span.error]
    if any(pauses.is_waiting(structured(attribute([span], *RESULTS))) for span in run.tools if span.start_ns > after):
        return True
    return any(attribute([span], *RESULTS) is None and attribute([span], *ARGUMENTS) for span in last)


def lacks_a_tool(run: TraceRun, own: list[ModelRequest], outputs: list[ModelOutput]) -> bool:
    """Whether a tool gave the model a result, and its span is not in the trace."""
    replies = [reply for output in outputs for reply in output.said]
    called = {call.name for reply in replies[:-1] if not reply.results for call in reply.calls}
    if any(name and not name.startswith("final_result") for name in called - set(map(tool_name, run.tools))):
        return True
    # Where a reply was not recorded, the sign is that its agent asked the model again with no call between.
    starts = [span.start_ns for span in run.tools]
    return any(
        not output.said
        and first.spans[0].parent_id == second.spans[0].parent_id
        and bisect_left(starts, first.spans[0].start_ns) == bisect_left(starts, second.spans[0].start_ns)
        for (first, second), output in zip(pairwise(own), outputs, strict=False)
    )


def tool_name(span: Span) -> str:
    named = span.attributes.get("gen_ai.tool.name") or span.attributes.get("tool.name")
    return str(named or span.name.removeprefix("execute_tool "))


def _call_id(span: Span) -> str | None:
    return str(given) if (given := attribute([span], "gen_ai.tool.call.id")) else None


def _is_bookkeeping(span: Span) -> bool:
    """ADK's summary of parallel calls, and the function that makes a Pydantic AI agent's output."""
    return (
        span.name.endswith("(merged)")
        or tool_name(span).startswith(("final_result", "(merged"))
        or str(span.attributes.get("logfire.msg")).startswith("running output function")
    )


def _tool_call(span: Span) -> ToolCall:
    outcome = pauses.outcome(structured(attribute([span], *RESULTS)), span.error or attribute([span], "error.type"))
    return ToolCall(name=tool_name(span), args=messages.arguments(attribute([span], *ARGUMENTS)), **outcome)
