"""Building turns from chat messages. `read` parses any provider's messages, and `schemas` its tools."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from pydantic_core import to_json

from burnish.core.session import NO_RESULT, Attachment, ToolCall, Turn
from burnish.logs import adk_parts, pauses
from burnish.logs.message_forms import Message as Message
from burnish.logs.message_forms import Part as Part
from burnish.logs.message_forms import from_gemini as from_gemini
from burnish.logs.message_forms import from_otel as from_otel
from burnish.logs.message_forms import read as read
from burnish.logs.tool_schemas import schemas as schemas
from burnish.logs.values import structured

# ADK shows one agent what another did in a message that only looks like the user's.
_RELAYED = "For context:"
_RELAYED_REPLY = re.compile(r"\[[^\]\n]+\] said:\s*(?:<<<\w+>>>\n)?(.*?)(?:\n<<<\w+>>>)?", re.DOTALL)

# With a `static_instruction`, ADK sends the agent's `instruction` in such a message too.
_MOVED_INSTRUCTION = re.compile(
    r"The text between <<<BEGIN_SYSTEM_INSTRUCTION>>> [^\n]*\n<<<BEGIN_SYSTEM_INSTRUCTION>>>\n(.*)\n"
    r"<<<END_SYSTEM_INSTRUCTION>>>",
    re.DOTALL,
)

# What LangChain puts in place of a result: an old one that it dropped, and that of a call which is the answer.
_CLEARED = "[cleared]"
_STRUCTURED = "Returning structured response:"


def moved_instruction(text: str) -> str | None:
    return match[1] if (match := _MOVED_INSTRUCTION.fullmatch(text)) else None


def with_instruction_in_place(messages: Iterable[Message]) -> list[Message]:
    """Makes ADK's moved instruction a system message again. The last message is always the user's own."""
    said = list(messages)
    for position, message in enumerate(said[:-1]):
        if message.role == "user" and (text := moved_instruction(message.text)):
            said[position] = Message("system", [text])
    return said


def without_relays(messages: Iterable[Message]) -> Iterable[Message]:
    for message in messages:
        if message.role == "user" and len(message.texts) > 1 and message.texts[0].startswith(_RELAYED):
            yield Message("assistant", [said[1] for text in message.texts if (said := _RELAYED_REPLY.fullmatch(text))])
        else:
            yield message


def with_executed_code(messages: Iterable[Message]) -> list[Message]:
    said: list[Message] = []
    for message in messages:
        ran = said and said[-1].role == "assistant" and adk_parts.executed_code(said[-1].text, message.text)
        said.append(Message("assistant", built_in=[ran]) if ran else message)
    return said


def arguments(value: Any) -> dict[str, Any]:
    """Arguments that are not a JSON object are kept as they were written."""
    value = structured(value)
    return value if isinstance(value, dict) else {} if value in (None, "") else {"arguments": value}


def instruction(messages: Iterable[Message]) -> str | None:
    return "\n\n".join(dict.fromkeys(each.text for each in messages if each.role == "system" and each.text)) or None


def answer(messages: Iterable[Message]) -> str | None:
    """What the agent said in the end. Words beside a tool call only lead up to that."""
    replies = (each for each in messages if each.role == "assistant" and len(each.calls) <= len(each.results))
    return "\n".join(filter(None, (reply.text for reply in replies))) or None


def tool_calls(messages: Iterable[Message]) -> list[ToolCall]:
    calls: list[dict[str, Any]] = []
    waiting: dict[object, deque[dict[str, Any]]] = defaultdict(deque)
    by_id: dict[str | None, dict[str, Any]] = {}
    for message in messages:
        for ran in message.built_in:
            calls.append(dict(ran) | {"author": message.author})
        for position, call in enumerate(message.calls):
            calls.append({"name": call.name or "", "args": arguments(call.value), "error": call.error or NO_RESULT})
            # A reply that holds its calls' results is the answer, since the provider ran them. Its text is not also
            # `said`.
            leads_up = not position and len(message.calls) > len(message.results)
            calls[-1].update(said=message.text.strip() or None if leads_up else None, author=message.author)
            calls[-1]["built_in"] = call.built_in or call.name == pauses.ASKS_THE_USER
            by_id[call.id] = calls[-1]
            for key in (("id", call.id), ("name", call.name), None):
                waiting[key].append(calls[-1])
        for result in message.results:
            # A call that was paused gets a second result.
            found = result.resumes and result.id and by_id.get(result.id)
            keys: list[object] = [("id", result.id)] * bool(result.id)
            if not result.id or result.id not in by_id:
                keys.append(("name", result.name) if result.name else None)
            if not (found := found or next(filter(None, (_next_open(waiting[key]) for key in keys)), None)):
                calls.append(found := {"name": result.name or ""})
            found.update(pauses.late_outcome(found.get("result"), result.value))
            found["error"] = found["error"] or result.error
            if result.value == _CLEARED:
                found.update(result=None, error=NO_RESULT)
            found["built_in"] = found.get("built_in") or (message.role == "assistant" and bool(message.calls))
    return adk_parts.with_results_joined(ToolCall(**call) for call in calls if call["name"] not in pauses.PLUMBING)


def is_stray(call: ToolCall) -> bool:
    """Whether `tool_calls` found its result and not the call, so that its arguments are unknown."""
    return "args" not in call.model_fields_set


def lacks_a_half(call: ToolCall) -> bool:
    return call.error == NO_RESULT or is_stray(call)


def is_structured_answer(result: Any) -> bool:
    return isinstance(result, str) and result.startswith(_STRUCTURED)


def _next_open(calls: deque[dict[str, Any]]) -> dict[str, Any] | None:
    while calls and "result" in calls[0]:
        calls.popleft()
    return calls[0] if calls else None


def turns(messages: Iterable[Message]) -> list[Turn]:
    """A turn opens when the user speaks. Messages in a row are one, and a greeting before the first is left out."""
    exchanges: list[tuple[list[Message], list[Message]]] = []
    for message in messages:
        if message.is_from_user:
            if not exchanges or exchanges[-1][1]:
                exchanges.append(([], []))
            exchanges[-1][0].append(message)
        elif exchanges and message.role != "system":
            exchanges[-1][1].append(message)
    return [_turn(asked, rest) for asked, rest in exchanges]


def _turn(asked: list[Message], rest: list[Message]) -> Turn:
    author, has_calls = None, False
    state: dict[str, Any] = {}
    # The model saw a tool's image as it saw the user's, and a judge sees neither.
    seen = [file for each in asked for file in each.attachments]
    sent: list[Attachment] = []
    for each in rest:
        author = each.author if each.texts else author
        has_calls = has_calls or bool(each.calls or each.results or each.built_in)
        state |= each.state
        (sent if each.role == "assistant" else seen).extend(each.attachments)
    calls = tool_calls(rest) if has_calls else []
    value = to_json(calls.pop().args).decode() if calls and is_structured_answer(calls[-1].result) else None
    return Turn(
        user="\n".join([each.text for each in asked if each.texts]),
        answer=value or answer(rest) or "\n".join(filter(None, (each.text for each in rest if each.calls))) or None,
        tool_calls=calls,
        stopped=rest[-1].stopped if rest else None,
        author=author,
        state=state,
        attachments=seen,
        answer_attachments=sent,
    )
