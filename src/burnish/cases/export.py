"""The golden set as an ADK eval set or a CSV file."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from burnish.cases.case import Case
from burnish.cases.eval_sets import OWN_FIELDS, eval_set_drafts
from burnish.cases.files import JSON_LINES, OTHER_FORMATS
from burnish.cases.spreadsheet import COLUMNS, as_spreadsheet
from burnish.core import sheets
from burnish.core.errors import InputError
from burnish.core.outputs import Output
from burnish.core.session import Attachment, ToolCall, Turn

_EVAL_SET = Output("export", r'\s*\{\s*"eval_set_id":\s*"[^"]*_golden",\s*"name":\s*"The golden set of ')
_SHEET = Output("export", "[,\t]".join(COLUMNS) + "\n")


def write_export(path: Path, cases: Sequence[Case], app_name: str, inputs: Iterable[Path]) -> None:
    """The file's ending decides its format."""
    if (suffix := path.suffix.lower()) in (*JSON_LINES, *OTHER_FORMATS):
        raise InputError(f"{path}: Burnish does not write {suffix} files. End the name with .json, .csv or .tsv.")
    if suffix in sheets.SUFFIXES:
        text = as_spreadsheet(cases, "," if suffix == ".csv" else "\t")
        # Excel reads a file as UTF-8 only if it starts with a byte order mark.
        _SHEET.write(path, text.encode("utf-8" if text.isascii() else "utf-8-sig"), inputs)
    else:
        _EVAL_SET.write(path, eval_set_text(cases, app_name).encode(), inputs)


def eval_set_text(cases: Sequence[Case], app_name: str) -> str:
    return json.dumps(eval_set(cases, app_name), indent=2) + "\n"


def eval_set(cases: Sequence[Case], app_name: str) -> dict[str, Any]:
    return {
        "eval_set_id": f"{app_name}_golden",
        "name": f"The golden set of {app_name}",
        "format": 1,
        "eval_cases": [_eval_case(case, app_name) for case in cases],
    }


def _eval_case(case: Case, app_name: str) -> dict[str, Any]:
    named = [ToolCall(name=case.expected_tool)] if case.expected_tool else []
    last = Turn(
        user=case.question,
        attachments=case.attachments,
        answer=case.reference,
        tool_calls=case.expected_calls or case.recorded_calls or named,
    )
    said: dict[str, Any] = {
        "conversation": [_invocation(turn, f"{case.id}-{n}") for n, turn in enumerate([*case.history, last], 1)]
    }
    if case.user_goal and not (case.history or case.attachments):
        said = {"conversation_scenario": {"starting_prompt": case.question, "conversation_plan": case.user_goal}}
    exported = {
        "eval_id": case.id,
        **said,
        "session_input": {"app_name": app_name, "user_id": case.user or "user", "state": case.state},
        OWN_FIELDS: {},
    }
    # Burnish's own key holds only what ADK's fields would lose, so an edit made with ADK's tools is imported too.
    ((_, draft),) = eval_set_drafts({"eval_cases": [exported]}, Path())
    read_back = Case(**draft)
    lost = {name for name, value in case if value != getattr(read_back, name)}
    return exported | {OWN_FIELDS: case.model_dump(mode="json", include={"role", *lost})}


def _parts(text: str | None, attachments: Sequence[Attachment]) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = [{"text": text}] if text or not attachments else []
    for each in attachments:
        file = {"mime_type": each.mime_type, "display_name": each.name}
        parts.append(
            {"inline_data": file | {"data": each.data}} if each.data else {"file_data": file | {"file_uri": each.uri}}
        )
    return parts


def _invocation(turn: Turn, invocation_id: str) -> dict[str, Any]:
    calls = {f"call-{n}": call for n, call in enumerate(turn.tool_calls, 1)}
    responses = [
        {"id": key, "name": c.name, "response": c.result if isinstance(c.result, dict) else {"result": c.result}}
        for key, c in calls.items()
        if c.result is not None
    ]
    answer = _parts(turn.answer, turn.answer_attachments) if turn.answer or turn.answer_attachments else None
    return {
        "invocation_id": invocation_id,
        "user_content": {"role": "user", "parts": _parts(turn.user, turn.attachments)},
        "final_response": {"role": "model", "parts": answer} if answer else None,
        "intermediate_data": {
            "tool_uses": [{"id": key, "name": call.name, "args": call.args} for key, call in calls.items()],
            "tool_responses": responses,
        },
    }
