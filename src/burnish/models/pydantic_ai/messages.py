"""Pydantic AI's messages as ADK's, and ADK's reply as Pydantic AI's."""

from typing import Any

from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic_ai.messages import (
    BinaryContent,
    FilePart,
    FileUrl,
    FinishReason,
    ModelMessage,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.usage import RequestUsage
from pydantic_core import to_jsonable_python

from burnish.core.errors import InputError
from burnish.models.calls import stop_reason, token_counts

_SIGNATURE = "thought_signature"
_ENDINGS: dict[str | None, FinishReason] = {None: "stop", "MAX_TOKENS": "length", "SAFETY": "content_filter"}


def to_contents(messages: list[ModelMessage], own_ids_only: bool) -> list[types.Content]:
    """`own_ids_only` leaves out the call ids that the model did not issue."""
    calls = [part for message in messages for part in message.parts if isinstance(part, ToolCallPart)]
    ids = {call.tool_call_id: call.id if own_ids_only else call.tool_call_id for call in calls}
    contents = []
    for message in messages:
        if parts := [converted for part in message.parts for converted in _to_parts(part, ids)]:
            contents.append(types.Content(role="model" if message.kind == "response" else "user", parts=parts))
    return contents


def _to_parts(part: Any, ids: dict[str, str | None]) -> list[types.Part]:
    if isinstance(part, UserPromptPart):
        pieces = [part.content] if isinstance(part.content, str) else part.content
        text = "\n".join(piece for piece in pieces if isinstance(piece, str))
        files = [_to_file(piece) for piece in pieces if not isinstance(piece, str)]
        return [types.Part(text=text), *files] if text or not files else files
    if isinstance(part, FilePart):
        return [_to_file(part.content)]
    if isinstance(part, TextPart) and part.content:
        return [types.Part(text=part.content)]
    if isinstance(part, ToolCallPart):
        call = types.FunctionCall(id=ids[part.tool_call_id], name=part.tool_name, args=part.args_as_dict())
        signature = (part.provider_details or {}).get(_SIGNATURE)
        return [types.Part(function_call=call, thought_signature=bytes.fromhex(signature) if signature else None)]
    if isinstance(part, ToolReturnPart):
        result = types.FunctionResponse(id=ids.get(part.tool_call_id), name=part.tool_name, response=_result(part))
        return [types.Part(function_response=result)]
    return []


def _to_file(piece: object) -> types.Part:
    if isinstance(piece, BinaryContent):
        return types.Part.from_bytes(data=piece.data, mime_type=piece.media_type)
    if isinstance(piece, FileUrl):
        return types.Part.from_uri(file_uri=piece.url, mime_type=piece.media_type)
    raise InputError(f"A {type(piece).__name__} cannot reach a model that Burnish names. Use the agent's own model.")


def _result(part: ToolReturnPart) -> dict[str, Any]:
    if part.outcome != "success":
        return part.model_response_object()
    result = to_jsonable_python(part.content, fallback=str, bytes_mode="base64")
    return result if isinstance(result, dict) else {"result": result}


def to_response(response: LlmResponse, model: str) -> ModelResponse:
    parts: list[ModelResponsePart] = []
    for part in (response.content and response.content.parts) or []:
        if call := part.function_call:
            # Gemini wants each call back with its signature.
            details = {_SIGNATURE: part.thought_signature.hex()} if part.thought_signature else None
            made = ToolCallPart(
                call.name or "", call.args, id=call.id, provider_name="burnish", provider_details=details
            )
            parts.append(made)
        elif part.text and not part.thought:
            parts.append(TextPart(part.text))
    input_tokens, output_tokens = token_counts(response)
    return ModelResponse(
        parts,
        usage=RequestUsage(input_tokens=input_tokens, output_tokens=output_tokens),
        model_name=model,
        finish_reason=_ENDINGS.get(stop_reason(response), "error"),
        provider_details=response.custom_metadata,
    )


def finish_reason(response: ModelResponse) -> types.FinishReason:
    reasons = {"length": "MAX_TOKENS", "content_filter": "SAFETY", "error": "OTHER"}
    return types.FinishReason(reasons.get(response.finish_reason or "", "STOP"))
