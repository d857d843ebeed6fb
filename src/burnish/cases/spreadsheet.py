"""Cases in a CSV file, as a spreadsheet saves it."""

import difflib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from burnish.cases.case import Case
from burnish.cases.checks import Checks
from burnish.cases.eval_sets import OWN_FIELDS, Drafts
from burnish.core.errors import InputError
from burnish.core.progress import log
from burnish.core.sheets import MAX_CELL_CHARACTERS, Sheet, sheet_text
from burnish.core.text import printable

_LISTS = ("contains", "not_contains", "required_tools", "forbidden_tools", "tool_order", "user_turns")
_JSON = ("expected_args", "expected_changes", "history", "state", "attachments", OWN_FIELDS)
_FIRST = ("id", "question", "role", "category", "reference", "must_refuse", "expected_tool", "notes")
COLUMNS = tuple(dict.fromkeys([*_FIRST, *Checks.model_fields, *_LISTS, "user_goal", *_JSON]))
_HEADINGS = {field.replace("_", ""): field for field in COLUMNS} | {
    "query": "question",
    "questions": "question",
    "answer": "reference",
    "expectedanswer": "reference",
    "referenceanswer": "reference",
    "tool": "expected_tool",
    "note": "notes",
}


def find_sheet(path: Path, text: str) -> Sheet | None:
    return Sheet.of(path, text, "question", _field) or Sheet.of(path, text, "user_goal", _field)


def spreadsheet_drafts(path: Path, text: str) -> Drafts:
    """The fields of each case, with its line."""
    if not (sheet := find_sheet(path, text)):
        raise InputError(f"{path}: no column is headed 'question'. The columns are {', '.join(COLUMNS)}.")
    columns = _columns(sheet.headings, path)
    drafts = []
    for line, row in sheet.rows():
        cells = {field: cell for field, cell in zip(columns, row, strict=False) if field and cell}
        if cells.keys().isdisjoint(("question", "attachments", "user_goal")):
            raise InputError(f"{path}, line {line}: the row has no question.")
        drafts.append((f"line {line}", _draft(cells, f"{path}, line {line}")))
    if not drafts:
        raise InputError(f"{path}: there are no cases under the headings.")
    return drafts


def as_spreadsheet(cases: Sequence[Case], separator: str) -> str:
    return sheet_text(COLUMNS, map(_row, cases), separator)


def _field(heading: str) -> str | None:
    return _HEADINGS.get(re.sub(r"[\W_]", "", heading.casefold()))


def _columns(header: list[str], path: Path) -> list[str | None]:
    columns = [_field(heading) for heading in header]
    for heading, field in zip(header, columns, strict=True):
        if field and columns.count(field) > 1:
            raise InputError(f"{path}: two columns give the {field}. Keep one.")
        if heading and not field:
            # Ignoring a misspelt "contains" would leave its cases without their check.
            nearest = difflib.get_close_matches(heading.casefold(), COLUMNS, n=1, cutoff=0.8)
            if nearest and nearest[0] not in columns:
                raise InputError(f"{path}: unknown column {heading!r}; did you mean {nearest[0]!r}?")
            log.warning("%s: the column %r is not read.", path, heading)
    return columns


def _draft(cells: dict[str, str], where: str) -> dict[str, Any]:
    draft = {field: _value(field, cell, where) for field, cell in cells.items()}
    if not isinstance(own := draft.pop(OWN_FIELDS, {}), dict):
        raise InputError(f"{where}: the {OWN_FIELDS} cell is not a JSON object.")
    # The burnish column holds the exact form of texts that a cell cannot show. Editing the cell overrides it.
    return draft | {
        field: value
        for field, value in own.items()
        if field not in COLUMNS or _cell(field, value) == cells.get(field, "")
    }


def _value(field: str, cell: str, where: str) -> Any:
    is_paths = field == "attachments" and not cell.startswith(("[", "{"))
    if is_paths or (field in _LISTS and not re.match(r"\[\s*[\"'\]]", cell)):
        return [text.strip() if is_paths else text for text in re.split(r"[|\n]", cell) if text.strip()]
    if field not in (*_LISTS, *_JSON):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: the {field} cell is not valid JSON.") from error


def _row(case: Case) -> list[str]:
    given = {name for name, value in case if value != Case.model_fields[name].get_default(call_default_factory=True)}
    fields = case.model_dump(mode="json", include={"role", *given})
    cells = {field: _cell(field, fields[field]) for field in COLUMNS if field in fields}
    inexact = {field for field, cell in cells.items() if not cell or _value(field, cell, "") != fields[field]}
    own = {
        name: value
        for name, value in fields.items()
        if name not in cells or (name in inexact and isinstance(value, str))
    }
    cells[OWN_FIELDS] = _cell(OWN_FIELDS, own) if own else ""
    for field, cell in cells.items():
        if len(cell.encode("utf-16-le")) // 2 >= MAX_CELL_CHARACTERS:
            what = ", ".join(own) if field == OWN_FIELDS else field
            raise InputError(
                f"The case {case.id!r} does not fit a CSV file: a spreadsheet would cut its {what} at "
                f"{MAX_CELL_CHARACTERS:,} characters. Export to a .json file."
            )
    return [cells.get(field, "") for field in COLUMNS]


def _cell(field: str, value: Any) -> str:
    if isinstance(value, str):
        return printable(value.replace("\r\n", "\n")).strip()
    if field in _LISTS and isinstance(value, list):
        joined = _cell(field, "|".join(map(str, value)))
        if not joined.startswith("[") and _value(field, joined, "") == value:
            return joined
    text = json.dumps(value, ensure_ascii=False)
    return text if printable(text) == text else json.dumps(value)
