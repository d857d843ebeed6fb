"""Any model that Burnish can name, serving a Pydantic AI agent."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.google_llm import Gemini
from google.adk.models.llm_request import LlmRequest
from google.genai import types
from pydantic_ai import RunContext
from pydantic_ai.messages import InstructionPart, ModelMessage, ModelResponse, SystemPromptPart
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.settings import ModelSettings

from burnish.models.calls import last_response
from burnish.models.pydantic_ai.messages import to_contents, to_response

_SETTINGS = {
    "max_tokens": "max_output_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "stop_sequences": "stop_sequences",
}


class BurnishModel(Model[None]):
    """Requests go through `llm`, so a local model keeps its call cache and its constraints on arguments."""

    def __init__(self, llm: BaseLlm, before_request: Callable[[LlmRequest], None] | None = None) -> None:
        super().__init__(profile=ModelProfile(supports_json_schema_output=True))
        self.llm = llm
        self._before_request = before_request

    @property
    def model_name(self) -> str:
        return self.llm.model

    @property
    def system(self) -> str:
        return "burnish"

    @classmethod
    def supported_native_tools(cls) -> frozenset[type[AbstractNativeTool]]:
        return frozenset()

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        settings, parameters = self.prepare_request(model_settings, model_request_parameters)
        config = self._config(settings or {}, parameters)
        config.system_instruction = system_text(messages, parameters) or None
        # Gemini refuses a call id that it did not issue, and the others need one.
        contents = to_contents(messages, own_ids_only=isinstance(self.llm, Gemini))
        request = LlmRequest(model=self.llm.model, contents=contents, config=config)
        if self._before_request:
            await asyncio.to_thread(self._before_request, request)
        reply = await last_response(self.llm, request)
        return to_response(reply, reply.model_version or self.llm.model)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        """The whole reply comes at once."""
        response = await self.request(messages, model_settings, model_request_parameters)
        _, parameters = self.prepare_request(model_settings, model_request_parameters)
        yield CompletedStreamedResponse(response, model_request_parameters=parameters, replay_events=True)

    def _config(self, settings: ModelSettings, parameters: ModelRequestParameters) -> types.GenerateContentConfig:
        chosen: dict[str, Any] = {_SETTINGS[name]: value for name, value in settings.items() if name in _SETTINGS}
        if tools := [*parameters.declared_function_tools, *parameters.output_tools]:
            declarations = [
                types.FunctionDeclaration(
                    name=tool.name, description=tool.description, parameters_json_schema=tool.parameters_json_schema
                )
                for tool in tools
            ]
            chosen["tools"] = [types.Tool(function_declarations=declarations)]
            if not parameters.allow_text_output:
                chosen["tool_config"] = {"function_calling_config": {"mode": "ANY"}}
        if parameters.output_mode == "native" and parameters.output_object:
            # ADK's LiteLlm reads only `response_schema`, in which Gemini takes only part of JSON Schema.
            key = "response_json_schema" if isinstance(self.llm, Gemini) else "response_schema"
            chosen |= {"response_mime_type": "application/json", key: parameters.output_object.json_schema}
        return types.GenerateContentConfig(**chosen)


def system_text(messages: list[ModelMessage], parameters: ModelRequestParameters) -> str:
    """Joins the system prompts and the instructions, since other libraries have only one such text."""
    prompts = [part.content for message in messages for part in message.parts if isinstance(part, SystemPromptPart)]
    return "\n\n".join(filter(None, [*prompts, InstructionPart.join(parameters.instruction_parts or [])]))
