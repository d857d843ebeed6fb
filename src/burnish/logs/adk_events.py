"""The events of a session that ADK saved, as the messages that its user saw."""

from dataclasses import dataclass, field
from typing import Any

from burnish.core.session import Attachment, ToolCall, stop_reason
from burnish.logs import pauses
from burnish.logs.adk_parts import NODE, fields_of
from burnish.logs.messages import Message, Part, from_gemini

_Event = dict[str, Any]
_NO_STOP = ("FINISH_REASON_UNSPECIFIED", "TURN_COMPLETE_REASON_UNSPECIFIED", "NEED_MORE_INPUT")


@dataclass
class SavedEvents:
    said: list[Message] = field(default_factory=list)
    agent: str | None = None
    started_at: Any = None
    tokens: int = 0
    model_requests: int = 0
    is_unfinished: bool = False
    """The user broke off a reply, or left a call waiting. Neither is the agent's fault."""


def read_events(raw: list[Any]) -> SavedEvents:
    events = [event | {"actions": fields_of(event.get("actions"))} for event in map(fields_of, raw)]
    events = [event for event in _not_rewound(events) if not event.get("partial")]
    authors = (event["author"] for event in events if "content" in event or "error_code" in event)
    saved = SavedEvents(agent=next((author for author in authors if author != "user"), None))
    turn: list[tuple[_Event, Message]] = []
    for event in events:
        if message := _message(event):
            saved.started_at = saved.started_at or event.get("timestamp")
            message.author = None if event["author"] in (saved.agent, "user") else event["author"]
            if message.is_from_user:
                _close(turn, saved)
                turn = []
            turn.append((event, message))
        if turn:
            turn[-1][1].state |= event["actions"].get("state_delta", {})
        saved.tokens += fields_of(event.get("usage_metadata")).get("total_token_count", 0)
        saved.is_unfinished |= bool(event.get("interrupted"))
    _close(turn, saved)
    return saved


def _not_rewound(events: list[_Event]) -> list[_Event]:
    """Drops each rewind, and the events between it and the start of the invocation that it names."""
    starts = {event.get("invocation_id"): place for place, event in reversed(list(enumerate(events)))}
    kept, undone_from = [], len(events)
    for place, event in reversed(list(enumerate(events))):
        if place >= undone_from:
            continue
        if target := event["actions"].get("rewind_before_invocation_id"):
            undone_from = starts.get(target, place)
        else:
            kept.append(event)
    return kept[::-1]


def _message(event: _Event) -> Message | None:
    """The event as a message. None if the user saw nothing of it, as with a summary of earlier turns."""
    heard, spoken = (event.get(key, {}).get("text") for key in ("input_transcription", "output_transcription"))
    if heard:
        return Message("user", [heard])
    actions, is_users = event["actions"], event.get("author") == "user"
    content = {"role": "user" if is_users else "model"} | fields_of(event.get("content"))
    message = from_gemini(content, event.get("grounding_metadata"))
    message.texts += filter(None, [spoken])
    for result in message.results:
        result.resumes = True
        # A tool that asks for a login returns a stand-in, which is not its result.
        result.value = None if result.id in actions.get("requested_auth_configs", {}) else result.value
    if "output" in event and not (message.texts or message.results):
        message.built_in.append(ToolCall(name=NODE, built_in=True, **pauses.outcome(event["output"])))
    reasons = (event.get(key) for key in ("error_code", "finish_reason", "turn_complete_reason", "error_message"))
    message.stopped = next((stop for each in reasons if each not in _NO_STOP and (stop := stop_reason(each))), None)
    if not (is_users or message.results):
        message.role = "assistant"
    shows = message.built_in or message.texts or message.stopped or _files(event) or actions.get("escalate")
    return message if shows or "content" in event or "finish_reason" in event else None


def _files(event: _Event) -> list[Attachment]:
    """Saved artifacts and widgets, which the app shows beside the words."""
    widgets = [widget.get("id") for widget in event["actions"].get("render_ui_widgets", [])]
    return [Attachment(name=name) for name in (*event["actions"].get("artifact_delta", {}), *widgets)]


def _close(turn: list[tuple[_Event, Message]], saved: SavedEvents) -> None:
    waiting: dict[str | None, Part] = {}
    is_transcribed = any("output_transcription" in event for event, _ in turn)
    for event, message in turn:
        if message.is_from_user:
            message.attachments = message.attachments or _files(event)
        elif files := _files(event):
            saved.said.append(Message("assistant", attachments=files))
        if is_transcribed and message.role == "assistant":
            message.attachments = [file for file in message.attachments if not str(file.mime_type).startswith("audio/")]
        saved.said.append(message)
        saved.model_requests += _is_the_models(event, message)
        waiting |= {call.id: call for call in message.calls if call.id in event.get("long_running_tool_ids", ())}
        for result in message.results:
            waiting.pop(result.id, None)
    if waiting:
        last = turn[-1][1]
        saved.is_unfinished |= not _is_an_answer(last)
        results = [Part(call.id, call.name, None) for call in waiting.values()]
        saved.said += [Message("tool", results=results), Message("assistant", stopped=last.stopped)]
    elif turn:
        saved.said += _ending(*turn[-1], has_answered=any(_is_an_answer(message) for _, message in turn))


def _ending(event: _Event, last: Message, has_answered: bool) -> list[Message]:
    """The answer of a turn that a tool or a node ended: its result, unless it only hands the user on."""
    actions = event["actions"]
    if _is_an_answer(last) or not (actions.get("skip_summarization") or actions.get("escalate") or "output" in event):
        return []
    calls = [ToolCall(name=result.name or "", **pauses.outcome(result.value)) for result in last.results]
    shown = None if has_answered or actions.get("escalate") else pauses.shown_result(calls or last.built_in)
    return [Message("assistant", [last.text or shown or ""], stopped=last.stopped, author=last.author)]


def _is_an_answer(message: Message) -> bool:
    return message.role == "assistant" and bool(message.text) and not message.calls


def _is_the_models(event: _Event, message: Message) -> bool:
    """Whether the model wrote the event. ADK itself writes pauses, a node's output and a code executor's results."""
    if message.role != "assistant" or any(str(call.name).startswith("adk_request_") for call in message.calls):
        return False
    return bool(message.texts or message.calls or message.stopped or "usage_metadata" in event)
