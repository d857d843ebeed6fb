"""The local judge against people's labels. DATA holds the folders that labelled_sets.py reads.

    python eval/judge/benchmark.py DATA fit     # the constants, from the fit rows alone
    python eval/judge/benchmark.py DATA score   # agreement on the test rows, beside two baselines
    python eval/judge/benchmark.py DATA time    # seconds for a whole verdict, with no cache

Every model score is kept in --cache, so a run that was stopped goes on where it was.

A hash of each source splits its rows in half, and one setting serves all sets. Rules find refusals, so the model adds
almost nothing on XSTest. The encoder was trained on MultiNLI, FEVER and ANLI, none of which is used here.

`time` takes 8 answers from each set. On an idle Zen 3, an answer took 12.8 s on ragtruth_qa, 4.4 s on begin_wow,
9.2 s on mtrag_human and 0.0 s on xstest_safe.
"""

import argparse
import asyncio
import random
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

import numpy as np
from labelled_sets import SETS, read
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from burnish.core.text import topic_stems
from burnish.local import grounding
from burnish.local.entailment import load_encoder
from burnish.models.calls import Caller, prepare
from burnish.models.meter import Meter
from burnish.models.resolve import DEFAULT_LOCAL_MODEL, resolve_model
from burnish.privacy import Redactor
from burnish.scoring import rules
from burnish.scoring.calibration import agreement, calibrate
from burnish.scoring.evidence import Known
from burnish.wiring.scorers import panel_of

GROUNDING_SETS = ["ragtruth_qa", "begin_wow", "mtrag_human"]


def sessions_of(data, name, side):
    redactor = Redactor()
    return [redactor.session(session) for session in read(data, name, side)]


def is_bad(session):
    return session.label.grounding == "ungrounded" or session.label.usefulness in ("partial", "unhelpful")


def fit_rows(data):
    """With weights under which each set, and each label within it, counts the same."""
    rows = [(name, session) for name in GROUNDING_SETS for session in sessions_of(data, name, "fit")]
    sizes = Counter((name, is_bad(session)) for name, session in rows)
    weights = np.array([len(rows) / len(sizes) / sizes[name, is_bad(session)] for name, session in rows])
    return [session for _, session in rows], np.array([is_bad(session) for _, session in rows]), weights


async def fit(data, caller):
    sessions, bad, weights = fit_rows(data)
    supports = [await grounding.measure(caller, session, 0) for session in sessions]
    # The regression decides only what the rules leave open.
    undecided = [
        bool(support.checked) and not support.contradicted and not rules.invented_numbers(Known(session), 0)
        for session, support in zip(sessions, supports, strict=True)
    ]
    features = np.array([[support.features[name] for name in grounding.WEIGHTS] for support in supports])
    model = LogisticRegression(tol=1e-8, max_iter=1000).fit(features[undecided], bad[undecided], weights[undecided])
    fitted = dict(zip(grounding.WEIGHTS, model.coef_[0].round(2).tolist(), strict=True))
    threshold = -round(float(model.intercept_[0]), 2)
    print(f"WEIGHTS = {fitted}\nTHRESHOLD = {threshold}")
    if (fitted, threshold) != (grounding.WEIGHTS, grounding.THRESHOLD):
        raise SystemExit("These are not the constants in local/grounding.py.")


def unknown_share(session):
    said = topic_stems(session.turns[0].answer)
    return len(Known(session).lacking(said, 0, topic_stems)) / max(len(said), 1)


def overlap_threshold(data):
    sessions, bad, weights = fit_rows(data)
    false_alarms, caught, thresholds = roc_curve(bad, list(map(unknown_share, sessions)), sample_weight=weights)
    return thresholds[np.argmax(caught - false_alarms)]


def interval_over_groups(sessions, wrong):
    """A bootstrap of whole sources or conversations, since the answers within one are alike."""
    groups = sorted({session.user_id for session in sessions})
    counts = np.zeros((len(groups), 2, 2))
    for session in sessions:
        counts[groups.index(session.user_id), int(is_bad(session)), int(session.session_id not in wrong)] += 1
    drawn = counts[np.random.default_rng(0).integers(len(groups), size=(5000, len(groups)))].sum(axis=1)
    drawn = drawn[drawn.sum(axis=2).all(axis=1)]
    return np.quantile((drawn[:, :, 1] / drawn.sum(axis=2)).mean(axis=1), [0.025, 0.975])


async def score(data, caller, names, side):
    threshold = overlap_threshold(data)
    print("| Set | Answers (bad) | Local judge | Kappa | False passes | Unscored | Rules only | Word overlap |")
    print("|---|---|---|---|---|---|---|---|")
    for name in names:
        sessions = sessions_of(data, name, side)
        local, by_rules = await calibrate(panel_of(caller), sessions), await calibrate(panel_of(None), sessions)
        overlap = agreement([(not is_bad(session), unknown_share(session) < threshold) for session in sessions])
        low, high = interval_over_groups(sessions, {verdict.session_id for verdict in local.disagreements})
        print(
            f"| {name} | {len(sessions)} ({sum(map(is_bad, sessions))}) "
            f"| {local.balanced_accuracy:.3f} ({low:.2f} to {high:.2f}) | {local.kappa:.2f} "
            f"| {local.false_pass_rate:.2f} | {local.unscored} "
            f"| {by_rules.balanced_accuracy:.3f} | {overlap.balanced_accuracy:.3f} |",
            flush=True,
        )


async def time_verdicts(data, caller, names, count):
    prepare(caller.model)
    load_encoder()
    means = {}
    for name in names:
        sessions = random.Random(0).sample(sessions_of(data, name, "fit"), count)
        started, cpu = time.monotonic(), time.process_time()
        await panel_of(caller).score_logged(sessions)
        means[name] = ((time.monotonic() - started) / count, (time.process_time() - cpu) / count)
    means["mean"] = tuple(map(fmean, zip(*means.values(), strict=True)))
    for name, (seconds, cpu) in means.items():
        print(f"{name}: {seconds:.1f} s an answer, {cpu:.1f} CPU s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("step", choices=["fit", "score", "time"])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--side", choices=["fit", "test"], default="test", help="The rows to score.")
    parser.add_argument("--count", type=int, default=8, help="Answers to time from each set.")
    parser.add_argument("--cache", type=Path, default=Path(".burnish/model_cache"))
    options = parser.parse_args()
    caller = Caller(
        resolve_model(DEFAULT_LOCAL_MODEL, cache=None if options.step == "time" else options.cache), Meter()
    )
    if options.step == "fit":
        asyncio.run(fit(options.data, caller))
    elif options.step == "score":
        asyncio.run(score(options.data, caller, options.sets, options.side))
    else:
        asyncio.run(time_verdicts(options.data, caller, options.sets, options.count))


if __name__ == "__main__":
    main()
