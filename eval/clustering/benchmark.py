"""Scores clustering against the intents of clinc_work, with the word method beside it.

python eval/clustering/benchmark.py DATA [--model NAME] [--development]

The number of clusters is not given. On all questions, and on samples of 150 and 40, all-MiniLM-L6-v2 scored 0.729,
0.67 and 0.59, and words scored 0.560, 0.55 and 0.54. The constants were chosen with that model.
"""

import argparse
from pathlib import Path
from statistics import mean, stdev

from intents import Remembering, clinc, development_sets, samples, score

from burnish.cases.clustering import Words, choose_embedder, local

SAMPLES = 20


def report(sets, embedder):
    tasks = {"all": sets} | {size: [s for rows in sets for s in samples(rows, size, SAMPLES)] for size in (150, 40)}
    for size, task in tasks.items():
        results = [score(rows, embedder) for rows in task]
        if {found.method for _, groups in results for found in groups} == {Words.name} != {embedder.name}:
            raise SystemExit(f"{embedder.name} failed, so there is nothing to score.")
        scores = [index for index, _ in results]
        spread = f" (sd {stdev(scores):.2f})" if len(scores) > 1 else ""
        clusters = mean(len(groups) for _, groups in results)
        print(f"{embedder.name}, {size} questions: index {mean(scores):.3f}{spread}, {clusters:.0f} clusters")
    alone = [
        score([row for row in rows if row[1] == intent][:40], embedder)[1]
        for rows in sets
        for intent in sorted({intent for _, intent in rows})
    ]
    largest = mean(max(len(g.members) for g in groups) / sum(len(g.members) for g in groups) for groups in alone)
    whole = sum(len(groups) == 1 for groups in alone)
    print(
        f"{embedder.name}, 40 of one intent: {whole} of {len(alone)} stay whole; the largest part holds {largest:.0%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds clinc_work")
    parser.add_argument("--model", default=local.DEFAULT, help="as in embedding_model_id")
    parser.add_argument("--development", action="store_true", help="score the sets that the constants came from")
    arguments = parser.parse_args()
    sets = development_sets(arguments.data) if arguments.development else [clinc(arguments.data / "clinc_work")]
    report(sets, Remembering(choose_embedder(arguments.model, None)))
    report(sets, Words())


if __name__ == "__main__":
    main()
