"""Finding a person's name, address and date of birth, in a text or under a JSON key."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from typing import Any

from burnish.core.records import now
from burnish.privacy.addresses import address_of, addresses, has_a_street, whole_address
from burnish.privacy.births import BIRTH, asks_for_one, birth_dates, dates
from burnish.privacy.labels import snake_case, told_passwords
from burnish.privacy.lexicon import plain
from burnish.privacy.names import UNSPACED_RUN, is_a_firm, names, reads_as_a_name, repeated_names, whole_name
from burnish.privacy.placeholder import PLACEHOLDER, Detail

_PERSON = (
    r"(?:customer|user|passenger|patient|guest|person|people|contact|recipient|sender|holder|cardholder|owner|member"
    r"|employee|travell?er|driver|buyer|payee|beneficiary|applicant|student|caller|attendee|profile"
    r"|payer|subscriber|tenant|policyholder|insured|borrower|spouse|guardian|dependent|kin|requester|assignee)s?"
)
# These may as well name a program, a tariff or a firm.
_PARTY = r"(?:client|billing|shipping|delivery|(?:bill|ship|sold)_?to|account|manager|lead|candidate|reporter)s?"
_THING = (
    r"(?:city|town|state|province|region|country|origin|destination|airport|airline|station|location|hotel|restaurant"
    r"|product|item|brand|model|make|colou?r|category|company|merchant|store|plan|tool|function|agent|app|file|font"
    r"|type|status|author|role|id|code|sku|voice|host|queue|team|project)s?"
)
_KEYS = {
    "name": r"(?:first|last|middle|given|family|full|maiden|legal|preferred|nick|sur|fore|[fl])_?names?"
    rf"|(?!user){_PERSON}_?names?|name_on_card|vorname|nachname|pr[ée]nom|apellidos?|cognome",
    "street": r"street(?:_?(?:address|name|line))?_?\d?|addr(?:ess)?_?(?:line_?\d?|\d)|address line_?\d|stra(?:ss|ß)e",
    "address": r"(?<!ip_)(?<!mac_)(?<!mail_)(?<!web_)(?:address(?:es)?|addr|adresse|direcci[óo]n)",
    "postcode": r"address (?:zip|post(?:al)?)_?(?:code)?",
    "birth": rf"(?:{BIRTH}|date_?of_?birth)(?:_(?:on|at))?",
    "person": rf"{_PERSON}",
    "party": rf"{_PARTY}_?name|clients?|(?:bill|ship|sold)_?to|user_name|display_name",
    "thing": rf"{_THING}(?:_?name)?",
}
_KEY = re.compile(rf"(?<![a-z])(?:{'|'.join(f'(?P<{role}>{key})' for role, key in _KEYS.items())})$")
_POSTCODE_KEY = re.compile(r"(?:zip|post(?:al)?)_?(?:code)?")
_LINE_KEY = re.compile(r"line_?\d")
# What the other keys of a record say about its `name`.
_SIGNS = {
    "goods": r"price|sku|product_id|item_id|quantity|qty|parameters",
    "firm": r"rating|stars|hours|website|cuisine|amenities|(?:hotel|store|shop|restaurant|branch|merchant|place)_id",
    "owner": rf"(?:{_PERSON}|client)_?(?:id|number|no)",
    "id": r"id",
    "email": r"e?_?mail(?:_?address)?",
    "contact": r"(?:tele)?phone(?:_?number)?|mobile|tel|address|street|line_?1",
}
_SIGN = re.compile(rf"(?<![a-z])(?:{'|'.join(f'(?P<{sign}>{key})' for sign, key in _SIGNS.items())})$")
_IN_TEXT = re.compile(
    r"""[{}]|(?<![\w-])(?P<key>\w{2,40})\\?["']?(?:: ?|=)(?:\\?["'](?P<value>(?:[^"'\\\n]|\b'\b){1,200})\\?["'])?"""
)
_ON_A_FORM = re.compile(r"(?im)(?:^|[,;|*-] ?|\\n)name\**: ?\**([^\n,;|\"'{}\\]{1,60}+)")
_NO_VALUE = re.compile(r"(?i)\W*(?:|n/?a|none|null|unknown|required|optional|missing|invalid|string|redacted)\W*")
_PHRASE_WORD = re.compile(r"(?:(?<=\\n)|(?<!\w))\w+")
_BEFORE_AN_AMOUNT = re.compile(r"[$€£#]$|\d[.,-]$")
_AROUND = [*((0, after) for after in range(5, -1, -1)), (3, 0), (2, 0), (1, 0)]
_WANTED = re.compile(r"(?i)\byour (?:\w+ ){0,3}?(name|password)(?:, please)?[?.:]\W*$")
_YOUNGEST = 5
_MOST_WORDS_OF_A_REPLY = 4
_LONGEST = 200
_MOST_WORDS = 7
_SHORTEST_POSTCODE = 5


@lru_cache(maxsize=4096)
def role_of(key: str) -> str | None:
    """What a JSON key says that its value is."""
    found = _KEY.search(snake_case(key).replace("-", "_"))
    return found.lastgroup if found else None


@lru_cache(maxsize=4096)
def _sign_of(key: str) -> str | None:
    found = _SIGN.search(snake_case(key).replace("-", "_"))
    return found.lastgroup if found else role_of(key)


def key_in_context(name: str, above: str, record: dict[Any, Any]) -> str:
    """Makes an ambiguous key specific, by the rest of its record. `name` may be a customer's or a product's."""
    key = snake_case(name)
    if key in ("name", "names") and not isinstance(record[name], dict):
        return _whose_name(str(record[name]), above, {_sign_of(str(each)) for each in record}) or name
    if _POSTCODE_KEY.fullmatch(key) or _LINE_KEY.fullmatch(key):
        keys = [snake_case(str(each)) for each in record]
        is_postal = any(map(_LINE_KEY.fullmatch, keys)) and ("city" in keys or any(map(_POSTCODE_KEY.fullmatch, keys)))
        return f"address {name}" if is_postal or role_of(above) == "address" or "street" in map(role_of, keys) else name
    return f"{name}_name" if name in ("first", "last", "given", "family", "middle") and above == "name" else name


def _whose_name(value: str, above: str, signs: set[str | None]) -> str | None:
    """A more specific key for a `name`, such as `full_name` or `product_name`. None if the record does not say."""
    is_a_customer = "owner" in signs and signs & {"email", "contact"} and not signs & {"goods", "firm"}
    if role_of(above) == "person" or "birth" in signs or is_a_customer:
        return "full_name"
    # A list of anything may be under `items`.
    if signs & {"goods", "firm"} or (role_of(above) == "thing" and not ("email" in signs and reads_as_a_name(value))):
        return "product_name"
    if signs & {"email", "contact"} and is_a_firm(value):
        return "product_name"
    # Beside an id of its own, a user's id says only whose playlist or project it is.
    if ("email" in signs or ("owner" in signs and "id" not in signs)) and not is_a_firm(value):
        return "full_name"
    is_a_party = role_of(above) == "address" or role_of(f"{above}_name") == "party"
    return "display_name" if is_a_party or signs & {"owner", "contact"} else None


def is_thing(key: str, text: str) -> bool:
    """Whether the text names a city, a product or the like, however much it looks like a person."""
    return role_of(key) == "thing" and len(text) <= _LONGEST and len(text.split()) <= _MOST_WORDS


def personal(key: str, text: str) -> tuple[Detail, ...]:
    """The personal details in a text under a key, surest first. They may overlap."""
    if keyed := _keyed(role_of(key), text):
        return tuple(keyed)
    found = (*_quoted(text), *told_passwords(text), *birth_dates(text), *addresses(text))
    return found if is_thing(key, text) else (*found, *names(text))


def things_in(key: str, text: str) -> list[str]:
    """The text, if it names a thing, or else the products in the records that it writes out."""
    if is_thing(key, text):
        return [text]
    return [value for name, _, value in _pairs(text) if name == "product_name" and is_thing(name, value)]


def _quoted(text: str) -> Iterator[Detail]:
    for key, start, value in _pairs(text):
        yield from (detail.shifted(start) for detail in _keyed(role_of(key), value))


@lru_cache(maxsize=1024)
def _pairs(text: str) -> list[tuple[str, int, str]]:
    """The key, start and value of each field of the records that are written out as text, as many tools return them."""
    records: list[tuple[str, dict[str, list[re.Match[str]]]]] = [("", {})]
    opened, last = [records[0]], ""
    for token in _IN_TEXT.finditer(text):
        if token[0] == "{":
            records.append((last, {}))
            opened.append(records[-1])
        elif token[0] == "}":
            last = opened.pop()[0] if len(opened) > 1 else ""
        else:
            opened[-1][1].setdefault(last := token["key"], []).append(token)
    found = []
    for above, record in records:
        values = {key: pairs[0]["value"] for key, pairs in record.items()}
        for key, pairs in record.items():
            meant = key_in_context(key, above, values)
            found += [(meant, pair.start("value"), pair["value"]) for pair in pairs if pair["value"]]
    if {"email", "contact", "owner", "birth"} & set(map(_sign_of, records[0][1])):
        found += [("display_name", line.start(1), line[1]) for line in _ON_A_FORM.finditer(text)]
    return found


def answered(asked: str, reply: str) -> Iterator[Detail]:
    """What only the agent's question shows to be private: "Your date of birth?" "3 May 1984"."""
    if asks_for_one(asked):
        for date in dates(reply):
            # The same reply may give the day of a trip.
            year = re.search(r"\d{4}", reply[date.start : date.end])
            if not year or int(year[0]) <= now().year - _YOUNGEST:
                yield date
    if (wanted := _WANTED.search(asked[-_LONGEST:])) and len(reply.split()) <= _MOST_WORDS_OF_A_REPLY:
        said = f"my {wanted[1]} is "
        yield from (detail.shifted(-len(said)) for detail in personal("", said + reply) if not detail.is_guess)


