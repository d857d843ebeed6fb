"""Tools' schemas, from any provider's form to OpenAI's."""

from typing import Any

from burnish.core.tools import PARAMETER_KEYS
from burnish.logs.values import structured

_PARAMETERS = (*PARAMETER_KEYS, "parameters_json_schema", "parametersJsonSchema", "params_json_schema")
_GROUPS = ("functionDeclarations", "function_declarations", "tools")
_JSON_SCHEMA_NAMES = {
    **{f"{end}_{what}": end + what.title() for end in ("min", "max") for what in ("items", "length", "properties")},
    **{"any_of": "anyOf", "additional_properties": "additionalProperties", "defs": "$defs", "ref": "$ref"},
}


def schemas(tools: Any) -> list[dict[str, Any]]:
    """The tools in OpenAI's form, `{"type": "function", "function": {…}}`, less those that the provider runs."""
    tools = structured(tools)
    found = []
    for tool in map(structured, tools if isinstance(tools, list) else [tools]):
        if not isinstance(tool, dict):
            continue
        if isinstance(tool.get("function"), dict):
            found.append(tool if "type" in tool else {"type": "function"} | tool)
        elif group := next(filter(None, map(tool.get, _GROUPS)), None):
            found += schemas(group)
        elif tool.get("name") and tool.get("type") in (None, "function", "custom"):
            found.append({"type": "function", "function": _function(tool)})
    return found


def _function(tool: dict[str, Any]) -> dict[str, Any]:
    function = {key: tool[key] for key in ("name", "description", "strict") if tool.get(key) is not None}
    if isinstance(parameters := structured(next(filter(None, map(tool.get, _PARAMETERS)), None)), dict):
        function["parameters"] = _from_gemini(parameters) if parameters.get("type") == "OBJECT" else parameters
    return function


def _from_gemini(schema: Any) -> Any:
    """Gemini's schemas have types in capitals, and its SDK saves their keys in snake case."""
    if isinstance(schema, list):
        return list(map(_from_gemini, schema))
    if not isinstance(schema, dict):
        return schema
    plain = {_JSON_SCHEMA_NAMES.get(key, key): value for key, value in schema.items() if value is not None}
    for key, value in plain.items():
        if key == "type":
            plain[key] = str(value).lower()
        elif key in ("properties", "$defs"):
            plain[key] = {name: _from_gemini(each) for name, each in value.items()}
        elif key in ("items", "anyOf", "additionalProperties"):
            plain[key] = _from_gemini(value)
    return plain
