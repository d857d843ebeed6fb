"""The files that go with a case's messages."""

import base64
import hashlib
import mimetypes
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any

from burnish.core.errors import InputError
from burnish.core.records import parse
from burnish.core.session import Attachment

MAX_ATTACHMENT_BYTES = 10 * 2**20
_TOO_LARGE = f"is over the limit of {MAX_ATTACHMENT_BYTES // 2**20} MB"
_KEYS = ("attachments", "answer_attachments")
# Python's built-in table is used, because the system's table differs from one machine to another.
_TYPES = mimetypes.MimeTypes().types_map[True] | {".webp": "image/webp", ".md": "text/markdown", ".ogg": "audio/ogg"}
_NOTED: ContextVar[list[str]] = ContextVar("attachment_paths")


def identities(attachments: Iterable[Attachment]) -> list[str]:
    """Identifies attachments by content, so that renaming a file makes no new case."""
    return [_sha256(each.data or each.uri or label(each)) for each in attachments]


@lru_cache(maxsize=64)
def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def label(attachment: Attachment) -> str:
    return (attachment.name or attachment.mime_type or "of unknown type")[:80]


def bytes_of(attachment: Attachment) -> bytes:
    return base64.b64decode(attachment.data or "", validate=True)


def require_sendable(attachment: Attachment) -> Attachment:
    """Raises ValueError if the attachment is too large, has no type or is not valid base64."""
    if len(attachment.data or "") > (MAX_ATTACHMENT_BYTES + 2) // 3 * 4:
        raise ValueError(f"the attachment {label(attachment)} {_TOO_LARGE}")
    if attachment.is_kept and not attachment.mime_type:
        raise ValueError(f"the attachment {attachment.name or attachment.uri or 'data'} needs a mime_type")
    try:
        bytes_of(attachment)
    except ValueError as error:
        raise ValueError(f"the data of the attachment {label(attachment)} is not standard base64") from error
    return attachment


@contextmanager
def noting_paths() -> Iterator[list[str]]:
    """Collects the path of each attachment that is read inside the block, as its cases file spells it."""
    token = _NOTED.set([])
    try:
        yield _NOTED.get()
    finally:
        _NOTED.reset(token)


def with_files_read(draft: Any, folder: Path, where: str) -> Any:
    """A case or a turn as a person wrote it, with each attachment's path replaced by its content."""
    if not isinstance(draft, dict):
        return draft
    given = {key: each if isinstance(each := draft[key], list) else [each] for key in _KEYS if draft.get(key)}
    read: dict[str, Any] = {key: [_read(each, folder, where) for each in given[key]] for key in given}
    if isinstance(history := draft.get("history"), list):
        read["history"] = [with_files_read(turn, folder, where) for turn in history]
    return draft | read


def _read(given: Any, folder: Path, where: str) -> Attachment:
    if isinstance(given, str):
        given = {"uri" if "://" in given else "path": given}
    if isinstance(given, dict) and isinstance(place := given.get("path") or given.get("uri"), str):
        found = {"mime_type": _TYPES.get(Path(place.partition("?")[0]).suffix.lower())}
        if "path" in given:
            found |= {"name": Path(place).name, "data": _content(place.replace("\\", "/"), folder, where)}
        given = found | {key: value for key, value in given.items() if key != "path"}
    try:
        return require_sendable(parse(Attachment, given, f"{where}: an attachment"))
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from error


def _content(name: str, folder: Path, where: str) -> str:
    try:
        file = (folder / name).resolve()
        # A cases file may come in a pull request, and what it names is sent to a model.
        if not file.is_relative_to(folder.resolve()):
            fault = "is outside the folder of the cases file"
        elif any(part.startswith(".") for part in file.relative_to(folder.resolve()).parts):
            fault = "is a hidden file"
        elif not file.is_file() or not file.stat().st_size:
            fault = "is missing or empty"
        elif file.stat().st_size > MAX_ATTACHMENT_BYTES:
            fault = _TOO_LARGE
        else:
            _NOTED.get([]).append(name)
            return base64.b64encode(file.read_bytes()).decode()
    except (OSError, ValueError) as error:
        fault = f"cannot be read: {getattr(error, 'strerror', None) or error}"
    raise InputError(f"{where}: the attachment {name[:200]!r} {fault}.")
