"""How much traffic the agent has, as the tick last counted it."""

from datetime import datetime
from typing import NamedTuple

from pydantic import Field

from burnish.core.records import Stored, now
from burnish.core.store import Store, load_if_whole, update

_KEY = "schedule/volume.json"


class Volume(Stored):
    sessions_per_day: float = Field(ge=0)
    signalled_share: float = Field(ge=0, le=1)
    """The share of them that have the outcome signal."""
    counted_at: datetime = Field(default_factory=now)


class Count(NamedTuple):
    sessions: int
    """The sessions that a sample could take."""
    usd: float = 0.0
    """What the count cost."""
    volume: Volume | None = None


class Served(NamedTuple):
    sessions: int
    signalled: int


def stored_volume(store: Store) -> Volume | None:
    """None until a tick has counted."""
    return load_if_whole(store, _KEY, Volume)


def keep_volume(store: Store, volume: Volume) -> None:
    update(store, _KEY, Volume, lambda _: volume, mend=True)
