"""Picks the sessions for a canary by hash, so that every process agrees without storing anything."""

from burnish.core.records import digest


def falls_within(share: float, *key: object) -> bool:
    """True for that share of all keys."""
    return int(digest(key)[:12], 16) < share * 16**12
