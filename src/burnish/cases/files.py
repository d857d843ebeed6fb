"""The files that people write cases in."""

import re
from pathlib import Path
from typing import Any

from burnish.cases.attachments import with_files_read
from burnish.cases.case import Case
from burnish.cases.eval_sets import Drafts, eval_set_drafts, is_eval_set
from burnish.cases.spreadsheet import find_sheet, spreadsheet_drafts
from burnish.core import sheets
from burnish.core.errors import InputError
from burnish.core.files import json_lines, parse_json, read_unfenced, require_no_fence
from burnish.core.near_misses import Kind, require_known_keys
from burnish.core.records import Authored, Stored, parse
from burnish.core.session import ToolCall, Turn

JSON_LINES = (".jsonl", ".ndjson")
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".numbers", ".yaml", ".yml", ".toml", ".xml", ".parquet")
_OPENS_JSON = re.compile(r"""\s*(?:\{\s*["']|\[\s*[{"'\]])""")
_LIST_MARKER = re.compile(r"\s*(?:[-*•]|\d{1,4}[.)])\s+")
_NESTED: dict[str, Kind] = {
    "history": Turn,
    **dict.fromkeys(("earlier_calls", "recorded_calls", "expected_calls"), ToolCall),
}
# A record that holds a case must stay within the 200 levels that pydantic reads back.
_MAX_NESTING = 100


class CasesFile(Authored, Stored):
    eval_set_id: str | None = None
    name: str | None = None
    description: str | None = None
    eval_cases: list[Case]


def read_placed_cases(path: Path, app_name: str | None = None) -> list[tuple[str, Case]]:
    """The cases in a file of any known format, each with its place in the file."""
    placed = _parse_file(path, app_name)
    for place, case in placed:
        try:
            is_storable = f"\n{' ' * (_MAX_NESTING + 1)}" not in case.model_dump_json(indent=1)
        except ValueError:
            is_storable = False
        if not is_storable:
            raise InputError(f"{path}, {place}: it is nested over {_MAX_NESTING} deep, or has invalid Unicode.")
    return placed


def _parse_file(path: Path, app_name: str | None) -> list[tuple[str, Case]]:
    text = _text(path)
    drafts: Drafts
    if _is_table(path, text):
        drafts = spreadsheet_drafts(path, text)
    elif path.suffix.lower() != ".json" and _is_json_lines(text):
        drafts = json_lines(text, path)
    elif is_eval_set(document := parse_json(text, path)):
        _require_own_session(document, app_name, path)
        drafts = eval_set_drafts(document, path)
    elif isinstance(document, dict) and not any("case" in key.lower() for key in document):
        raise InputError(f"{path}: it has no eval_cases. Burnish reads its own cases files, ADK eval sets and CSV.")
    else:
        document = {"eval_cases": document} if isinstance(document, list) else document
        if isinstance(document, dict) and isinstance(given := document.get("eval_cases"), list):
            read = [with_files_read(each, path.parent, f"{path}, eval_cases[{n}]") for n, each in enumerate(given)]
            document["eval_cases"] = read
        parse(CasesFile, document, path)
        drafts = [(f"eval_cases[{position}]", draft) for position, draft in enumerate(document["eval_cases"])]
    return [(place, _case(draft, path.parent, f"{path}, {place}")) for place, draft in drafts]


def _text(path: Path) -> str:
    if path.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"{path}: save the sheet as CSV, in UTF-8, or the cases as JSON.")
    return read_unfenced(path)


def _is_table(path: Path, text: str) -> bool:
    """Whether the suffix or the first line shows a table. A sentence such as "Question, if I may" is no header."""
    if _OPENS_JSON.match(text):
        return False
    first = text.lstrip().partition("\n")[0]
    return path.suffix.lower() in sheets.SUFFIXES or (
        not re.search(r"\?|, \w+ \w+ ", first) and bool(find_sheet(path, first))
    )


def _is_json_lines(text: str) -> bool:
    """Whether the first line is a whole object, and is not a whole file of cases."""
    first, _, rest = text.strip().partition("\n")
    is_object = first.startswith("{") and first.rstrip().endswith("}")
    return is_object and bool(rest or not re.search(r'(?i)"(?:eval_?cases|events)"\s*:', first))


def _require_own_session(document: Any, app_name: str | None, path: Path) -> None:
    """Rejects a saved ADK session from another app. An eval set is accepted whatever it calls the app."""
    is_a_session = isinstance(document, dict) and "events" in document
    if app_name and is_a_session and (app := document.get("app_name") or document.get("appName")):
        events = document["events"] if isinstance(document["events"], list) else []
        if app_name not in [app, *(event.get("author") for event in events if isinstance(event, dict))]:
            raise InputError(f"{path}: this session is from {str(app)[:60]!r}, and app_name is {app_name!r}.")


def _case(draft: Any, folder: Path, where: str) -> Case:
    case = parse(Case, with_files_read(draft, folder, where), where)
    try:
        for key, kind in _NESTED.items():
            require_known_keys(draft.get(key), kind, key)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from error
    return case


def read_cases(path: Path) -> list[Case]:
    placed = read_placed_cases(path)
    if not placed:
        raise InputError(f"{path}: eval_cases is empty. Add a case, or take this file out of the config.")
    places: dict[str, str] = {}
    for place, case in placed:
        if (first := places.setdefault(case.id, place)) != place:
            shared = "question" if case.id == case.content_hash else f"id, {case.id!r}"
            raise InputError(f"{path}: {first} and {place} have the same {shared}. Give each its own id.")
    return [case for _, case in placed]


def read_questions(path: Path) -> list[Case]:
    """A text file with one question a line, or a cases file."""
    text = _text(path)
    if path.suffix.lower() in (".json", *JSON_LINES) or _OPENS_JSON.match(text) or _is_table(path, text):
        return read_traffic_cases(path)
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    for number, line in lines.items():
        require_no_fence(line, path, number)
    is_list = all(map(_LIST_MARKER.match, lines.values()))
    return [Case(question=_LIST_MARKER.sub("", line, count=1) if is_list else line) for line in lines.values()]


def read_traffic_cases(path: Path) -> list[Case]:
    """Reads cases with ids made from their content. Repeats are allowed, because generators reuse ids."""
    return [case.model_copy(update={"id": case.content_hash}) for _, case in read_placed_cases(path)]
