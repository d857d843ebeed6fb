"""Replacing private values, each with a placeholder of its own."""

import hashlib
import hmac
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import regex
from pydantic import BaseModel

from burnish.core.session import Attachment, Session
from burnish.core.store import Store
from burnish.logs.values import column_name
from burnish.privacy.addresses import address_of
from burnish.privacy.finding import SHORTEST_REPEAT, by_priority, find, repeats, without_overlaps
from burnish.privacy.key import stored_key
from burnish.privacy.labels import keyed
from burnish.privacy.names import name_of
from burnish.privacy.people import KnownPeople, answered, is_thing, key_in_context, personal, things_in
from burnish.privacy.placeholder import PLACEHOLDER, Detail, Kind, placeholder

# Under these, the key above says what the value is: {"card": {"number": …}}.
_VAGUE_KEYS = frozenset({"number", "id", "value", "home", "work", "primary"})
# Replacing one value can uncover another that touched it.
_MAX_PASSES = 4
_KINDS: dict[str, Kind] = {"name": "NAME", "address": "ADDRESS", "born": "BIRTHDATE"}
_PERSONAL = frozenset(_KINDS.values())
_PERSONAL_PLACEHOLDER = re.compile(rf"(?=\[(?:{'|'.join(_KINDS.values())})_){PLACEHOLDER.pattern}")
# An address with its town. Whether the town is replaced depends on the session, so `masked` hides it either way.
_WHOLE_ADDRESS = regex.compile(r"\[ADDRESS_\w+\](?:[\s,]{1,5}(?:\[ADDRESS_\w+\]|\p{Lu}\w+))*")
# Stand-in keys for tool schemas and for names that the owner chose, such as a tool's. A step cannot be run again
# without them, so no person is looked for in them.
_SCHEMA, _OWN_NAME = "(schema)", "(own) id"
_FIELD_KEYS = {"tools": _SCHEMA} | dict.fromkeys(
    (
        *("name", "agent", "author", "app_name", "agent_id", "model", "prompt_version", "session_id", "category"),
        *("expected_tool", "required_tools", "forbidden_tools", "tool_order"),
    ),
    _OWN_NAME,
)
_HOLDS_TEXT = (str, list, dict, BaseModel)
_Signals = dict[str, bool | float]


@dataclass(frozen=True)
class Redactor:
    key: bytes | None = field(default=None, repr=False)
    finds_people: bool = True
    """If false, names, addresses, dates of birth and plain passwords stay, as they did in format 1."""
    outcome_signal: str | None = None
    """The name of a signal that is never redacted, because the owner has declared what it is."""

    @classmethod
    def of(cls, store: Store, outcome_signal: str | None = None) -> "Redactor":
        return cls(stored_key(store), outcome_signal=outcome_signal)

    def text(self, text: str) -> str:
        return str(self.value(text))

    def value(self, value: Any) -> Any:
        """Redacts a text, a JSON value or a record. What is private in one part of it is replaced in every part."""
        for _ in range(_MAX_PASSES):
            survey = _Survey(value, self.finds_people)
            if not survey.known and not (self.key and survey.shown):
                break
            value, before = self._replace(value, survey), value
            if value == before:
                break
        return value

    def session(self, session: Session) -> Session:
        # A trace id and a label's pool are hex, which now and then looks like a card number.
        kept = {"user_id": self.user(session.user_id), "trace_id": session.trace_id, "label": session.label}
        redacted: Session = self.value(session.model_copy(update=dict.fromkeys(kept)))
        return redacted.model_copy(update=kept | {"signals": self._unchanged(session.signals, redacted.signals)})

    def signals(self, signals: _Signals) -> _Signals:
        return self._unchanged(signals, self.value(signals))

    def user(self, user_id: str | None) -> str | None:
        """The pseudonym of a user."""
        if not user_id or (user_id.startswith("[USER_") and PLACEHOLDER.fullmatch(user_id)):
            return user_id or None
        # Erasure finds a user by this pseudonym, so the way it is computed must never change.
        return _placeholder(self.key, "USER", Redactor(self.key, finds_people=False).text(user_id.strip()))

    def originals(self, value: Any) -> dict[str, str]:
        """Maps each placeholder to the text that it replaces in this value."""
        found: dict[str, str] = {}
        self._replace(value, _Survey(value, self.finds_people), found.setdefault)
        return found

    def _unchanged(self, signals: _Signals, redacted: Mapping[str, Any]) -> _Signals:
        """The signals that redaction left alone. A private one is dropped, because a signal cannot be a placeholder."""
        outcome = self.outcome_signal and column_name(self.outcome_signal)
        return {
            name: value
            for name, value in signals.items()
            if redacted.get(name) == value or column_name(name) == outcome
        }

    def _replace(self, value: Any, survey: "_Survey", note: Callable[[str, str], object] | None = None) -> Any:
        known = survey.known
        repeatable = {text: detail for text, detail in known.items() if len(text) >= SHORTEST_REPEAT}
        people = {text for text, detail in known.items() if detail.kind in _PERSONAL and text not in survey.towns}

        @cache
        def is_known(text: str) -> bool:
            # A live tool may give in full what the case has as a placeholder. With no key, too many values fit one.
            kind = _KINDS[text.partition(":")[0]]
            return text in people or bool(
                self.key and survey.shown and _placeholder(self.key, kind, text) in survey.shown
            )

        known_people = KnownPeople(people, is_known)

        @cache
        def replace(key: str, text: str) -> str:
            scan = survey.found[key, text]
            details = list(without_overlaps(text, [*scan.shaped, *repeats(text, repeatable)]))
            if self.finds_people and key != _SCHEMA:
                found = [detail for detail in scan.told if detail.value in known]
                again = known_people.repeats(text, is_thing(key, text)) if people or survey.shown else ()
                # A line of an address ends where a tool's data says that it does.
                details += sorted([*again, *found], key=lambda detail: detail.kind == "NAME")
            return _spliced(text, by_priority(text, details), partial(stand_in, text)) if details else text

        def stand_in(text: str, detail: Detail) -> str:
            made = _placeholder(self.key, known.get(detail.value, detail).kind, detail.value)
            if note:
                note(made, text[detail.start : detail.end])
            return made

        return _map_texts(value, replace)


