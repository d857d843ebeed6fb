"""Sessions from OpenAI-style transcripts, tau-bench's trajectories and the sessions that ADK saves."""

from typing import Any

from burnish.core.session import NO_RESULT, Session
from burnish.logs import messages
from burnish.logs.messages import Message
from burnish.logs.values import moment, structured

# With this, tau-bench's simulated user hangs up. The agent never sees the message.
_HANG_UP = "###STOP###"
_HAND_OFF = "transfer_to"
_NAMES = ("agent", "agent_id", "app_name", "prompt_version", "model", "user_id")


def from_transcript(record: dict[str, Any], default_id: str) -> Session:
    said = [messages.from_openai(each) for each in structured(record["messages"])]
    known = (record["metadata"] if isinstance(record.get("metadata"), dict) else {}) | record
    fields = {name: known[name] for name in _NAMES if isinstance(known.get(name), str | int)}
    fields["label"] = record.get("label")
    ids = (known[name] for name in ("session_id", "conversation_id", "id") if known.get(name) is not None)
    if isinstance(usage := record.get("usage"), dict):
        fields["tokens"] = usage.get("total_tokens")
    if at := known.get("timestamp") or known.get("created"):
        fields["started_at"] = moment(at)
    return _session(next(ids, default_id), said, fields)


def from_trajectory(record: dict[str, Any], default_id: str) -> Session:
    """Only `traj` is read. `info` and `reward` hold the expected actions and the outcome, which no judge may see."""
    said = [messages.from_openai(each) for each in record["traj"]]
    if said and said[-1].role == "user" and _HANG_UP in said[-1].text:
        said.pop()
    name = f"task-{record['task_id']}-trial-{record.get('trial', 0)}" if "task_id" in record else default_id
    return _session(name, said, {})


def from_saved_session(record: dict[str, Any]) -> Session:
    events = [event for event in record["events"] if event.get("content") and not event.get("partial")]
    usage = [event.get("usage_metadata") or event.get("usageMetadata") or {} for event in events]
    fields = {
        "agent": next((event["author"] for event in events if event["author"] != "user"), None),
        "app_name": record.get("app_name") or record.get("appName"),
        "user_id": record.get("user_id") or record.get("userId"),
        "started_at": moment(events[0]["timestamp"]) if events and events[0].get("timestamp") else None,
        "tokens": sum(each.get("total_token_count") or each.get("totalTokenCount") or 0 for each in usage) or None,
        "state": record.get("state") or {},
        "prompt_version": (record.get("state") or {}).get("prompt_version"),
    }
    return _session(record["id"], [messages.from_gemini(event["content"]) for event in events], fields)


def _session(session_id: Any, said: list[Message], fields: dict[str, Any]) -> Session:
    turns = messages.turns(said)
    if not turns:
        raise ValueError("the transcript has no message from the user")
    calls = [call for turn in turns for call in turn.tool_calls]
    last = next(message for message in reversed(said) if message.role != "system")
    handed_off = any(call.name.startswith(_HAND_OFF) and not call.error for call in turns[-1].tool_calls[-1:])
    ended = handed_off or (last.role == "assistant" and not last.calls)
    return Session(
        session_id=session_id,
        turns=turns,
        complete=ended,
        failure=None if ended else "the transcript ends before the agent's reply",
        truncated=ended and (any(call.error == NO_RESULT for call in calls) or not all(turn.user for turn in turns)),
        errors=max(sum(call.error is not None for call in calls), int(not ended)),
        model_requests=sum(message.role == "assistant" for message in said),
        instruction=messages.instruction(said),
        **fields,
    )
