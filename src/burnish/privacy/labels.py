"""Values that are private because of what they are called: "my account number is …", or a key such as `password`."""

import re
from collections.abc import Iterator
from functools import lru_cache

from burnish.privacy.numbers import DIGITS, labelled_number
from burnish.privacy.placeholder import PLACEHOLDER, Detail, Kind

_NAMES = {
    "phone": r"(?:tele|cell|mobile)?phones?|tel|mobile|cell|fax|whatsapp|msisdn|contact[ _-]?n(?:umber|o)"
    r"|t[eé]l[eé](?:fon[eo]?|phone)|telefonnummer|телефон|电话|手机号?|電話(?:番号)?",
    "card": r"(?:credit|debit)?card|cc|pan",
    "account": r"(?:bank)?accounts?|acct|acc|a/c|iban|routing|sort[ _-]?code|ssn|social[ _-]security|konto(?:nummer)?",
    "password": r"pass(?:word|wd|phrase|code|wort)|pwd",
    "pin": r"pin(?:[ _-]?code)?|cv[vc]2?|otp|(?:security|verification)[ _-]code",
    "token": r"(?:api|access|secret|private|account|license|signing)[ _-]?key|secret|credentials?|authorization"
    r"|(?:access|auth|api|refresh)?(?<!page[ _-])(?<!page)token|cookie",
}
_NUMBER_KINDS: dict[str, Kind] = {"phone": "PHONE", "card": "CARD", "account": "ACCOUNT"}
_NAME = "|".join(f"(?P<{name}>{pattern})" for name, pattern in _NAMES.items())
_SUFFIX = r"(?:[ _-]?(?:numbers?,?|num|no|nr|id))?"
_KEY = re.compile(rf"(?<![a-z])(?:{_NAME}){_SUFFIX}(?:[ _](?:value|home|work|primary|hash|\d))?$")
_LINK = (
    r"(?: for(?: \S{1,40}){1,3}?(?= is\b|:))?"
    r"(?:[\s\"'`*\\:=#>.-]{0,6}+(?:is|was|to|at|on|me|us|now|ist|es|est)\b){0,3}[\s\"'`*\\:：=#>.-]{0,8}+"
)
_LABEL = re.compile(
    rf"(?i)(?=[acdfiklmoprstvwт电手電])(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z]))|(?<=\\n))"
    rf"(?:{_NAME}|(?P<call>call|text|dial|ring|reach|contact|my number)){_SUFFIX}(?![a-z_])(?P<link>{_LINK})"
)
_NUMBER = re.compile(rf"(?P<letters>[A-Z]{{1,4}}-?)?(?P<digits>{DIGITS})")
_WORD = re.compile(r"(?:[^\s\"'`\\&]|&(?!\w+=))++")
_QUOTED = re.compile(r"[^\"'`\\\n]{1,200}+(?=[\"'`\\])")
_PIN = re.compile(r"\d{3,8}")
_UNLIKE_A_WORD = re.compile(r"\d|[a-z][A-Z]|[@#$%^&*+_]|[!?].")
_NOT_A_VALUE = re.compile(
    r"(?i)\W*|required|optional|missing|(?:in)?valid|expired|(?:in)?correct|none|null|true|false|reset|str(?:ing)?"
    r"|hidden|\W?redacted\W?|changed|updated|locked|password|[<{$].*[>}]|https?://.*|\d+[+-](?:\d+|[a-z]+)?"
)
_CLOSING = ".,;:?)]}*"
_PROSE_WORDS = 6
# A longer word is judged by its start, so that the work for each label is bounded.
_LONGEST_PASSWORD = 128
_SHORTEST_TOKEN = 8


def labelled(text: str) -> Iterator[Detail]:
    position = 0
    while label := _LABEL.search(text, position):
        name, start = _name(label), label.end()
        if name in ("call", *_NUMBER_KINDS) and re.search(r":.*#", label["link"]):
            # "The orders in your account: #1234567"
            found = None
        elif name in ("call", *_NUMBER_KINDS):
            found = _number(_NUMBER_KINDS.get(name, "PHONE"), text, start)
        else:
            found = _secret(name, label["link"], text, start)
        if found:
            yield found
        position = found.end if found else start


def keyed(key: str, value: str) -> Detail | None:
    """The value under a JSON key, if the key says that it is private."""
    name = _name_of_key(key)
    if name is None or PLACEHOLDER.search(value):
        return None
    if name in _NUMBER_KINDS:
        return _number(_NUMBER_KINDS[name], value, len(value) - len(value.lstrip()))
    # A knowledge base may keep its article about passwords under "password".
    if len(value.split()) < _PROSE_WORDS and _could_be(name, value):
        secret = value.strip().removeprefix("Bearer ")
        return Detail(value.index(secret), value.index(secret) + len(secret), "SECRET", secret)
    return None


@lru_cache(maxsize=4096)
def _name_of_key(key: str) -> str | None:
    match = _KEY.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key[-60:]).lower())
    return _name(match) if match else None


def _name(match: re.Match[str]) -> str:
    return next(name for name, text in match.groupdict().items() if text)


def _number(kind: Kind, text: str, start: int) -> Detail | None:
    match = _NUMBER.match(text, start)
    if not match or (match["letters"] and kind != "ACCOUNT"):
        return None
    found = labelled_number(kind, match["digits"])
    if found is None:
        return None
    if match["letters"] or kind == "ACCOUNT":
        written = text[start : match.start("digits") + found.end]
        if match["letters"] or found.kind == "PHONE":
            found = found._replace(kind=kind, value=re.sub(r"\W", "", written))
    return found._replace(start=start, end=match.start("digits") + found.end)


def _secret(name: str, link: str, text: str, start: int) -> Detail | None:
    is_assigned = bool(re.search(r"[:：=]|\bis\b", link))
    quoted = _QUOTED.match(text, start) if is_assigned and link.endswith(("'", '"', "`")) else None
    word = quoted or _WORD.match(text, start, start + _LONGEST_PASSWORD)
    if not word or not link or ("." in link and not is_assigned):
        return None
    value = word[0] if quoted else word[0].rstrip(_CLOSING)
    if not _could_be(name, value) or len(value.split()) >= _PROSE_WORDS:
        return None
    # In "my password is expired", only the look of the word says that it is no password.
    stands_alone = link.endswith("=") or (":" in link and text[word.end() : word.end() + 1] in ("", "\n"))
    looks_secret = _UNLIKE_A_WORD.search(value) and len(value) >= (4 if is_assigned else 6)
    if name == "pin" or quoted or stands_alone or looks_secret:
        if len(word[0]) == _LONGEST_PASSWORD and not quoted and (whole := _WORD.match(text, start)):
            value = whole[0].rstrip(_CLOSING)
        secret, end = value.removeprefix("Bearer "), start + len(value)
        return Detail(end - len(secret), end, "SECRET", secret)
    return None


def _could_be(name: str, value: str) -> bool:
    if name == "pin":
        return bool(_PIN.fullmatch(value))
    if _NOT_A_VALUE.fullmatch(value[:200]):
        return False
    return name == "password" or (len(value) >= _SHORTEST_TOKEN and not value.replace(",", "").isdigit())
