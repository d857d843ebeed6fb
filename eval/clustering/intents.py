"""Questions that people wrote for known intents, and the samples that are drawn from them."""

import csv
import json
import random
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

from burnish.cases.clustering import Embedder
from burnish.cases.clustering.grouping import group


def clinc(folder):
    splits = json.loads((folder / "data_full.json").read_text(encoding="utf-8"))
    return [tuple(row) for split in ("train", "val", "test") for row in splits[split]]


def development_sets(data: Path):
    """Eleven sets of 15 intents: CLINC150's nine other domains, and two from BANKING77. None is clinc_work."""
    rows = clinc(data / "clinc_other")
    domains = json.loads((data / "clinc_other/domains.json").read_text(encoding="utf-8"))
    sets = [[row for row in rows if row[1] in intents] for domain, intents in domains.items() if domain != "work"]
    with (data / "banking77/train.csv").open(encoding="utf-8", newline="") as file:
        banking = [(row["text"], row["category"]) for row in csv.DictReader(file)]
    intents = sorted({intent for _, intent in banking})
    return sets + [[row for row in banking if row[1] in intents[start::5][:15]] for start in range(2)]


def samples(rows, size, count):
    return [random.Random(seed).sample(rows, size) for seed in range(count)]


def skewed(rows, size=200):
    """A few intents are common and most are rare, as in real traffic."""
    rank = {intent: place for place, intent in enumerate(sorted({intent for _, intent in rows}), 1)}
    weights = np.array([1 / rank[intent] for _, intent in rows])
    return [rows[i] for i in np.random.default_rng(0).choice(len(rows), size, False, weights / weights.sum())]


def score(rows, embedder):
    """The adjusted Rand index, and the groups."""
    groups = group([text for text, _ in rows], embedder)
    label = {member: number for number, found in enumerate(groups) for member in found.members}
    return adjusted_rand_score([intent for _, intent in rows], [label[i] for i in range(len(rows))]), groups


class Remembering(Embedder):
    """Embeds each text once, however many samples hold it."""

    def __init__(self, model):
        self.name, self.reads, self._model, self._seen = model.name, model.reads, model, {}

    def embed(self, texts):
        if new := [text for text in texts if text not in self._seen]:
            self._seen.update(zip(new, self._model.embed(new), strict=True))
        return np.array([self._seen[text] for text in texts])
