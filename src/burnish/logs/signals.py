"""Signals: what a rating, a reward or an outcome says about a session."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from burnish.core.errors import InputError
from burnish.core.files import read_json, read_text
from burnish.core.progress import log
from burnish.core.session import Session
from burnish.logs.values import column_name, load, structured

Signals = dict[str, bool | float]

_OWN_KEYS = ("reward", "score", "rating", "feedback", "outcome")
_GOOD = """true yes thumbs_up thumb_up thumbsup up like liked positive good helpful resolved solved success succeeded
    successful pass passed completed 👍"""
_BAD = """false no thumbs_down thumb_down thumbsdown down dislike disliked negative bad unhelpful not_helpful unresolved
    not_resolved unsolved failure failed fail abandoned 👎"""
_WORDS = dict.fromkeys(_GOOD.split(), True) | dict.fromkeys(_BAD.split(), False)
_BLANKS = ("", "-", "n/a", "na", "nan", "none", "null")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d{1,2}")
_ID = "session_id"
_TITLE_LINES = 20


class _Cell(NamedTuple):
    session_id: str
    value: Any
    place: str


def signals_of(record: Mapping[str, Any]) -> Signals:
    """From a log's record. A value that is neither a number nor a known word, such as a comment, is no signal."""
    nested = structured(record.get("signals"))
    named = {key: record[key] for key in _OWN_KEYS if key in record} | (nested if isinstance(nested, dict) else {})
    return {name: signal for name, value in named.items() if (signal := _signal(value)) is not None}


def with_signals_from(path: Path, sessions: Sequence[Session]) -> list[Session]:
    """Joins a CSV or JSON Lines file by session_id. Its values replace the log's, and a later row an earlier one."""
    found: dict[str, Signals] = defaultdict(dict)
    for name, cells in _columns(path).items():
        unread = [cell for cell in cells if _signal(cell.value) is None]
        # A column of comments is no signal, even if one says "Good". A stray word would leave its session out.
        if 2 * len(unread) >= len(cells):
            log.info("%s: %r is not read, as it holds text such as %r.", path, name, str(unread[0].value)[:40])
            continue
        for cell in cells:
            if (signal := _signal(cell.value)) is None:
                raise InputError(
                    f"{path}, {cell.place}: {name} is {str(cell.value)[:40]!r}, which is neither a number nor a word "
                    "such as resolved or thumbs_down."
                )
            found[cell.session_id][name] = signal
    if not (matched := found.keys() & {session.session_id for session in sessions}):
        example = f" The logs have ids such as {sessions[0].session_id[:60]!r}." if sessions else ""
        raise InputError(f"{path}: no row gives a signal to a session in the logs.{example}")
    if strays := len(found) - len(matched):
        log.info("%s: %d of its sessions are not in the logs.", path, strays)
    return [
        session.model_copy(update={"signals": session.signals | found[session.session_id]})
        if session.session_id in matched
        else session
        for session in sessions
    ]


def _columns(path: Path) -> dict[str, list[_Cell]]:
    """By name, the cells that are not blank."""
    columns: dict[str, list[_Cell]] = defaultdict(list)
    for place, row in _csv_rows(path) if path.suffix.lower() in (".csv", ".tsv") else _json_rows(path):
        if isinstance(nested := structured(row.get("signals")), dict):
            row |= {"signals": None} | nested
        values = {column_name(name): value for name, value in row.items()}
        if (session_id := values.pop(_ID, None)) in (None, ""):
            raise InputError(f"{path}, {place}: there is no {_ID}.")
        for name, value in values.items():
            if str(value).strip().lower() not in _BLANKS:
                columns[name].append(_Cell(str(session_id).strip(), value, place))
    return columns


def _signal(value: Any) -> bool | float | None:
    if isinstance(value, bool):
        return value
    if isinstance(value, str):
        value = value.strip()
        if (word := re.sub(r"[\s-]+", "_", value.lower())) in _WORDS:
            return _WORDS[word]
        value = value.replace(",", ".") if _DECIMAL_COMMA.fullmatch(value) else value
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _json_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    text = read_text(path)
    if text.lstrip().startswith("["):
        rows = [(f"item {number}", row) for number, row in enumerate(read_json(path), 1)]
    else:
        rows = []
        for number, line in enumerate(text.split("\n"), 1):
            try:
                rows += [(f"line {number}", load(line))] if line.strip() else []
            except ValueError as error:
                raise InputError(f"{path}, line {number}: {error}. Signals are JSON Lines, or a .csv file.") from error
    for place, row in rows:
        if not isinstance(row, dict):
            raise InputError(f"{path}, {place}: expected a JSON object.")
        yield place, row


def _csv_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    lines = read_text(path).split("\n")
    headers = (
        (start, separator)
        for start, line in enumerate(lines[:_TITLE_LINES])
        for separator in ",;\t|"
        if _ID in (column_name(cell.strip(' "')) for cell in line.split(separator)) and separator in line
    )
    if not (header := next(headers, None)):
        raise InputError(f"{path}: expected a column headed {_ID}, and a column for each signal.")
    start, separator = header
    reader = csv.reader(io.StringIO("\n".join(lines[start:])), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        names = [column_name(name) for name in next(reader)]
        if twice := next((name for name in names if name and names.count(name) > 1), None):
            raise InputError(f"{path}: two columns are headed {twice!r}. Keep one.")
        for row in reader:
            cells, place = [cell.strip() for cell in row], f"line {start + reader.line_num}"
            if any(cells[len(names) :]):
                raise InputError(f"{path}, {place}: more cells than headings.")
            if any(cells) and list(map(column_name, cells)) != names:
                yield place, {name: cell for name, cell in zip(names, cells, strict=False) if name}
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: not valid CSV: {error}.") from error
