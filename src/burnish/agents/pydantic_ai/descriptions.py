"""Giving a Pydantic AI agent's tools a prompt's descriptions. Evaluation and serving share this."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability


@dataclass
class ToolDescriptions(AbstractCapability[Any]):
    descriptions: Mapping[str, str]

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        return [replace(tool, description=self.descriptions.get(tool.name, tool.description)) for tool in tool_defs]
