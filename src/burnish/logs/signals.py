"""Signals: what a rating, a reward or an outcome says about a session."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from burnish.core.errors import InputError
from burnish.core.files import json_lines, parse_json, read_unfenced
from burnish.core.progress import log
from burnish.core.session import Session
from burnish.core.sheets import Sheet
from burnish.logs.values import column_name, in_snake_case, structured

Signals = dict[str, bool | float]

_OWN_KEYS = ("reward", "score", "rating", "feedback", "outcome")
_GOOD = """true yes thumbs_up thumb_up thumbsup up like liked positive good helpful resolved solved success succeeded
    successful pass passed completed 👍"""
_BAD = """false no thumbs_down thumb_down thumbsdown down dislike disliked negative bad unhelpful not_helpful unresolved
    not_resolved unsolved failure failed fail abandoned 👎"""
WORDS = dict.fromkeys(_GOOD.split(), True) | dict.fromkeys(_BAD.split(), False)
BLANKS = ("", "-", "n/a", "na", "nan", "none", "null")
DECIMAL_COMMA = re.compile(r"-?\d+,\d{1,2}")
_GROUPED = re.compile(r"-?\d{1,3}(?:[,.'\s]\d{3})+(?:[.,]\d+)?")
_ID = "session_id"


class _Cell(NamedTuple):
    session_id: str
    value: Any
    place: str


def signals_of(record: Mapping[str, Any]) -> Signals:
    """The signals in a log's record. A value that is neither a number nor a known word, such as a comment, is none."""
    nested = structured(record.get("signals"))
    named = {key: record[key] for key in _OWN_KEYS if key in record} | (nested if isinstance(nested, dict) else {})
    return {name: signal for name, value in named.items() if (signal := _signal(value)) is not None}


def with_signals_from(path: Path, sessions: Sequence[Session], may_be_early: bool = False) -> list[Session]:
    """Joins a CSV or JSON Lines file by session_id. Its values replace the log's, and a later row an earlier one."""
    found: dict[str, Signals] = defaultdict(dict)
    for name, cells in _columns(path).items():
        unread = [cell for cell in cells if _signal(cell.value) is None]
        if grouped := next((cell for cell in unread if _GROUPED.fullmatch(str(cell.value))), None):
            advice = "Write numbers with no separator between thousands."
            raise InputError(f"{path}, {grouped.place}: {name} is {grouped.value[:40]!r}. {advice}")
        # A column that is mostly text is skipped, even if a cell says "Good". In any other, an unknown word is an
        # error, because its session would go unrated.
        if 2 * len(unread) >= len(cells):
            log.info("%s: %r is not read, as it holds text (%s).", path, name, unread[0].place)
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
        unmatched = f"{path}: no row gives a signal to a session in the logs.{example}"
        if not may_be_early:
            raise InputError(unmatched)
        log.warning("%s", unmatched)
    _require_one_conversation_each(path, [session for session in sessions if session.session_id in matched])
    if strays := len(found) - len(matched):
        log.info("%s: %d of its sessions are not in the logs.", path, strays)
    return [
        session.model_copy(update={"signals": session.signals | found[session.session_id]})
        if session.session_id in matched
        else session
        for session in sessions
    ]


def _require_one_conversation_each(path: Path, sessions: Sequence[Session]) -> None:
    """Rejects different conversations that share an id. A longer export of the same conversation is allowed."""
    seen: dict[str, list[Any]] = {}
    for session in sessions:
        said = [session.user_id, *(text for turn in session.turns for text in (turn.user, turn.answer) if text)]
        shorter, longer = sorted((said, seen.get(session.session_id, said)), key=len)
        if longer[: len(shorter)] != shorter:
            raise InputError(
                f"{path}: different conversations in the logs have the id {session.session_id[:60]!r}, so its row "
                "could be about either. Join each log to its own file: burnish sessions LOG --signals FILE --json"
            )
        seen[session.session_id] = longer


def _columns(path: Path) -> dict[str, list[_Cell]]:
    """The cells that are not blank, by column name."""
    columns: dict[str, list[_Cell]] = defaultdict(list)
    text = read_unfenced(path)
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or text.lstrip().startswith(("{", "["))
    for place, row in (_json_rows if is_json else _csv_rows)(path, text):
        if isinstance(nested := structured(row.get("signals")), dict):
            row |= {"signals": None} | nested
        values = in_snake_case(row)
        if (session_id := values.pop(_ID, None)) in (None, ""):
            raise InputError(f"{path}, {place}: there is no {_ID}.")
        for name, value in values.items():
            if str(value).strip().lower() not in BLANKS:
                columns[name].append(_Cell(str(session_id).strip(), value, place))
    return columns


def _signal(value: Any) -> bool | float | None:
    if isinstance(value, bool):
        return value
    if isinstance(value, str):
        value = value.strip()
        if (word := re.sub(r"[\s-]+", "_", value.lower())) in WORDS:
            return WORDS[word]
        value = value.replace(",", ".") if DECIMAL_COMMA.fullmatch(value) else value
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _json_rows(path: Path, text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if text.lstrip().startswith("["):
        rows = [(f"item {number}", row) for number, row in enumerate(parse_json(text, path), 1)]
    else:
        rows = json_lines(text, path)
    for place, row in rows:
        if not isinstance(row, dict):
            raise InputError(f"{path}, {place}: expected a JSON object.")
        yield place, row


def _csv_rows(path: Path, text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if not (sheet := Sheet.of(path, text, _ID, column_name)):
        raise InputError(f"{path}: expected a column headed {_ID}, and a column for each signal.")
    names = [column_name(name) for name in sheet.headings]
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise InputError(f"{path}: two columns are headed {twice!r}. Keep one.")
    for line, cells in sheet.rows():
        yield f"line {line}", {name: cell for name, cell in zip(names, cells, strict=False) if name}
