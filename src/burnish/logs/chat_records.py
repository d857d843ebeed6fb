"""Finding the messages and the labels in a record: a transcript, a request, or a graph's state."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from burnish.core.session import stop_reason
from burnish.logs import messages
from burnish.logs.adk_parts import fields_of
from burnish.logs.message_forms import Message, is_message, tokens_in
from burnish.logs.signals import signals_of
from burnish.logs.values import column_name, moment, structured

NAMES = ("agent", "agent_id", "app_name", "prompt_version", "model", "user_id")
CONVERSATION_IDS = ("session_id", "conversation_id", "thread_id")
NAME_THEM = "Give each record its conversation's session_id."
_SAID = ("messages", "contents", "input")
_WRAPPERS = ("request", "body", "params", "values", "checkpoint", "channel_values")
_INSTRUCTIONS = ("system", "instructions", "system_instruction", "system_prompt")
_REPLIES = {"response", "output", "choices", "candidates"}
_OF_A_REQUEST = {"model", "instructions", "system_instruction", "response", "candidates", "previous_response_id"}
# Traces and spans have an `input` too, and their tool calls are elsewhere.
_OF_A_TRACE = {"observations", "start_time", "span_id", "spans", "html_path", "intermediate_steps", "chat_history"}
_LIKE_JSON = re.compile(r"""\s*\[?\s*\{\s*["']""")
_REMEMBERED = 1000
_Read = TypeVar("_Read")


@dataclass(slots=True)
class Transcript:
    said: list[Message]
    fields: dict[str, Any]
    """Fields for the Session that is made from it."""
    conversation_id: Any = None
    own_id: Any = None
    """The record's own id, which may name a conversation or a request."""
    is_request: bool = False
    """The record has one request and its reply."""
    response_id: str | None = None
    follows: str | None = None
    """The id of the response, or of the provider's conversation, that holds the messages before these."""
    is_stored: bool = False
    """The provider keeps the conversation, so each request has only what is new."""
    waits: bool = False
    """The graph stopped to wait for a person."""
    place: str = field(default="", compare=False)
    default_id: str = field(default="", compare=False)


class Recent:
    """A cache of parsed values. Each request repeats the history, the prompt and the tools, which are read once."""

    def __init__(self) -> None:
        self._read: dict[object, tuple[Any, Any]] = {}

    def once(self, read: Callable[[Any], _Read], raw: Any) -> _Read:
        """Calls `read`, unless its last input was equal. The result is shared, and must not be changed."""
        if read not in self._read or self._read[read][0] != raw:
            self._read[read] = raw, read(raw)
        return cast(_Read, self._read[read][1])

    def history(self, name: object, items: Any) -> list[Message]:
        if not isinstance(items, list):
            return messages.read(items)
        earlier, said = self._read.pop(str(name), ([], []))
        # The cached history is reused unless it ends with the agent's message, which the next item may continue.
        if said and said[-1].role in ("user", "tool") and items[: len(earlier)] == earlier:
            said = said + messages.read(items[len(earlier) :])
        else:
            said = messages.read(items)
        if len(self._read) > _REMEMBERED:
            self._read.clear()
        self._read[str(name)] = items, said
        return list(said)


def request_in(record: dict[str, Any]) -> dict[str, Any] | None:
    """The record or the part of it that has the messages. The record's own keys must be in snake case."""
    if "messages" in record:
        return record
    for key in ("contents", "input"):
        if key in record and record.keys().isdisjoint(_OF_A_TRACE):
            is_of_a_request = not record.keys().isdisjoint(_OF_A_REQUEST)
            if is_of_a_request or _are_messages(record[key]) or _are_messages(record.get("output")):
                return record
    if "__start__" in record:
        return {"messages": []}
    for key in _WRAPPERS:
        if key in record and isinstance(inner := structured(record[key]), dict):
            inner = inner if "messages" in inner and key == "values" else fields_of(inner)
            if found := request_in(inner) or (key == "request" and not inner.keys().isdisjoint(_SAID) and inner):
                return found
    return None


def _are_messages(value: Any) -> bool:
    return isinstance(value := structured(value), list) and bool(value) and is_message(value[0])


def transcript_of(record: dict[str, Any], recent: Recent, request: dict[str, Any] | None = None) -> Transcript:
    request = request or request_in(record) or record
    if len(record) == 1 and isinstance(record.get("messages"), list):
        require_one_conversation(record["messages"])
    known = _known(record, request)
    name = conversation_id(known)
    told = next(filter(None, map(request.get, _INSTRUCTIONS)), None) or known.get("system_instruction")
    said = (recent.once(_instruction, told) if told else []) + recent.history(name, _items(request))
    found = Transcript(said, {}, name, known.get("id"))
    reply = {} if record.keys().isdisjoint(_REPLIES) else _add_reply(found, record)
    if reply:
        known = {"model": reply.get("model") or reply.get("model_version")} | known
        if (told := reply.get("instructions")) and not messages.instruction(said):
            said[:0] = recent.once(_instruction, told)
    found.follows = _id(known.get("previous_response_id") or reply.get("previous_response_id"))
    if "input" in request and (kept := _id(structured(known.get("conversation") or reply.get("conversation")))):
        found.conversation_id = name or kept
        if kept.startswith("conv_"):
            found.follows, found.is_stored = kept, True
    found.waits = bool(known.get("interrupts") or known.get("__interrupt__"))
    found.fields |= _fields(known, said)
    tools = known.get("tools") or known.get("functions") or reply.get("tools")
    found.fields["tools"] = recent.once(_schemas, tools)
    found.fields["tokens"] = tokens_in(record) or tokens_in(reply) or sum(each.tokens or 0 for each in said) or None
    at = known.get("timestamp") or known.get("created")
    # A made-up id depends on the time, so reading more time keys for a plain transcript would change its id.
    if not at and "messages" not in record:
        at = known.get("created_at") or reply.get("created_at") or reply.get("created")
    if at:
        found.fields["started_at"] = moment(at)
    return found


def _id(value: Any) -> str | None:
    if isinstance(value := value.get("id") if isinstance(value, dict) else value, list):
        raise ValueError("an id is a list")
    return str(value) if value else None


def _parsed(value: Any, name: str) -> Any:
    """Parses a JSON cell. Raises for one that was cut or printed by Python, so that it is not read as a message."""
    if isinstance(value := structured(value), str) and _LIKE_JSON.match(value):
        raise ValueError(f"the value of {name} is not valid JSON. Save it with json.dumps")
    return value


def _schemas(tools: Any) -> list[dict[str, Any]]:
    return messages.schemas(_parsed(tools, "tools"))


def require_one_conversation(items: list[Any]) -> None:
    """Raises if the messages fall into groups by an id that Burnish does not know, such as a `ticket_id`."""
    said = [each for each in items if isinstance(each, dict)]
    for key in sorted(
        key for key in set().union(*said) if column_name(key).endswith("_id") and "call" not in key.lower()
    ):
        named = [str(each[key]) for each in said if each.get(key) is not None]
        # Only the system prompt may lack the id of a conversation.
        if 1 < len(set(named)) < len(named) >= len(said) - 1:
            raise ValueError(f"the messages differ in {key[:40]!r}, so may be of several conversations. {NAME_THEM}")


def conversation_id(known: dict[str, Any]) -> Any:
    for name in CONVERSATION_IDS:
        if known.get(name) is not None:
            return known[name]
    return None


def _known(record: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    """Merges a record's keys, config and metadata. The record's own keys win."""
    known: dict[str, Any] = {}
    for holder in (record,) if request is record else (request, record):
        if "config" in holder and isinstance(config := structured(holder["config"]), dict):
            known |= fields_of(config) | (config.get("configurable") or {})
        for key in ("checkpoint", "metadata"):
            if key in holder and isinstance(inner := structured(holder[key]), dict):
                known |= {name: value for name, value in inner.items() if name != "id" or key == "metadata"}
    return known | record if request is record else known | request | record


def _fields(known: dict[str, Any], said: list[Message]) -> dict[str, Any]:
    fields = {name: known[name] for name in NAMES if name in known and isinstance(known[name], str | int)}
    if "model" not in fields:
        fields["model"] = next((each.model for each in said if each.model), None)
    return fields | {"label": structured(known.get("label")), "signals": signals_of(known)}


def _items(request: dict[str, Any]) -> Any:
    key = next(filter(request.__contains__, _SAID))
    items = _parsed(request[key], key)
    if key == "contents" and isinstance(items, list) and not any(map(is_message, items)):
        return {"parts": items}
    if key == "messages" and isinstance(items, str):
        raise ValueError("its messages are not a JSON list")
    if key != "messages" and isinstance(request[key], str) and not _are_messages(items):
        return {"role": "user", "content": request[key]}
    return items


def _instruction(told: Any) -> list[Message]:
    blocks = _parsed(told, "the system prompt")
    if isinstance(blocks, dict) and "parts" in blocks:
        return messages.read({"role": "system", "parts": blocks["parts"]})
    if _are_messages(blocks):
        return messages.read(blocks)
    is_blocks = isinstance(blocks, list) and all(isinstance(each, dict) and "text" in each for each in blocks)
    return messages.read({"role": "system", "content": blocks if is_blocks else told})


def _add_reply(found: Transcript, record: dict[str, Any]) -> dict[str, Any]:
    """Adds the record's reply to the transcript, and returns the response's own fields."""
    reply = _parsed(record.get("response"), "response") or record
    if isinstance(reply, dict) and reply is not record:
        reply = fields_of(reply.get("body") or reply)
    elif reply is not record:
        reply = {"output": reply}
    said, items = found.said, _reply_items(reply)
    is_answered = bool(said) and said[-1].role == "assistant"
    if error := reply.get("error"):
        found.fields["failure"] = str(error.get("message") or error if isinstance(error, dict) else error)
    elif not (items or is_answered):
        if structured(reply.get("output")) not in (None, "", [], {}):
            raise ValueError("its output is neither text nor messages. Save a structured answer with json.dumps")
        if reply is not record and reply.keys().isdisjoint((*_REPLIES, "prompt_feedback")):
            raise ValueError(f"its response is in no known form, with the keys {', '.join(list(reply)[:6])[:180]}")
    added = messages.read(items)
    # A transcript may repeat its last answer beside its messages.
    if is_answered and (not added or added[-1].text == said[-1].text or isinstance(reply.get("output"), str)):
        return {}
    if reason := (reply.get("incomplete_details") or fields_of(reply.get("prompt_feedback"))):
        added = added or [Message("assistant")]
        added[-1].stopped = stop_reason(reason.get("reason") or reason.get("block_reason")) or added[-1].stopped
    # An output may be the whole conversation, with the input at its start.
    if any(each.role == "user" for each in added):
        asked = [each for each in said if each.role != "system"]
        rest = [each for each in added if each.role != "system"]
        added = rest[len(asked) :] if rest[: len(asked)] == asked else added
    said += added
    found.is_request, found.response_id = True, _id(reply.get("id") or reply.get("response_id"))
    return reply


def _reply_items(reply: dict[str, Any]) -> list[Any]:
    if choices := structured(reply.get("choices")):
        return [choices[0]["message"] | {"finish_reason": choices[0].get("finish_reason")}]
    if candidates := structured(reply.get("candidates")):
        first = fields_of(candidates[0])
        return [first | {"role": "model", "parts": first.pop("content", {}).get("parts") or []}]
    output = _parsed(reply.get("output"), "output")
    if _are_messages(output) or is_message(output):
        return output if isinstance(output, list) else [output]
    if isinstance(output, dict) and "messages" in output:
        return list(output["messages"])
    if output and isinstance(reply["output"], str):
        return [{"role": "assistant", "content": reply["output"]}]
    return [reply] if is_message(reply) else []
