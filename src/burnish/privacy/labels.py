"""Values that are private because of what they are called: "my account number is …", or a key such as `password`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile

from burnish.privacy.lexicon import FUNCTION_WORDS, lexicon
from burnish.privacy.numbers import DIGITS, digits, labelled_number, numbers_in
from burnish.privacy.placeholder import PLACEHOLDER, Detail, Kind

_NAMES = {
    "phone": r"(?:tele|cell|mobile)?phones?|tel|ph(?=[:.])|mobile|cell|fax|whatsapp|msisdn|contact[ _-]?n(?:umber|o)"
    r"|t[eé]l[eé](?:fon[eo]?|phone)|telefonnummer|телефон|电话|手机号?|電話(?:番号)?",
    "card": r"(?:credit|debit|master)?card|visa|amex|cc|pan",
    "account": r"(?:bank)?accounts?|acct|acc|a/c|iban|routing|sort[ _-]?code|ssn|social[ _-]security|konto(?:nummer)?",
    "password": r"(?:pg)?pass(?:word|wd|phrase|code|wort)|pwd?",
    "pin": r"pin(?:[ _-]code)?|cv[vc]2?|otp|(?:security|verification|2fa|mfa)[ _-]code",
    "token": r"(?:api|access|secret|private|account|license|signing)[ _-]?keys?"
    r"|(?:access|api|app|auth|client|refresh)[ _-]?(?:token|secret)",
    # These are everyday words too: {"authorization": "approved"}.
    "word": r"secret|credentials?|authorization|(?<!page[ _-])(?<!page)token|cookie|my key|pass(?= ?[:=])",
}
_NUMBER_KINDS: dict[str, Kind] = {"phone": "PHONE", "call": "PHONE", "card": "CARD", "account": "ACCOUNT"}
_NAME = "|".join(f"(?P<{name}>{pattern})" for name, pattern in _NAMES.items())
_SUFFIX = r"(?:[ _-]?(?:(?P<numbered>numbers?,?|num|no|nr)|id))?"
_KEY = re.compile(rf"(?<![a-z])(?:{_NAME}){_SUFFIX}(?:[ _](?:(?<!account.)value|home|work|primary|hash|\d))?$")
_ABOUT_A_PASSWORD = re.compile(r"(?:has|needs?|requires?|forgot)[ _-]password")
_CALL = r"call|text|dial|(?:ring|reach|contact)(?=:| (?:me|us)\b)|my (?:(?:new|old|work|home) )?number"
_GAP = r"(?:[\s\"'`*\\:：=#>.–—-]|\|(?! *\n)|\((?![+＋]?\d{1,5}\)))"
_LINK = (
    r"(?P<aside> (?:for|on|of|I)(?: \S{1,40}){1,3}?(?= (?:is|was)\b|:))?"
    rf"(?:['’]s\b|{_GAP}{{0,6}}+(?:is|was|to|at|on|me|us|now|back|from|should|be|changed|ist|es|est)\b){{0,3}}"
    rf"{_GAP}{{0,8}}+"
)
_LABEL = re.compile(
    r"(?i)(?=[2acdfiklmoprstvwт电手電])(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z]))|(?<=\\n))"
    rf"(?:{_NAME}|(?P<call>{_CALL})){_SUFFIX}(?![a-z_])(?P<link>{_LINK})"
)
_LABEL_AFTER = re.compile(
    r"(?i)(?<=\d) is my (?:new )?(?:(?P<account>account)|(?P<card>card)|phone|cell|mobile|number)"
)
_AND_THEN = re.compile(r",? (?:to|and|or) |, ")
_NUMBER = re.compile(rf"(?P<letters>[A-Z]{{1,4}}-?)?(?P<digits>{DIGITS})")
_ACCOUNT_CODE = re.compile(r"(?=(?:[A-Za-z]{0,8}\d){4})[A-Za-z\d]{5,34}+(?![\w-]|[.,]\d)")
_WORD = re.compile(r"(?:[^\s\"'`\\&<]|&(?!\w+=)|<(?!/))++")
_QUOTED = re.compile(r"[^\"'`\\\n]{1,200}+(?=[\"'`\\])")
_PIN = re.compile(r"\d{3,8}")
_UNLIKE_A_NAME = re.compile(r"\d|[@#$%^&*+_]|[!?].")
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]{1,14}(?:[ _-][A-Za-z][a-z]{1,14}){0,2}")
_NOT_A_VALUE = re.compile(
    r"(?i)\W*|required|optional|missing|(?:in)?valid|expired|(?:in)?correct|none|null|true|false|reset|str(?:ing)?"
    r"|yes|no|(?:en|dis)abled|hidden|\W?redacted\W?|changed|updated|locked|password"
    r"|[<{$].*[>}]|https?://.*|\d+[+-](?:\d+|[a-z]+)?"
)
_PASSWORD = r"(?:pass ?(?:wo?r?d|phrase|code)|pwd?)"
_TOLD = re.compile(
    rf"(?i)\b(?:(?P<any>(?:an?|any|each|every|no|which|what|(?:resett|chang|updat|shar|enter)ing) (?:\w{{1,12}} )?)?"
    rf"{_PASSWORD}"
    r"(?: (?:for|on|to|of|i|we)(?: \S{1,40}){1,3}?)?(?: is| was|['’]s)(?: now| still| just)?:?"
    rf"|(?:set|change|changed|reset|update) (?:my|the) {_PASSWORD} to|my {_PASSWORD}:"
    rf"|(?:with|using|and) {_PASSWORD}(?= \w+[.,!?]| \w+$)"
    rf"|(?:user ?(?:name|id)(?: is|:)? \S{{1,64}}|(?:user|login|e-?mail)(?: is|:)? \S{{1,64}}[,;]) "
    rf"(?:{_PASSWORD}|pass):?(?! (?:is|was)\b)"
    r"|(?:mein|das) passwort (?:ist|lautet)|mot de passe est|contraseña es|senha é|password è|wachtwoord is|пароль:?)"
    r" (?P<value>[^\W_][\w-]{2,63}+(?: [^\W_]{1,64}+){0,3})(?![@/'’]|\.\w)"
)
# What is said about a password, and is not one.
_STATE = re.compile(
    r"(?i)(?:un|in|re|de)?(?:correct|valid|secure|active|safe|known|available|acceptable|usable|set|sent|clear"
    r"|(?:expir|(?:b)?lock|chang|reject|accept|refus|declin|compromis|hack|leak|expos|breach|disabl|suspend|revok|sav"
    r"|stor|encrypt|hash|requir|need|fail|work|miss|updat|recogni[sz]|us|shar|delet|remov|protect|activat)(?:ed|ing))"
    r"|wrong|right|weak|strong|long|short|good|bad|fine|same|different|blank|empty|lost|gone|stolen|forgotten|broken"
    r"|denied|shown|temporary|case|private|personal|secret|confidential|unique|simple|easy|hard|never|always|still|very"
    r"|too|only|way|far|off|part|something|another|ready|due|mandatory|necessary|important|sensitive|one|two|out|over"
    r"|under|new|old|recovery|protection|change|manager|six|eight|ten|twelve|already|somehow|yours|mine|issues?|problems?"
    r"|being|below|above|again|first"
    r"|falsch|abgelaufen|ungültig|incorrect[ae]|incorreta|inválida|expiré|errata|sbagliata|onjuist|verlopen|неверный"
)
_DESCRIBES = re.compile(r"(?i)(\w{3,}?)(?:ed|ing|ly|[ai]ble|ive|al|ent)")
_CLAUSE_ENDS = re.compile(r"(?i)(?! \w)| (?:and|but|so|or|i|it|can|could|why|what|how|please|now|thanks|if|because)\b")
_CLOSING = ".,;:?)]}*"
_PROSE_WORDS = 6
# A longer word is judged by its start, so that the work for each label is bounded.
_LONGEST_PASSWORD = 128
_SHORTEST_TOKEN = 8


def labelled(text: str) -> Iterator[Detail]:
    position = 0
    while label := _LABEL.search(text, position):
        found = _numbers_after(label, text) if _name(label) in _NUMBER_KINDS else _secrets_after(label, text)
        yield from found
        # What looked like an aside may hold the next label.
        position = found[-1].end if found else label.start("link")
    for label in _LABEL_AFTER.finditer(text):
        start = max(0, label.start() - 40)
        for number in numbers_in(text[start : label.start()]):
            kind = _NUMBER_KINDS[label.lastgroup or "phone"]
            if start + number.end() == label.start() and (detail := _number(kind, text, start + number.start())):
                yield detail


def told_passwords(text: str) -> Iterator[Detail]:
    """Finds passwords that are plain words, which only the sentence reveals: "my password is swordfish"."""
    for told in _TOLD.finditer(text):
        said = list(takewhile(lambda word: word.lower() not in FUNCTION_WORDS, told["value"].split()))
        start, value = told.start("value"), " ".join(said)
        if not said or told["any"] or _NOT_A_VALUE.fullmatch(value):
            continue
        # "Running" is a password where the clause ends with it, and not in "my password is running out".
        goes_on = not _CLAUSE_ENDS.match(text, start + len(said[0]))
        is_remark = _STATE.fullmatch(said[0]) or (goes_on and _describes(said[0]))
        is_phrase = (
            len(said) > 3 and value.islower() and not any(_STATE.fullmatch(w) or _describes(w) for w in said[1:])
        )
        if is_phrase or not is_remark:
            yield Detail(start, start + len(value), "SECRET", value)


def _describes(word: str) -> bool:
    """Whether it is a participle, an adjective or an adverb made from another word. "Butterfly" is none."""
    english, form = lexicon().english, _DESCRIBES.fullmatch(word)
    return bool(
        form and word.islower() and (english.get(word, word) != word or form[1] in english or f"{form[1]}e" in english)
    )


def keyed(key: str, value: str) -> Detail | None:
    """The value under a JSON key, if the key says that it is private."""
    label = _label_in_key(key)
    if label is None or PLACEHOLDER.search(value):
        return None
    if kind := _NUMBER_KINDS.get(_name(label)):
        return _number(kind, value, len(value) - len(value.lstrip()), bool(label["numbered"]))
    if _could_be(_name(label), value):
        secret = value.strip().removeprefix("Bearer ")
        return Detail(value.index(secret), value.index(secret) + len(secret), "SECRET", secret)
    return None


@lru_cache(maxsize=4096)
def _label_in_key(key: str) -> re.Match[str] | None:
    key = snake_case(key)
    return None if _ABOUT_A_PASSWORD.fullmatch(key) else _KEY.search(key)


@lru_cache(maxsize=4096)
def snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key[-60:]).lower()


def _name(match: re.Match[str]) -> str:
    return next(name for name, text in match.groupdict().items() if text)


def _numbers_after(label: re.Match[str], text: str) -> list[Detail]:
    kind, is_numbered = _NUMBER_KINDS[_name(label)], bool(label["numbered"])
    # "The orders in your account: #1234567", and "my account on Monday was 250000".
    is_of_another_thing = (label[0][0].islower() and re.search(r":.*#", label["link"])) or (
        label["aside"] and not label["aside"].lower().startswith(" for")
    )
    if (is_of_another_thing and not is_numbered) or not (first := _number(kind, text, label.end(), is_numbered)):
        return []
    # One label can serve several numbers of a length: "from account 12345678 to 87654321".
    found = [first]
    while (joint := _AND_THEN.match(text, found[-1].end)) and (more := _number(kind, text, joint.end())):
        if len(digits(more.value)) != len(digits(first.value)):
            break
        found.append(more)
    return found


def _number(kind: Kind, text: str, start: int, is_numbered: bool = False) -> Detail | None:
    match = _NUMBER.match(text, start)
    if match and (kind == "ACCOUNT" or not match["letters"]) and (found := labelled_number(kind, match["digits"])):
        end = match.start("digits") + found.end
        if match["letters"] or (kind == "ACCOUNT" and found.kind == "PHONE"):
            found = found._replace(kind=kind, value=re.sub(r"\W", "", text[start:end]))
        return found._replace(start=start, end=end)
    code = _ACCOUNT_CODE.match(text, start) if kind == "ACCOUNT" and is_numbered else None
    return Detail(*code.span(), kind, code[0].upper()) if code else None


def _secrets_after(label: re.Match[str], text: str) -> list[Detail]:
    name, link = _name(label), label["link"].lower()
    # "My password on Windows11" names a place, and "password-reset-2" a page.
    if re.search(r"\b(?:at|on|me|us|back)\W*$|^-$", link) or not (first := _secret(name, link, text, label.end())):
        return []
    if not re.search(r"\bfrom\W*$", link):
        return [first]
    second = _secret(name, link, text, first.end + 4) if text.startswith(" to ", first.end) else None
    return [first, second] if second else []


def _secret(name: str, link: str, text: str, start: int) -> Detail | None:
    is_assigned = bool(re.search(r"[:：=]|\b(?:is|was)\b", link)) or link in (" '", ' "')
    quoted = _QUOTED.match(text, start) if is_assigned and link.endswith(("'", '"', "`")) else None
    word = quoted or _WORD.match(text, start, start + _LONGEST_PASSWORD)
    if not word or not link or ("." in link and not is_assigned):
        return None
    value = word[0] if quoted else word[0].rstrip(_CLOSING)
    if not _could_be("token" if name == "word" and link.endswith("=") else name, value):
        return None
    # In "my password is expired", only the look of the word says that it is no password.
    after = text[word.end() : word.end() + 1]
    stands_alone = link.endswith("=") or (":" in link and after in ("", "\n")) or (link, after) == (">", "<")
    looks_secret = _UNLIKE_A_NAME.search(value) or (is_assigned and re.search("[a-z][A-Z]", value))
    if name == "pin" or quoted or stands_alone or (looks_secret and len(value) >= (4 if is_assigned else 6)):
        if len(word[0]) == _LONGEST_PASSWORD and not quoted and (whole := _WORD.match(text, start)):
            value = whole[0].rstrip(_CLOSING)
        secret, end = value.removeprefix("Bearer "), start + len(value)
        return Detail(end - len(secret), end, "SECRET", secret)
    return None


def _could_be(name: str, value: str) -> bool:
    if name == "pin":
        return bool(_PIN.fullmatch(value))
    # A knowledge base may keep its article about passwords under "password".
    count = len(value.split())
    is_prose = count >= _PROSE_WORDS or (count > 2 and (value[0].isupper() or value.endswith(".")))
    if is_prose or _NOT_A_VALUE.fullmatch(value[:200]):
        return False
    if name == "word" and (_PLAIN_WORDS.fullmatch(value) or value.replace(",", "").isdigit()):
        return False
    return name == "password" or len(value) >= _SHORTEST_TOKEN
