"""The signature of a tool."""

from typing import Any

from pydantic import Field

from burnish.core.records import Record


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
    """On one line and without braces, so that it can make neither a marker nor a variable."""
    return " ".join(description.strip().partition("\n\n")[0].split()).replace("{", "(").replace("}", ")")
