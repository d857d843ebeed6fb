"""Grouping texts by what they mean."""

from burnish.cases.clustering.choice import choose_embedder
from burnish.cases.clustering.embedder import Embedder
from burnish.cases.clustering.words import Words

__all__ = ["Embedder", "Words", "choose_embedder"]
