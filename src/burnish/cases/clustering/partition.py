"""Clustering that is not told the number of clusters."""

import numpy as np
from numpy.typing import NDArray

from burnish.cases.clustering.embedder import Embedder, Vectors

# eval/clustering/tune.py compares other values of these two, and of an embedder's `related` and `reach`.
NEIGHBOURS_PER_ROOT = 0.6
SMOOTHING_STEPS = 4
# Clusters that are this similar on average are two wordings of one request.
_SAME_REQUEST = 0.7
# Texts that are this similar on average have one subject, unless they fall very cleanly apart, as filled-in forms do.
_ONE_SUBJECT = 0.5
_CLEAN_SILHOUETTE = 0.5


def partition(similarity: Vectors, embedder: Embedder) -> NDArray[np.intp]:
    """A label for each row. Time and memory grow with the square of their number."""
    labels = _link(_smoothed(similarity, embedder.related), embedder.reach)
    # Near copies of a question have only each other for neighbours, so each common wording is now a cluster.
    shares = np.eye(labels.max() + 1, dtype=np.float32)[labels] / np.bincount(labels).astype(np.float32)
    labels = _link(np.asarray(shares.T @ similarity @ shares, dtype=np.float32), 1 - _SAME_REQUEST)[labels]
    return np.zeros_like(labels) if _is_one_subject(similarity, labels) else labels


def _link(similarity: Vectors, reach: float) -> NDArray[np.intp]:
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(similarity) == 1:
        return np.zeros(1, dtype=np.intp)
    tree = linkage(squareform(np.clip(1 - similarity, 0, None), checks=False), "average")
    return np.asarray(fcluster(tree, reach, "distance") - 1, dtype=np.intp)


def _is_one_subject(similarity: Vectors, labels: NDArray[np.intp]) -> bool:
    """Whether all the clusters are one subject. Smoothing splits even the wordings of a single request."""
    pairs = ~np.eye(len(labels), dtype=bool)
    if not 1 < len(set(labels)) < len(labels) or similarity[pairs].mean() < _ONE_SUBJECT:
        return False
    from sklearn.metrics import silhouette_score

    distance = np.clip(1 - similarity, 0, None) * pairs
    return bool(silhouette_score(distance, labels, metric="precomputed") < _CLEAN_SILHOUETTE)


def _smoothed(similarity: Vectors, related: float) -> Vectors:
    """The cosines after each text has moved to the mean of its neighbours, a few times over.

    The wordings of one request draw together, however loose that group was, so that one cut suits all groups.
    """
    from scipy.sparse import csr_array

    count = len(similarity)
    smoothed = similarity.copy()
    # A text with no known word has a vector of zeros, and is still its own neighbour.
    np.fill_diagonal(smoothed, 1)
    nearest = np.argsort(-smoothed, axis=1, kind="stable")[:, : max(2, round(NEIGHBOURS_PER_ROOT * count**0.5)) + 1]
    weights = np.maximum(np.take_along_axis(smoothed, nearest, axis=1) - related, 0)
    links = csr_array((weights.ravel(), nearest.ravel(), np.arange(count + 1) * nearest.shape[1]), (count, count))
    links = links + links.T
    step = csr_array(links / links.sum(axis=1)[:, None])
    for _ in range(SMOOTHING_STEPS):
        smoothed = step @ (step @ smoothed).T
    lengths = np.sqrt(np.maximum(smoothed.diagonal(), 1e-12))
    return np.asarray(smoothed / lengths / lengths[:, None], dtype=np.float32)
