"""The store that a config names."""

from pathlib import Path

from burnish.core.errors import missing_extra
from burnish.core.store import FolderStore, Store


def is_remote(location: str) -> bool:
    return "://" in location


def open_store(location: str, folder: Path) -> Store:
    if not is_remote(location):
        return FolderStore(folder / location)
    try:
        from burnish.cloud.gcs import GcsStore
    except ImportError as error:
        raise missing_extra(f"The store {location}", "serve") from error
    return GcsStore(location)
