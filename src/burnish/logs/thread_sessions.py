"""The Session of each turn in a trace of any framework, from the thread that answered the user."""

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from pydantic_core import to_json

from burnish.core.session import NO_REPLY, NO_RESULT, Session, ToolCall, Turn
from burnish.logs import agents_sdk, langfuse, messages, pauses, smolagents
from burnish.logs.chat_records import Recent
from burnish.logs.cut_runs import CutRun, RunWithCutHistory
from burnish.logs.message_forms import is_message
from burnish.logs.messages import Message
from burnish.logs.model_spans import listed, value_of
from burnish.logs.spans import INPUT, KIND, OUTPUT, Span
from burnish.logs.trace_calls import tool_name
from burnish.logs.trace_content import is_clipped, json_in, merged_schemas
from burnish.logs.trace_labels import facts_of
from burnish.logs.trace_runs import ModelRequest, TraceRun
from burnish.logs.trace_threads import Link, Thread, answering, as_received, stated_answer, stated_question, threads_of
from burnish.logs.values import literal

_ONLY_IDS = (
    "are unscored: the Agents SDK exports only the id of a response span, and none of its text. In your trace "
    "processor, add `input` and `response` to such a span's `span_data`"
)
_NO_OBSERVATIONS = "are unscored: they have no model call, so their tool calls are unknown. Export observations too"
_UNSURE = "are unscored: they hold several exchanges with a model, and do not show which one answered the user"
_NO_ANSWER = "are unscored: their answer was not recorded"


@dataclass(slots=True)
class _TracedTurn:
    """The part of a trace from one user message to the next."""

    said: list[Message]
    """The conversation, up to the end of this turn."""
    links: list[Link]
    tops: list[Span] = field(default_factory=list)
    requests: list[ModelRequest] = field(default_factory=list)
    tools: list[Span] = field(default_factory=list)
    asides: list[Thread] = field(default_factory=list)
    schemas: list[dict[str, Any]] = field(default_factory=list)


def sessions_of(run: TraceRun, partial: bool, notes: Counter[str], recent: Recent) -> Iterator[Session]:
    """One session for each turn in the run. `notes` counts the reasons for which runs are unscored."""
    outer = [*reversed(run.around), *reversed(run.agents)]
    if not (threads := threads_of(run.requests, recent)):
        yield _without_a_thread(run, outer, partial, notes)
        return
    ends_in_words = threads[-1].said[-1].role == "assistant" and not threads[-1].said[-1].calls
    stated = [] if ends_in_words and len(threads) == 1 else stated_answer([*reversed(run.agents), *outer])
    main, is_sure = answering(threads, stated)
    last = next((each for each in reversed(run.requests) if not each.inner), run.requests[-1])
    is_whole = any(link.request is last for thread in threads for link in thread.links)
    if not is_sure:
        notes[_UNSURE] += 1
    parts = _parts(run, main, threads)
    if main.said[-1].role == "assistant" and not main.said[-1].calls:
        top = main.links[-1].request.top
        parts[-1].said = as_received(parts[-1].said, [*reversed(run.around), *filter(None, [top])])
    for part in parts:
        part.schemas = merged_schemas(recent.once(messages.schemas, link.exchange.tools) for link in part.links)
        is_doubted = partial or not is_sure or not is_whole
        yield _session(run, part, stated if part is parts[-1] else [], is_doubted, notes)


def _without_a_thread(run: TraceRun, outer: list[Span], partial: bool, notes: Counter[str]) -> Session:
    """Builds a session from the run's overall input and output, when no model call holds the conversation."""
    said = stated_answer(outer)
    if not (is_whole := any(message.role == "user" for message in said)):
        said = [*stated_question(outer), *said]
    if not run.requests and not any(message.role == "user" for message in said):
        raise ValueError("it has no call to a model, and no message from a user")
    lacks_steps = not run.requests and any(span.attributes.get(langfuse.NO_OBSERVATIONS) for span in outer)
    lacks_steps = lacks_steps and not (is_whole or run.tools)
    notes.update([_NO_OBSERVATIONS] * lacks_steps)
    notes.update({_ONLY_IDS for each in run.requests if each.spans[0].attributes.get(agents_sdk.ONLY_AN_ID)})
    return _session(run, _TracedTurn(said, [], run.agents, run.requests, run.tools), [], partial or lacks_steps, notes)


