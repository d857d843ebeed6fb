"""The interface of an embedder, which turns texts into vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

# Short requests with no subject in common.
_UNRELATED = (
    "how deep is the lake",
    "can you translate this poem",
    "my bicycle chain keeps slipping",
    "what does a beekeeper wear",
    "who painted that ceiling",
    "explain prime numbers to me",
    "is basil easy to grow",
    "why do violins need rosin",
)


class Embedder(ABC):
    name: str
    related = 0.2
    """Texts that are no more similar than this are never neighbours."""
    reach = 0.15
    """Clusters merge while they are closer than this, in cosine distance after smoothing."""

    @abstractmethod
    def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each text."""

    def reads(self, text: str) -> bool:
        """False for a text whose vector would say nothing about its meaning."""
        return True

    def fitted(self, texts: Sequence[str]) -> "Embedder":
        """An embedder for texts like these, whose vectors can be compared from one call to the next."""
        return self

    @cached_property
    def baseline(self) -> float:
        """The cosine of unrelated texts. It is near 0 for some models and near 0.7 for others."""
        vectors = self.embed(_UNRELATED)
        return float(np.mean((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]))

    def similarity(self, rows: Vectors, columns: Vectors) -> Vectors:
        """Cosines, rescaled so that every model gives 0 for unrelated texts and 1 for the same text."""
        return np.asarray((rows @ columns.T - self.baseline) / max(1 - self.baseline, 1e-6), dtype=np.float32)


def unit(rows: Vectors) -> Vectors:
    """Rows of length 1. A row of zeros stays so."""
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12), dtype=np.float32)
