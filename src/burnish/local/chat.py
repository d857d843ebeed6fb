"""Between ADK's requests and llama.cpp's chat messages."""

import json
import re
from typing import Any

import jsonschema
from google.adk.models.llm_request import LlmRequest
from google.genai import types
from pydantic import TypeAdapter

from burnish.core.records import canonical_json
from burnish.local.runtime import Runtime
from burnish.models.schemas import parameters_of, to_json_schema

# Granite 3 writes its calls as text after this marker. llama.cpp neither parses nor renders them.
CALL_MARKER = "<|tool_call|>"
Json = dict[str, Any]


def uses_marker(runtime: Runtime) -> bool:
    return CALL_MARKER in runtime.chat_template and "tool_calls" not in runtime.chat_template


def messages(request: LlmRequest, runtime: Runtime) -> list[Json]:
    found: list[Json] = []
    if request.config.system_instruction:
        found.append({"role": "system", "content": runtime.as_text(str(request.config.system_instruction))})
    for content in request.contents:
        parts = content.parts or []
        text = runtime.as_text("".join(part.text for part in parts if part.text and not part.thought))
        calls = [part.function_call for part in parts if part.function_call]
        for result in (part.function_response for part in parts if part.function_response):
            body = runtime.as_text(canonical_json(result.response))
            found.append({"role": "tool", "name": result.name, "tool_call_id": result.name, "content": body})
        if calls:
            found.append(_calling_message(calls, runtime))
        elif text:
            found.append({"role": "assistant" if content.role == "model" else "user", "content": text})
    return found


def _calling_message(calls: list[types.FunctionCall], runtime: Runtime) -> Json:
    def dump(value: Any) -> str:
        return runtime.as_text(json.dumps(value, ensure_ascii=False))

    if uses_marker(runtime):
        listed = [{"name": call.name, "arguments": call.args or {}} for call in calls]
        return {"role": "assistant", "content": CALL_MARKER + dump(listed)}
    tool_calls = [
        {"id": call.name, "type": "function", "function": {"name": call.name, "arguments": dump(call.args or {})}}
        for call in calls
    ]
    return {"role": "assistant", "content": "", "tool_calls": tool_calls}


def tools(request: LlmRequest) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {"name": tool.name, "description": tool.description or "", "parameters": parameters_of(tool)},
        }
        for group in request.config.tools or []
        if isinstance(group, types.Tool)
        for tool in group.function_declarations or []
    ]


def must_call(request: LlmRequest) -> bool:
    calling = request.config.tool_config and request.config.tool_config.function_calling_config
    return bool(calling and calling.mode == types.FunctionCallingConfigMode.ANY)


def starts_a_call(text: str, offered: list[Json]) -> bool:
    """Granite sometimes leaves the marker out, and replies with the call's JSON alone."""
    names = "|".join(re.escape(tool["function"]["name"]) for tool in offered)
    return CALL_MARKER in text or bool(
        re.match(rf'\s*\[?\s*{{.{{0,80}}?"(?:name|function|type)": ?"(?:{names})"', text)
    )


def reply_schema(request: LlmRequest) -> Json | None:
    schema: Any = request.config.response_json_schema or request.config.response_schema
    if schema is None or isinstance(schema, dict):
        return schema
    return to_json_schema(schema) if isinstance(schema, types.Schema) else TypeAdapter(schema).json_schema()


def grammar(schema: Json, prefix: str = "") -> str:
    """An llguidance grammar for `prefix` followed by JSON that fits `schema`."""
    start = f"{json.dumps(prefix)} value" if prefix else "value"
    return f"%llguidance {{}}\nstart: {start}\nvalue: %json {json.dumps(_closed(schema))}"


def _closed(schema: Json) -> Json:
    """Forbids extra keys, which a small model would otherwise keep adding."""
    return {"additionalProperties": False, **schema} if "properties" in schema else schema


def calls_schema(offered: list[Json]) -> Json:
    """What may follow the marker: a few calls, each fitting its tool's parameters."""
    options, definitions = [], {}
    for tool in offered:
        arguments = dict(tool["function"]["parameters"])
        definitions.update(arguments.pop("$defs", {}))
        properties = {"name": {"const": tool["function"]["name"]}, "arguments": _closed(arguments)}
        options.append(_closed({"type": "object", "properties": properties, "required": ["name", "arguments"]}))
    return {"type": "array", "items": {"anyOf": options}, "minItems": 1, "maxItems": 4, "$defs": definitions}


def marked_calls(text: str, offered: list[Json]) -> list[Json] | None:
    """The calls after the marker, or None if they do not fit the tools."""
    try:
        calls, _ = json.JSONDecoder().raw_decode(text.partition(CALL_MARKER)[2].lstrip())
        jsonschema.validate(calls, calls_schema(offered))
    except (ValueError, jsonschema.ValidationError):
        return None
    return list(calls)


def native_calls(message: Json) -> list[Json]:
    functions = [call["function"] for call in message.get("tool_calls") or []]
    return [{"name": call["name"], "arguments": json.loads(call["arguments"] or "{}")} for call in functions]
