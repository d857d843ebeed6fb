"""Turns a model's name into an ADK model that retries and keeps within its quota."""

import os
from pathlib import Path
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.google_llm import Gemini
from google.adk.models.registry import LLMRegistry
from google.genai import types

from burnish.core.errors import InputError, describe, missing_extra
from burnish.local.llm import LocalLlm
from burnish.models.location import keep_to_the_region, model_location, uses_vertex
from burnish.models.names import LOCAL_PREFIX, canonical_name
from burnish.models.throttle import TIMEOUT_SECONDS
from burnish.models.throttled import throttled

DEFAULT_LOCAL_MODEL = "local/ibm-granite/granite-3.3-2b-instruct"


def resolve_model(model: str | BaseLlm, folder: Path = Path(), cache: Path | None = None) -> BaseLlm:
    """Nothing is downloaded or called yet. A local model's path is relative to `folder`."""
    keep_to_the_region()
    if isinstance(model, str):
        model = _by_name(canonical_name(model))
    if isinstance(model, LocalLlm):
        return model.model_copy(update={"folder": folder, "cache": cache})
    if isinstance(model, Gemini) and model.client is None:
        # With no options at all, google-genai makes one hidden retry of a lost connection.
        settings = {
            "retry_options": model.retry_options or types.HttpRetryOptions(attempts=1),
            "client_kwargs": model.client_kwargs or _gemini_client(),
        }
        return throttled(model.model_copy(update=settings), client_retries=model.retry_options is not None)
    if (arguments := getattr(model, "_additional_args", None)) is not None:
        # LiteLLM's retries would hide each 429 from the throttle, so they are off unless the owner set them.
        own_retries = "num_retries" in arguments or "max_retries" in arguments
        model = throttled(model, client_retries=own_retries)
        model._additional_args = ({} if own_retries else {"max_retries": 0}) | arguments  # type: ignore[attr-defined]
        return model
    return throttled(model)


def _gemini_client() -> dict[str, Any]:
    options: dict[str, Any] = {"http_options": types.HttpOptions(timeout=int(TIMEOUT_SECONDS * 1000))}
    project = os.environ.get("GOOGLE_CLOUD_PROJECT") or os.environ.get("PROJECT_ID")
    if project and uses_vertex(os.environ):
        options |= {"vertexai": True, "project": project, "location": model_location()}
    return options


def _by_name(name: str) -> BaseLlm:
    if name.startswith(LOCAL_PREFIX):
        return LocalLlm(model=name)
    if "/" in name and not name.startswith("projects/"):
        return _through_litellm(name)
    try:
        return LLMRegistry.new_llm(name)
    except (ValueError, ImportError) as error:
        raise InputError(
            f"Unknown model {name!r}. Use gemini-…, local/<hub id or path>, provider/model or provider:model."
        ) from error


def _through_litellm(name: str) -> BaseLlm:
    # Otherwise the import fetches a price list from the internet.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    try:
        import litellm
        from google.adk.models.lite_llm import LiteLlm
    except ImportError as error:
        raise missing_extra(f"The model {name}", "litellm") from error
    litellm.suppress_debug_info = True
    try:
        litellm.get_llm_provider(name)
    except Exception as error:
        raise InputError(f"LiteLLM does not know the provider of {name!r}: {describe(error)}") from error
    return LiteLlm(model=name, drop_params=True)
