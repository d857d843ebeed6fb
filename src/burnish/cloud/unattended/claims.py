"""Pub/Sub can deliver one message to two instances at once. A claim lets only one of them do the work."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from burnish.core.errors import BurnishError
from burnish.core.records import Stored, now
from burnish.core.store import Store, decode_if_whole, keep_copy


class BusyError(BurnishError):
    """The message has to come again, because the instance that holds its work may yet die."""


class _Claim(Stored):
    holder: str
    expires_at: datetime


@contextmanager
def claimed(store: Store, key: str, seconds: float, leaves_a_record: bool = True) -> Iterator[None]:
    """The claim lapses after `seconds`, so the work must stop by then."""
    seen = store.read(key)
    ours = _Claim(holder=uuid.uuid4().hex, expires_at=now() + timedelta(seconds=seconds))
    if not (theirs := decode_if_whole(store, key, seen, _Claim)):
        keep_copy(store, key, seen)
    is_free = not theirs or theirs.expires_at <= now()
    if not (is_free and store.swap(key, seen, ours.to_bytes())):
        raise BusyError(f"Another instance holds {store.locate(key)}.")
    succeeded = False
    try:
        yield
        succeeded = True
    finally:
        # The next delivery finds the work's record before it asks for the claim.
        if not (succeeded and leaves_a_record):
            store.swap(key, ours.to_bytes(), ours.model_copy(update={"expires_at": now()}).to_bytes())
