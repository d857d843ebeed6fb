"""Sessions from OpenAI-style transcripts, tau-bench's trajectories and the sessions that ADK saves."""

from itertools import dropwhile
from typing import Any

from burnish.core.session import NO_REPLY, NO_RESULT, Session
from burnish.logs import messages
from burnish.logs.adk_events import read_events
from burnish.logs.closing import last_words
from burnish.logs.messages import Message
from burnish.logs.signals import signals_of
from burnish.logs.values import moment

# With this, tau-bench's simulated user hangs up. The agent never sees the message.
_HANG_UP = "###STOP###"
_HAND_OFF = "transfer_to"
_NAMES = ("agent", "agent_id", "app_name", "prompt_version", "model", "user_id")


def is_a_conversation(items: list[Any]) -> bool:
    return all(isinstance(item, dict) and "role" in item for item in items)


def holds_a_conversation(record: dict[str, Any]) -> bool:
    return "messages" in record


def from_transcript(record: dict[str, Any], default_id: str) -> Session:
    said = messages.read(record["messages"])
    known = (record["metadata"] if isinstance(record.get("metadata"), dict) else {}) | record
    fields = {name: known[name] for name in _NAMES if isinstance(known.get(name), str | int)}
    fields |= {"label": record.get("label"), "signals": signals_of(known), "tools": _schemas(record)}
    ids = (known[name] for name in ("session_id", "conversation_id", "id") if known.get(name) is not None)
    if isinstance(usage := record.get("usage"), dict):
        fields["tokens"] = usage.get("total_tokens")
    if at := known.get("timestamp") or known.get("created"):
        fields["started_at"] = moment(at)
    return _session(next(ids, default_id), said, fields)


def from_trajectory(record: dict[str, Any], default_id: str) -> Session:
    """`info` holds the expected actions, and is not read."""
    said = messages.read(record["traj"])
    fields: dict[str, Any] = {"signals": signals_of(record), "tools": _schemas(record)}
    if said and said[-1].role == "user" and _HANG_UP in said[-1].text:
        fields["last_words"] = said.pop().text.replace(_HANG_UP, "").strip() or None
    name = f"task-{record['task_id']}-trial-{record.get('trial', 0)}" if "task_id" in record else default_id
    return _session(name, said, fields)


def from_saved_session(record: dict[str, Any]) -> Session:
    saved = read_events(record["events"])
    # The file has the state as it ended.
    changed = {key for message in saved.said if message.role != "user" or message.results for key in message.state}
    fields = {
        "agent": saved.agent,
        "app_name": record.get("app_name") or record.get("appName"),
        "user_id": record.get("user_id") or record.get("userId"),
        "started_at": moment(saved.started_at) if saved.started_at else None,
        "tokens": saved.tokens or None,
        "state": {key: value for key, value in (record.get("state") or {}).items() if key not in changed},
        "prompt_version": (record.get("state") or {}).get("prompt_version"),
    }
    session = _session(record["id"], saved.said, fields)
    truncated = session.truncated or saved.is_unfinished
    return session.model_copy(update={"model_requests": saved.model_requests, "truncated": truncated})


def _schemas(record: dict[str, Any]) -> list[dict[str, Any]]:
    return messages.schemas(record.get("tools") or record.get("functions"))


def _session(session_id: Any, said: list[Message], fields: dict[str, Any]) -> Session:
    turns = messages.turns(said)
    if not turns:
        raise ValueError("the transcript has no message from the user")
    if said[-1].role == "user" and (leaving := last_words(turns)):
        turns, fields = turns[:-1], fields | {"last_words": leaving}
        said = list(dropwhile(lambda message: message.role == "user" and not message.results, reversed(said)))[::-1]
    calls = [call for turn in turns for call in turn.tool_calls]
    last = next(message for message in reversed(said) if message.role != "system")
    handed_off = any(call.name.startswith(_HAND_OFF) and not call.error for call in turns[-1].tool_calls[-1:])
    ended = handed_off or (last.role == "assistant" and not last.calls)
    is_asked = all(turn.user or turn.attachments for turn in turns)
    stops = sum(bool(turn.stopped) for turn in turns)
    return Session(
        session_id=session_id,
        turns=turns,
        complete=ended,
        failure=None if ended else NO_REPLY,
        truncated=ended and (any(call.error == NO_RESULT for call in calls) or not is_asked),
        errors=max(sum(call.error is not None for call in calls) + stops, int(not ended)),
        model_requests=sum(message.role == "assistant" for message in said),
        instruction=messages.instruction(said),
        **fields,
    )
