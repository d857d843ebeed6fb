"""The store in a Cloud Storage bucket. Generation preconditions make its writes compare-and-swap."""

import re
from contextlib import suppress
from functools import cached_property

from google.api_core.exceptions import NotFound, PreconditionFailed
from google.cloud.storage import Blob, Bucket, Client

from burnish.cloud.calls import calling
from burnish.core.errors import InputError

_ABSENT = 0
"""The generation that GCS gives an object which does not exist."""
_CONTENT_TYPES = {"json": "application/json", "html": "text/html; charset=utf-8"}


class GcsStore:
    def __init__(self, url: str) -> None:
        match = re.fullmatch(r"gs://([a-z0-9][a-z0-9._-]*[a-z0-9])(?:/(.*))?", url)
        if not match:
            raise InputError(f"store {url!r}: expected a folder or gs://BUCKET/PREFIX.")
        self._bucket_name = match[1]
        self._prefix = "".join(f"{part}/" for part in (match[2] or "").split("/") if part)

    @cached_property
    def _bucket(self) -> Bucket:
        return Client(project=None).bucket(self._bucket_name)

    def read(self, key: str) -> bytes | None:
        return self._read(key)[0]

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        held, generation = (None, _ABSENT) if expected is None else self._read(key)
        if held != expected:
            return False
        content_type = _CONTENT_TYPES.get(key.rpartition(".")[2], "text/plain; charset=utf-8")
        with calling(f"Writing {self.locate(key)}"):
            try:
                blob = self._bucket.blob(self._prefix + key)
                blob.upload_from_string(data, content_type, if_generation_match=generation)
            except PreconditionFailed:
                # The client retries, so the write that got there first may be our own.
                return self.read(key) == data
        return True

    def names(self, folder: str) -> list[str]:
        prefix = self._folder(folder)
        with calling(f"Listing {self.locate(folder)}"):
            listing = self._bucket.list_blobs(prefix=prefix, delimiter="/")
            paths = [blob.name for blob in listing] + list(listing.prefixes)
        return sorted({path.removeprefix(prefix).rstrip("/") for path in paths} - {""})

    def keys(self, folder: str = "") -> list[str]:
        with calling(f"Listing {self.locate(folder)}"):
            names = [blob.name for blob in self._bucket.list_blobs(prefix=self._folder(folder))]
        return sorted(name.removeprefix(self._prefix) for name in names if not name.endswith("/"))

    def delete(self, key: str) -> None:
        name = self._prefix + key
        with calling(f"Deleting {self.locate(key)}"):
            self._delete([blob for blob in self._bucket.list_blobs(prefix=name, versions=True) if blob.name == name])

    def drop_history(self, folder: str) -> int:
        with calling(f"Deleting earlier generations in {self.locate(folder)}"):
            generations = self._bucket.list_blobs(prefix=self._folder(folder), versions=True)
            noncurrent = [blob for blob in generations if blob.time_deleted]
            self._delete(noncurrent)
        return len(noncurrent)

    def locate(self, key: str) -> str:
        return f"gs://{self._bucket_name}/{self._prefix}{key}"

    def _folder(self, folder: str) -> str:
        return f"{self._prefix}{folder}/" if folder else self._prefix

    def _delete(self, blobs: list[Blob]) -> None:
        # Without its generation, a versioned bucket would keep the object as a noncurrent one.
        for blob in blobs:
            with suppress(NotFound):
                self._bucket.delete_blob(blob.name, generation=blob.generation)

    def _read(self, key: str) -> tuple[bytes | None, int]:
        with calling(f"Reading {self.locate(key)}"):
            blob = self._bucket.blob(self._prefix + key)
            try:
                data = blob.download_as_bytes()
            except NotFound:
                return None, _ABSENT
        return data, int(blob.generation)
