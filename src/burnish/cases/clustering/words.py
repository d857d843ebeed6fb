"""Vectors from the words that texts share. It needs no model, and reads any script."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from burnish.cases.clustering.embedder import Embedder, Vectors, unit
from burnish.core.text import topic_stems

_MAX_TERMS = 4000


class Words(Embedder):
    name = "words"
    baseline = 0.0
    related = 0.05
    reach = 0.3

    def __init__(self, weights: Any = None) -> None:
        self._weights = weights

    def fitted(self, texts: Sequence[str]) -> "Words":
        from sklearn.feature_extraction.text import TfidfVectorizer

        uses = Counter(term for text in texts for term in _terms(text))
        # An order number that appears once would outweigh the words around it. "401k" appears again.
        terms = [term for term, count in uses.most_common() if count > 1 or not any(map(str.isdigit, term))]
        vocabulary = terms[:_MAX_TERMS] or [""]
        return Words(TfidfVectorizer(analyzer=_terms, vocabulary=vocabulary, dtype=np.float32).fit(texts))

    def embed(self, texts: Sequence[str]) -> Vectors:
        if self._weights is None:
            return self.fitted(texts).embed(texts)
        return unit(self._weights.transform(texts).toarray())


def _terms(text: str) -> list[str]:
    return sorted(topic_stems(text))
