"""An ADK model whose calls go through its throttle."""

from collections.abc import AsyncGenerator
from functools import cache
from typing import TypeVar

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse

from burnish.models.throttle import throttle_of

Llm = TypeVar("Llm", bound=BaseLlm)


class _Throttled:
    """Marks a model that has its throttle already."""


def throttled(model: Llm, client_retries: bool = True) -> Llm:
    """Copies the model into a throttled subclass. A wrapper would change requests, since ADK checks the class."""
    twin = model.model_copy()
    if not isinstance(model, _Throttled):
        object.__setattr__(twin, "__class__", _subclass(type(model), client_retries))
    return twin


def _own_timeout(model: BaseLlm, request: LlmRequest) -> object:
    """The timeout in seconds that the owner gave LiteLLM or google-genai, if any."""
    options = (request.config.http_options, (getattr(model, "client_kwargs", None) or {}).get("http_options"))
    given = (each.get("timeout") if isinstance(each, dict) else getattr(each, "timeout", None) for each in options)
    if milliseconds := next(filter(None, given), None):
        return milliseconds / 1000
    return getattr(model, "_additional_args", {}).get("timeout")


@cache
def _subclass(kind: type[BaseLlm], client_retries: bool) -> type:
    async def generate_content_async(
        self: BaseLlm, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        # ADK runs tools between two yields, and the call's slot must be free by then.
        async def whole_reply() -> list[LlmResponse]:
            return [response async for response in kind.generate_content_async(self, llm_request, stream)]

        for response in await throttle_of(self.model).send(
            whole_reply, client_retries, _own_timeout(self, llm_request)
        ):
            yield response

    members = {"__module__": kind.__module__, "generate_content_async": generate_content_async}
    return type(kind.__name__, (kind, _Throttled), members)
