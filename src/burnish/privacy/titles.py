"""Keeps people out of titles that a model or a word count has made from users' messages."""

import re
from collections.abc import Iterable

from burnish.core.text import fold, words
from burnish.privacy.placeholder import placeholders

_AFTER_ANOTHER_WORD = re.compile(r"(?<=[\w,] )[^\W\d_]+")


def names_someone(title: str, messages: Iterable[str], known: str = "") -> bool:
    """Whether a title has a placeholder, or a word that the messages always capitalize in mid-sentence.

    Redaction misses some names, so any proper noun counts, unless the owner's own text (`known`) has it.
    """
    spellings = {word for message in messages for word in _AFTER_ANOTHER_WORD.findall(message)}
    proper = {fold(word) for word in spellings if word.istitle() and len(word) > 1 and word.lower() not in spellings}
    return bool(placeholders(title)) or not (proper - set(words(known))).isdisjoint(
        words(re.sub(r"['’]s\b", "", title))
    )
