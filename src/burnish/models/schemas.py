"""A tool's parameters as JSON Schema."""

from typing import Any

from google.genai import types


def to_json_schema(schema: types.Schema) -> dict[str, Any]:
    return schema.json_schema.model_dump(mode="json", exclude_none=True, by_alias=True)


def parameters_of(tool: types.FunctionDeclaration) -> dict[str, Any]:
    return untitled(tool.parameters_json_schema or (to_json_schema(tool.parameters) if tool.parameters else {}))


def untitled(schema: dict[str, Any]) -> dict[str, Any]:
    # Generated titles only repeat the names, and every token is slow on a CPU.
    properties = {name: _without_title(value) for name, value in schema.get("properties", {}).items()}
    return {"type": "object", **_without_title(schema), "properties": properties}


def _without_title(schema: Any) -> Any:
    return {key: value for key, value in schema.items() if key != "title"} if isinstance(schema, dict) else schema
