"""Checks a file's content for reasons not to ship it: keys, or what users said."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import IO, Any

from burnish.cloud.bundle_keys import CREDENTIALS, line_of_a_key

MAX_BYTES = 100 * 2**20
SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".ts", ".sh")
UNNAMED_TABLE = "is a table that neither the agent's code nor its settings name"
GLANCE = 2**14
_HEAD = 2**18
_MAX_NESTING = 3
_UNPACKERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
# Zstandard, 7-Zip, RAR and LZ4.
_OTHER_ARCHIVES = (b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!", b"\x04\x22\x4d\x18")
_DAMAGED = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)

_TABLE_NAME = re.compile(
    r"(?i)\.(?:[ct]sv|jsonl|ndjson|parquet|avro|orc|feather|arrow|xls[xmb]?|ods|db|sqlite3?|duckdb)(?![a-z])[^/]*$"
    r"|/xl/workbook\.xml$"
)
# A list of JSON objects, JSON Lines, SQLite and Parquet, under any name.
_TABLE_START = re.compile(r'\s*(?:\[\s*\{\s*"|\{".*\}\s*\n\{"|SQLite format 3|PAR1)')

# A key whose value is an object belongs to a schema. Tags and cells cover XML, HTML and Excel.
_FIELD = re.compile(
    r"""(?:["' ]|^)(\w{3,30})\\?["']?[:=](?![ \t]*\{)|<(?:t[hd]?\b[^<>]{0,40}>)?([\w ]{3,30})[<>]""", re.MULTILINE
)
_CONVERSATION_IDS = {"sessionid", "conversationid", "chatid", "threadid", "invocationid"}
_SAID = {"message", "messages", "question", "answer", "response", "reply", "utterance", "transcript", "user", "turns"}
_ALSO_SAID = {"text", "content", "input", "output", "query", "prompt", "events", "eventtype", "usefulness", "reason"}
_WHO = {"userid", "customerid", "customer", "customername", "username"}
_WHEN = {"timestamp", "ts", "time", "datetime"}
_ASKED = {"user", "question", "prompt", "query", "input", "message", "usermessage"}
_ANSWERED = {"answer", "response", "reply", "assistant", "completion", "output", "bot"}
# In a file with one of these fields, a "message" field is a note on an order, not part of a chat.
_OF_AN_ORDER = {"orderid", "order", "ordernumber", "sku", "total", "amount", "price", "quantity", "invoiceid"}
# A file is a log, or made from one, if it has a field from each set of one row.
_LOGS = (
    (_CONVERSATION_IDS, _SAID | _ALSO_SAID),
    ({"userid", "customerid"}, _WHEN | {"createdat"}, _SAID - {"user"}),
    (_WHO | _WHEN, _ASKED, _ANSWERED),
    ({"user"}, _ASKED - {"user"}, _ANSWERED),
    ({"turns"}, {"user"}),
    ({"traj", "resourcespans", "resourcelogs", "spanid", "textpayload", "evalsetid", "recordedcalls"},),
    ({"traceid"}, {"spans", "observations", "input"}),
    ({"appname"}, {"userid"}, {"events"}),
    ({"question"}, {"role"}, {"reference", "expectedtool", "cycleid"}),
)
_KNOWN_FIELDS = {name for row in _LOGS for names in row for name in names}
_LOG_LINE = re.compile(
    r"(?m)^\W?(?:\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:\d\d[^\n,;\t]{0,8}(?:,\d{3})?[^\n]{0,60}?"
    r"\b(?:INFO|DEBUG|WARN|WARNING|ERROR|(?i:user|customer|assistant)(?=[:=>]))\b|(?:INFO|DEBUG|WARNING|ERROR):)"
)
_USER, _AGENT = "user|human|customer", "assistant|agent|bot|ai|model"
_ROLES = [
    re.compile(
        rf"""(?im)\b(?:role|type|sender|speaker|from)\W{{0,2}}[:=>]\W{{0,3}}(?:{who})\b|^(?:{who})[,\t]"""
        rf"""|[{{,]\s*"(?:{who})": ?"|[,\t](?:{who})\r?$"""
    )
    for who in (_USER, _AGENT)
]
_LINES = [re.compile(rf"(?im)^\W{{0,4}}(?:{who})\W{{0,2}}:(.*)") for who in (_USER, _AGENT)]
_SPOKEN = re.compile(r"(?i)[?!？]|\b(?:I(?!\.e)|my|me|hi|hello|hey|please|thanks?)\b")
_NAMED_FOR_CHATS = re.compile(r"(?i)(?<![a-z])(?:logs?|chats?|chatlogs?|conversations?|transcripts?)(?![a-z])")
_NAMED_AS_A_LOG = re.compile(
    r"(?i)(?<![a-z])(?:logs?|chats?|history|sessions?|conversations?|transcripts?|exports?)(?![a-z])"
)


class Weight(IntEnum):
    TABLE = 1
    """Any table may be a log. It ships if the agent may open it."""
    DOUBT = 2
    """The file ships if the agent's code reads it by its name."""
    SURE = 3
    FINAL = 4
    """The owner cannot overrule it."""


@dataclass(frozen=True)
class Objection:
    reason: str
    weight: Weight = Weight.SURE


def objection(path: Path, name: str, may_be_a_log: bool = True, limit: int = MAX_BYTES) -> Objection | None:
    """The strongest objection to the file's first `limit` bytes. An archive is judged by the files in it."""
    found = []
    is_source = path.suffix in SOURCE_SUFFIXES
    try:
        with path.open("rb") as file:
            for member, data in _unpacked(name, file, [limit]):
                is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
                text = data.decode("utf-16" if is_wide else "utf-8-sig", "replace")
                if may_be_a_log and not is_source:
                    found.append(_as_a_log(member, text[:_HEAD] + text[max(_HEAD, len(text) - _HEAD) :]))
                if CREDENTIALS.search(text):
                    return Objection("holds a key", Weight.FINAL)
                if line := line_of_a_key(member, text, is_source):
                    found.append(Objection(f"holds a key or a password on line {line}"))
    except _DAMAGED:
        if may_be_a_log and limit == MAX_BYTES:
            found.append(Objection("cannot be searched for keys and logs", Weight.DOUBT))
    return max(filter(None, found), key=lambda each: each.weight, default=None)


def _unpacked(name: str, file: IO[bytes], room: list[int], depth: int = 0) -> Iterator[tuple[str, bytes]]:
    """Yields the name and bytes of a file, or of each file in an archive.

    `room[0]` counts the bytes that may still be read, so that a small archive cannot expand without limit.
    """
    data = file.read(room[0] + 1)
    is_whole = len(data) <= room[0]
    unpack = next((unpack for mark, unpack in _UNPACKERS.items() if data.startswith(mark)), None)
    if data.startswith(_OTHER_ARCHIVES) or depth > _MAX_NESTING:
        raise ValueError
    # Seeking in a nested archive is slow, so that is read from memory.
    packed = io.BytesIO(data) if depth else file
    packed.seek(0)
    if unpack:
        yield from _unpacked(name, unpack(packed), room, depth + 1)
    elif data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(packed) as archive:
            for entry in archive.infolist():
                yield from _unpacked(f"{name}/{entry.filename}", archive.open(entry), room, depth + 1)
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=packed) as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                yield from _unpacked(f"{name}/{member.name}", tar.extractfile(member) or file, room, depth + 1)
    else:
        room[0] -= len(data)
        # Drop a cut-off last line, which could match a pattern that the whole line does not.
        yield name, data if is_whole else data[: data.rfind(b"\n") + 1] or data
        if depth and not is_whole:
            raise ValueError


