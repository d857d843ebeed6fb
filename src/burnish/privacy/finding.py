"""Finding the numbers, email addresses and secrets in a text, and resolving overlaps between details."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

import regex

from burnish.core.text import fold
from burnish.privacy.labels import labelled
from burnish.privacy.numbers import digits, national_number, numbers_in, unlabelled_numbers
from burnish.privacy.placeholder import PLACEHOLDER, Detail
from burnish.privacy.secrets import shaped_secrets

# Scripts that are written with spaces. In the others, an address touches the words around it.
_LETTER = r"\p{Latin}\p{Cyrillic}\p{Greek}\p{M}\d"
_AT = re.compile(r"[@＠]|%40")
_MAILBOX = regex.compile(rf"(?r)(?:(?<!\\)|(?![nrt]))[{_LETTER}_](?:[{_LETTER}_.+'-]|%2[Bb]){{0,63}}")
_DOMAIN = regex.compile(
    rf"(?:[{_LETTER}-]{{1,63}}+\.){{1,8}}(?!(?:png|jpe?g|gif|svg|webp)\b)[\p{{Latin}}\p{{Cyrillic}}]{{2,24}}"
)
_WORD = re.compile(r"[^\s\"'`]{6,}")
_AS_READ = (digits, national_number)
SHORTEST_REPEAT = 6


@lru_cache(maxsize=2048)
def find(text: str) -> tuple[Detail, ...]:
    """The numbers, email addresses and secrets in a text, in order and never overlapping."""
    return without_overlaps(text, [*shaped_secrets(text), *_emails(text), *labelled(text), *unlabelled_numbers(text)])


def repeats(text: str, known: Mapping[str, Detail]) -> Iterator[Detail]:
    """Where a text has, with no label, a value that was found elsewhere."""
    for readings in _readings(text) if known else ():
        for value, start, end in readings:
            if same := known.get(value):
                yield same._replace(start=start, end=end)
                break


@lru_cache(maxsize=256)
def _readings(text: str) -> list[list[tuple[str, int, int]]]:
    """For each number and long word, the values that it could be, each with its span. The likeliest comes first."""
    found = [
        [(read(part[0]), *part.span()) for part in (number, *_WORD.finditer(text, *number.span())) for read in _AS_READ]
        for number in numbers_in(text)
    ]
    for match in _WORD.finditer(text):
        word, readings = match[0], []
        for value in dict.fromkeys((word, word.rstrip(".,;:"), word.strip(".,;:?!()[]{}*"))):
            start = match.start() + word.index(value)
            end = start + len(value)
            readings += [(value, start, end), (value.replace("-", "").upper(), start, end)]
        found.append(readings)
    return found


def without_overlaps(text: str, details: Iterable[Detail]) -> tuple[Detail, ...]:
    """Resolves overlaps: the earliest start wins, then the longest, then the one listed first."""
    return by_priority(text, sorted(details, key=lambda detail: (detail.start, -detail.end)))


def by_priority(text: str, details: Iterable[Detail]) -> tuple[Detail, ...]:
    """Drops details that overlap a placeholder or a detail listed before them. Returns the rest in text order."""
    if not (details := list(details)):
        return ()
    kept = []
    taken = {position for match in PLACEHOLDER.finditer(text) for position in range(*match.span())}
    for detail in details:
        if taken.isdisjoint(span := range(detail.start, detail.end)):
            taken.update(span)
            kept.append(detail)
    return tuple(sorted(kept))


def _emails(text: str) -> Iterator[Detail]:
    for at in _AT.finditer(text):
        domain = _DOMAIN.match(text, at.end())
        if domain and (mailbox := _MAILBOX.match(text, max(0, at.start() - 200), at.start())):
            address = fold(f"{mailbox[0]}@{domain[0]}").replace("%2b", "+")
            # git@github.com is where a repository is cloned from.
            if not address.startswith("git@"):
                yield Detail(mailbox.start(), domain.end(), "EMAIL", address)
