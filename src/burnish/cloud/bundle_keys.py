"""Finds the keys and passwords in a file's text."""

import re
import string
from collections.abc import Iterator

from burnish.privacy.labels import keyed
from burnish.privacy.secrets import shaped_secrets

# Google names a downloaded key after its project, so only its content gives it away.
CREDENTIALS = re.compile(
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
_SHORT_KEY = 16
_LONG_KEY = 24
_ALLOWED = "pragma: allowlist secret"
# Most vendors write a short prefix and a long random part.
_PREFIXED = re.compile(
    r"(?a)(?<![\w/+.-])(?!sha\d)[a-z][a-z\d]{1,5}(?:[-_][a-z\d]{1,6})?[-_]([\w-]{32,200}+)(?![\w+/=-]|\.\w)"
)
_WORDS = re.compile(r"[A-Za-z][a-z]{1,14}(?:[A-Z]{1,4}[a-z]{2,14})*+|.*(?i:key|token|secret).*")
_ALONE = re.compile(r"""(?a)(?<![^\s"'`=:,;>])[\w+-][\w+/.-]{15,200}+=*+(?![^\s"'`,;<])""")
_NAMED_FOR_KEYS = re.compile(
    r"(?i)(?!.*(?:pub|answer|sort|primary))"
    r"(?:.*api.?key.*|(?:.*[-_. ])?(?:key|token|secret|password|cred|credential)s?(?:[-_ ]?\d+)?(?:\.\w+)*)"
)
_NAMED_FOR_A_DIGEST = re.compile(r"(?i)version|revision|commit|build|sha\d|md5|sum|hash|refs/|(?<![a-z])(?:uu)?id\b")
# A short key's line contains one of these. Each begins with a literal, which is fast to find.
_HINTS = [
    re.compile(hint)
    for hint in rb"key token secret pass pwd credential authorization bearer basic curl sig ://[^\s/]{1,400}@".split()
]
_WORD_BYTES = bytes(b"a "[chr(byte) not in f"{string.ascii_letters}{string.digits}_-"] for byte in range(256))
_LONG_WORD = re.compile(b"a" * _SHORT_KEY + b"a*")


def line_of_a_key(name: str, text: str, is_source: bool) -> int | None:
    for start in _starts(name, text, is_source):
        if _ALLOWED not in text[start : start + 1000].partition("\n")[0]:
            return text.count("\n", 0, start) + 1
    return None


def _starts(name: str, text: str, is_source: bool) -> Iterator[int]:
    for offset, line in _suspect_lines(text):
        yield from (offset + each.start for each in shaped_secrets(line) if not _STAND_IN.search(each.value))
        yield from (offset + each.start() for each in _PREFIXED.finditer(line) if _is_jumbled(each[1]))
        yield from (offset + each.start() for each in _SETTING.finditer(line) if _is_secret(each, is_source))
    if is_source:
        return
    # A key may be labelled only by its file's name, or be the file's whole content.
    is_named = bool(_NAMED_FOR_KEYS.fullmatch(name.rpartition("/")[2]))
    is_one_word = len(text) < 1000 and len(text.split()) == 1
    if is_named and is_one_word and not re.match(r"\s*[\[{]", text) and not _STAND_IN.search(text):
        yield 0
    elif is_named or (is_one_word and _ALONE.fullmatch(text.strip()) and not _NAMED_FOR_A_DIGEST.search(name)):
        yield from (each.start() for each in _ALONE.finditer(text) if _is_random(each[0]) and _may_be_one(each[0]))


def _suspect_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields the lines that may hold a key, with their offsets. The full patterns are too slow for every line."""
    data = text.encode("ascii", "replace")
    lowered = data.lower()
    hits = [hit.start() for hint in _HINTS for hit in hint.finditer(lowered)]
    words = (word.span() for word in _LONG_WORD.finditer(data.translate(_WORD_BYTES)))
    # Tables are full of numbers, digests and UUIDs, so those count only on a line with a hint.
    hits += [start for start, end in words if data[start:end].strip(b"0123456789abcdef-")]
    end = 0
    for hit in sorted(hits):
        if hit >= end:
            start, end = text.rfind("\n", 0, hit) + 1, text.find("\n", hit) + 1 or len(text)
            yield start, text[start:end]


def _is_secret(setting: re.Match[str], is_source: bool) -> bool:
    before, value = setting.string[max(0, setting.start() - 60) : setting.start()], setting["value"]
    name = re.split(r"[^\w.-]", before)[-1] + setting["name"]
    # In code, a bare word is a variable. A second argument is a value only as the default for a setting.
    is_literal = (
        setting["quote"] or not is_source or (name.isupper() and "=" + value in setting[0] and "." not in value)
    )
    if setting["default"]:
        is_literal = bool(re.search(r"(?:getenv|environ\.\w+)\(.\w*$", before))
    if not is_literal or not _may_be_one(value):
        return False
    if setting["name"].lower().startswith(("pass", "pwd")):
        # One capitalized word is a label on a form.
        return bool(keyed(name, value)) and not (value.isalpha() and value.istitle())
    is_long = len(value) >= _LONG_KEY and not _NO_SECRET.search(name)
    return _is_random(value) and (is_long or bool(keyed(name, value)))


def _may_be_one(value: str) -> bool:
    return not (_STAND_IN.search(value) or _NAME_OR_PATH.fullmatch(value) or "(" in value)


def _is_random(value: str) -> bool:
    if value.isascii() and value.isalpha():
        return len(value) >= (_LONG_KEY if value.islower() else _SHORT_KEY) and not _WORDS.fullmatch(value)
    return bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))


def _is_jumbled(value: str) -> bool:
    """Whether it looks random. A name made of words has fewer capitals, or more separators."""
    capitals, small = sum(map(str.isupper, value)), sum(map(str.islower, value))
    is_mixed = 3 * min(capitals, small) > max(capitals, small)
    return is_mixed and 8 * len(re.findall("[-_]", value)) < len(value) and not _STAND_IN.search(value)
