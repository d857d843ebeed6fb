from typing import Any

from google.adk.models.base_llm import BaseLlm

from burnish.runs.source import AgentSource

__all__ = ["AgentSource", "models_of"]


def models_of(agent: Any) -> list[BaseLlm]:
    return list(agent.models)
