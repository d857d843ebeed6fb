"""What a file's content says against shipping it: that it holds a key, or what users said."""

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
from pathlib import Path
from typing import IO, Any

from burnish.privacy.labels import keyed
from burnish.privacy.secrets import shaped_secrets

MAX_BYTES = 100 * 2**20
SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".ts", ".sh")
_HEAD = 2**20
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

# Google names a downloaded key after its project, so only its content gives it away.
_CREDENTIALS = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\[nr])+[A-Za-z0-9+/-]{8}"
    r'|"refresh_token"\s*:\s*"1//|"type"\s*:\s*"(?:service_account|authorized_user|external_account)"'
)
_SETTING = re.compile(
    r"(?i)(?P<name>key|token|secret|pass(?:word|wd|phrase)|pwd|credentials?|authorization)"
    r"""(?:\\?["']?\]?(?:: ?str)?[ \t]*[:=][ \t]*[rb]?\\?(?P<quote>["'])?|["'], ?(?P<default>["'])|>)"""
    r"""(?:Bearer )?(?P<value>[^\s"'\\<;&]{6,500}+)(?(quote)\\?["']|(?![ \t]+[^\s#]))"""
)
_STAND_IN = re.compile(
    r"(?i)[${}%<>()\[\]]{2}|^[$<{%]|your|example|change_?-?me|placeholder|dummy|x{5}|\*\*\*|\.\.\.|todo"
    r"|^(?:pass|password|pwd|secret)$|^-{4}"
)
_NAME_OR_PATH = re.compile(r"[A-Z]+(?:_[A-Z\d]+)+|[A-Za-z]+(?:[_./-][A-Za-z]+\d{0,2})+|(?:projects|\.{0,2})/.*")
_NO_SECRET = re.compile(r"(?i)^key$|page|pub|primary|foreign|cache|idempotency|sort|partition|row|object")
_LONG_KEY = 24
_ALLOWED = "pragma: allowlist secret"

