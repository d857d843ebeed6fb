"""Keeps a local model's results on disk. The same input always gives the same result."""

from collections.abc import Callable
from pathlib import Path

from burnish.core.records import digest
from burnish.core.store import FolderStore, Kept, create, load_if_whole


def cached(folder: Path | None, inputs: object, kind: type[Kept], compute: Callable[[], Kept]) -> Kept:
    if folder is None:
        return compute()
    store, key = FolderStore(folder), f"{digest(inputs)}.json"
    if not (result := load_if_whole(store, key, kind)):
        create(store, key, result := compute())
    return result
