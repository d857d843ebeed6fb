"""Grouping texts by what they mean."""

from burnish.meaning.choice import choose_embedder
from burnish.meaning.embedder import Embedder
from burnish.meaning.words import Words

__all__ = ["Embedder", "Words", "choose_embedder"]
