"""A view of a store that takes writes and keeps none, for a command that must change nothing."""

from collections.abc import Sequence

from burnish.core.store import Store


class ScratchStore:
    def __init__(self, store: Store, kept: Sequence[str] = ()) -> None:
        """Keys that start with one of `kept` are written through."""
        self._store, self._kept = store, tuple(kept)
        self._changed: dict[str, bytes | None] = {}

    @property
    def has_changes(self) -> bool:
        return bool(self._changed)

    def read(self, key: str) -> bytes | None:
        return self._changed[key] if key in self._changed else self._store.read(key)

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        if key.startswith(self._kept):
            return self._store.swap(key, expected, data)
        if is_as_expected := self.read(key) == expected:
            self._changed[key] = data
        return is_as_expected

    def names(self, folder: str) -> list[str]:
        new = {key.removeprefix(f"{folder}/").partition("/")[0] for key in self._written_under(folder)}
        return sorted({*self._store.names(folder), *new})

    def keys(self, folder: str = "") -> list[str]:
        return sorted(
            {*(key for key in self._store.keys(folder) if key not in self._changed), *self._written_under(folder)}
        )

    def delete(self, key: str) -> None:
        self._changed[key] = None

    def drop_history(self, folder: str) -> int:
        return 0

    def locate(self, key: str) -> str:
        return self._store.locate(key)

    def _written_under(self, folder: str) -> list[str]:
        prefix = f"{folder}/" if folder else ""
        return [key for key, data in self._changed.items() if data is not None and key.startswith(prefix)]
