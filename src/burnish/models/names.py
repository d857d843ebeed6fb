"""How models are named. It loads no model library."""

import re

LOCAL_PREFIX = "local/"
_PROVIDER_AND_MODEL = re.compile(r"([\w-]+):(.+)")
_GOOGLE = ("google", "google-gla", "google-vertex", "google-cloud", "gemini")
# Where Pydantic AI's name for a provider is not LiteLLM's.
_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "together": "together_ai",
    "fireworks": "fireworks_ai",
    "moonshotai": "moonshot",
    "grok": "xai",
}


def canonical_name(name: str) -> str:
    """Converts Pydantic AI's `provider:model` to Burnish's form. Any other name is unchanged."""
    if not (match := _PROVIDER_AND_MODEL.fullmatch(name)):
        return name
    provider, model = match.groups()
    return model if provider in _GOOGLE else f"{_PROVIDERS.get(provider, provider)}/{model}"
