"""Vectors from the words that texts share. It needs no model, and reads any script."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from burnish.cases.clustering.embedder import Embedder, Vectors, unit
from burnish.core.text import topic_stems

_MAX_TERMS = 4000


class Words(Embedder):
    name = "words"
    baseline = 0.0
    related = 0.05
    reach = 0.3

    def __init__(self, weights: Mapping[str, float] | None = None) -> None:
        self._weights = weights

    def fitted(self, texts: Sequence[str]) -> "Words":
        """Weighs terms by smoothed inverse document frequency, as scikit-learn does. That takes a second to import."""
        uses = Counter(term for text in texts for term in _terms(text))
        # An order number that appears once would outweigh the words around it. "401k" appears again.
        terms = [term for term, count in uses.most_common() if count > 1 or not any(map(str.isdigit, term))]
        return Words({term: 1 + math.log((1 + len(texts)) / (1 + uses[term])) for term in terms[:_MAX_TERMS]})

    def embed(self, texts: Sequence[str]) -> Vectors:
        if self._weights is None:
            return self.fitted(texts).embed(texts)
        columns = {term: column for column, term in enumerate(self._weights)}
        vectors = np.zeros((len(texts), len(columns) or 1), dtype=np.float32)
        for row, text in enumerate(texts):
            for term in columns.keys() & _terms(text):
                vectors[row, columns[term]] = self._weights[term]
        return unit(vectors)


def _terms(text: str) -> list[str]:
    return sorted(topic_stems(text))
