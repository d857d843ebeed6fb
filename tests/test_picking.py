import numpy as np
import pytest

from burnish.core.session import Label, Session
from burnish.scoring.calibration import agreement, correction
from burnish.scoring.picking import picks
from burnish.scoring.statistics import pass_rate
from burnish.scoring.verdict import Verdict


def population(seed, size=240):
    """A simulation: the judge errs on half of the sessions that it doubts most, and on few of the rest."""
    random = np.random.default_rng(seed)
    doubts, good = random.random(size), random.random(size) < 0.6
    passed = good ^ (random.random(size) < np.where(doubts > 0.85, 0.5, 0.05))
    sessions = [Session(session_id=f"{seed} {number}", turns=[]) for number in range(size)]
    outcomes = {each.session_id: (bool(a), bool(b)) for each, a, b in zip(sessions, good, passed, strict=True)}
    return picks(sessions, list(doubts)), outcomes


def measured(chosen, outcomes, weighted=True):
    return agreement(
        [outcomes[each.session_id] for each, _ in chosen], [pick if weighted else None for _, pick in chosen]
    )


def test_weights_undo_the_bias_of_picking_by_doubt():
    plain, weighted, covered = [], [], 0
    for seed in range(40):
        order, outcomes = population(seed)
        truth = agreement(list(outcomes.values())).balanced_accuracy
        found = measured(order[:60], outcomes)
        plain.append(measured(order[:60], outcomes, weighted=False).balanced_accuracy - truth)
        weighted.append(found.balanced_accuracy - truth)
        low, high = found.intervals["balanced_accuracy"]
        covered += low <= truth <= high
    assert np.mean(plain) < -0.1
    assert abs(np.mean(weighted)) < 0.02
    assert covered >= 36


def test_a_pool_that_is_labelled_whole_needs_no_weights():
    order, outcomes = population(0)
    assert sorted(pick.rank for _, pick in order) == list(range(240))
    assert (order[0][1].rank, order[0][1].by, order[1][1].by) == (0, "doubt", "chance")
    assert measured(order, outcomes).kappa == pytest.approx(measured(order, outcomes, weighted=False).kappa)


def corrected(chosen, outcomes):
    def said(passed):
        return {"usefulness": "meaningful", "grounding": "grounded" if passed else "ungrounded"}

    pairs = [outcomes[session.session_id] for session, _ in chosen]
    labels = [Label(**said(good), pick=pick) for (good, _), (_, pick) in zip(pairs, chosen, strict=True)]
    return correction(
        pass_rate(passed for _, passed in outcomes.values()),
        [Session(session_id="", turns=[], label=label) for label in labels],
        [Verdict(**said(passed), reason="") for _, passed in pairs],
    )


def test_the_correction_is_weighted_too():
    order, outcomes = population(1, size=2000)
    # Where it doubts most, this judge passes everything.
    outcomes |= {each.session_id: (False, True) for each, pick in order if pick.rank < 200}
    truth = np.mean([good for good, _ in outcomes.values()])
    low, high = corrected(order[:400], outcomes).interval
    assert truth - 0.15 < low <= truth <= high < truth + 0.15
    unweighted = corrected([(each, None) for each, _ in order[:400]], outcomes).quality
    assert unweighted is None or unweighted < truth - 0.2


def test_labels_that_were_all_picked_by_doubt_give_no_figure():
    order, outcomes = population(0)
    doubted = [(session, pick) for session, pick in order[:40] if pick.by == "doubt"]
    found = measured(doubted, outcomes)
    assert (found.awaiting_random, found.balanced_accuracy, found.intervals) == (20, None, {})
    assert "random" in corrected(doubted, outcomes).reason
