"""Clustering that is not told the number of clusters."""

import numpy as np
from numpy.typing import NDArray

from burnish.meaning.embedder import Embedder, Vectors

# These, and an embedder's `related` and `reach`, come from eval/clustering/tune.py.
NEIGHBOURS_PER_ROOT = 0.6
SMOOTHING_STEPS = 4


def partition(similarity: Vectors, embedder: Embedder) -> NDArray[np.intp]:
    """A label for each row. Time and memory grow with the square of their number."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(similarity) < 2:
        return np.zeros(len(similarity), dtype=np.intp)
    distance = np.clip(1 - _smoothed(similarity, embedder.related), 0, None)
    tree = linkage(squareform(distance, checks=False), "average")
    return np.asarray(fcluster(tree, embedder.reach, "distance"), dtype=np.intp)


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
