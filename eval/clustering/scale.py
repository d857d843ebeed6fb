"""Time and peak memory to cluster many failures, each with its own question.

python eval/clustering/scale.py DATA [--failures 100000] [--model words]
"""

import argparse
import resource
import time
from itertools import cycle
from pathlib import Path

from intents import clinc

from burnish.cases.clustering import choose_embedder
from burnish.scoring.causes import Failure, failure_clusters


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds clinc_other")
    parser.add_argument("--failures", type=int, default=100_000)
    parser.add_argument("--model", default="words", help="as in embedding_model_id")
    arguments = parser.parse_args()
    rows = zip(range(arguments.failures), cycle(clinc(arguments.data / "clinc_other")), strict=False)
    failures = [Failure(id=str(number), question=f"{text} ({number})", cause="prompt") for number, (text, _) in rows]
    started = time.process_time()
    clusters = failure_clusters(failures, choose_embedder(arguments.model, None))
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{len(clusters)} clusters by {clusters[0].method} in {seconds:.0f} s of CPU, with a peak of {peak} MB")


if __name__ == "__main__":
    main()
