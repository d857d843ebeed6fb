"""The text in spans, by OpenTelemetry's GenAI conventions and in the attributes of ADK's first schema."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from burnish.core.session import Attachment, ToolCall
from burnish.logs import messages
from burnish.logs.adk_parts import SEARCH, without_unmarked_thoughts
from burnish.logs.chat_records import Recent
from burnish.logs.messages import Message
from burnish.logs.model_spans import exchange_in
from burnish.logs.spans import INPUT, OUTPUT, Span
from burnish.logs.trace_runs import ADK_SCOPE, ModelRequest
from burnish.logs.values import structured

ADK = "gcp.vertex.agent."
ARGUMENTS = ("gen_ai.tool.call.arguments", "tool_arguments", f"{ADK}tool_call_args", INPUT)
RESULTS = ("gen_ai.tool.call.result", "tool_response", f"{ADK}tool_response", OUTPUT)
_ALWAYS_JSON = (
    *("gen_ai.input.messages", "gen_ai.output.messages", "pydantic_ai.all_messages"),
    *(f"{ADK}llm_request", f"{ADK}llm_response"),
)
_CONTENT = (*_ALWAYS_JSON, *ARGUMENTS[:-1], *RESULTS[:-1], "gen_ai.system_instructions", "final_result", "metadata")
_UNRECORDED = (None, "<not specified>", "<not serializable>", '{"result": "<not specified>"}')
# Tempo's default limit is 2,048 bytes. A character that the cut splits is dropped or replaced.
_TEMPO_CUT = range(2045, 2055)
_GROUNDING_COUNTS = ("adk.experimental.grounding.query_count", "adk.experimental.grounding.chunk_count")


@dataclass
class ModelOutput:
    said: list[Message]
    """Empty if it was not recorded."""
    is_sure: bool = True
    """False if a thought may have been taken for the answer, or the reverse."""
    may_lack_findings: bool = False


def attribute(spans: Iterable[Span], *keys: str) -> Any:
    for span in spans:
        for key in keys:
            if (value := span.attributes.get(key)) is not None and value not in _UNRECORDED:
                return value
    return None


def json_in(spans: Iterable[Span], key: str, kind: type) -> Any:
    """An attribute's JSON value. Empty if it was cut, since half a history would lack the last question."""
    found = (structured(span.attributes.get(key)) for span in spans)
    return next((value for value in found if value and isinstance(value, kind)), kind())


def input_of(request: ModelRequest) -> list[Message]:
    if recorded := json_in(request.spans, "gen_ai.input.messages", list):
        said: Iterable[Message] = map(messages.from_otel, recorded)
    elif contents := json_in(request.spans, f"{ADK}llm_request", dict).get("contents"):
        said = map(messages.from_gemini, contents)
    else:
        # Langfuse moves a span's messages out of its attributes.
        said = exchange_in(request.spans[0], Recent()).given if INPUT in request.spans[0].attributes else []
    return messages.with_executed_code(messages.with_instruction_in_place(said))


def output_of(request: ModelRequest) -> ModelOutput:
    # ADK's first schema has the whole response. The conventions leave out its code, its grounding and its thoughts.
    if (response := json_in(request.spans, f"{ADK}llm_response", dict)).get("content"):
        return ModelOutput([messages.from_gemini(response["content"], response.get("grounding_metadata"))])
    recorded = [each for each in json_in(request.spans, "gen_ai.output.messages", list) if _has_content(each)]
    output = ModelOutput(list(map(messages.from_otel, recorded)))
    if not recorded and OUTPUT in request.spans[0].attributes:
        return ModelOutput(exchange_in(request.spans[0], Recent()).reply)
    if not recorded or not is_adks(request):
        return output
    reply = output.said[-1]
    if not any(part.get("type") == "reasoning" for part in recorded[-1]["parts"]):
        thought = int(attribute(request.spans, "gen_ai.usage.reasoning.output_tokens") or 0)
        answered = int(attribute(request.spans, "gen_ai.usage.output_tokens") or 0) - thought
        reply.texts, is_sure = without_unmarked_thoughts(list(filter(None, reply.texts)), thought, answered)
        output.is_sure = is_sure or bool(reply.calls)
    if any(attribute(request.spans, key) for key in _GROUNDING_COUNTS):
        reply.built_in.append(ToolCall(name=SEARCH, built_in=True))
    else:
        tools = json_in(request.spans, "gen_ai.tool.definitions", list)
        output.may_lack_findings = any(tool.get("type") not in ("function", None) for tool in tools)
    return output


