"""A conversation in OpenAI's chat form, which most frameworks accept."""

from collections.abc import Sequence
from typing import Any

from burnish.agents.agent import Conversation
from burnish.agents.recorder import is_replayable, result_of
from burnish.core.records import canonical_json
from burnish.core.session import Attachment, ToolCall

Message = dict[str, Any]


def messages_of(conversation: Conversation, given: Sequence[ToolCall]) -> list[Message]:
    """`given` are the calls that have already been made in answer to the last message."""
    messages: list[Message] = []
    for turn in conversation.history:
        messages.append(_asking(turn.user, turn.attachments))
        for call in filter(is_replayable, turn.tool_calls):
            messages += _as_made(call, len(messages))
        messages += [{"role": "assistant", "content": turn.answer}] if turn.answer else []
    messages.append(_asking(conversation.message, conversation.attachments))
    for call in given:
        messages += _as_made(call, len(messages))
    return messages


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else canonical_json(result)


def _asking(text: str, attachments: Sequence[Attachment]) -> Message:
    parts = [*([{"type": "text", "text": text}] if text else []), *map(_file, attachments)]
    return {"role": "user", "content": parts if attachments else text or " "}


def _file(attachment: Attachment) -> dict[str, Any]:
    url = attachment.uri or f"data:{attachment.mime_type};base64,{attachment.data}"
    if (attachment.mime_type or "").startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    content = {"file_id": url} if attachment.uri else {"file_data": url, "filename": attachment.name or "file"}
    return {"type": "file", "file": content}


def _as_made(call: ToolCall, number: int) -> list[Message]:
    function, call_id = {"name": call.name, "arguments": canonical_json(call.args)}, f"call_{number}"
    asked = {"id": call_id, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": call.said, "tool_calls": [asked]},
        {"role": "tool", "tool_call_id": call_id, "content": as_text(result_of(call))},
    ]
