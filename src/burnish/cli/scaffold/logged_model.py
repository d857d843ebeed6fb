"""Turns a model's name in a log into a model_id, and says what that model needs."""

import os
import re
from importlib.util import find_spec

from burnish.core.installing import install_command
from burnish.models.names import canonical_name

# By LiteLLM's name for a provider: the names that only it serves, and its key.
_PROVIDERS = {
    "bedrock": (r"(?:\w+\.)?(?:anthropic|amazon|meta|mistral|cohere)\.", "AWS_ACCESS_KEY_ID"),
    "vertex_ai": (r"claude-.*@", "VERTEXAI_PROJECT"),
    "anthropic": (r"claude-", "ANTHROPIC_API_KEY"),
    "openai": (r"(?:ft:)?(?:(?:chat)?gpt-(?!oss)|o\d(?:-|$))", "OPENAI_API_KEY"),
    "mistral": (r"(?:mistral|ministral|magistral|codestral)-[\w-]*(?:latest|\d{4})$", "MISTRAL_API_KEY"),
    "deepseek": (r"deepseek-(?:chat|reasoner)", "DEEPSEEK_API_KEY"),
    "xai": (r"grok-", "XAI_API_KEY"),
    "cohere_chat": (r"command-", "COHERE_API_KEY"),
    "azure": (None, "AZURE_API_KEY"),
    "groq": (None, "GROQ_API_KEY"),
    "openrouter": (None, "OPENROUTER_API_KEY"),
    "together_ai": (None, "TOGETHERAI_API_KEY"),
    "fireworks_ai": (None, "FIREWORKS_AI_API_KEY"),
}
# Where LangChain's name for a provider is not LiteLLM's.
_SPELLINGS = {"azure_openai": "azure", "bedrock_converse": "bedrock", "mistralai": "mistral", "cohere": "cohere_chat"}
_GEMINI = re.compile(r"(?:(?:google|gemini|vertex_ai|models|publishers|projects)[\w./-]*[/:])?(gemini-[\w.-]+)")
_NAME = re.compile(r"[\w.:@/-]{1,200}", re.ASCII)


def model_id_of(logged: str) -> str | None:
    """The model_id, if the name identifies a hosted service. A logged name must not trigger a download or login."""
    if not _NAME.fullmatch(name := logged.strip()):
        return None
    if gemini := _GEMINI.fullmatch(name):
        return gemini[1]
    for provider, (pattern, _) in _PROVIDERS.items():
        if pattern and re.match(pattern, name):
            return f"{provider}/{name}"
    provider, _, model = canonical_name(name).partition("/")
    provider = _SPELLINGS.get(provider, provider)
    return f"{provider}/{model}" if model and provider in _PROVIDERS else None


def needs_of(model_id: str) -> str:
    if model_id.startswith("gemini-"):
        return "It needs GOOGLE_API_KEY, or PROJECT_ID for Vertex AI."
    if (provider := model_id.partition("/")[0]) not in _PROVIDERS:
        return ""
    key = _PROVIDERS[provider][1]
    extra = "which is installed" if find_spec("litellm") else f"which this adds: {install_command('litellm')}"
    return f"It needs {key}{', which is set,' if os.environ.get(key) else ''} and the litellm extra, {extra}"
