"""What the order of `burnish review` does to calibration, on public sets that people labelled, with the rules as judge.

python eval/judge/picking.py DATA

Bias is measured against labelling the whole pool: 200 sessions, or all 120 of mtrag_human.
The figures behind docs/benchmarks.md, for ragtruth_qa, begin_wow and mtrag_human in that order:

- The judge is wrong on 59%, 94% and 37% of its least sure sessions, and on 21%, 46% and 4% of random ones.
- The bias is -0.048, -0.050 and -0.119 unweighted, and +0.002, +0.004 and -0.014 weighted.
- The truth is within the interval 94%, 98% and 97% of the time.
"""

import asyncio
import random
import sys
from pathlib import Path
from statistics import fmean

from labelled_sets import read

from burnish.core.session import Session
from burnish.scoring.calibration import agreement
from burnish.scoring.doubt import doubt
from burnish.scoring.picking import picks
from burnish.wiring.scorers import panel_of

POOL, LABELS, REVIEWS = 200, 60, 200


def review(rows, seed):
    """One pool, of which a person labels the first few."""
    pool = random.Random(seed).sample(rows, min(POOL, len(rows)))
    outcomes = {f"{seed} {number}": outcome for number, (outcome, _) in enumerate(pool)}
    order = picks([Session(session_id=name, turns=[]) for name in outcomes], [value for _, value in pool])[:LABELS]
    seen, picked = [outcomes[session.session_id] for session, _ in order], [pick for _, pick in order]
    truth, weighted = agreement(list(outcomes.values())).balanced_accuracy, agreement(seen, picked)
    if weighted.balanced_accuracy is None:
        return None
    low, high = weighted.intervals["balanced_accuracy"]
    wrong = [
        fmean(a != b for (a, b), pick in zip(seen, picked, strict=True) if pick.by == by) for by in ("doubt", "chance")
    ]
    return [*wrong, agreement(seen).balanced_accuracy - truth, weighted.balanced_accuracy - truth, low <= truth <= high]


def main(data):
    print("| Set | Pool | Wrong, least sure | Wrong, random | Bias, unweighted | Bias, weighted | Covered |")
    print("|---" * 7 + "|")
    for name in ("ragtruth_qa", "begin_wow", "mtrag_human"):
        sessions = read(data, name, "test")
        rows = [
            ((session.label.grounding == "grounded", verdict.grounding == "grounded"), doubt(session, verdict))
            for session, verdict in zip(sessions, asyncio.run(panel_of(None).score_logged(sessions)), strict=True)
            if verdict.grounding
        ]
        results = list(filter(None, (review(rows, seed) for seed in range(REVIEWS))))
        unsure, drawn, plain, weighted, covered = map(fmean, zip(*results, strict=True))
        print(
            f"| `{name}` | {min(POOL, len(rows))} | {unsure:.0%} | {drawn:.0%} "
            f"| {plain:+.3f} | {weighted:+.3f} | {covered:.0%} of {len(results)} |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
