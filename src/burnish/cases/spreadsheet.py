"""Cases in a CSV file, as a spreadsheet saves it."""

import csv
import difflib
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from burnish.cases.checks import Checks
from burnish.core.errors import InputError
from burnish.core.files import read_text
from burnish.core.progress import log

_LISTS = ("contains", "not_contains", "required_tools", "forbidden_tools", "tool_order", "user_turns")
_JSON = ("history", "state", "expected_args")
_OTHERS = ("id", "question", "category", "expected_tool", "role", "reference", "notes", *Checks.model_fields)
_FIELDS = tuple(dict.fromkeys([*_OTHERS, *_LISTS, *_JSON]))
_HEADINGS = {field.replace("_", ""): field for field in _FIELDS} | {
    "query": "question",
    "questions": "question",
    "answer": "reference",
    "expectedanswer": "reference",
    "referenceanswer": "reference",
    "tool": "expected_tool",
    "note": "notes",
}
_MAX_TITLE_ROWS = 20


def spreadsheet_drafts(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """The fields of each case, with its line."""
    text = read_text(path)
    header_line, delimiter, header = _header(text, path)
    columns = _columns(header, path)
    drafts = []
    for line, row in _rows(text, delimiter, path):
        if line <= header_line or not any(row) or row == header:
            continue
        where = f"{path}, line {line}"
        if any(cell for position, cell in enumerate(row) if position >= len(header)):
            raise InputError(f"{where}: more cells than headings. Put quotes around a cell that holds {delimiter!r}.")
        cells = {field: cell for field, cell in zip(columns, row, strict=False) if field and cell}
        if "question" not in cells:
            raise InputError(f"{where}: the row has no question.")
        drafts.append((f"line {line}", {field: _value(field, cell, where) for field, cell in cells.items()}))
    if not drafts:
        raise InputError(f"{path}: there are no cases under the headings.")
    return drafts


def _header(text: str, path: Path) -> tuple[int, str, list[str]]:
    """The row that names the most fields, with whichever separator shows it. A title may come before it."""
    found = [
        (sum(_field(cell) is not None for cell in row), -line, delimiter, row)
        for delimiter in ",;\t|"
        for line, row in islice(_rows(text, delimiter, path, strict=False), _MAX_TITLE_ROWS)
        if "question" in map(_field, row)
    ]
    if not found:
        raise InputError(f"{path}: no column is headed 'question'. The columns are {', '.join(_FIELDS)}.")
    _, line, delimiter, row = max(found, key=lambda header: header[:2])
    # With one column there is no separator, and a comma in a question needs no quotes.
    return -line, delimiter if len(row) > 1 else "\t", row


def _rows(text: str, delimiter: str, path: Path, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not valid CSV: {error}. Check the row's quotes.") from error


def _field(heading: str) -> str | None:
    return _HEADINGS.get(re.sub(r"[\W_]", "", heading.casefold()))


def _columns(header: list[str], path: Path) -> list[str | None]:
    columns = [_field(heading) for heading in header]
    for heading, field in zip(header, columns, strict=True):
        if field and columns.count(field) > 1:
            raise InputError(f"{path}: two columns give the {field}. Keep one.")
        if heading and not field:
            # Ignoring a misspelt "contains" would leave its cases without their check.
            nearest = difflib.get_close_matches(heading.casefold(), _FIELDS, n=1, cutoff=0.8)
            if nearest and nearest[0] not in columns:
                raise InputError(f"{path}: unknown column {heading!r}; did you mean {nearest[0]!r}?")
            log.warning("%s: the column %r is not read.", path, heading)
    return columns


def _value(field: str, cell: str, where: str) -> Any:
    if field in _LISTS and not cell.startswith('["'):
        return [text for text in re.split(r"[|\n]", cell) if text.strip()]
    if field not in (*_LISTS, *_JSON):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: the {field} cell is not valid JSON.") from error