@lru_cache(maxsize=2**15)
def _placeholder(key: bytes | None, kind: Kind, value: str) -> str:
    code = hmac.digest(key or b"", value.encode(errors="surrogatepass"), "sha256")
    if key is None:
        # With no secret, anyone can try every phone number. Keeping 20 bits leaves thousands that fit.
        code = hashlib.sha256(code.hex()[:5].encode()).digest()
    return placeholder(kind, code)


@lru_cache(maxsize=2**14)
def masked(text: str, finds_people: bool = True) -> str:
    """The text with each private value hidden. A text and its redacted form give the same result, with any key."""
    return PLACEHOLDER.sub(" redacted ", _WHOLE_ADDRESS.sub(" redacted ", Redactor(None, finds_people).text(text)))


def restored(value: Any, originals: Mapping[str, str]) -> Any:
    return _map_texts(value, lambda _, text: PLACEHOLDER.sub(lambda found: originals.get(found[0], found[0]), text))


def _details(key: str, text: str) -> tuple[Detail, ...]:
    if key and (whole := keyed(key, text)):
        return without_overlaps(text, [*find(text), whole] if whole.kind == "SECRET" else [whole, *find(text)])
    if text.isdigit() and key.lower().endswith(("_id", "_ids")):
        return ()
    return find(text)


class _Scan(NamedTuple):
    """What one text shows by itself."""

    shaped: tuple[Detail, ...]
    """Numbers and secrets."""
    told: tuple[Detail, ...]
    """The details of people."""
    details: tuple[Detail, ...]
    """Both kinds, with no overlaps."""
    shown: Sequence[str] = ()
    things: Sequence[str] = ()


# Each run of a step repeats the prompt and the conversation so far.
@lru_cache(maxsize=2**14)
def _scan(key: str, text: str, has_people: bool) -> _Scan:
    shaped = _details(key, text)
    if not has_people:
        return _Scan(shaped, (), shaped)
    told, things = personal(key, text), []
    for thing in things_in(key, text):
        things += [address_of(thing), *map(name_of, thing.replace("'s", "").split())]
    return _Scan(shaped, told, by_priority(text, [*shaped, *told]), _PERSONAL_PLACEHOLDER.findall(text), things)


class _Survey:
    """What is private anywhere in a value."""

    def __init__(self, value: Any, finds_people: bool) -> None:
        self.known: dict[str, Detail] = {}
        self.shown: set[str] = set()
        """The placeholders that it already has for names, addresses and dates of birth."""
        self.found: dict[tuple[str, str], _Scan] = {}
        """By key and text."""
        guesses: dict[str, Detail] = {}
        things: set[str] = set()

        @cache
        def collect(key: str, text: str) -> str:
            scan = self.found[key, text] = _scan(key, text, finds_people and key != _SCHEMA)
            self.shown.update(scan.shown)
            things.update(scan.things)
            for detail in scan.details:
                (guesses if detail.is_guess else self.known).setdefault(detail.value, detail)
            return text

        _map_texts(value, collect)
        for earlier, turn in pairwise(value.turns) if finds_people and isinstance(value, Session) else ():
            self.known.update((detail.value, detail) for detail in answered(earlier.answer or "", turn.user))
        self.towns = {text for text, each in guesses.items() if each.kind == "ADDRESS" and text not in self.known}
        """The towns, which are private only as part of an address."""
        self.known |= {text: detail for text, detail in guesses.items() if text not in things}


def private_values(value: Any) -> dict[str, Detail]:
    return _Survey(value, finds_people=True).known


def _map_texts(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """Calls `change` with each text, whole number and key inside a value, and with the key that it is under."""
    if isinstance(value, str):
        return change(key, value)
    if isinstance(value, dict):
        return {
            _map_texts(name, change, "" if " " in str(name) else _OWN_NAME): _map_texts(
                item, change, _key_of(str(name), key, value)
            )
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_map_texts(item, change, key) for item in value]
    if isinstance(value, BaseModel):
        # A record's own numbers are counts and times.
        fields = {name: item for name, item in value if isinstance(item, _HOLDS_TEXT) or name == "result"}
        if isinstance(value, Attachment):
            fields.pop("data", None)
        changed = {name: _map_texts(item, change, _FIELD_KEYS.get(name, "")) for name, item in fields.items()}
        return value.model_copy(update=changed)
    if isinstance(value, int | float) and 100 <= value < 1e34 and value == int(value):
        written = str(int(value))
        return text if (text := change(key, written)) != written else value
    return value


def _key_of(name: str, above: str, record: dict[Any, Any]) -> str:
    if above == _SCHEMA:
        return above
    return f"{above} {name}" if name in _VAGUE_KEYS else key_in_context(name, above, record)


def _spliced(text: str, details: Iterable[Detail], replacement: Callable[[Detail], str]) -> str:
    parts, end = [], 0
    for detail in details:
        parts += [text[end : detail.start], replacement(detail)]
        end = detail.end
    return "".join([*parts, text[end:]])