def _as_a_log(name: str, text: str) -> Objection | None:
    if " · Burnish</title>" in text:
        return Objection("is one of Burnish's pages, which hold what users wrote")
    fields = _fields(text)
    if fields & _OF_AN_ORDER and not fields & {*_CONVERSATION_IDS, *_ANSWERED}:
        fields -= {"message"}
    if any(all(fields & names for names in row) for row in _LOGS) or len(_LOG_LINE.findall(text)) > 1:
        return Objection("looks like a log, or an export of one")
    is_named = bool(_NAMED_AS_A_LOG.search(name))
    asked, answered = (pattern.findall(text) for pattern in _LINES)
    # A glossary also has "User:" and "Agent:" lines, but only one of each, and they do not read like speech.
    is_dialogue = asked and answered and (is_named or len(asked) > 1 or _SPOKEN.search(asked[0]))
    if is_dialogue or all(role.search(text) for role in _ROLES):
        # Examples in a prompt look the same, so this is certain only if the file is named like a log.
        return Objection("holds conversations", Weight.SURE if is_named else Weight.DOUBT)
    if name.endswith(".ipynb"):
        return Objection("is a notebook, whose outputs may hold logs", Weight.DOUBT)
    if not (_TABLE_NAME.search(name) or _TABLE_START.match(text)):
        return None
    if _NAMED_FOR_CHATS.search(name):
        return Objection("is a table that is named like a log", Weight.DOUBT)
    return Objection(UNNAMED_TABLE, Weight.TABLE)


def _fields(text: str) -> set[str]:
    """The keys and column titles, without their case and separators."""
    if "\0" in text or text.startswith("PAR1"):
        # A database or a Parquet file spells out its columns.
        squeezed = text.replace("_", "").lower()
        found = {name for name in _KNOWN_FIELDS if name in squeezed}
        # Its data holds everyday words too, so the names count only if one of them is a conversation's or a trace's id.
        return found if found & {*_CONVERSATION_IDS, "spanid", "traceid"} else set()
    titles = [title for line in text.split("\n", 3)[:3] for title in re.split(r"[,;\t|]", line[:2000])]
    keys = [key for pair in _FIELD.findall(text) for key in pair]
    return {re.sub(r"[\W_]", "", name).lower() for name in {*titles, *keys}}
