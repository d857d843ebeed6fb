"""Sessions from transcripts, tau-bench's trajectories and the sessions that ADK saves."""

from itertools import dropwhile
from typing import Any

from burnish.core.session import NO_REPLY, NO_RESULT, Session
from burnish.logs import messages
from burnish.logs.adk_events import read_events
from burnish.logs.chat_records import CONVERSATION_IDS, Transcript, request_in
from burnish.logs.closing import last_words
from burnish.logs.message_forms import Message, is_message
from burnish.logs.message_rows import message_in, with_its_metadata
from burnish.logs.signals import signals_of
from burnish.logs.values import column_name, moment

NOT_ASKED = "the transcript has no message from the user"
# With this, tau-bench's simulated user hangs up. The agent never sees the message.
_HANG_UP = "###STOP###"
_HAND_OFF = "transfer_to"
_OF_A_RECORD = {*CONVERSATION_IDS, "messages"}


def is_a_conversation(items: list[Any]) -> bool:
    """Whether a list is one conversation's messages. Messages that each name a conversation may be of several."""
    return is_message(items[0]) and _OF_A_RECORD.isdisjoint(map(column_name, with_its_metadata(items[0])))


def holds_a_conversation(record: dict[str, Any]) -> bool:
    """Whether the record holds a conversation, or a part of one that `Histories` joins to the rest."""
    return bool(request_in(record) or message_in(record))


def to_session(found: Transcript) -> Session:
    name = next(each for each in (found.conversation_id, found.own_id, found.default_id) if each is not None)
    session = _session(name, found.said, found.fields)
    if found.waits and not session.complete:
        errors = sum(call.error not in (None, NO_RESULT) for call in session.tool_calls)
        return session.model_copy(update={"complete": True, "failure": None, "truncated": True, "errors": errors})
    # A history that was trimmed may open with the result of a call that is gone.
    opening = next(each for each in found.said if each.role != "system")
    if opening.role == "tool" or any(each.is_gap for each in found.said):
        return session.model_copy(update={"truncated": True})
    return session


def from_trajectory(record: dict[str, Any], default_id: str) -> Session:
    """Reads a tau-bench trajectory. Its `info` holds the expected actions, and is not read."""
    said = messages.read(record["traj"])
    fields: dict[str, Any] = {
        "signals": signals_of(record),
        "tools": messages.schemas(record.get("tools") or record.get("functions")),
    }
    if said and said[-1].role == "user" and _HANG_UP in said[-1].text:
        fields["last_words"] = said.pop().text.replace(_HANG_UP, "").strip() or None
    name = f"task-{record['task_id']}-trial-{record.get('trial', 0)}" if "task_id" in record else default_id
    return _session(name, said, fields)


def from_saved_session(record: dict[str, Any]) -> Session:
    saved = read_events(record["events"])
    # The file has the final state, so keys that changed during the session are left out of the starting state.
    changed = {key for message in saved.said if not message.is_from_user for key in message.state}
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


def _session(session_id: Any, said: list[Message], fields: dict[str, Any]) -> Session:
    turns = messages.turns(said)
    if not turns:
        raise ValueError(NOT_ASKED)
    if said[-1].role == "user" and (leaving := last_words(turns)):
        turns, fields = turns[:-1], fields | {"last_words": leaving}
        said = list(dropwhile(lambda message: message.is_from_user, reversed(said)))[::-1]
    calls = [call for turn in turns for call in turn.tool_calls]
    last = next(message for message in reversed(said) if message.role != "system")
    handed_off = any(call.name.startswith(_HAND_OFF) and not call.error for call in turns[-1].tool_calls[-1:])
    ended = handed_off or (last.role == "assistant" and not last.calls)
    ended = ended or any(messages.is_structured_answer(result.value) for result in last.results)
    is_asked = all(turn.user or turn.attachments for turn in turns)
    stops = sum(bool(turn.stopped) for turn in turns)
    failure = fields.pop("failure", None)
    return Session(
        session_id=session_id,
        turns=turns,
        complete=ended,
        failure=None if ended else failure or NO_REPLY,
        truncated=ended and (any(map(messages.lacks_a_half, calls)) or not is_asked),
        errors=max(sum(call.error is not None for call in calls) + stops, int(not ended)),
        model_requests=sum(message.role == "assistant" and not message.continues for message in said),
        instruction=messages.instruction(said),
        **fields,
    )
