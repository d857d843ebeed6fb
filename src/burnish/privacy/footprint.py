"""One user's part in Burnish's records, and the records without it.

It works on plain JSON, by the names of fields, so that it also reaches kinds of record that are added later.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from burnish.text import leaves

ERASED = "[erased]"
_SAID = ("question", "user", "answer", "bad_answer", "good_answer", "reference", "reason", "before", "after")
_BLANKS: dict[str, Any] = {
    **dict.fromkeys((*_SAID, "former_reference", "notes", "instruction", "failure", "error", "result"), ERASED),
    # A turn with no message is never mined, so a resumed cycle cannot bring the case back.
    "user": "",
    "user_id": None,
    "state": {},
    "args": {},
    "contains": [],
}
_LISTS_OF_QUESTIONS = ("question", "knowledge_gaps", "examples")
_NAME = re.compile(r"[\w.:/+-]+", re.ASCII)
# A shorter text, such as "Thanks", turns up in other texts by chance.
_SHORTEST_QUOTE = 12


class Footprint:
    def __init__(self, user_ids: Collection[str]) -> None:
        self._user_ids = set(user_ids)
        self.session_ids: set[str] = set()
        self.case_ids: set[str] = set()
        self._texts: set[str] = set()
        self._quotes: list[str] = []

    def learn_ids(self, document: Any) -> None:
        """First, for every record: a verdict names no user, only a session."""
        for node in self._own_nodes(document):
            for part in _objects(node):
                if "session_id" in part and "turns" in part:
                    self.session_ids.add(part["session_id"])
                elif "question" in part and "role" in part:
                    self.case_ids.add(part["id"])

    def learn_texts(self, documents: Iterable[Any]) -> None:
        """What only this user said, or was told. A question that others asked too is theirs as well."""
        own: set[str] = set()
        shared: set[str] = set()
        for document in documents:
            for node, is_own in self._owned_nodes(document):
                if is_own:
                    said = (part.get(key) for part in _objects(node) for key in _SAID)
                    own.update(text for text in said if isinstance(text, str) and text.strip())
                else:
                    shared.update(leaves(node))
        self._texts = own - shared - self._user_ids - {ERASED}
        spellings = {spelling for text in self._texts for spelling in _spellings(text)}
        self._quotes = sorted((text for text in spellings if len(text) >= _SHORTEST_QUOTE), key=len, reverse=True)

    def without_user(self, value: Any, drops_cases: bool, key: str = "") -> Any:
        """Sessions, verdicts and trials are blanked where they stand, since records match them by position."""
        if isinstance(value, str):
            if _NAME.fullmatch(value) and key not in _LISTS_OF_QUESTIONS:
                return value
            return ERASED if value in self._texts else self.without_quotes(value)
        if isinstance(value, list):
            may_drop = drops_cases or key != "cases"
            kept = [item for item in value if not (may_drop and self._is_own_case(item))]
            return [self.without_user(item, drops_cases, key) for item in kept]
        if not isinstance(value, dict):
            return value
        if (is_own := self._is_own(value)) is not None:
            return _blanked(value) if is_own else value
        rest = {name: self.without_user(item, drops_cases, name) for name, item in value.items()}
        # A cluster is named after the words of its members.
        is_own_cluster = value.get("failure_ids") and {*value["failure_ids"]} <= self.session_ids | self.case_ids
        return rest | {"name": ERASED} if is_own_cluster else rest

    def without_quotes(self, text: str) -> str:
        for quote in self._quotes:
            text = text.replace(quote, ERASED)
            if "…" in text and quote[:_SHORTEST_QUOTE] in text:
                text = "…".join(_without_cut_quote(part, quote) for part in text.split("…"))
        return text

    def _is_own(self, node: dict[str, Any]) -> bool | None:
        """None if the node is not about one session or case."""
        if isinstance(node.get("case"), dict):
            return self._is_own(node["case"])
        if "question" in node:
            if "role" in node:
                return node.get("user") in self._user_ids
            return node.get("id") in self.case_ids or node.get("id") in self.session_ids
        if "session_id" in node:
            if node.get("user_id"):
                return node["user_id"] in self._user_ids
            return node["session_id"] in self.session_ids
        return None

    def _is_own_case(self, item: Any) -> bool:
        holds_case = isinstance(item, dict) and "verdict" not in item and ("case" in item or "question" in item)
        return holds_case and bool(self._is_own(item))

    def _own_nodes(self, value: Any) -> list[dict[str, Any]]:
        return [node for node, is_own in self._owned_nodes(value) if is_own]

    def _owned_nodes(self, value: Any) -> Iterator[tuple[dict[str, Any], bool]]:
        if isinstance(value, dict) and (is_own := self._is_own(value)) is not None:
            yield value, is_own
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self._owned_nodes(item)


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """The records inside a value. A tool's data can have any keys, so it is not searched."""
    if isinstance(value, dict):
        yield value
        value = [item for key, item in value.items() if key not in _BLANKS]
    if isinstance(value, list):
        for item in value:
            yield from _objects(item)


def _blanked(value: Any) -> Any:
    if isinstance(value, list):
        return [_blanked(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: _BLANKS[key] if key in _BLANKS and item else _blanked(item) for key, item in value.items()}


def _spellings(text: str) -> set[str]:
    return {text, " ".join(text.split()), repr(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}


def _without_cut_quote(part: str, quote: str) -> str:
    """Reports cut a long text short, and end it with an ellipsis."""
    start = part.find(quote[:_SHORTEST_QUOTE], max(0, len(part) - len(quote)))
    while start >= 0 and not quote.startswith(part[start:]):
        start = part.find(quote[:_SHORTEST_QUOTE], start + 1)
    return part if start < 0 else part[:start] + ERASED
