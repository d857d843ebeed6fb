"""Replacing private values, each with a placeholder of its own."""

import hashlib
import hmac
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, Field

from burnish.core.records import Stored
from burnish.core.session import Session
from burnish.core.store import Store, create, load
from burnish.privacy.finding import SHORTEST_REPEAT, find, repeats, without_overlaps
from burnish.privacy.labels import keyed
from burnish.privacy.placeholder import PLACEHOLDER, Detail, Kind, placeholder

_KEY_FILE = "privacy/key.json"
# Under these, the key above says what the value is: {"card": {"number": …}}.
_VAGUE_KEYS = frozenset({"number", "id", "value", "home", "work", "primary"})
# Replacing one value can uncover another that touched it.
_MAX_PASSES = 4
_HOLDS_TEXT = (str, list, dict, BaseModel)


class _Key(Stored):
    secret: str = Field(min_length=32)


@dataclass(frozen=True)
class Redactor:
    key: bytes | None = field(default=None, repr=False)

    @classmethod
    def of(cls, store: Store) -> "Redactor":
        """With the store's key. Of several processes that find none, all use the first one written."""
        while (stored := load(store, _KEY_FILE, _Key)) is None:
            create(store, _KEY_FILE, _Key(secret=secrets.token_hex(32)))
        return cls(stored.secret.encode())

    def text(self, text: str) -> str:
        return str(self.value(text))

    def value(self, value: Any) -> Any:
        """A text, a JSON value or a record. What is private in one part of it is replaced in every part."""
        for _ in range(_MAX_PASSES):
            known = private_values(value)
            if not known:
                break
            value = self._replace(value, known)
        return value

    def session(self, session: Session) -> Session:
        # A trace id and a label's pool are hex, which now and then looks like a card number.
        kept = {"user_id": self.user(session.user_id), "trace_id": session.trace_id, "label": session.label}
        redacted: Session = self.value(session.model_copy(update=dict.fromkeys(kept)))
        return redacted.model_copy(update=kept)

    def user(self, user_id: str | None) -> str | None:
        """The pseudonym of a user."""
        if not user_id or (user_id.startswith("[USER_") and PLACEHOLDER.fullmatch(user_id)):
            return user_id or None
        return self._placeholder("USER", self.text(user_id.strip()))

    def _replace(self, value: Any, known: dict[str, Detail]) -> Any:
        repeatable = {text: detail for text, detail in known.items() if len(text) >= SHORTEST_REPEAT}

        def replace(key: str, text: str) -> str:
            details = without_overlaps(text, [*_details(key, text), *repeats(text, repeatable)])
            return _spliced(text, details, lambda found: self._placeholder(known[found.value].kind, found.value))

        return _map_texts(value, replace)

    def _placeholder(self, kind: Kind, value: str) -> str:
        code = hmac.digest(self.key or b"", value.encode(errors="surrogatepass"), "sha256")
        if self.key is None:
            # With no secret, anyone can try every phone number. Keeping 20 bits leaves thousands that fit.
            code = hashlib.sha256(code.hex()[:5].encode()).digest()
        return placeholder(kind, code)


@lru_cache(maxsize=2**14)
def masked(text: str) -> str:
    """The same for a text and its redacted form, whatever the values and the key."""
    return PLACEHOLDER.sub(" redacted ", Redactor().text(text))


def _details(key: str, text: str) -> tuple[Detail, ...]:
    if key and (whole := keyed(key, text)):
        return without_overlaps(text, [*find(text), whole] if whole.kind == "SECRET" else [whole, *find(text)])
    if text.isdigit() and key.lower().endswith(("_id", "_ids")):
        return ()
    return find(text)


def private_values(value: Any) -> dict[str, Detail]:
    known: dict[str, Detail] = {}

    def collect(key: str, text: str) -> str:
        for detail in _details(key, text):
            known.setdefault(detail.value, detail)
        return text

    _map_texts(value, collect)
    return known


def _map_texts(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """Calls `change` with each text, whole number and key inside a value, and with the key that it is under."""
    if isinstance(value, str):
        return change(key, value)
    if isinstance(value, dict):
        return {
            _map_texts(name, change): _map_texts(item, change, f"{key} {name}" if name in _VAGUE_KEYS else str(name))
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_map_texts(item, change, key) for item in value]
    if isinstance(value, BaseModel):
        # A record's own numbers are counts and times.
        fields = {name: item for name, item in value if isinstance(item, _HOLDS_TEXT) or name == "result"}
        return value.model_copy(update={name: _map_texts(item, change) for name, item in fields.items()})
    if isinstance(value, int | float) and 100 <= value < 1e34 and value == int(value):
        written = str(int(value))
        return changed if (changed := change(key, written)) != written else value
    return value


def _spliced(text: str, details: Iterable[Detail], replacement: Callable[[Detail], str]) -> str:
    parts, end = [], 0
    for detail in details:
        parts += [text[end : detail.start], replacement(detail)]
        end = detail.end
    return "".join([*parts, text[end:]])
