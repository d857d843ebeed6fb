"""Logs that have one message in each record."""

from typing import Any

from burnish.core.progress import log
from burnish.logs.chat_records import (
    NAME_THEM,
    NAMES,
    Recent,
    Transcript,
    conversation_id,
    require_one_conversation,
    transcript_of,
)
from burnish.logs.message_forms import Message, is_message
from burnish.logs.signals import signals_of
from burnish.logs.values import moment, structured


def message_in(record: dict[str, Any]) -> dict[str, Any] | None:
    """If the record is one message. LangChain's and the Agents SDK's tables keep it in a column."""
    if is_message(record):
        return record
    inner = structured(record.get("message") or record.get("message_data"))
    return inner if is_message(inner) else None


class Rows:
    """The messages of one conversation, from a file that has one in each record."""

    def __init__(self, place: str, default_id: str) -> None:
        self.place, self.default_id = place, default_id
        self.records: list[dict[str, Any]] = []
        self.is_damaged, self.skipped = False, 0

    def transcript(self, recent: Recent) -> Transcript:
        records = self.records
        times = [record.get("timestamp") or record.get("created_at") for record in records]
        if all(times):
            timed = list(zip(map(moment, times), records, strict=True))  # type: ignore[arg-type]
            # Messages often share a second, so an export that has the newest first is turned round before it is sorted.
            timed = sorted(timed[::-1] if timed[0][0] > timed[-1][0] else timed, key=lambda pair: pair[0])
            records = [record for _, record in timed]
        whole: dict[str, Any] = {"session_id": conversation_id(records[0])}
        whole["timestamp"] = records[0].get("timestamp") or records[0].get("created_at")
        whole["messages"] = [_with_cells_read(message_in(record) or {}) for record in records]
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


def _with_cells_read(message: dict[str, Any]) -> dict[str, Any]:
    """A table has lists as JSON."""
    for key, cell in message.items():
        if isinstance(cell, str) and cell.startswith(("[", "{")) and key not in ("output", "arguments"):
            value = structured(cell)
            is_blocks = isinstance(value, list) and all(isinstance(each, dict) and "type" in each for each in value)
            if key != "content" or (value and is_blocks and message.get("role") != "tool"):
                message[key] = value
    return message