def _parts(run: TraceRun, main: Thread, threads: list[Thread]) -> list[_TracedTurn]:
    said, asides = main.said, [thread for thread in threads if thread is not main]
    spoke = [place for place, each in enumerate(said) if each.is_from_user]
    groups: list[list[Link]] = [[main.links[0]]]
    prompted: set[int] = set()
    for link in main.links[1:]:
        before = groups[-1][-1]
        between = spoke[bisect_right(spoke, before.place) : bisect_right(spoke, link.place)]
        if between and not _in_one_graph(before.request, link.request):
            groups.append([])
        elif between:
            # The graph wrote these itself, about a draft that the user never saw.
            prompted |= {*between, *([] if said[before.place].calls else [before.place])}
        groups[-1].append(link)
    if len(groups) == 1 and not prompted:
        return [_TracedTurn(said, main.links, run.agents, run.requests, run.tools, asides)]
    ends = [*(spoke[bisect_right(spoke, links[-1].place)] for links in groups[:-1]), len(said)]
    parts = [
        _TracedTurn([each for place, each in enumerate(said[:end]) if place not in prompted], links)
        for links, end in zip(groups, ends, strict=True)
    ]
    starts = [_opening(links[0].request, earlier[-1].request) for earlier, links in pairwise(groups)]
    for top in run.agents:
        parts[bisect_right(starts, top.start_ns)].tops.append(top)
    for tool in run.tools:
        parts[bisect_right(starts, tool.start_ns)].tools.append(tool)
    for request in run.requests:
        parts[bisect_right(starts, request.spans[0].start_ns)].requests.append(request)
    for aside in asides:
        parts[bisect_right(starts, aside.links[0].request.spans[0].start_ns)].asides.append(aside)
    return parts


def _in_one_graph(first: ModelRequest, second: ModelRequest) -> bool:
    return bool(first.top) and first.top is second.top and "langgraph_node" in json_in(second.spans, "metadata", dict)


def _opening(request: ModelRequest, before: ModelRequest) -> int:
    return (request.top if request.top and request.top is not before.top else request.spans[0]).start_ns


