"""Who a person is: their name, address and date of birth, in a text or under a key."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from typing import Any

from burnish.core.records import now
from burnish.privacy.addresses import address_of, addresses, whole_address
from burnish.privacy.births import BIRTH, asks_for_one, birth_dates, dates
from burnish.privacy.labels import snake_case, told_passwords
from burnish.privacy.lexicon import look_up
from burnish.privacy.names import UNSPACED_RUN, names, repeated_names, whole_name
from burnish.privacy.placeholder import PLACEHOLDER, Detail

_PERSON = (
    r"(?:customer|user|passenger|patient|guest|person|people|contact|recipient|sender|holder|cardholder|owner|member"
    r"|employee|travell?er|driver|buyer|payee|beneficiary|applicant|student|caller|attendee|profile)s?"
)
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
    "person": rf"{_PERSON}|user_name|display_name",
    "thing": rf"{_THING}(?:_?name)?",
}
_KEY = re.compile(rf"(?<![a-z])(?:{'|'.join(f'(?P<{role}>{key})' for role, key in _KEYS.items())})$")
_POSTCODE_KEY = re.compile(r"(?:zip|post(?:al)?)_?(?:code)?|line_?\d")
_KEYS_OF_A_THING = frozenset({"price", "sku", "product_id", "item_id", "parameters"})
_IN_TEXT = re.compile(r"""(?<![\w-])(?P<key>\w{2,40})\\?["']?(?:: ?|=)\\?["'](?P<value>[^"'\\\n]{1,200})\\?["']""")
_NO_VALUE = re.compile(r"(?i)\W*(?:|n/?a|none|null|unknown|required|optional|missing|invalid|string|redacted)\W*")
_PHRASE_WORD = re.compile(r"(?:(?<=\\n)|(?<!\w))\w+")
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


def key_in_context(name: str, above: str, record: dict[Any, Any]) -> str:
    """`name` may be a customer's or a product's, and `zip` part of an address or of a search. The record says which."""
    if name.lower() in ("name", "names"):
        roles = {role_of(str(key)) for key in record}
        if role_of(above) == "thing" or not _KEYS_OF_A_THING.isdisjoint(record):
            return "product_name"
        return "full_name" if role_of(above) == "person" or "birth" in roles else name
    if _POSTCODE_KEY.fullmatch(snake_case(name)):
        is_address = role_of(above) == "address" or any(role_of(str(key)) == "street" for key in record)
        return f"address {name}" if is_address else name
    return f"{name}_name" if name in ("first", "last", "given", "family", "middle") and above == "name" else name


def is_thing(key: str, text: str) -> bool:
    """Whether the text names a city, a product or the like, however much it looks like a person."""
    return role_of(key) == "thing" and len(text) <= _LONGEST and len(text.split()) <= _MOST_WORDS


@lru_cache(maxsize=1024)
def personal(key: str, text: str) -> tuple[Detail, ...]:
    """The surest come first. They may overlap."""
    if keyed := _keyed(role_of(key), text):
        return tuple(keyed)
    quoted = [
        detail.shifted(pair.start("value"))
        for pair in _IN_TEXT.finditer(text)
        for detail in _keyed(role_of(pair["key"]), pair["value"])
    ]
    found = (*quoted, *told_passwords(text), *birth_dates(text), *addresses(text))
    return found if is_thing(key, text) else (*found, *names(text))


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
    is_short = len(said) <= _MOST_WORDS and not re.search(r"[\d_@/]", value)
    if role == "person":
        # It may as well hold an id or a kind: {"customer": "Premium"}, {"sender": "system"}.
        is_short = is_short and all(map(str.istitle, said)) and not all(look_up(word).is_plain for word in said)
    if role in ("name", "person") and is_short:
        return list(whole_name(value))
    is_written_out = (len(said) > 1 or bool(UNSPACED_RUN.search(value))) and bool(re.search(r"\d", value))
    if role in ("street", "postcode") or (role == "address" and is_written_out):
        return whole_address(value)
    return [min(found)] if role == "birth" and (found := list(dates(value))) else []


def repeated_details(
    text: str, known: Collection[str], is_known: Callable[[str], bool], in_full: bool
) -> Iterator[Detail]:
    """Where a text has a name, a line of an address or a date of birth that was found elsewhere."""
    yield from (date for date in dates(text) if is_known(date.value))
    said = list(_PHRASE_WORD.finditer(text)) if re.search(r"\d", text) else []
    for index in (index for index, word in enumerate(said) if word[0][0].isdigit()):
        # The number is the first or the last word of a line. The longest reading comes first.
        spans = [(index, index + more) for more in range(5, -1, -1)] + [(index - more, index) for more in (3, 2, 1)]
        for first, last in spans:
            if first < 0 or last >= len(said) or said[last].end() - said[first].start() < _SHORTEST_POSTCODE:
                continue
            start, end = said[first].start(), said[last].end()
            is_amount = re.search(r"[$€£#]$|\d[.,-]$", text[max(0, start - 2) : start])
            if end - start < _LONGEST and not is_amount and is_known(value := address_of(text[start:end])):
                yield Detail(start, end, "ADDRESS", value)
                break
    yield from repeated_names(text, is_known, in_full)
    for run in UNSPACED_RUN.finditer(text) if not text.isascii() else ():
        for start in range(*run.span()):
            for end in range(min(start + 8, run.end()), start + 1, -1):
                if (value := f"name:{text[start:end]}") in known:
                    yield Detail(start, end, "NAME", value)
