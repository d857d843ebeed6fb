"""Where records live. Every write is a create-if-absent or a compare-and-swap."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar
from weakref import WeakValueDictionary

from filelock import FileLock

from burnish.core.errors import DamagedRecord, InputError
from burnish.core.files import write_atomically
from burnish.core.progress import log
from burnish.core.records import FORMAT, Stored, digest, parse

Kept = TypeVar("Kept", bound=Stored)
_NAMED: "WeakValueDictionary[tuple[int, str], Store]" = WeakValueDictionary()


class Store(Protocol):
    def read(self, key: str) -> bytes | None: ...

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        """Writes `data` only if the key still holds `expected`. None means that it is absent."""

    def names(self, folder: str) -> list[str]:
        """The names directly under a folder, sorted."""

    def keys(self, folder: str = "") -> list[str]:
        """Every key under a folder, at any depth, sorted."""

    def delete(self, key: str) -> None:
        """Removes a key for good, with any earlier copies. An absent key is no error."""

    def drop_history(self, folder: str) -> int:
        """Removes the earlier copies that a versioned store keeps of rewritten and deleted keys. Returns how many."""

    def locate(self, key: str) -> str:
        """Where a person finds this key."""


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            return None

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        make_untracked_folder(self._root)
        with FileLock(self._root / ".lock"):
            if self.read(key) != expected:
                return False
            write_atomically(self._root / key, data)
            return True

    def names(self, folder: str) -> list[str]:
        return sorted(path.name for path in (self._root / folder).glob("[!.]*"))

    def keys(self, folder: str = "") -> list[str]:
        paths = (self._root / folder).rglob("[!.]*")
        return sorted(path.relative_to(self._root).as_posix() for path in paths if path.is_file())

    def delete(self, key: str) -> None:
        path = self._root / key
        if not path.exists():
            return
        with FileLock(self._root / ".lock"):
            path.unlink(missing_ok=True)
            # As in a bucket, a folder is there only while it holds something.
            for folder in Path(key).parents[:-1]:
                if not (self._root / folder).is_dir() or any((self._root / folder).iterdir()):
                    break
                (self._root / folder).rmdir()

    def drop_history(self, folder: str) -> int:
        """Removes the drafts that interrupted writes left. A folder keeps no other earlier copies."""
        if not self._root.exists():
            return 0
        with FileLock(self._root / ".lock"):
            drafts = list((self._root / folder).rglob(".*." + "[0-9a-f]" * 32))
            for draft in drafts:
                draft.unlink()
        return len(drafts)

    def locate(self, key: str) -> str:
        return str(self._root / key)


def make_untracked_folder(folder: Path) -> None:
    """Creates a folder that git ignores, because records hold what users wrote."""
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")


def load(store: Store, key: str, model: type[Kept]) -> Kept | None:
    return decode(store, key, store.read(key), model)


def load_if_whole(store: Store, key: str, model: type[Kept]) -> Kept | None:
    """Loads an optional record. If it is damaged, this warns, leaves it in place and returns None."""
    return decode_if_whole(store, key, store.read(key), model)


def decode(store: Store, key: str, data: bytes | None, model: type[Kept]) -> Kept | None:
    if data is None:
        return None
    try:
        record = parse(model, data, "")
    except InputError as error:
        if _is_newer(data):
            raise InputError(f"{store.locate(key)}: {error}") from error
        raise damaged(store, key, model, str(error)) from error
    # A model whose fields all have defaults would otherwise accept `{}`.
    if not record.model_fields_set - {"format"}:
        raise damaged(store, key, model, "it holds nothing")
    return record


def decode_if_whole(store: Store, key: str, data: bytes | None, model: type[Kept]) -> Kept | None:
    try:
        return decode(store, key, data, model)
    except DamagedRecord as error:
        go_on_without(store, error)
        return None


def _is_newer(data: bytes) -> bool:
    try:
        return bool(json.loads(data)["format"] > FORMAT)
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def damaged(store: Store, key: str, model: type[Stored], cause: str = "") -> DamagedRecord:
    """The error for a damaged record or, with no `cause`, for a missing one."""
    fault = f"is damaged ({cause})" if cause else "is missing"
    return DamagedRecord(f"{store.locate(key)} {fault}.", model.remedy)


def go_on_without(store: Store, error: DamagedRecord, result: str = "Going on without it.") -> None:
    """Warns of a damaged record, once for each open store."""
    if (id(store), error.fault) not in _NAMED:
        _NAMED[id(store), error.fault] = store
        log.warning("%s %s", error.fault, result)


def keep_copy(store: Store, key: str, data: bytes | None) -> None:
    """Saves a copy of `data` beside `key`. Call it before overwriting bytes that exist nowhere else."""
    if data is not None and store.swap(copy := f"{key}.kept-{digest(data)[:8]}", None, data):
        log.warning("What is replaced is kept in %s.", store.locate(copy))


def create(store: Store, key: str, record: Stored) -> bool:
    return store.swap(key, None, record.to_bytes())


def update(
    store: Store, key: str, model: type[Kept], change: Callable[[Kept | None], Kept | None], mend: bool = False
) -> Kept | None:
    """Applies `change` to a record and stores the result. It retries if another writer got there first.

    Returns the last result of `change`. Nothing is written if that is None or is unchanged. With `mend`, a damaged
    record is reported and copied aside, and `change` gets None.
    """
    while True:
        seen = store.read(key)
        found = (decode_if_whole if mend else decode)(store, key, seen, model)
        wanted = change(found)
        if wanted is None or wanted == found:
            return wanted
        if found is None:
            keep_copy(store, key, seen)
        if store.swap(key, seen, wanted.to_bytes()):
            return wanted
