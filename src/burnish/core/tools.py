"""The signature of a tool."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from pydantic import Field

from burnish.core.candidate import descriptions_in, marker, split, tool_key
from burnish.core.records import Record

# The keys under which OpenAI, Anthropic and MCP put a tool's parameters.
PARAMETER_KEYS = ("parameters", "input_schema", "inputSchema")


class ToolSignature(Record):
    name: str
    description: str
    parameters: dict[str, Any]
    may_run: bool
    on_root: bool
    """Whether the agent that reads the prompt has this tool itself, not only one of its sub-agents."""
    owners: list[str] = Field(default_factory=list)
    """The names of the agents that have it, in an ADK tree."""

    @property
    def summary(self) -> str:
        return summary(self.description)

    def choices(self, parameter: str) -> list[Any]:
        """The values of an enumerated parameter."""
        schema = self.parameters.get("properties", {}).get(parameter)
        if not isinstance(schema, dict):
            return []
        named = self.parameters.get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2], {})
        return list(schema.get("enum") or named.get("enum") or [])


def summary(description: str) -> str:
    """The first paragraph on one line, without braces, so that it cannot form a marker or a variable."""
    return " ".join(description.strip().partition("\n\n")[0].split()).replace("{", "(").replace("}", ")")


def described(tools: Iterable[ToolSignature], descriptions: Mapping[str, str]) -> list[ToolSignature]:
    return [tool.model_copy(update={"description": descriptions.get(tool.name, tool.description)}) for tool in tools]


def unread_description(prompt: str, tools: Sequence[ToolSignature]) -> str | None:
    """A message if the prompt describes a tool that the agent does not have."""
    names = [tool.name for tool in tools]
    for name in (name for name in descriptions_in(split(prompt)) if name not in names):
        nearest = difflib.get_close_matches(name, names, n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Its tools are: {', '.join(names) or 'none'}."
        return f"`{marker(tool_key(name))}` names no tool of the agent. {hint}"
    return None


def signatures_in(schemas: Iterable[Mapping[str, Any]], read_only: Collection[str]) -> list[ToolSignature]:
    """Reads schemas in OpenAI's form, with or without the `function` wrapper. Those with no name are skipped."""
    functions = map(function_in, schemas)
    return [_signature(each, read_only) for each in functions if each.get("name") and isinstance(each["name"], str)]


def function_in(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    return inner if isinstance(inner := schema.get("function"), dict) else schema


def _signature(function: Mapping[str, Any], read_only: Collection[str]) -> ToolSignature:
    parameters = next(filter(None, map(function.get, PARAMETER_KEYS)), None)
    return ToolSignature(
        name=function["name"],
        description=str(function.get("description") or ""),
        parameters=parameters if isinstance(parameters, dict) else {},
        may_run=function["name"] in read_only,
        on_root=True,
    )
