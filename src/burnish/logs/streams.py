"""Splitting a log file into JSON records, without holding the file in memory."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from burnish.core.errors import InputError
from burnish.logs import tables
from burnish.logs.transcripts import is_a_conversation
from burnish.logs.values import MALFORMED, MAX_RECORD_BYTES, TOO_DEEP, TOO_LONG

MAX_EXPANSION = 500
"""How many times its size a gzip file may grow to. Real logs grow 10 to 50 times."""

Records = Iterator[tuple[int, bytes | ValueError]]
"""Each record, or what is wrong with it, after its line number."""

_BLOCK = 2**20
_BOM = b"\xef\xbb\xbf"
_BETWEEN_VALUES = re.compile(r"[\s,]*")


def records(path: Path) -> Records:
    """The content decides the format, not the file's name."""
    try:
        with io.BufferedReader(io.FileIO(path), _BLOCK) as file:
            stream = io.BufferedReader(_Gunzipped(file), _BLOCK) if file.peek().startswith(b"\x1f\x8b") else file
            yield from _by_format(stream)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the gzip file is damaged: {error}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: this is not UTF-8 text. Save the file as UTF-8.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


class _Gunzipped(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._gzip = gzip.GzipFile(fileobj=file)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._gzip.tell()
        if size > 8 * _BLOCK and self._file.seekable() and size > MAX_EXPANSION * self._file.tell():
            raise InputError(f"the gzip file grows by over the limit of {MAX_EXPANSION} times. Unpack it first.")
        return self._gzip.readinto(buffer)


def _by_format(stream: Any) -> Records:
    head = stream.peek()
    if head.startswith(b"PAR1"):
        return tables.parquet_rows(stream if stream.seekable() else io.BytesIO(stream.read()))
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError("this is UTF-16. Save the file as UTF-8.")
    if head.startswith(_BOM):
        stream.read(len(_BOM))
    lines = head.removeprefix(_BOM).splitlines()
    if header := tables.csv_header(lines):
        return tables.csv_rows(io.TextIOWrapper(stream, "utf-8", newline=""), *header)
    if _is_document([line.rstrip() for line in lines if line.strip()]) or (len(lines) > 1 and b"\n" not in head):
        return _values(io.TextIOWrapper(stream, "utf-8"))
    return _lines(stream)


def _is_document(lines: list[bytes]) -> bool:
    """Whether this is an array or an indented object, and not JSON Lines whose first line is broken."""
    first, second, *_ = [*lines[:2], b"", b""]
    first = first.lstrip()
    if first.startswith(b"[") and first.endswith(b"]") and second.startswith(b"["):
        return False
    opens = first.startswith(b"[") or (first.startswith(b"{") and first.endswith((b"{", b"[", b",")))
    return first == b"[" or (opens and not (second.startswith(b"{") and second.endswith(b"}")))


def _lines(stream: IO[bytes]) -> Records:
    for number, line in enumerate(iter(partial(stream.readline, MAX_RECORD_BYTES + 1), b""), 1):
        if len(line) > MAX_RECORD_BYTES:
            raise InputError(f"line {number} is {TOO_LONG}.")
        if not line.isspace():
            yield number, line


def _values(stream: IO[str]) -> Records:
    """The items of arrays, and the values outside any, one at a time. An array of messages is one value."""
    text, start, line, in_array = "", 0, 1, False
    scan = json.JSONDecoder(parse_int=str).raw_decode
    while True:
        end = _BETWEEN_VALUES.match(text, start).end()  # type: ignore[union-attr]
        opens = not in_array and text.startswith("[", end)
        if opens and len(text) - end < _BLOCK // 2 and (more := stream.read(_BLOCK)):
            text, start, end = text[start:] + more, 0, end - start
        if end == start and (text.startswith("]", end) if in_array else opens and not _opens_a_conversation(text, end)):
            in_array, end = not in_array, start + 1
        elif end == start:
            try:
                end = scan(text, start)[1]
            except RecursionError:
                raise InputError(f"line {line}: {TOO_DEEP}.") from None
            except json.JSONDecodeError as error:
                # The value may only be unfinished so far. Reading as much again keeps the retries linear.
                pending = len(text) - start
                unfinished = error.msg.startswith("Unterminated") or error.pos > len(text) - 10
                if unfinished and pending > MAX_RECORD_BYTES:
                    raise InputError(f"the value that starts on line {line} is {TOO_LONG}.") from None
                if unfinished and (more := stream.read(max(pending, _BLOCK))):
                    text, start = text[start:] + more, 0
                    continue
                if pending or in_array:
                    cause = f"not valid JSON, so the rest of the file was not read: {error.msg.removesuffix(' at')}"
                    yield line + text.count("\n", start, error.pos), ValueError(cause)
                return
            yield line, text[start:end].encode()
        line += text.count("\n", start, end)
        start = end


def _opens_a_conversation(text: str, start: int) -> bool:
    try:
        first, _ = json.JSONDecoder().raw_decode(text, _BETWEEN_VALUES.match(text, start + 1).end())  # type: ignore[union-attr]
        return is_a_conversation([first])
    except MALFORMED:
        return False
