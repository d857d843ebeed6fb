"""Reading the files that people write, and writing files that survive a crash."""

import json
import os
import re
import shutil
import uuid
from pathlib import Path
from typing import Any

from burnish.core.errors import InputError

MAX_FILE_BYTES = 64 * 2**20
_FENCE = re.compile(r"[ \t]*(?:`{3,}|~{3,})[ \t]*[\w+-]*[ \t]*")


def shipped(path: str) -> Path:
    """The path of a data file that ships with Burnish, in a wheel or in a checkout."""
    packaged = Path(__file__).parents[1] / "shipped"
    return (packaged if packaged.is_dir() else Path(__file__).parents[3]) / path


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: the file is over the limit of {MAX_FILE_BYTES // 2**20} MB.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8. Save the file as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path}: this is not UTF-8 text. Save the file as UTF-8.")
    if not text.strip():
        raise InputError(f"{path}: the file is empty.")
    return text


def read_unfenced(path: Path) -> str:
    """Reads a file without the Markdown fence that pasting from a chat may add. Line numbers are kept."""
    lines = read_text(path).rstrip().split("\n")
    first = next(number for number, line in enumerate(lines) if line.strip())
    if _FENCE.fullmatch(lines[first]) and _FENCE.fullmatch(lines[-1]):
        lines[first] = lines[-1] = ""
    return "\n".join(lines)


def require_no_fence(text: str, path: Path, line: int) -> None:
    """Rejects a fence around part of a file, because the text outside it could be either prose or data."""
    if _FENCE.fullmatch(text):
        raise InputError(f"{path}, line {line}: a Markdown fence is around only part of the file. Keep just the data.")


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def json_lines(text: str, path: Path) -> list[tuple[str, Any]]:
    """The value on each line, with its place."""
    lines = enumerate(text.split("\n"), 1)
    return [(f"line {number}", parse_json(line, path, number)) for number, line in lines if line.strip()]


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise InputError(f"{path}: the key {key!r} appears twice in one object.")
            found[key] = value
        return found

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        for number, line in enumerate(text.split("\n"), first_line):
            require_no_fence(line, path, number)
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{path}, {place}: not valid JSON: {error.msg}.") from error
    except RecursionError as error:
        raise InputError(f"{path}: the JSON is nested too deeply.") from error


def write_atomically(path: Path, data: bytes) -> None:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
