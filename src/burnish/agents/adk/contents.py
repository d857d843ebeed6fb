"""Words, files, calls and results, as the messages that a model is shown."""

from collections.abc import Sequence
from typing import Any

from google.adk.utils.content_utils import SKIP_THOUGHT_SIGNATURE_VALIDATOR
from google.genai import types

from burnish.cases.attachments import bytes_of
from burnish.core.session import Attachment, ToolCall, Turn


def asking(text: str, attachments: Sequence[Attachment]) -> types.Content:
    return types.UserContent(_parts(text, attachments) or " ")


def answering(turn: Turn) -> list[types.Content]:
    parts = _parts(turn.answer, turn.answer_attachments)
    return [types.ModelContent(parts)] if parts else []


def _parts(text: str | None, attachments: Sequence[Attachment]) -> list[types.PartUnionDict]:
    files = [
        types.Part.from_bytes(data=bytes_of(each), mime_type=each.mime_type or "")
        if each.data
        else types.Part(file_data=types.FileData(file_uri=each.uri, mime_type=each.mime_type))
        for each in attachments
        if each.is_kept
    ]
    return [*([types.Part(text=text)] if text else []), *files]


def as_made(call: ToolCall, call_id: str | None = None, model: str = "") -> types.Content:
    """The reply in which a model made this call. Name the `model` if it may check that it signed the call."""
    part = types.Part(function_call=types.FunctionCall(id=call_id, name=call.name, args=call.args))
    if model.startswith("gemini"):
        part.thought_signature = SKIP_THOUGHT_SIGNATURE_VALIDATOR
    return types.ModelContent([types.Part(text=call.said), part] if call.said else [part])


def calls_in(reply: types.Content) -> list[types.FunctionCall]:
    return [part.function_call for part in reply.parts or [] if part.function_call]


def results_for(reply: types.Content, results: Sequence[Any]) -> types.Content:
    """`results` has one for each of the reply's calls."""
    responses = [
        types.FunctionResponse(
            id=call.id, name=call.name, response=result if isinstance(result, dict) else {"result": result}
        )
        for call, result in zip(calls_in(reply), results, strict=True)
    ]
    return types.UserContent([types.Part(function_response=response) for response in responses])
