"""Words, files, calls and results, as the messages that a model is shown."""

from collections.abc import Sequence
from typing import Any

from google.adk.utils.content_utils import SKIP_THOUGHT_SIGNATURE_VALIDATOR
from google.genai import types

from burnish.core.session import Attachment, ToolCall, Turn
from burnish.models.calls import parts_of


def asking(text: str, attachments: Sequence[Attachment]) -> types.Content:
    return types.UserContent(parts_of(text, attachments) or " ")


def answering(turn: Turn) -> list[types.Content]:
    parts = parts_of(turn.answer, turn.answer_attachments)
    return [types.ModelContent(parts)] if parts else []


def as_made(call: ToolCall, call_id: str | None = None, model: str = "") -> types.Content:
    """The model's reply that made this call. Pass `model`, so that Gemini accepts it without a signature."""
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
