"""What a model was given and what it said, in a span of any library that OpenInference or Langfuse traces."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from burnish.core.session import stop_reason
from burnish.logs import messages
from burnish.logs.chat_records import Recent
from burnish.logs.message_forms import is_message
from burnish.logs.messages import Message
from burnish.logs.spans import INPUT, OUTPUT, Span
from burnish.logs.values import decoded

_HIDDEN = ("__REDACTED__", "<truncated due to size exceeding limit>")
_FLATTENED = {"llm.input_messages.0.message.role", "llm.output_messages.0.message.role"}
_SCHEMA_KEYS = {"function", "input_schema", "parameters", "function_declarations", "type"}
_BLOCKS = ("text", "tool_use", "thinking", "redacted_thinking")
_LISTS = ("messages", "contents", "input", "prompt")
_PROMPTS = ("system", "instructions", "system_instruction", "systemInstruction")


@dataclass(slots=True)
class Exchange:
    given: list[Message]
    reply: list[Message]
    """`given` and `reply` are each empty if they were not recorded whole."""
    tools: Any


def value_of(span: Span, key: str) -> Any:
    return None if (value := span.attributes.get(key)) is None or value in _HIDDEN else decoded(value)


def exchange_in(span: Span, recent: Recent) -> Exchange:
    attributes = span.attributes
    given, reply, tools = ([], [], None) if attributes.keys().isdisjoint(_FLATTENED) else _flattened(span, recent)
    response = None
    if not reply:
        response = value_of(span, "gen_ai.output.messages") or value_of(span, OUTPUT)
        reply = _reply(response)
    if not given or given[-1].role == "system":
        given, tools = _request(value_of(span, "gen_ai.input.messages") or value_of(span, INPUT), response, recent)
    if reply and (reason := attributes.get("llm.finish_reason")):
        reply[-1].stopped = stop_reason(reason)
    if given and (prompt := value_of(span, "gen_ai.system_instructions")):
        given[:0] = _system(prompt)
    if not (tools := tools or attributes.get("gen_ai.tool.definitions")):
        holders = (decoded(attributes.get(key)) for key in ("llm.invocation_parameters", "metadata"))
        tools = next((each["tools"] for each in holders if isinstance(each, dict) and each.get("tools")), None)
    return Exchange(given, reply, tools)


def _request(body: Any, response: Any, recent: Recent) -> tuple[list[Message], Any]:
    """The messages and the tools. A response of OpenAI's repeats the prompt and the tools."""
    response = response[0] if isinstance(response, list) and response else response
    about = response if isinstance(response, dict) and "instructions" in response else {}
    if isinstance(body, dict) and not is_message(body):
        about = about | body | (body["config"] if isinstance(body.get("config"), dict) else {})
        body = next((body[key] for key in _LISTS if body.get(key)), None)
    if not body:
        return [], None
    tools = about.get("tools")
    if isinstance(body, list):
        # LangChain sends a batch of one, and Langfuse's handler lists each tool as a message.
        body = body[0] if len(body) == 1 and isinstance(body[0], list) and not isinstance(body[0][0], str) else body
        end = len(body)
        while end > 1 and _is_a_schema(body[end - 1]):
            end -= 1
        body, tools = body[:end], [each["content"] for each in body[end:]] or tools
        body = "\n".join(body) if isinstance(body[0], str) else body
    elif isinstance(body, str) and body.startswith(('[{"', '{"')):
        return [], None
    prompt = next(filter(None, map(about.get, _PROMPTS)), None) if about else None
    return [*(_system(prompt) if prompt else ()), *recent.history(INPUT, body)], tools


def _is_a_schema(item: Any) -> bool:
    is_tool = isinstance(item, dict) and len(item) == 2 and str(item.get("role")).strip().lower() == "tool"
    return is_tool and isinstance(content := item.get("content"), dict) and bool(content.keys() & _SCHEMA_KEYS)


def _system(prompt: Any) -> list[Message]:
    return messages.read([{"role": "system", "content": prompt.get("parts") if isinstance(prompt, dict) else prompt}])