# A key whose value is an object belongs to a schema. Tags and cells cover XML, HTML and Excel.
_FIELD = re.compile(
    r"""(?:["' ]|^)(\w{3,30})\\?["']?[:=](?![ \t]*\{)|<(?:t[hd]?\b[^<>]{0,40}>)?([\w ]{3,30})[<>]""", re.MULTILINE
)
_CONVERSATION_IDS = {"sessionid", "conversationid", "chatid", "threadid", "invocationid"}
_SAID = {"message", "messages", "question", "answer", "response", "reply", "utterance", "transcript", "user", "turns"}
_ALSO_SAID = {"text", "content", "input", "output", "query", "prompt", "events", "eventtype", "usefulness", "reason"}
# A file is a log, or made from one, if it has a field from each set of one row.
_LOGS = (
    (_CONVERSATION_IDS, _SAID | _ALSO_SAID),
    ({"userid", "customerid"}, {"timestamp", "createdat", "time"}, _SAID - {"user"}),
    ({"timestamp"}, {"user", "question", "prompt"}, {"answer", "response", "reply", "assistant", "completion"}),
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
_SPEAKERS = tuple(
    re.compile(
        rf"""(?im)^\W{{0,4}}(?:{who})\W{{0,2}}:|\b(?:role|type|sender|speaker|from)\W{{1,5}}(?:{who})\b|^(?:{who})[,\t]"""
    )
    for who in ("user|human|customer", "assistant|agent|bot|ai|model")
)
_NAMED_AS_A_LOG = re.compile(
    r"(?i)(?<![a-z])(?:logs?|chats?|history|sessions?|conversations?|transcripts?|exports?)(?![a-z])"
)


@dataclass(frozen=True)
class Objection:
    reason: str
    is_sure: bool = True
    """If it is not, the file ships when the agent's code reads it."""
    is_final: bool = False
    """The owner cannot overrule it."""


def objection(path: Path, name: str, may_be_a_log: bool = True) -> Objection | None:
    """The strongest. An archive is judged by all that it holds."""
    found = []
    is_source = path.suffix in SOURCE_SUFFIXES
    try:
        with path.open("rb") as file:
            for member, data in _unpacked(name, file, [MAX_BYTES]):
                text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8", "replace")
                if may_be_a_log and not is_source:
                    found.append(_as_a_log(member, text[:_HEAD] + text[max(_HEAD, len(text) - _HEAD) :]))
                if not any(each and each.is_sure for each in found):
                    found.append(_as_a_key(text, is_source))
    except _DAMAGED:
        found += [Objection("cannot be searched for keys and logs", is_sure=False)] if may_be_a_log else []
    return max(filter(None, found), key=lambda each: (each.is_final, each.is_sure), default=None)


def _unpacked(name: str, file: IO[bytes], room: list[int], depth: int = 0) -> Iterator[tuple[str, bytes]]:
    """`room` holds the bytes that are left to read, so that a small archive cannot take for ever."""
    data = file.read(room[0] + 1)
    is_whole = len(data) <= room[0]
    unpack = next((unpack for mark, unpack in _UNPACKERS.items() if data.startswith(mark)), None)
    if data.startswith(_OTHER_ARCHIVES) or depth > _MAX_NESTING:
        raise ValueError
    if unpack:
        yield from _unpacked(name, unpack(io.BytesIO(data)), room, depth + 1)
    elif data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for entry in archive.infolist():
                yield from _unpacked(f"{name}/{entry.filename}", archive.open(entry), room, depth + 1)
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                yield from _unpacked(f"{name}/{member.name}", tar.extractfile(member) or file, room, depth + 1)
    else:
        room[0] -= len(data)
        # A file that is too large to ship is searched only so that a log can be left out.
        yield name, data if is_whole else data[:_HEAD]
        if depth and not is_whole:
            raise ValueError


def _as_a_key(text: str, is_source: bool) -> Objection | None:
    if _CREDENTIALS.search(text):
        return Objection("holds a key", is_final=True)
    shaped = (each.start for each in shaped_secrets(text) if not _STAND_IN.search(each.value))
    assigned = (setting.start() for setting in _SETTING.finditer(text) if _is_secret(setting, is_source))
    for starts in (shaped, assigned):
        for start in starts:
            if _ALLOWED not in text[start : start + 1000].partition("\n")[0]:
                line = text.count("\n", 0, start) + 1
                return Objection(f"holds a key or a password on line {line}")
    return None


def _is_secret(setting: re.Match[str], is_source: bool) -> bool:
    before, value = setting.string[max(0, setting.start() - 60) : setting.start()], setting["value"]
    name = re.split(r"[^\w.-]", before)[-1] + setting["name"]
    # In code, a bare word is a variable. A second argument is a value only as the default for a setting.
    is_literal = (
        setting["quote"] or not is_source or (name.isupper() and "=" + value in setting[0] and "." not in value)
    )
    if setting["default"]:
        is_literal = bool(re.search(r"(?:getenv|environ\.\w+)\(.\w*$", before))
    if not is_literal or _STAND_IN.search(value) or _NAME_OR_PATH.fullmatch(value) or "(" in value:
        return False
    if setting["name"].lower().startswith(("pass", "pwd")):
        # One capitalized word is a label on a form.
        return bool(keyed(name, value)) and not (value.isalpha() and value.istitle())
    is_random = bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))
    is_long = len(value) >= _LONG_KEY and not _NO_SECRET.search(name)
    return is_random and (is_long or bool(keyed(name, value)))


def _as_a_log(name: str, text: str) -> Objection | None:
    if " · Burnish</title>" in text:
        return Objection("is one of Burnish's pages, which hold what users wrote")
    fields = _fields(text)
    if any(all(fields & names for names in row) for row in _LOGS) or len(_LOG_LINE.findall(text)) > 1:
        return Objection("looks like a log, or an export of one")
    if all(speaker.search(text) for speaker in _SPEAKERS):
        # A prompt's examples look the same.
        return Objection("holds conversations", is_sure=bool(_NAMED_AS_A_LOG.search(name)))
    return Objection("is a notebook, whose outputs may hold logs", is_sure=False) if name.endswith(".ipynb") else None


def _fields(text: str) -> set[str]:
    """The keys and column titles, without their case and separators."""
    if "\0" in text or text.startswith("PAR1"):
        # A database or a Parquet file spells out its columns.
        squeezed = text.replace("_", "").lower()
        found = {name for name in _KNOWN_FIELDS if name in squeezed}
        # Its data has everyday words too, so only an id counts.
        return found if found & {*_CONVERSATION_IDS, "spanid", "traceid"} else set()
    titles = [title for line in text.split("\n", 3)[:3] for title in re.split(r"[,;\t|]", line[:2000])]
    keys = [key for pair in _FIELD.findall(text) for key in pair]
    return {re.sub(r"[\W_]", "", name).lower() for name in {*titles, *keys}}
