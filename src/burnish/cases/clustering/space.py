"""Comparing texts by the chosen model where it can read them, and by their words where it cannot."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from burnish.cases.clustering.embedder import Embedder, Vectors
from burnish.cases.clustering.words import Words
from burnish.core.errors import describe
from burnish.core.progress import log
from burnish.core.records import digest

# The subject of a question is in its start. Hosted models charge by length, and refuse long texts.
MAX_CHARACTERS = 500
Result = TypeVar("Result")


def shortened(text: str) -> str:
    return " ".join(text[: 4 * MAX_CHARACTERS].split())[:MAX_CHARACTERS]


def by_method(texts: Sequence[str], embedder: Embedder, work: Callable[[list[str], Embedder], Result]) -> list[Result]:
    """Does `work` on the distinct texts that `embedder` reads, and then on the rest by their words.

    Texts are in the order of their hashes: the input's order changes nothing, and the first few are a fair sample.
    """
    distinct = sorted(set(texts), key=digest)
    readable = [text for text in distinct if text and embedder.reads(text)]
    results = []
    if len(readable) > 1 and not isinstance(embedder, Words):
        try:
            results.append(work(readable, embedder))
        except Exception as error:
            log.warning("Comparing questions by their words, because %s failed. %s", embedder.name, describe(error))
        else:
            distinct = sorted(set(distinct).difference(readable), key=digest)
    return [*results, work(distinct, Words())] if distinct else results


class Space:
    """Texts, embedded once. Those that were read by different methods count as unrelated."""

    def __init__(self, texts: Sequence[str], embedder: Embedder) -> None:
        self._texts = [shortened(text) for text in texts]
        self._parts = by_method(self._texts, embedder, self._embed)

    def _embed(self, texts: list[str], embedder: Embedder) -> tuple[Embedder, Vectors, dict[str, int], list[int]]:
        embedder = embedder.fitted(texts)
        rows = {text: row for row, text in enumerate(texts)}
        vectors = embedder.embed(texts)
        # Asks for the model's baseline now, while a failure can still fall back on words.
        embedder.similarity(vectors[:1], vectors[:1])
        return embedder, vectors, rows, [rows.get(text, -1) for text in self._texts]

    def similarity_to(self, position: int) -> Vectors:
        """The similarity of every text to the one at `position`."""
        text = self._texts[position]
        embedder, vectors, rows, row_of_each = next(part for part in self._parts if text in part[2])
        similarity = embedder.similarity(vectors[[rows[text]]], vectors)[0]
        similarity[rows[text]] = 1
        return np.append(similarity, np.float32(0))[row_of_each]