def _reply(body: Any) -> list[Message]:
    if body is None or body == []:
        return []
    if isinstance(body, list) and all(isinstance(each, dict) and is_message(each) for each in body):
        return messages.read(body)
    if isinstance(body, list) and len(body) == 1 and isinstance(body[0], dict) and _wrapped(body[0]) is not None:
        body = body[0]
    if isinstance(body, dict) and is_message(body):
        return messages.read([body if "role" in body or "parts" not in body else body | {"role": "assistant"}])
    if isinstance(body, dict) and (inner := _wrapped(body)) is not None:
        said = _reply(inner)
        reason = body.get("finish_reason") or body.get("finishReason") or body.get("incomplete_details")
        if said and reason:
            said[-1].stopped = stop_reason(reason.get("reason") if isinstance(reason, dict) else reason)
        return said
    if isinstance(body, list) and all(isinstance(each, dict) and each.get("type") in _BLOCKS for each in body):
        return messages.read([{"role": "assistant", "content": body}])
    # Anything else is what the model wrote: words, or a structured reply.
    return [Message("assistant", [body if isinstance(body, str) else to_json(body).decode()])]


def _wrapped(body: dict[str, Any]) -> Any:
    """The reply within a provider's response."""
    for key in ("choices", "candidates", "generations"):
        if isinstance(several := body.get(key), list) and several and isinstance(several[0], dict | list):
            return several[0]
    if isinstance(body.get("output"), list) and ("model" in body or body.get("object") == "response"):
        return body["output"]
    if inner := next((body[key] for key in ("message", "content") if is_message(body.get(key))), None):
        return inner
    if "tool_calls" in body:
        return body | {"role": "assistant"}
    return body["text"] if "text" in body and ("finish_reason" in body or "generation_info" in body) else None


def _flattened(span: Span, recent: Recent) -> tuple[list[Message], list[Message], Any]:
    tree = _tree(span, ("llm.input_messages.", "llm.output_messages.", "llm.tools."))["llm"]
    tools = [each["tool"]["json_schema"] for each in _items(tree.get("tools"))]
    given, reply = _messages(tree.get("input_messages")), _messages(tree.get("output_messages"))
    return recent.history(INPUT, given), messages.read(reply), tools


def _messages(numbered: dict[int, Any] | None) -> list[Any]:
    """The messages in OpenAI's form. Empty if any is lost, as when a span exceeds OpenTelemetry's attribute limit."""
    items = [each["message"] for each in _items(numbered)]
    if not numbered or max(numbered) >= len(items):
        return []
    for item in items:
        if "role" not in item or item.get("content") in _HIDDEN:
            return []
        if contents := item.pop("contents", None):
            parts = [each["message_content"] for each in _items(contents)]
            if any(part.get("text") in _HIDDEN for part in parts):
                return []
            # A part with only its type repeats a call.
            parts = [part for part in parts if "text" in part or part.get("type") not in ("text", "tool_use", None)]
            item["content"] = parts or item.get("content")
        if "tool_calls" in item:
            item["tool_calls"] = [each["tool_call"] for each in _items(item["tool_calls"])]
        elif name := item.get("function_call_name"):
            item["function_call"] = {"name": name, "arguments": item.get("function_call_arguments_json")}
    return items


def listed(span: Span, key: str) -> list[Any]:
    """The list that OpenInference flattens to `KEY.0.…`, `KEY.1.…`."""
    tree = _tree(span, (f"{key}.",))
    for name in key.split("."):
        tree = tree.get(name, {})
    return _items(tree)


def _items(numbered: dict[int, Any] | None) -> list[Any]:
    return [numbered[number] for number in sorted(numbered)] if numbered else []


def _tree(span: Span, prefixes: tuple[str, ...]) -> dict[Any, Any]:
    tree: dict[Any, Any] = {}
    for key, value in span.attributes.items():
        if key.startswith(prefixes):
            branch, (path, leaf) = tree, _path(key)
            for name in path:
                branch = branch[name] if name in branch else branch.setdefault(name, {})
            branch[leaf] = value
    return tree


@lru_cache(maxsize=10_000)
def _path(key: str) -> tuple[list[str | int], str]:
    *path, leaf = key.split(".")
    return [int(name) if name.isdecimal() else name for name in path], leaf