def _session(run: TraceRun, part: _TracedTurn, stated: list[Message], is_doubted: bool, notes: Counter[str]) -> Session:
    said, is_summed_up = _without_summary(part)
    last = next((each for each in reversed(said) if each.role != "system"), Message("user"))
    has_answered = last.role == "assistant" and not last.calls
    if not has_answered and (value := _structured_answer(last, part)):
        said, has_answered = [*said[:-1], Message("assistant", [value])], True
    elif not has_answered and stated and not stated[-1].calls:
        # A tool's result, or what the app made of it, went straight to the user.
        shown = [ToolCall(name=each.name or "", result=each.value) for each in stated[-1].results]
        said = [*said, stated[-1], *([Message("assistant", [pauses.shown_result(shown) or ""])] if shown else [])]
        has_answered = True
    *context, turn = messages.turns(said) or [Turn(user="")]
    calls = list(map(_with_its_value, _calls(turn.tool_calls, part)))
    own = [request for request in part.requests if not request.inner]
    ending = [*part.tops[-1:], *([] if has_answered else [*(each.spans[0] for each in own[-1:]), *run.around])]
    failure = next((span.error for span in ending if span.error), None)
    is_unanswered = not (has_answered or failure or (calls and calls[-1].name.startswith("transfer_to")))
    lacks_a_result = any(call.error == NO_RESULT for call in calls) and not failure
    is_unrecorded = not part.links or not part.links[-1].exchange.reply
    if is_unanswered and not (is_unrecorded or lacks_a_result or part.tops):
        failure = NO_REPLY
    lacks_text = not (turn.user or turn.attachments) or (is_unanswered and not failure)
    lacks_text = (
        lacks_text
        or any(each.is_gap for each in said)
        or any(is_clipped(link.request.spans[0]) for link in part.links[-1:])
    )
    lacks_a_step = is_doubted or lacks_a_result or (is_unanswered and not is_unrecorded and not failure)
    lacks_a_step = lacks_a_step or any(map(messages.is_stray, calls))
    if turn.user and is_unanswered and not (failure or lacks_a_result):
        notes[_NO_ANSWER] += 1
    prompt = messages.instruction(each for link in part.links for each in link.exchange.given)
    user = _own_words(turn.user, run, part)
    if user != turn.user and not prompt:
        prompt = run.template
    changes = {"user": user, "tool_calls": calls, "answer": turn.answer if has_answered or not failure else None}
    failed = sum(call.error not in (None, NO_RESULT) for call in calls)
    failed += sum(bool(request.spans[0].error) for request in part.requests)
    spans = [*part.tops, *(request.spans[0] for request in part.requests), *part.tools] or run.around
    asking = [span for request in ([link.request for link in part.links] or own) for span in request.spans]
    fields = facts_of([*part.tops[:1], *run.agents[:1], *asking, *run.around], spans, part.requests) | {
        "complete": failure is None,
        "failure": failure,
        "truncated": lacks_a_step or lacks_text,
        "errors": max(failed + bool(turn.stopped), int(bool(failure))),
        "model_requests": len(part.requests) or None,
        "turns": [*context, turn if changes.items() <= vars(turn).items() else turn.model_copy(update=changes)],
        "instruction": prompt or messages.instruction(said),
        "tools": part.schemas,
    }
    if lacks_text and not lacks_a_step:
        return CutRun(**fields)
    is_cut = is_summed_up or any(messages.lacks_a_half(call) for each in context for call in each.tool_calls)
    return RunWithCutHistory(**fields) if is_cut else Session(**fields)


def _without_summary(part: _TracedTurn) -> tuple[list[Message], bool]:
    """The conversation, and whether a summary stood for earlier turns."""
    said = part.said
    if (place := next((place for place, each in enumerate(said) if each.is_summary), None)) is None:
        return said, False
    if not any(each.is_from_user for each in said[place:]):
        # The user's message was summed up in mid-turn, and the agent's first request still has it.
        if not (part.links and (tools := part.links[0].exchange.tools)):
            return said, False
        openings = [part.links[0], *(aside.links[0] for aside in part.asides)]
        own = (link for link in openings if link.exchange.tools == tools and not link.request.inner)
        given = min(own, key=lambda link: link.request.spans[0].start_ns, default=part.links[0]).exchange.given
        if not given or not given[-1].is_from_user:
            return said, False
        said = [*given, *said[place + 1 :]]
    return [each for each in said if not each.is_summary], any(each.is_summary for each in said)


def _structured_answer(last: Message, part: _TracedTurn) -> str | None:
    """The structured answer, if LangChain asked for it as the arguments of a call that never runs."""
    if len(last.calls) != 1 or last.calls[0].name in set(map(tool_name, part.tools)):
        return None
    output = json_in(part.tops[-1:], OUTPUT, dict)
    # While a call waits for a person, the state still has an earlier turn's value.
    is_over = "structured_response" in output and any(each.results for each in stated_answer(part.tops[-1:])[-1:])
    return to_json(value).decode() if is_over and (value := output["structured_response"]) is not None else None


