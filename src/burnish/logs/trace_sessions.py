"""The Session of each run in traces, by OpenTelemetry's GenAI conventions as ADK and Pydantic AI follow them."""

from pydantic_core import to_json

from burnish.core.session import NO_END, Session, ToolCall, Turn, stop_reason
from burnish.logs import messages, pauses, trace_calls
from burnish.logs.cut_runs import CutRun
from burnish.logs.messages import Message
from burnish.logs.trace_content import (
    ADK,
    ModelOutput,
    attribute,
    input_of,
    instruction_of,
    is_adks,
    is_cut,
    json_in,
    merged_schemas,
    output_of,
    tools_of,
    unlogged_files,
)
from burnish.logs.trace_labels import facts_of
from burnish.logs.trace_runs import ModelRequest, TraceRun
from burnish.logs.values import structured


def to_session(run: TraceRun, partial: bool = False) -> Session:
    """`partial` says that the trace is known to lack spans."""
    spans = run.spans
    own = [request for request in run.requests if not request.inner]
    inputs, outputs = list(map(input_of, own)), list(map(output_of, own))
    replies = [message for output in outputs for message in output.said]
    *context, asked = messages.turns(messages.without_relays(_conversation(run, inputs))) or [Turn(user="")]
    calls = trace_calls.calls_of(run, own, inputs, outputs)
    errors = [span.error for span in run.agents if span.error]
    answer = None if errors else _answer(run, replies, calls)
    if own and not answer:
        errors += [span.error for span in own[-1].spans if span.error]
    failure = errors[0] if errors else None if run.ended else NO_END
    stopped = _stopped(own[-1]) if own else None
    ends_on_a_call = bool(not (failure or stopped) and replies and replies[-1].calls and is_adks(own[-1]))
    is_waiting = not failure and (ends_on_a_call or not answer) and trace_calls.is_waiting(run, own)
    if ends_on_a_call and not (answer or is_waiting):
        answer = pauses.shown_result([call for call in calls if call.name == replies[-1].calls[-1].name])
    failed = sum(call.error is not None for call in calls) + sum(bool(each.spans[0].error) for each in run.requests)
    # A gateway's agent span has no conversation, and its own name for the agent.
    agents = [span for span in run.agents if "gen_ai.conversation.id" in span.attributes] or run.agents
    labelled = [*agents, *(span for request in own for span in request.spans), *run.around, *spans]
    prompts = dict.fromkeys(filter(None, map(instruction_of, own, inputs)))
    has_its_answer = _has_its_answer(run, own, outputs, ends_on_a_call) or bool(not answer and (failure or stopped))
    lacks_a_step = partial or is_waiting or trace_calls.lacks_a_tool(run, own, outputs)
    lacks_a_step = lacks_a_step or any(map(messages.is_stray, calls))
    lacks_text = not (asked.user or asked.attachments) or run.opens_with_a_node or not has_its_answer
    lacks_text = lacks_text or any(map(is_cut, spans)) or any(output.may_lack_findings for output in outputs)
    turn = Turn(
        user="" if run.opens_with_a_node else asked.user,
        answer=answer,
        tool_calls=calls,
        stopped=stopped,
        attachments=asked.attachments or (unlogged_files(own[0]) if own else []),
        answer_attachments=[file for reply in replies for file in reply.attachments],
    )
    session = Session(
        **facts_of(labelled, spans, run.requests, run.waited_ns),
        complete=failure is None,
        failure=failure,
        truncated=lacks_a_step or lacks_text,
        errors=max(failed, int(bool(failure or stopped))),
        model_requests=len(run.requests),
        turns=[*context, turn],
        instruction="\n\n".join(prompts) or None,
        tools=merged_schemas(map(tools_of, own)),
    )
    return CutRun(**dict(session), has_its_answer=has_its_answer) if lacks_text and not lacks_a_step else session


def _has_its_answer(run: TraceRun, own: list[ModelRequest], outputs: list[ModelOutput], ends_on_a_call: bool) -> bool:
    if attribute(run.agents, "final_result") is not None:
        return not any(is_cut(span, ["final_result"]) for span in run.agents)
    if ends_on_a_call and any(map(is_cut, run.tools[-1:])):
        return False
    # Each agent of a run may end on words for the user. Its earlier replies are calls.
    last = {request.spans[0].parent_id: output for request, output in zip(own, outputs, strict=True)}
    return bool(last) and all(output.said and output.is_sure for output in last.values())


def _conversation(run: TraceRun, inputs: list[list[Message]]) -> list[Message]:
    """The messages up to the user's, from the first request. Later ones may hold retry prompts in the user's role."""
    if inputs and inputs[0]:
        return inputs[0]
    return [messages.from_otel(each) for each in json_in(run.agents[:1], "pydantic_ai.all_messages", list)]


def _answer(run: TraceRun, replies: list[Message], calls: list[ToolCall]) -> str | None:
    result = attribute(run.agents, "final_result")
    if result is None and calls and calls[-1].name == "set_model_response":
        result = calls[-1].args
    if result is None:
        return messages.answer(replies)
    return result if isinstance(result, str) else to_json(result).decode()


def _stopped(request: ModelRequest) -> str | None:
    reasons = structured(attribute(request.spans, "gen_ai.response.finish_reasons"))
    response = json_in(request.spans, f"{ADK}llm_response", dict)
    reason = reasons[0] if reasons and isinstance(reasons, list) else reasons or response.get("finish_reason")
    return stop_reason(reason) or response.get("error_code")
