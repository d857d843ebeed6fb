"""Which sessions a canary takes. Every process that asks gets the same answer, with nothing stored."""

from burnish.core.records import digest


def falls_within(share: float, *key: object) -> bool:
    """True for that share of all keys."""
    return int(digest(key)[:12], 16) < share * 16**12
