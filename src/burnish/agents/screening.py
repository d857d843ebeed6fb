"""Redacting a request on its way to a model that is not the agent's own."""

from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.genai import types
from pydantic_core import to_jsonable_python

from burnish.privacy import Redactor

_ATTACHMENT = "(An attachment was left out, because it cannot be redacted.)"


def screen_request(request: LlmRequest, redactor: Redactor, state: Any) -> Any:
    """Changes the request, but none of the session's objects that it shares. Returns what the model will read."""
    said = [[_payload(part) for part in content.parts or []] for content in request.contents]
    # Everything is redacted together, because a value may be recognised only by its key in another part.
    whole = [str(request.config.system_instruction or ""), said, state]
    instruction, said, _ = redactor.value(to_jsonable_python(whole, fallback=str, bytes_mode="base64"))
    request.config.system_instruction = instruction or None
    request.contents = [
        types.Content(role=content.role, parts=list(map(_with_payload, content.parts or [], payloads)))
        for content, payloads in zip(request.contents, said, strict=True)
    ]
    return [instruction, said]


def _payload(part: types.Part) -> Any:
    if part.function_call:
        return part.function_call.args
    return part.function_response.response if part.function_response else part.text


def _with_payload(part: types.Part, payload: Any) -> types.Part:
    if call := part.function_call:
        return part.model_copy(update={"function_call": call.model_copy(update={"args": payload})})
    if result := part.function_response:
        return types.Part(function_response=types.FunctionResponse(id=result.id, name=result.name, response=payload))
    return types.Part(text=_ATTACHMENT) if payload is None else part.model_copy(update={"text": payload})
