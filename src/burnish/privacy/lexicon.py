"""What a word can be: a name, a place, a brand or a plain English word. The lists come inside two libraries."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import resources
from threading import Lock
from typing import Any, NamedTuple

from burnish.core.text import fold, leaves

FUNCTION_WORDS = frozenset(
    (  # noqa: SIM905
        "a about after all also am an and any are as at be because been before but by can could did do does for from "
        "had has have he hello her here hey hi him his how i if in into is it its me my no not now of ok okay on or "
        "our please she should so than thank thanks that the their them then there these they this those to until us "
        "was we were what when where which who why with would yes you your"
    ).split()
)
_ACCENT = re.compile("[\u0300-\u036f]")
# A given name of this many languages is taken for a name even where English has such a word: Mark, Frank.
_WIDESPREAD = 3
_LOADING = Lock()


class WordEntry(NamedTuple):
    is_given: bool
    is_family: bool
    is_widespread: bool
    is_plain: bool
    """English has it in lower case, or it is a month or a day."""
    is_proper: bool
    """English has it with a capital."""
    is_place: bool
    is_brand: bool

    @property
    def is_name(self) -> bool:
        return self.is_given or self.is_family

    @property
    def is_foreign(self) -> bool:
        """English has it in no form, and it is no known place or brand."""
        return not (self.is_plain or self.is_proper or self.is_place or self.is_brand)


@dataclass(frozen=True)
class Lexicon:
    given: Mapping[str, int]
    """For each given name, how many languages have it."""
    family: frozenset[str]
    places: frozenset[str]
    brands: frozenset[str]
    streets: frozenset[str]
    street_types: frozenset[str]
    """English street types, such as "avenue"."""
    months: Mapping[str, int]
    calendar: frozenset[str]
    """The English months and days."""
    english: Mapping[str, str]


def plain(text: str) -> str:
    """The text without case or accents, since people type a name with and without them."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", fold(text))))


@lru_cache(maxsize=2**15)
def look_up(word: str) -> WordEntry:
    known, key = lexicon(), plain(word)
    parts = key.split("-")
    is_date = key in known.calendar
    is_plain = is_date or all(map(_is_english, fold(word).split("-")))
    is_proper = word.capitalize() in known.english and not is_date and key not in FUNCTION_WORDS
    return WordEntry(
        is_given=key in known.given or all(part in known.given for part in parts),
        is_family=key in known.family or all(part in known.family for part in parts),
        is_widespread=known.given.get(key, 0) >= _WIDESPREAD and (is_proper or not is_plain),
        is_plain=is_plain,
        is_proper=is_proper,
        is_place=key in known.places,
        is_brand=key in known.brands,
    )


def _is_english(word: str) -> bool:
    word = re.sub(r"(?:n't|'(?:m|ll|ve|re|d))$", "", word)
    return word in FUNCTION_WORDS or word in ("ca", "wo") or lexicon().english.get(word, "").islower()


def lexicon() -> Lexicon:
    # Runs are redacted in threads, and each would otherwise load a copy of its own.
    with _LOADING:
        return _loaded()


@cache
def _loaded() -> Lexicon:
    from mimesis.datasets import AUTO_MANUFACTURERS, MANUFACTURERS, TIMEZONES
    from simplemma.strategies.dictionaries import DefaultDictionaryFactory

    # Mimesis has no call that gives a whole list.
    root = resources.files("mimesis") / "datasets"

    def read(locale: str, name: str) -> dict[str, Any]:
        file = root / locale / f"{name}.json"
        return dict(json.loads(file.read_bytes())) if file.is_file() or locale == "en" else {}

    def entries(data: dict[str, Any], *keys: str) -> set[str]:
        return {plain(entry).strip(" .") for entry in leaves([data.get(key) for key in keys])}

    given: dict[str, set[str]] = defaultdict(set)
    family: set[str] = set()
    places = {plain(zone.rpartition("/")[2].replace("_", " ")) for zone in TIMEZONES}
    streets: set[str] = set()
    months: dict[str, int] = {}
    for locale in sorted((folder.name for folder in root.iterdir()), key=lambda name: (name != "en", name)):
        person = read(locale, "person")
        given[locale[:2]] |= entries(person, "names")
        family |= entries(person, "surnames", "patronymic")
        address = read(locale, "address")
        places |= entries(address, "city", "state", "country", "continent")
        streets |= entries(address.get("street", {}), "name")
        for names in read(locale, "datetime").get("month", {}).values():
            months = {plain(name).rstrip("."): number for number, name in enumerate(names, 1)} | months
    companies = [*read("en", "finance")["company"]["name"], *AUTO_MANUFACTURERS, *MANUFACTURERS]
    return Lexicon(
        given=Counter(name for names in given.values() for name in names),
        family=frozenset(family),
        places=frozenset(places),
        brands=frozenset(re.sub(r"^the |,? (?:inc|co|corp|corporation|company)\.?$", "", plain(c)) for c in companies),
        streets=frozenset(streets),
        street_types=frozenset(entries(read("en", "address")["street"], "suffix")),
        months=months | {"sept": 9},
        calendar=frozenset(entries(read("en", "datetime"), "day", "month")),
        english=DefaultDictionaryFactory().get_dictionary("en"),
    )