def _has_content(message: dict[str, Any]) -> bool:
    """Whether the message's content was recorded. With content turned off, a part keeps only its type and name."""
    keys = ("content", "arguments", "data", "uri", "url", "server_tool_call")
    return any(part.get(key) is not None for part in message.get("parts") or [] for key in keys)


def unlogged_files(request: ModelRequest) -> list[Attachment]:
    """ADK's first schema drops an image from the request, and only the count of its tokens shows it."""
    usage = json_in(request.spans, f"{ADK}llm_response", dict).get("usage_metadata") or {}
    kinds = {each.get("modality") for each in usage.get("prompt_tokens_details") or []}
    return [Attachment()] if kinds & {"IMAGE", "VIDEO", "AUDIO", "DOCUMENT"} else []


def is_adks(request: ModelRequest) -> bool:
    return any(span.scope == ADK_SCOPE or f"{ADK}invocation_id" in span.attributes for span in request.spans)


def instruction_of(request: ModelRequest, given: list[Message]) -> str | None:
    config = json_in(request.spans, f"{ADK}llm_request", dict).get("config") or {}
    logged = structured(attribute(request.spans, "gen_ai.system_instructions")) or config.get("system_instruction")
    if isinstance(logged, list):
        logged = "\n".join(str(part.get("content", "")) if isinstance(part, dict) else str(part) for part in logged)
    own = [messages.instruction(given), logged if isinstance(logged, str) else None]
    return "\n\n".join(dict.fromkeys(filter(None, own))) or None


def tools_of(request: ModelRequest) -> list[dict[str, Any]]:
    spans = request.spans
    tools = json_in(spans, "gen_ai.tool.definitions", list)
    tools = tools or json_in(spans, "model_request_parameters", dict).get("function_tools")
    tools = tools or (json_in(spans, f"{ADK}llm_request", dict).get("config") or {}).get("tools")
    return messages.schemas(tools or (exchange_in(spans[0], Recent()).tools if INPUT in spans[0].attributes else None))


def merged_schemas(lists: Iterable[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Merges lists of tool schemas. A tool that is in several keeps its last schema."""
    first, *later = [*lists] or [[]]
    if all(tools == first for tools in later):
        return first
    return list({tool["function"].get("name"): tool for tools in (first, *later) for tool in tools}.values())


def is_cut(span: Span, keys: Iterable[str] = _CONTENT) -> bool:
    for key in keys:
        text = span.attributes.get(key)
        if not isinstance(text, str) or text in _UNRECORDED or structured(text) is not text:
            continue
        if key in _ALWAYS_JSON or len(text.encode()) in _TEMPO_CUT or _is_unfinished_json(text):
            return True
    return False


def is_clipped(span: Span) -> bool:
    """Whether a length limit cut a message. OpenInference logs each message twice, and a limit cuts both copies."""

    def at_the_limit(text: Any) -> bool:
        return isinstance(text, str) and len(text) < _TEMPO_CUT.stop and len(text.encode()) in _TEMPO_CUT

    is_limited = at_the_limit(span.attributes.get(INPUT)) or at_the_limit(span.attributes.get(OUTPUT))
    return is_limited and any(at_the_limit(text) for key, text in span.attributes.items() if "_messages." in key)


def _is_unfinished_json(text: str) -> bool:
    try:
        from_json(text)
    except ValueError as error:
        return text.startswith(('{"', '[{"', '["')) and "EOF" in str(error)
    return False
