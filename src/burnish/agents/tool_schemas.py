"""The tools of an agent that has no code: from a file, from the schemas in its logs, or else from its logged calls."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from burnish.core.errors import InputError
from burnish.core.files import read_json
from burnish.core.records import Stored
from burnish.core.session import Session, ToolCall
from burnish.core.tools import PARAMETER_KEYS, ToolSignature, function_in, signatures_in

_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
_DEEPEST = 6
_OTHER_KEYS = ("type", "name", "description", "strict")


class LoggedTools(Stored):
    tools: list[ToolSignature] = Field(default_factory=list)
    inferred: list[str] = Field(default_factory=list)
    """The tools whose schemas were inferred from calls, because no log had one."""


def read_tools(path: Path) -> list[ToolSignature]:
    return declared_tools(read_json(path), path)


def declared_tools(document: object, path: object) -> list[ToolSignature]:
    """`path` says where the document is, in an error."""
    schemas = document.get("tools") if isinstance(document, dict) else document
    if not isinstance(schemas, list):
        raise InputError(f"{path}: expected a JSON list of tool schemas, in OpenAI's form.")
    tools: dict[str, ToolSignature] = {}
    for number, schema in enumerate(schemas, 1):
        if not (found := signatures_in([schema], ()) if isinstance(schema, dict) else []):
            raise InputError(f'{path}, item {number}: expected {{"type": "function", "function": {{"name": …}}}}.')
        if fault := _fault_in(function_in(schema)):
            raise InputError(f"{path}, item {number}: {fault}")
        if tools.setdefault(found[0].name, found[0]) is not found[0]:
            raise InputError(f"{path}, item {number}: an earlier tool is also named {found[0].name!r}.")
    return list(tools.values())


def _fault_in(function: Mapping[str, Any]) -> str | None:
    """Finds bad parameters or a misspelt key. Either would silently leave the tool with no arguments."""
    if any(not isinstance(function.get(key) or {}, dict) for key in PARAMETER_KEYS):
        return "its parameters must be a JSON Schema object."
    if not function.keys().isdisjoint(PARAMETER_KEYS):
        return None
    unknown = [key for key in function if key not in _OTHER_KEYS]
    return f"unknown key {unknown[0]!r}. A tool has a name, a description and parameters." if unknown else None


def logged_tools(sessions: Sequence[Session], earlier: LoggedTools) -> LoggedTools:
    """Adds the tools in these sessions to `earlier`. A missing schema is inferred from the calls that worked."""
    stated = {tool.name: tool for tool in earlier.tools if tool.name not in earlier.inferred}
    stated |= {tool.name: tool for session in sessions for tool in signatures_in(session.tools, ())}
    calls: dict[str, list[ToolCall]] = defaultdict(list)
    for call in (call for session in sessions for call in session.tool_calls):
        if call.name not in stated and _NAME.fullmatch(call.name):
            calls[call.name].append(call)
    inferred = {tool.name: tool for tool in earlier.tools if tool.name not in stated}
    for name, made in calls.items():
        # With the wrong prompt every call may fail, and the tool still exists.
        examples = [call.args for call in made if not call.error] or [call.args for call in made]
        if len(made) > 1 or not made[0].error:
            inferred[name] = ToolSignature(
                name=name, description="", parameters=_schema(examples), may_run=False, on_root=True
            )
    tools = sorted((inferred | stated).values(), key=lambda tool: tool.name)
    return LoggedTools(tools=tools, inferred=sorted(inferred))


def _schema(values: Iterable[Any], depth: int = 0) -> dict[str, Any]:
    """Infers a schema with names and types only, because a value may be a user's words."""
    values = [value for value in values if value is not None]
    kinds = {_TYPES.get(type(value), "string") for value in values}
    kind = kinds.pop() if len(kinds) == 1 else "string"
    if kind == "array":
        items = [item for value in values for item in value] if depth < _DEEPEST else []
        return {"type": kind, "items": _schema(items, depth + 1)}
    if kind != "object" or depth >= _DEEPEST:
        return {"type": kind}
    names = dict.fromkeys(name for value in values for name in value if _NAME.fullmatch(name))
    return {
        "type": kind,
        "properties": {name: _schema((value.get(name) for value in values), depth + 1) for name in names},
        "required": [name for name in names if all(name in value for value in values)],
    }