def _own_words(shown: str, run: TraceRun, part: _TracedTurn) -> str:
    """The user's own words, without the retrieved text that a prompt template may have wrapped around them."""
    if not (part.tools and part.links) or part.tools[0].start_ns > part.links[0].request.spans[0].start_ns:
        return shown
    asked = stated_question([*part.tops[:1], *reversed(run.around)])
    return asked[-1].text if asked and asked[-1].text and asked[-1].text in shown else shown


def _calls(told: list[ToolCall], part: _TracedTurn) -> list[ToolCall]:
    """Merges the calls in the messages with the tool spans, which add errors and the calls that code made."""
    threads = [(0, told)]
    for aside in part.asides:
        first = aside.links[0]
        threads.append((first.request.spans[0].start_ns, messages.tool_calls(aside.said[first.place :])))
    adds_nothing = not any(span.error for span in part.tools) and not any(call.error == NO_RESULT for call in told)
    if adds_nothing and not part.asides and [call.name for call in told] == list(map(tool_name, part.tools)):
        return told
    traced = [(span, _call_in(span)) for span in part.tools]
    matches = _matches([call for _, calls in threads for call in calls], [call for _, call in traced])
    timed: list[tuple[int, ToolCall]] = []
    for at, calls in threads:
        for call in calls:
            if (place := matches.get(id(call))) is not None:
                span, ran = traced[place]
                at = max(at, span.start_ns)
                if call.error == NO_RESULT:
                    call = call.model_copy(update={"result": ran.result, "error": ran.error})
                elif span.error:
                    call = call.model_copy(update={"error": span.error})
            # Outside the conversation, a call that never ran is a way to get a structured reply.
            if calls is told or place is not None or call.error != NO_RESULT:
                timed.append((at, call))
    matched = set(matches.values())
    for place, (span, call) in enumerate(traced):
        is_told = (part.links and agents_sdk.HAND_OFF in span.attributes) or call.name == smolagents.ANSWERS
        if place not in matched and not is_told:
            is_first = part.links and span.start_ns < part.links[0].request.spans[0].start_ns
            timed.append((span.start_ns - 2**63 if is_first else span.start_ns, call))
    return [call for _, call in sorted(timed, key=lambda pair: pair[0])]


def _with_its_value(call: ToolCall) -> ToolCall:
    """Parses a result that is a printed Python value, which is how the Agents SDK gives it to the model."""
    if isinstance(call.result, str) and (value := literal(call.result)) is not call.result:
        return call.model_copy(update=pauses.outcome(value, call.error))
    return call


def _matches(told: list[ToolCall], traced: list[ToolCall]) -> dict[int, int]:
    """Maps the `id()` of each call in the messages to the index of its span.

    Arguments are compared by value alone, because LangChain logs a lone argument with no name.
    """
    found: dict[int, int] = {}
    for key in (lambda call: (call.name, *sorted(map(str, call.args.values()))), lambda call: call.name):
        free: dict[object, deque[int]] = defaultdict(deque)
        for place in sorted(set(range(len(traced))) - set(found.values())):
            free[key(traced[place])].append(place)
        for call in told:
            if id(call) not in found and (places := free.get(key(call))):
                found[id(call)] = places.popleft()
    return found


def _call_in(span: Span) -> ToolCall:
    args = value_of(span, "gen_ai.tool.call.arguments") or value_of(span, INPUT)
    result = value_of(span, "gen_ai.tool.call.result")
    result, error = value_of(span, OUTPUT) if result is None else result, span.error
    if span.attributes.get(KIND) == "RETRIEVER":
        args = {"query": args} if isinstance(args, str) else args
        result = [each["document"] for each in listed(span, "retrieval.documents")] or result
    elif is_message(result) and "tool_call_id" in (result.get("data") or result.get("kwargs") or result):
        returned = messages.read([result])[-1].results[0]
        result, error = returned.value, error or returned.error
    outcome = pauses.outcome(result, error or (NO_RESULT if result is None and args is not None else None))
    return ToolCall(name=tool_name(span), args=messages.arguments(args), **outcome)
