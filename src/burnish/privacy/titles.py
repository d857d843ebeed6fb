"""Keeps people out of titles that a model or a word count has made from users' messages."""

import re
from collections.abc import Iterable

from burnish.core.text import fold, words
from burnish.privacy.lexicon import look_up
from burnish.privacy.placeholder import placeholders

_AFTER_ANOTHER_WORD = re.compile(r"(?<=[\w,:] )[^\W\d_]+")


def names_someone(title: str, messages: Iterable[str], known: str = "") -> bool:
    """Whether a title has a placeholder, a listed name, or a word that the messages always capitalize in mid-sentence.

    Redaction misses some names, so any proper noun counts, unless the owner's own text (`known`) has it.
    """
    spellings = {word for message in messages for word in _AFTER_ANOTHER_WORD.findall(message)}
    proper = {fold(word) for word in spellings if word[:2].istitle() and word[1:] and word.lower() not in spellings}
    unknown = set(words(re.sub(r"['’]s\b", "", title))) - set(words(known))
    return bool(placeholders(title) or unknown & proper) or any(map(_is_only_a_name, unknown))


def _is_only_a_name(word: str) -> bool:
    entry = look_up(word)
    return not entry.is_plain and (entry.is_given or (entry.is_family and entry.is_proper))
