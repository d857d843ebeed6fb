"""Pub/Sub can deliver one message to two instances at once. A claim lets only one of them do the work."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from burnish.core.errors import BurnishError, DeniedError
from burnish.core.records import Stored, now
from burnish.core.store import Store, decode_if_whole, keep_copy

_MOST_DEATHS = 2


class BusyError(BurnishError):
    """Another instance holds the work. The message must be delivered again, in case that instance dies."""


class _Claim(Stored):
    holder: str
    expires_at: datetime
    holders: int = 0
    """How many took the claim since it was last released. A killed function releases nothing, so this counts kills."""


@contextmanager
def claimed(store: Store, key: str, seconds: float, leaves_a_record: bool = True) -> Iterator[None]:
    """Holds the claim during the block, or raises BusyError. It lapses after `seconds`, so the work must end sooner."""
    seen = store.read(key)
    if not (theirs := decode_if_whole(store, key, seen, _Claim)):
        keep_copy(store, key, seen)
    deaths = theirs.holders if theirs else 0
    ours = _Claim(holder=uuid.uuid4().hex, expires_at=now() + timedelta(seconds=seconds), holders=deaths + 1)
    is_free = not theirs or theirs.expires_at <= now()
    if not (is_free and store.swap(key, seen, ours.to_bytes())):
        raise BusyError(f"Another instance holds {store.locate(key)}.")
    succeeded = False
    try:
        if deaths >= _MOST_DEATHS:
            raise DeniedError(
                f"Its function was killed {deaths} times in this work, probably for lack of memory or time. "
                "Read its log, and raise memory_gib or lower traffic_count."
            )
        yield
        succeeded = True
    finally:
        # Finished work needs no release, because the next delivery finds its record before it asks for the claim.
        if not (succeeded and leaves_a_record):
            store.swap(key, ours.to_bytes(), ours.model_copy(update={"expires_at": now(), "holders": 0}).to_bytes())