def _keyed(role: str | None, value: str) -> list[Detail]:
    if not role or len(value) > _LONGEST or _NO_VALUE.fullmatch(value) or PLACEHOLDER.search(value):
        return []
    said = value.split()
    # An airline writes OKONKWO/CHIDI.
    is_short = len(said) <= _MOST_WORDS and not re.search(r"[\d_@?]" if value.isupper() else r"[\d_@?/]", value)
    if is_short and (role == "name" or (role in ("person", "party") and reads_as_a_name(value))):
        return list(whole_name(value))
    is_numbered = (len(said) > 1 or bool(UNSPACED_RUN.search(value))) and bool(re.search(r"\d", value))
    if role in ("street", "postcode") or (role == "address" and (is_numbered or has_a_street(value))):
        return whole_address(value)
    if role != "birth":
        return []
    if found := list(dates(value)):
        return [min(found)]
    # The key says what it is, however it is written: 02MAR1984, 020384.
    is_a_date = len(said) <= 3 and re.fullmatch(r"\d\d?\W*[^\W\d]{3,9}\W*\d{2,4}|\d{6,8}", value)
    return [Detail(0, len(value), "BIRTHDATE", f"born:{value.casefold()}")] if is_a_date else []


class KnownPeople:
    """The names, lines of addresses and dates of birth that were found in a value."""

    def __init__(self, values: Collection[str], is_known: Callable[[str], bool]) -> None:
        """`is_known` also accepts what the value has only as a placeholder."""
        self._values, self._is_known = values, is_known
        lines = (value.removeprefix("address:") for value in values if value.startswith("address:"))
        self._line_starts = {line[:end] for line in lines for end in range(len(line) + 1)}

    def repeats(self, text: str, in_full: bool) -> Iterator[Detail]:
        """Where a text has one of them."""
        yield from (date for date in _dates(text) if self._is_known(date.value))
        yield from self._lines(text)
        yield from repeated_names(text, self._is_known, in_full)
        for run in UNSPACED_RUN.finditer(text) if not text.isascii() else ():
            for start in range(*run.span()):
                for end in range(min(start + 8, run.end()), start + 1, -1):
                    if (value := f"name:{text[start:end]}") in self._values:
                        yield Detail(start, end, "NAME", value)

    def _lines(self, text: str) -> Iterator[Detail]:
        words, spans, numbers = _phrase_words(text)
        starts = (index for index, word in enumerate(words) if word in self._line_starts) if self._line_starts else ()
        worded = (n for n in starts if any(f"address:{''.join(words[n : n + k])}" in self._values for k in (2, 3, 4)))
        for index in sorted({*numbers, *worded}):
            # A number is the first or the last word of a line. The longest reading comes first.
            for before, after in _AROUND:
                if index < before or index + after >= len(words):
                    continue
                start, end = spans[index - before][0], spans[index + after][1]
                is_line = _SHORTEST_POSTCODE <= end - start < _LONGEST and self._is_known(address_of(text[start:end]))
                if is_line and not _BEFORE_AN_AMOUNT.search(text[max(0, start - 2) : start]):
                    yield Detail(start, end, "ADDRESS", address_of(text[start:end]))
                    break


@lru_cache(maxsize=2048)
def _dates(text: str) -> list[Detail]:
    return list(dates(text))


@lru_cache(maxsize=2048)
def _phrase_words(text: str) -> tuple[list[str], list[tuple[int, int]], list[int]]:
    """The words, their spans, and the indexes of those that start with a digit."""
    spans = [word.span() for word in _PHRASE_WORD.finditer(text)]
    words = [plain(text[start:end]) for start, end in spans]
    return words, spans, [index for index, word in enumerate(words) if word[:1].isdigit()]
