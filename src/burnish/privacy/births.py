"""Dates of birth. Only a label or a key tells one from any other date."""

import re
from collections.abc import Iterator

from burnish.privacy.lexicon import lexicon, plain
from burnish.privacy.placeholder import Detail

BIRTH = (
    r"d\.?o\.?b\.?|born|birth(?:[ _-]?(?:day|date))?|bday|geboren|geburts(?:datum|tag)|naissance|née?(?= le)|nac[íi]"
    r"|nacid[oa]|nacimiento|nascita|nat[oa](?= il)|nascimento|geboortedatum|urodzenia"
    r"|рождения|生年月日|出生(?:日期)?|生日"
)
_LABEL = re.compile(rf"(?i)(?<![a-z])(?:{BIRTH})(?![a-z])")
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th|er|\.|º)?"
_MONTH = r"(?P<month>[^\W\d_]{3,12})\.?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DATES = tuple(
    re.compile(rf"(?<![\dA-Za-z]){pattern}(?!\d)")
    for pattern in (
        rf"{_YEAR}(?:[-/.]|[年년] ?)(?P<month>[01]?\d)(?:[-/.]|[月월] ?)(?P<day>[0-3]?\d)[日일]?",
        r"(?P<day>[0-3]?\d)(?P<gap>[-/. ])(?P<month>[0-3]?\d)(?P=gap)(?P<year>(?:19|20)?\d\d)",
        rf"{_DAY}(?:[ -]| of | de ){_MONTH}(?:,? |-| de ){_YEAR}",
        rf"{_DAY} {_MONTH} '?(?P<year>\d\d)(?![:.]\d)",
        rf"{_MONTH} (?:the )?{_DAY},? {_YEAR}",
        rf"{_YEAR}(?P<month>[01]\d)(?P<day>[0-3]\d)",
    )
)
_ANY_DATE = re.compile(r"(?:19|20)\d\d|\d[-/. ]\d\d?[-/. ]\d\d|\d\w{0,2} \w{3,12}\.? '?\d\d")
# What may lie between the label and its date: "date of birth for my son is".
_LINK = re.compile(r"(?i)(?:(?![.!;] |\b(?:and|but|depart|fly|flight|travel|arriv|return|book|deliver))\D){0,40}")


def dates(text: str) -> Iterator[Detail]:
    """Finds every full date. A date's value is the same whether the day or the month comes first."""
    for pattern in _DATES if _ANY_DATE.search(text) else ():
        for date in pattern.finditer(text):
            month = int(date["month"]) if date["month"].isdigit() else lexicon().months.get(plain(date["month"]))
            if month and min(month, int(date["day"])) in range(1, 13):
                low, high = sorted((month, int(date["day"])))
                yield Detail(*date.span(), "BIRTHDATE", f"born:{date['year'][-2:]}-{low}-{high}")


def asks_for_one(text: str) -> bool:
    return bool(_LABEL.search(text))


def birth_dates(text: str) -> Iterator[Detail]:
    for label in _LABEL.finditer(text):
        after = text[label.end() : label.end() + 80]
        date = min(dates(after), default=None)
        if date and _LINK.fullmatch(after, 0, date.start):
            yield date.shifted(label.end())
