"""What a Gemini message holds besides its words and its function calls.

Each function takes google-genai's own objects, or their JSON in either spelling, and imports neither it nor ADK.
"""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from burnish.core.session import Attachment, ToolCall
from burnish.logs.values import column_name

SEARCH = "built_in_search"
CODE = "code_execution"
NODE = "workflow_node"
CODE_OUTPUT = "```tool_output\n"
# What ADK leaves in place of a file: in a trace, and when it keeps an upload as an artifact.
_DESCRIBED = re.compile(
    r'<inline_data: (\S+), \d+ bytes>|\[Uploaded Artifact: "(.*)"\]|Uploaded file: (.*)\. It is saved into artifacts'
)


def fields_of(value: Any) -> dict[str, Any]:
    """The fields that are set, with keys in snake case. Nested keys stay, since they may be a tool's data."""
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json", exclude_none=True)
    return {column_name(key): item for key, item in (value or {}).items() if item is not None}


def shown_parts(content: Any) -> list[dict[str, Any]]:
    """A message's parts without the model's reasoning, which may be words or drafts of an image."""
    parts = content.parts if isinstance(content, BaseModel) else (content or {}).get("parts")  # type: ignore[attr-defined]
    return [part for part in map(fields_of, parts or []) if not part.get("thought") or _is_action(part)]


def _is_action(part: dict[str, Any]) -> bool:
    return not part.keys().isdisjoint(
        ("function_call", "executable_code", "code_execution_result", "tool_call", "tool_response")
    )


def attachments(content: Any, keep: bool = False) -> list[Attachment]:
    """A message's files. Their bytes and addresses cannot be redacted, so they are dropped unless `keep` is set."""
    found = []
    for part in shown_parts(content):
        if file := fields_of(part.get("inline_data") or part.get("file_data")):
            kept = {"data": _standard_base64(file.get("data")), "uri": file.get("file_uri")} if keep else {}
            found.append(Attachment(mime_type=file.get("mime_type"), name=file.get("display_name"), **kept))
    return found


def described_file(text: str) -> Attachment | None:
    return Attachment(mime_type=found[1], name=found[2] or found[3]) if (found := _DESCRIBED.fullmatch(text)) else None


def _standard_base64(data: str | None) -> str | None:
    return data and base64.b64encode(base64.urlsafe_b64decode(f"{data}==")).decode()


def built_in_calls(content: Any, grounding: Any = None) -> list[ToolCall]:
    """The searches and the code that ran within one reply. `grounding` is the reply's `grounding_metadata`."""
    calls: list[ToolCall] = []
    for part in shown_parts(content):
        if code := fields_of(part.get("executable_code")):
            calls.append(ToolCall(name=CODE, args={"code": code.get("code", "")}, built_in=True))
        elif ran := fields_of(part.get("code_execution_result")):
            output, outcome = ran.get("output", ""), ran.get("outcome", "OUTCOME_OK")
            error = None if outcome == "OUTCOME_OK" else f"{outcome}: {output}"
            calls.append(ToolCall(name=CODE, result=output, error=error, built_in=True))
        elif used := fields_of(part.get("tool_call") or part.get("tool_response")):
            # The suggestions are a widget to show, and not findings.
            result = {key: item for key, item in used.get("response", {}).items() if key != "search_suggestions"}
            name = str(used.get("tool_type", SEARCH)).lower()
            calls.append(ToolCall(name=name, args=used.get("args", {}), result=result or None, built_in=True))
    calls = with_results_joined(calls)
    if searches := _searches(fields_of(grounding)):
        return [*searches, *(call for call in calls if call.result is not None or call.name == CODE)]
    return calls


def with_results_joined(calls: Iterable[ToolCall]) -> list[ToolCall]:
    """Joins each built-in call to its result, which is logged as a separate part or event."""
    joined: list[ToolCall] = []
    waiting: dict[str, list[int]] = defaultdict(list)
    for call in calls:
        if call.built_in and not call.args and waiting[call.name]:
            place = waiting[call.name].pop(0)
            joined[place] = joined[place].model_copy(update={"result": call.result, "error": call.error})
            continue
        if call.built_in and call.result is None and call.name != SEARCH:
            waiting[call.name].append(len(joined))
        joined.append(call)
    return joined


def executed_code(said: str, answered: str) -> ToolCall | None:
    """Reads a run of ADK's code executor, which is logged as a model message and then a user message."""
    _, opens, code = said.rpartition("```tool_code\n")
    if not opens or not answered.startswith(CODE_OUTPUT):
        return None
    code, output = (re.sub(r"\n```\Z", "", text) for text in (code, answered.removeprefix(CODE_OUTPUT)))
    return ToolCall(name=CODE, args={"code": code}, result=output, built_in=True)


def without_unmarked_thoughts(texts: list[str], thought: int, answered: int | None) -> tuple[list[str], bool]:
    """The answer among a reply's texts, in a log that does not mark thoughts, and whether that is certain.

    Thoughts come first, in one part. `thought` and `answered` count the tokens spent on each.
    """
    if thought and not answered:
        return [], True
    return texts[-1:], len(texts) <= (2 if thought else 1)


def _searches(grounding: dict[str, Any]) -> list[ToolCall]:
    """The searches in grounding metadata. Providers give no page text, so the statements it supports stand in."""
    supported: dict[int, list[str]] = defaultdict(list)
    for support in map(fields_of, grounding.get("grounding_supports", [])):
        for index in support.get("grounding_chunk_indices", []):
            supported[index] += filter(None, [support.get("segment", {}).get("text")])
    chunks = grounding.get("grounding_chunks", [])
    findings = []
    for index, chunk in enumerate(chunks):
        source = fields_of(next(iter(fields_of(chunk).values()), None))
        text = source.get("text") or source.get("rag_chunk", {}).get("text")
        if found := {"text": text} if text else {"supports": supported[index]} if supported[index] else None:
            findings.append({key: source[key] for key in ("title", "uri") if key in source} | found)
    kinds = ("web_search_queries", "retrieval_queries", "image_search_queries")
    queries = [query for kind in kinds for query in grounding.get(kind, [])]
    if not queries and not chunks:
        return []
    return [ToolCall(name=SEARCH, args={"queries": queries}, result=findings or None, built_in=True)]
