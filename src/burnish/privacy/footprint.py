"""Finding one user's data in Burnish's records, and erasing it.

It works on plain JSON, by the names of fields, so that it also reaches kinds of record that are added later.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from burnish.core.text import fold, leaves, words

ERASED = "[erased]"
_SAID = (
    *("question", "user", "last_words", "answer", "said", "bad_answer", "good_answer", "reference"),
    *("reason", "before", "after", "user_goal"),
)
_BLANKS: dict[str, Any] = {
    **dict.fromkeys((*_SAID, "former_reference", "notes", "instruction", "failure", "error", "result"), ERASED),
    # A turn with no message is never mined, so a resumed cycle cannot bring the case back.
    "user": "",
    "user_id": None,
    "state": {},
    **{key: {} for key in ("args", "expected_args", "changes", "expected_changes")},
    **{key: [] for key in ("contains", "not_contains", "user_turns")},
    **{key: [{"uri": ERASED}] for key in ("attachments", "answer_attachments")},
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
        self._new_names: dict[str, str] = {}

    def learn_ids(self, document: Any) -> None:
        """Collects the user's session and case ids. Call it first on every record, as a verdict names no user."""
        for node in self._own_nodes(document):
            for part in _objects(node):
                if "session_id" in part and "turns" in part:
                    self.session_ids.add(part["session_id"])
                elif "question" in part and "role" in part:
                    self.case_ids.add(part["id"])

    def learn_texts(self, documents: Iterable[Any]) -> None:
        """Collects the texts that only this user said or was told. A question that others asked too is not erased."""
        own: set[str] = set()
        shared: set[str] = set()
        names: set[str] = set()
        for document in documents:
            names.update(filter(None, map(_coined_name, _objects(document))))
            for node, is_own in self._owned_nodes(document):
                for part in _objects(node):
                    if is_own:
                        own.update(text for key in _SAID if isinstance(text := part.get(key), str) and text.strip())
                    else:
                        shared.update(leaves([part.get(key) for key in _BLANKS]))
        self._new_names = _without_own_words(names, own, shared)
        self._texts = own - shared - self._user_ids - {ERASED}
        spellings = {spelling for text in self._texts for spelling in _spellings(text)}
        self._quotes = sorted((text for text in spellings if len(text) >= _SHORTEST_QUOTE), key=len, reverse=True)

    def without_user(self, value: Any, drops_cases: bool, key: str = "") -> Any:
        """Erases the user from a value. Sessions, verdicts and trials are blanked in place, as position matters."""
        if isinstance(value, str):
            if key in ("name", "category", "title") and value in self._new_names:
                return self._new_names[value]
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
            return self._renamed(_blanked(value) if is_own else value)
        return {name: self.without_user(item, drops_cases, name) for name, item in value.items()}

    def without_quotes(self, text: str) -> str:
        for quote in self._quotes:
            text = text.replace(quote, ERASED)
            if "…" in text and quote[:_SHORTEST_QUOTE] in text:
                text = "…".join(_without_cut_quote(part, quote) for part in text.split("…"))
        for name, new_name in self._new_names.items():
            if name in text:
                text = new_name.join(re.split(rf"(?<!\w){re.escape(name)}(?!\w)", text))
        return text

    def _renamed(self, node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(node.get("case"), dict):
            return node | {"case": self._renamed(node["case"])}
        new_name = self._new_names.get(node.get("category") or "")
        return node | {"category": new_name} if new_name else node

    def _is_own(self, node: dict[str, Any]) -> bool | None:
        """Whether the node is this user's. None if it is not about one session or case."""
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


def _coined_name(node: dict[str, Any]) -> str | None:
    """A cluster's name, a mined case's category or a writer's title for a problem. Each can have users' words."""
    if "case_ids" in node or node.get("edits"):
        return node.get("title")
    return node.get("name") if "failure_ids" in node else node.get("category") if node.get("cycle_id") else None


def _without_own_words(names: set[str], own: set[str], shared: set[str]) -> dict[str, str]:
    """New names for those that have a word which only this user used, longest first."""
    private = {word for name in names for word in words(name)} & {word for text in own for word in words(text)}
    for text in map(fold, shared):
        if any(word in text for word in private):
            private -= set(words(text))
    return {
        name: " ".join(part for part in name.split() if private.isdisjoint(words(part))) or ERASED
        for name in sorted(names, key=len, reverse=True)
        if not private.isdisjoint(words(name))
    }


def _blanked(value: Any) -> Any:
    if isinstance(value, list):
        return [_blanked(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: _BLANKS[key] if key in _BLANKS and item else _blanked(item) for key, item in value.items()}


def _spellings(text: str) -> set[str]:
    return {text, " ".join(text.split()), repr(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}


def _without_cut_quote(part: str, quote: str) -> str:
    """Erases the start of `quote` from the end of `part`, where a report cut it short with an ellipsis."""
    start = part.find(quote[:_SHORTEST_QUOTE], max(0, len(part) - len(quote)))
    while start >= 0 and not quote.startswith(part[start:]):
        start = part.find(quote[:_SHORTEST_QUOTE], start + 1)
    return part if start < 0 else part[:start] + ERASED
