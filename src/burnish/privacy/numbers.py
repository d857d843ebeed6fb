"""Phone, card and account numbers. A bare number counts only with a checksum or a phone number's layout."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

import phonenumbers
from stdnum import iban, luhn, numdb

from burnish.privacy.placeholder import Detail, Kind

_GAP = r"[ \u00a0\u2009\u202f.\u2010-\u2013-]"
# A number is not part of a word, a decimal, a time or a hyphenated id. Letters of scripts with no spaces may touch it.
_START = r"(?:(?<![\dA-Za-z_])|(?<=\\[nrt]))(?<!\d[.:])(?<![\dA-Za-z]-)"
_END = r"(?!(?!x\d{1,5}\b)[\dA-Za-z_]|[.:-]\d|-[A-Fa-f\d]{4})"
_OPENING = r"(?:\((?=[+＋]?\d{1,5}\)))?"
DIGITS = rf"{_OPENING}[+＋]?{_OPENING}\d{{1,19}}+(?:(?:\){_GAP}?|{_GAP}?\(| ?[-/] ?|  |{_GAP})\d{{1,12}}+){{0,7}}{_END}"
_NUMBER = re.compile(rf"(?=[\d(+＋]){_START}{DIGITS}")
_GROUP = re.compile(r"\d+")
_PREFIX = re.compile(rf"\d{_END}(?!\))")
_IBAN = re.compile(r"(?<![A-Za-z\d])[A-Za-z]{2}\d\d(?=(?:[ \u00a0-]?[A-Za-z\d]){11})")
_CARD = re.compile(r"(?:4|5[0-8]|2[2-7]|35|6\d)\d{14,15}|3[47]\d{13}|3[0689]\d{12}|[46]\d{18}")
_NORTH_AMERICAN = re.compile(
    rf"(?:1{_GAP}?)?(?:\(\d{{3}}\){_GAP}?\d{{3}}{_GAP}?|(?![01]\d\d )\d{{3}}{_GAP}\d{{3}}{_GAP})\d{{4}}"
)
_SOCIAL_SECURITY = re.compile(r"\d{3}-\d\d-\d{4}")
_ORDINARY = re.compile(
    r"(?:(?:19|20)\d\d([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:19|20)\d\d)(?!\d)"  # Dates
    r"|\d{5}-\d{4}$"  # ZIP codes
    r"|\+?(?:\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|(?:19|20)\d\d ?[-–/] ?(?:19|20)\d\d)$"  # Decimals, versions, years
)
_LIST_OF_DIGITS = re.compile(r"\d \d\d? ")
_THOUSANDS = re.compile(r"\+?[1-9]\d{0,2}(?:[\s.]\d{3})+")
_NAMED_AS_ORDINARY = re.compile(
    r"(?i)(?:[$€£¥#]|(?<![a-z])(?:order|invoice|tracking|ticket|item|product|serial|sku|isbn|ref|reference|id)"
    r"(?:[ _]?(?:number|no|id))?(?: is)?)[\s\"':=#.]{0,4}$"
)
# Where to try a number that has no country code. Any country's is found with its code, or after a label.
_REGIONS = ("GB", "DE", "FR", "IN", "AU", "JP", "BR", "CN", "IT", "NL", "MX", "KR", "CH", "ZA")
_SHORTEST = 7
_LONGEST_IBAN = 34


def digits(text: str) -> str:
    found = "".join(_GROUP.findall(text))
    return found if found.isascii() else str(phonenumbers.normalize_digits_only(found))


def numbers_in(text: str) -> Iterator[re.Match[str]]:
    return (match for match in _NUMBER.finditer(text) if len(match[0]) >= _SHORTEST - 1)


def unlabelled_numbers(text: str) -> Iterator[Detail]:
    yield from _ibans(text)
    position = 0
    while match := _NUMBER.search(text, position):
        position = match.end()
        if len(match[0]) < _SHORTEST:
            continue
        if found := _card_or_phone(text, match):
            yield found
            position = found.end
        elif (space := match[0].find(" ")) > 0:
            # In "room 12 415-555-0132", the number starts further on.
            position = match.start() + space


def labelled_number(kind: Kind, written: str) -> Detail | None:
    """The number at the start of `written`, which a label or a key says is of this kind."""
    if _ORDINARY.match(written):
        return None
    readings = _readings(written)
    for reading in readings:
        if found := _recognized(reading):
            return Detail(0, len(reading), *found)
    fewest, most = {"PHONE": (_SHORTEST, 15), "CARD": (12, 19)}.get(kind, (6, _LONGEST_IBAN))
    for reading in readings:
        if fewest <= len(digits(reading)) <= most:
            return Detail(0, len(reading), kind, national_number(reading) if kind == "PHONE" else digits(reading))
    return None


@lru_cache(maxsize=4096)
def national_number(written: str) -> str:
    """A phone number without its country code and trunk prefix, so that all its spellings are equal."""
    number = digits(written)
    if _has_plus(written) or number.startswith("00") or (len(number) > 10 and number[0] != "0"):
        parsed = _parse(f"+{number.lstrip('0')}")
        if parsed and (_has_plus(written) or number[0] == "0" or phonenumbers.is_valid_number(parsed)):
            return str(parsed.national_number)
    return number.lstrip("0")


def _readings(written: str) -> list[str]:
    """The prefixes that may be the number, longest first, since another may follow: "4111 1111 1111 1111 12/29"."""
    ends = [match.end() for match in _PREFIX.finditer(written)]
    return [written[:end] for end in reversed(ends) if end >= _SHORTEST - 1]


def _card_or_phone(text: str, match: re.Match[str]) -> Detail | None:
    if _ORDINARY.match(match[0]) or _LIST_OF_DIGITS.match(match[0]):
        return None
    start = match.start()
    readings = _readings(match[0])
    for reading in readings:
        if found := _recognized(reading):
            is_certain = _has_plus(reading) or (found[0] == "CARD" and not reading.isdigit())
            if not is_certain and _NAMED_AS_ORDINARY.search(text[max(0, start - 30) : start]):
                return None
            return Detail(start, start + len(reading), *found)
    for reading in readings if _has_plus(match[0]) else ():
        # The library knows only the ranges that were in use when it was released.
        parsed = _parse(f"+{digits(reading)}")
        is_long = len(digits(reading)) >= (8 if len(_GROUP.findall(reading)) > 2 else 10)
        if parsed and is_long and phonenumbers.is_possible_number(parsed):
            if _THOUSANDS.fullmatch(reading):
                return None
            return Detail(start, start + len(reading), "PHONE", national_number(reading))
    return None


def _recognized(written: str) -> tuple[Kind, str] | None:
    number, groups = digits(written), _GROUP.findall(written)
    if _has_plus(written) or (number.startswith("00") and len(groups) > 1):
        parsed = _parse(f"+{number.lstrip('0')}")
        return ("PHONE", national_number(written)) if parsed and phonenumbers.is_valid_number(parsed) else None
    if _CARD.fullmatch(number) and (len(groups) == 1 or len(groups[0]) == 4) and luhn.is_valid(number):
        return "CARD", number
    if _SOCIAL_SECURITY.fullmatch(written):
        return "ACCOUNT", number
    if _NORTH_AMERICAN.fullmatch(written):
        return "PHONE", number[-10:]
    if 9 <= len(number) <= 12 and not _THOUSANDS.fullmatch(written) and _is_national(number, groups):
        return "PHONE", number.lstrip("0")
    return None


def _is_national(number: str, groups: list[str]) -> bool:
    """Whether it is a national phone number in its usual layout. Most runs of ten digits are valid somewhere."""
    has_trunk_prefix = number[0] == "0" and number[1] != "0"
    if len(groups[0]) == 1 or len(groups) > 5 or (not has_trunk_prefix and (len(groups) == 1 or len(number) < 10)):
        return False
    for region in _REGIONS:
        parsed = phonenumbers.PhoneNumber(phonenumbers.country_code_for_region(region), int(number))
        if not phonenumbers.is_valid_number(parsed):
            continue
        usual = _GROUP.findall(phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL))
        if len(groups) == 1:
            if "".join(usual) == number and phonenumbers.number_type(parsed) == phonenumbers.PhoneNumberType.MOBILE:
                return True
        elif has_trunk_prefix or [usual[0].lstrip("0"), *usual[1:]] == groups:
            return True
    return False


def _has_plus(written: str) -> bool:
    return written.lstrip("(")[:1] in ("+", "＋")


def _parse(international: str) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(international)
    except phonenumbers.NumberParseException:
        return None


def _ibans(text: str) -> Iterator[Detail]:
    for head in _IBAN.finditer(text):
        shape = _iban_shape(head[0][:2].upper())
        if shape and (match := shape.match(text, head.start())) and iban.is_valid(match[0], check_country=False):
            yield Detail(*match.span(), "ACCOUNT", re.sub(r"\W", "", match[0]).upper())


@cache
def _iban_shape(country: str) -> re.Pattern[str] | None:
    """A pattern for a country's IBAN. Its fixed length tells the last group from the word after it."""
    structure = numdb.get("iban").info(country)[0][1].get("bban", "")
    length = sum(map(int, _GROUP.findall(structure)))
    return re.compile(rf"....(?:[ \u00a0-]?[A-Za-z\d]){{{length}}}(?![A-Za-z\d])") if length else None
