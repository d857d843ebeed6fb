"""Naming groups of texts by the words that set each apart."""

import math
from collections import Counter
from collections.abc import Sequence

from burnish.core.text import stem, topic_words

OTHER = "other"
_TEXTS_READ = 200
_MAX_WORDS = 3
_MAX_WORD_LENGTH = 30
# A word names a group only if it weighs this much beside the best word.
_MIN_WEIGHT = 0.5


def names(groups: Sequence[Sequence[str]]) -> list[str]:
    """Names each group. A name's words keep the spelling and order of the group's first, most typical, texts."""
    spellings = [[_spellings(text) for text in group[:_TEXTS_READ]] for group in groups]
    uses = [Counter(term for text in group for term in text) for group in spellings]
    spread: Counter[str] = Counter()
    for group, counts in zip(spellings, uses, strict=True):
        spread.update({term: count / len(group) for term, count in counts.items()})
    found = []
    for group, counts in zip(spellings, uses, strict=True):
        shared = {term: count for term, count in counts.items() if count > 1} or counts
        weights = {term: count * math.log(1 + len(groups) / spread[term]) for term, count in shared.items()}
        best = sorted(weights, key=lambda term: -weights[term])[:_MAX_WORDS]
        chosen = [term for term in counts if term in best and weights[term] >= _MIN_WEIGHT * weights[best[0]]]
        found.append(" ".join(next(text[term] for text in group if term in text) for term in chosen) or OTHER)
    return found


def _spellings(text: str) -> dict[str, str]:
    """Maps each stem to its spelling. Numbers are left out, because they name an order or a day and no subject."""
    usable = (word for word in topic_words(text) if len(word) <= _MAX_WORD_LENGTH and any(map(str.isalpha, word)))
    return {stem(word): word for word in usable}
