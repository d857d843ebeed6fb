"""Sorting texts into named groups, in bounded memory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from burnish.cases.clustering.embedder import Embedder
from burnish.cases.clustering.naming import OTHER, names
from burnish.cases.clustering.partition import partition
from burnish.cases.clustering.space import by_method, shortened
from burnish.core.progress import track

# This many texts are clustered at a time. The others join the cluster of the nearest one.
SAMPLE = 2000
# Texts that are near none are clustered in the next round, which finds the subjects that a sample missed.
_ROUNDS = 3
_MARGIN_TO_JOIN = 0.25


@dataclass(frozen=True)
class Group:
    name: str
    members: list[int]
    """Positions in the input, the most typical first."""
    method: str
    """The name of the embedder that made this group."""


def group(texts: Sequence[str], embedder: Embedder) -> list[Group]:
    """Puts every text in exactly one group."""
    positions: dict[str, list[int]] = defaultdict(list)
    for position, text in enumerate(texts):
        positions[shortened(text)].append(position)
    found = [cluster for part in by_method(list(positions), embedder, _clusters) for cluster in part]
    return [
        Group(
            name if cluster.coherent else OTHER, [p for text in cluster.texts for p in positions[text]], cluster.method
        )
        for cluster, name in zip(found, names([cluster.texts for cluster in found]), strict=True)
    ]


@dataclass(frozen=True)
class _Cluster:
    texts: list[str]
    method: str
    coherent: bool = True


def _clusters(texts: list[str], embedder: Embedder) -> list[_Cluster]:
    clusters: list[_Cluster] = []
    for _ in range(_ROUNDS):
        found, texts = _round(texts[:SAMPLE], texts[SAMPLE:], embedder)
        clusters += [_Cluster(members, embedder.name) for members in found]
        if not texts:
            return clusters
    return [*clusters, _Cluster(texts, embedder.name, coherent=False)]


def _round(sample: list[str], rest: list[str], embedder: Embedder) -> tuple[list[list[str]], list[str]]:
    """The clusters, and the texts of `rest` that belong to none."""
    embedder = embedder.fitted(sample)
    vectors = embedder.embed(sample)
    similarity = embedder.similarity(vectors, vectors)
    labels = partition(similarity, embedder)
    typical = (similarity * (labels == labels[:, None])).sum(axis=1)
    clusters: dict[int, list[str]] = defaultdict(list)
    for row in np.argsort(-typical.round(4), kind="stable"):
        clusters[labels[row]].append(sample[row])
    strays: list[str] = []
    for start in track(range(0, len(rest), SAMPLE), "Clustering") if rest else ():
        batch = rest[start : start + SAMPLE]
        for text, to_sample in zip(batch, embedder.similarity(embedder.embed(batch), vectors), strict=True):
            joins = to_sample.max() >= embedder.related + _MARGIN_TO_JOIN
            (clusters[labels[to_sample.argmax()]] if joins else strays).append(text)
    return list(clusters.values()), strays
