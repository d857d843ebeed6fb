"""The secret behind a store's placeholders. A new one changes every pseudonym, so only a person replaces it."""

import secrets

from pydantic import Field

from burnish.core.errors import DamagedRecord
from burnish.core.records import Stored
from burnish.core.store import Store, create, damaged, load, update

_KEY_FILE = "privacy/key.json"
_LOSS = "What is stored so far can no longer be found by `golden remove --user`."


class _Key(Stored):
    remedy = f"Restore it from a backup, or run `burnish recover` for a new key. {_LOSS}"

    secret: str = Field(min_length=32)


def stored_key(store: Store) -> bytes:
    """The store's key, created if there is none. Processes that race all use the first one written."""
    while (stored := _load(store)) is None:
        create(store, _KEY_FILE, _new())
    return stored.secret.encode()


def replace_lost_key(store: Store) -> list[str]:
    """Replaces a damaged or missing key. Returns a message that says what is lost."""
    try:
        _load(store)
    except DamagedRecord as error:
        update(store, _KEY_FILE, _Key, lambda found: found or _new(), mend=True)
        return [f"{error.fault} There is a new key. {_LOSS}"]
    return []


def _load(store: Store) -> _Key | None:
    """The stored key, or None if the store never had one. Raises if the store has pseudonyms and no key."""
    if (stored := load(store, _KEY_FILE, _Key)) or not _holds_pseudonyms(store):
        return stored
    # Another process may have written both the key and pseudonyms since the first read.
    if stored := load(store, _KEY_FILE, _Key):
        return stored
    raise damaged(store, _KEY_FILE, _Key)


def _holds_pseudonyms(store: Store) -> bool:
    batches = (store.read(f"cycles/{cycle}/sessions.json") or b"" for cycle in store.names("cycles"))
    return bool(store.names("golden")) or any(b'"session_id"' in batch for batch in batches)


def _new() -> _Key:
    return _Key(secret=secrets.token_hex(32))
