"""Redacting a request on its way to a model that is not the agent's own."""

from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.genai import types
from pydantic_core import to_jsonable_python

from burnish.privacy import Redactor


def screen_request(request: LlmRequest, redactor: Redactor) -> list[Any]:
    """Changes the request, but none of the session's objects that it shares. Returns what the model will read."""
    shown: list[Any] = []

    def redact(value: Any) -> Any:
        shown.append(redactor.value(to_jsonable_python(value, fallback=str, bytes_mode="base64")))
        return shown[-1]

    def screened(part: types.Part) -> types.Part:
        if call := part.function_call:
            return part.model_copy(update={"function_call": call.model_copy(update={"args": redact(call.args)})})
        if result := part.function_response:
            return types.Part(
                function_response=types.FunctionResponse(
                    id=result.id, name=result.name, response=redact(result.response)
                )
            )
        if part.text is not None:
            return part.model_copy(update={"text": redact(part.text)})
        return types.Part(text="(An attachment was left out, because it cannot be redacted.)")

    if request.config.system_instruction:
        request.config.system_instruction = redact(str(request.config.system_instruction))
    request.contents = [
        types.Content(role=content.role, parts=[screened(part) for part in content.parts or []])
        for content in request.contents
    ]
    return shown
