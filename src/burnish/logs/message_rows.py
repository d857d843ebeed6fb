"""Logs that have one message in each record."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import msgspec

from burnish.core.progress import log
from burnish.logs.chat_records import (
    CONVERSATION_IDS,
    NAME_THEM,
    NAMES,
    Recent,
    Transcript,
    conversation_id,
    require_one_conversation,
    transcript_of,
)
from burnish.logs.message_forms import Message, is_message, read
from burnish.logs.signals import signals_of
from burnish.logs.values import in_snake_case, moment, structured

_ABOUT = (*CONVERSATION_IDS, *NAMES, "timestamp", "created_at")
_USUAL_STEPS = {
    *(("system", "user"), ("user", "assistant"), ("assistant", "user"), ("assistant", "end")),
    *(("assistant", "tool"), ("tool", "tool"), ("tool", "assistant")),
}


def message_in(record: dict[str, Any]) -> dict[str, Any] | None:
    """The message that a record is or holds. LangChain's and the Agents SDK's tables keep it in a column."""
    if is_message(record):
        return record
    inner = structured(record.get("message") or record.get("message_data"))
    return inner if is_message(inner) else None


def with_its_metadata(record: dict[str, Any]) -> dict[str, Any]:
    if "metadata" not in record or not isinstance(metadata := structured(record["metadata"]), dict):
        return record
    about = in_snake_case(metadata)
    return record | {key: about[key] for key in _ABOUT if key in about and record.get(key) in (None, "")}


class Rows:
    """The messages with one conversation id, from files that have one in each record."""

    def __init__(self, place: str, default_id: str) -> None:
        self.place, self.default_id = place, default_id
        self.records: list[dict[str, Any]] = []
        self.is_damaged, self.skipped = False, 0

    def take(self, later: "Rows") -> None:
        """Adds the rows of a later file, which may continue the conversation or repeat it from its start."""
        shared = min(len(self.records), len(later.records))
        self.records += later.records[shared:] if self.records[:shared] == later.records[:shared] else later.records
        self.is_damaged |= later.is_damaged
        later.records = []

    def transcripts(self, recent: Recent) -> list[Transcript]:
        groups = [_in_order(_once_each(self.records))] if self.records else []
        # An id may be unique only within an app and a user.
        for key in ("app_name", "user_id") if groups and conversation_id(self.records[0]) is not None else ():
            groups = [own for group in groups for own in _split_by(key, group)]
        return [self._transcript(group, recent) for group in groups]

    def _transcript(self, records: list[dict[str, Any]], recent: Recent) -> Transcript:
        whole: dict[str, Any] = {"session_id": conversation_id(records[0])}
        whole["timestamp"] = _time(records[0])
        whole["messages"] = _messages(records)
        last = {key: value for record in records for key, value in record.items() if value not in (None, "")}
        whole |= {name: last[name] for name in NAMES if name in last} | {"signals": signals_of(last)}
        found = transcript_of(whole, recent)
        if found.conversation_id is None:
            require_one_conversation(records)
            if found.said[0].role == "system" and found.said[0] in found.said[1:]:
                raise ValueError(f"the system prompt comes twice, so these may be several conversations. {NAME_THEM}")
            log.info(
                "%s: the file's %d messages have no session_id, and are read as one conversation.",
                self.place,
                len(records),
            )
        found.said += [Message("system", is_gap=True)] * self.is_damaged
        found.place, found.default_id = self.place, self.default_id
        return found


def _time(record: dict[str, Any]) -> Any:
    return record.get("timestamp") or record.get("created_at")


def _once_each(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    times = list(filter(None, map(_time, records)))
    if len(distinct := set(times)) == len(times):
        return records
    copies: dict[object, list[dict[str, Any]]] = defaultdict(list)
    for place, record in enumerate(records):
        copies[msgspec.json.encode(record, order="sorted") if _time(record) else place].append(record)
    # If every row has the same time, it is the conversation's time. Equal rows may then be a user who said "yes" twice.
    if len(distinct) == 1 and any(len(same) == 1 for same in copies.values()):
        return records
    return [same[0] for same in copies.values()]


def _in_order(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if not all(map(_time, records)):
        return records
    timed = [(moment(_time(record)), record) for record in records]
    if all(earlier[0] <= later[0] for earlier, later in pairwise(timed)):
        return records
    # Messages often share a second, and a newest-first export may or may not reverse those, so both orders are tried.
    ways = (timed[::-1], timed) if timed[0][0] > timed[-1][0] else (timed, timed[::-1])
    first, second = ([record for _, record in sorted(way, key=lambda pair: pair[0])] for way in ways)
    return first if first == second else max(first, second, key=_usual_steps)


def _usual_steps(records: list[dict[str, Any]]) -> int:
    roles = ["system", *(each.role for each in read(_messages(records))), "end"]
    return sum(step in _USUAL_STEPS for step in pairwise(roles))


def _split_by(key: str, records: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """Splits rows by the values of `key` on the user's messages. Any other row goes with the row before it."""
    named = [record for record in records if record.get(key) not in (None, "")]
    if len({str(record[key]) for record in named}) < 2:
        return [records]
    asked = (record for record in named if any(each.role == "user" for each in read(_messages([record]))))
    groups: dict[str, list[dict[str, Any]]] = {str(record[key]): [] for record in asked}
    own = next(iter(groups.values()), [])
    for record in records:
        (own := groups.get(str(record.get(key)), own)).append(record)
    return list(groups.values()) or [records]


def _messages(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [_with_cells_read(message_in(record) or {}) for record in records]


def _with_cells_read(message: dict[str, Any]) -> dict[str, Any]:
    """Parses the cells in which a table stores a list or an object as JSON."""
    for key, cell in message.items():
        if isinstance(cell, str) and cell.startswith(("[", "{")) and key not in ("output", "arguments"):
            value = structured(cell)
            is_blocks = isinstance(value, list) and all(isinstance(each, dict) and "type" in each for each in value)
            if key != "content" or (value and is_blocks and message.get("role") != "tool"):
                message[key] = value
    return message
