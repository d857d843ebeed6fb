"""Words, numbers and sentences, in any script."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Any

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_UNSPACED_RUN = regex.compile(rf"[{_UNSPACED}]+")
_WORD = regex.compile(rf"(?V1)[{_UNSPACED}]+|(?:\d[.,]\d|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]])+")
_ASCII_WORD = re.compile(r"(?:\d[.,]\d|[a-z\d])+")
# Symbols tell questions apart ("C++", "5%", "€"), where punctuation and spacing do not.
_SIGNIFICANT = regex.compile(r"(?<=\d)[-.,:/ ](?=\d)|(?<!\w)-(?=\d)|[\p{L}\p{M}\p{N}\p{S}#%&@*]")
_NUMBER = regex.compile(r"[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])(?:\.[0-9]+)?|[0-9]+(?:\.[0-9]+)?")
_LIST_MARKER = regex.compile(r"(?m)^[ \t*#]*\d{1,2}[.)]\s")
_SENTENCE_END = regex.compile(
    r"(?<=[.!?।؟]['\"”’)]?)(?<!\b(?:e\.g|i\.e|vs|Mr|Ms|Dr)\.|^\s*\d+\.)[ \t]+|(?<=[。！？])|\n"
)
_NEGATED = regex.compile(r"\b(?:\w+n't|cannot)\b")
_UNPRINTABLE = regex.compile(r"(?V1)[[\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069]--[\n\t]]")

_ENDINGS = ("ing", "ies", "ed", "es", "ly", "s", "e", "y")
_SHORTEST_STEM = 3
# Each matches at a place that is inside a word or a number. Arabic and Hebrew attach words in front, and Korean behind.
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_INSIDE_EITHER = r"(?<=\d)(?=\d)|(?<=\p{Nt=Numeric})(?=\p{Nt=Numeric})|(?<=[^\W_]_)(?=[^\W_])|(?<=[^\W_])(?=_[^\W_])"
_LATE_START = regex.compile(
    rf"(?V1){_INSIDE_EITHER}|(?<=\d[.,]|(?:^|[ (])[-−])(?=\d)|(?<={_LETTER}-)(?={_LETTER})"
    rf"|(?<=[{_LETTER}--[\p{{Arabic}}\p{{Hebrew}}]])(?={_LETTER}|\d)"
)
_EARLY_END = regex.compile(
    rf"(?V1){_INSIDE_EITHER}|(?<=\d)(?=[.,](?!00?(?!\d))\d)|(?<=[{_LETTER}--\p{{Hangul}}])(?={_LETTER}|\d|'t\b)"
)

_NUMBER_WORDS = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
).split()
_QUESTION_WORDS = frozenset({"how", "what", "when", "where", "which", "who", "why", "no", "not", "many", "much"})
_FILLER = frozenset(
    (  # noqa: SIM905
        "a about also am an and any are as at be been but by can could d did do does for from get got had has have "
        "hello hey hi i if in into is it its just kindly know like ll m may me my of on or our please re s should so "
        "some t tell than thank thanks that the their them then there these they this those to us ve want was we "
        "were will with would you your"
    ).split()
)


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("’", "'")


def flatten(text: str) -> str:
    """Equal for texts that differ only in case, character width or the kind of white space."""
    return " ".join(fold(text).split())


def has_phrase(text: str, phrase: str) -> bool:
    """Matches whole words and numbers, ignoring case and spacing: "7 euros" is not in "57 euros"."""
    text, phrase = flatten(text), flatten(phrase)
    start = -1
    while (start := text.find(phrase, start + 1)) >= 0:
        if not (_LATE_START.match(text, start) or _EARLY_END.match(text, start + len(phrase))):
            return True
    return False


def fingerprint(text: str) -> str:
    """Equal for texts that differ only in case, width, spacing or punctuation."""
    return "".join(_SIGNIFICANT.findall(fold(text))) or text.strip()


def words(text: str) -> list[str]:
    """Folded words. A script that is written without spaces gives overlapping pairs of characters."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    found: list[str] = []
    for word in _WORD.findall(fold(text)):
        if len(word) > 2 and _UNSPACED_RUN.fullmatch(word):
            found.extend(first + second for first, second in pairwise(word))
        else:
            found.append(word)
    return found


@lru_cache(maxsize=2**15)
def stem(word: str) -> str:
    """Drops common English endings. Crude, but both sides of a comparison get the same treatment."""
    end = len(word)
    while ending := next((each for each in _ENDINGS if word.endswith(each, _SHORTEST_STEM, end)), None):
        end -= len(ending)
    return word[:end] if word.isalpha() else word


def topic_words(text: str) -> list[str]:
    return [word for word in words(text) if word not in _FILLER and word not in _QUESTION_WORDS]


def topic_stems(text: str) -> set[str]:
    return {stem(word) for word in topic_words(text)}


@lru_cache(maxsize=2**14)
def gist(text: str) -> str:
    """Equal for near-duplicates: the same words, whatever their order, endings and pleasantries."""
    said = words(_NEGATED.sub(" not", fold(text)))
    return " ".join(sorted({stem(word) for word in said if word not in _FILLER})) or fingerprint(text)


def numbers(text: str) -> set[Decimal]:
    """The numbers written in digits, less those that only mark the items of a list."""
    plain = _LIST_MARKER.sub("", unicodedata.normalize("NFKC", text))
    plain = regex.sub(r"(?V1)[\d--[0-9]]", lambda digit: str(int(digit.group())), plain)
    return {Decimal(number.replace(",", "")) for number in _NUMBER.findall(plain)}


def spelled_numbers(text: str) -> set[Decimal]:
    return {Decimal(_NUMBER_WORDS.index(word)) for word in set(words(text)).intersection(_NUMBER_WORDS)}


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def leaves(value: Any) -> Iterator[str]:
    """The scalar values inside a JSON value, as text."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None:
        yield str(value)


def printable(text: str) -> str:
    """Replaces the control characters that would let logged text drive a terminal."""
    return _UNPRINTABLE.sub("\ufffd", text)
