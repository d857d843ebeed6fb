"""A Pydantic AI agent's own model, whose calls go through its throttle."""

from functools import partial

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from burnish.models.names import canonical_name
from burnish.models.throttle import throttle_of


class ThrottledModel(WrapperModel):
    """The throttle retries any temporary error, because only some providers' clients retry by themselves."""

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        request = partial(super().request, messages, model_settings, model_request_parameters)
        timeout = {**(self.settings or {}), **(model_settings or {})}.get("timeout")
        return await throttle_of(canonical_name(self.model_id)).send(request, timeout=timeout)
