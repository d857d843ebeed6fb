"""Compares clustering constants on the development sets. It never reads clinc_work.

python eval/clustering/tune.py DATA [--words]
"""

import argparse
from itertools import product
from pathlib import Path
from statistics import mean

from intents import Remembering, development_sets, samples, score, skewed

from burnish.cases.clustering import Words, local, partition

WEIGHTS = {"all": 3, "150": 1, "40": 1, "skewed": 1}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds clinc_other and banking77")
    parser.add_argument("--words", action="store_true", help="tune the word method, and not the local model")
    arguments = parser.parse_args()
    sets = development_sets(arguments.data)
    tasks = {
        "all": sets,
        "150": [sample for rows in sets for sample in samples(rows, 150, 3)],
        "40": [sample for rows in sets for sample in samples(rows, 40, 3)],
        "skewed": [skewed(rows) for rows in sets],
    }
    if arguments.words:
        embedder = Words()
        grid = product(
            [partition.NEIGHBOURS_PER_ROOT], [partition.SMOOTHING_STEPS], [0.05, 0.15], [0.3, 0.45, 0.6, 0.75]
        )
    else:
        embedder = Remembering(local.LocalEmbedder(local.DEFAULT))
        grid = product([0.5, 0.6, 0.7], [3, 4], [embedder.related], [0.1, 0.15, 0.2])
    kind = type(embedder)
    print("neighbours steps related reach", *WEIGHTS, "weighted")
    for setting in grid:
        partition.NEIGHBOURS_PER_ROOT, partition.SMOOTHING_STEPS, kind.related, kind.reach = setting
        means = {name: mean(score(rows, embedder)[0] for rows in task) for name, task in tasks.items()}
        weighted = sum(WEIGHTS[name] * value for name, value in means.items()) / sum(WEIGHTS.values())
        print(*setting, *(f"{value:.3f}" for value in (*means.values(), weighted)), flush=True)


if __name__ == "__main__":
    main()
