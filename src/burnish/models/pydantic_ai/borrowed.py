"""A Pydantic AI agent's own model, as Burnish's judge and writer."""

from collections.abc import AsyncGenerator
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import TypeAdapter
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings

from burnish.models.calls import visible_text
from burnish.models.pydantic_ai.messages import finish_reason


class BorrowedLlm(BaseLlm):
    """An ADK model that supports only what a Caller sends: an instruction, a message and a reply schema."""

    lender: Any

    @classmethod
    def of(cls, model: Model[Any]) -> "BorrowedLlm":
        return cls(model=model.model_id, lender=model)

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        config, parameters = llm_request.config, ModelRequestParameters()
        if isinstance(config.response_schema, type):
            output = OutputObjectDefinition(TypeAdapter(config.response_schema).json_schema())
            # Prompted output is the only way of asking for JSON that every model supports.
            parameters = ModelRequestParameters(output_mode="prompted", output_object=output)
        message = "\n\n".join(map(visible_text, llm_request.contents))
        request = ModelRequest.user_text_prompt(message, instructions=str(config.system_instruction or "") or None)
        settings = ModelSettings(max_tokens=config.max_output_tokens) if config.max_output_tokens else None
        # The agent closes the model's client after each batch of runs, and entering the model opens it again.
        async with self.lender as model:
            response = await model_request(
                model, [request], model_settings=settings, model_request_parameters=parameters, instrument=False
            )
        yield LlmResponse(
            content=types.ModelContent(response.text or ""),
            finish_reason=finish_reason(response),
            usage_metadata=types.GenerateContentResponseUsageMetadata(
                prompt_token_count=response.usage.input_tokens, candidates_token_count=response.usage.output_tokens
            ),
        )
