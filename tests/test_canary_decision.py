"""The canary's statistics and its rules, on observations alone."""

import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from burnish.core.config import CanarySettings
from burnish.release import harm
from burnish.release.canary import FALSE_ALARMS, Observation, decide, most_sessions
from burnish.release.harm import Counts, fisher_p, peak_wealth
from burnish.release.margin import payout

SETTINGS = CanarySettings()
FINE = {"failed": False, "error": False, "over_limit": False}


def traffic(count, canary=lambda n: {}, control=lambda n: {}):
    """`count` canary sessions, each beside two of the control. The functions change the nth of an arm."""
    numbers = {True: itertools.count(), False: itertools.count()}
    return [
        Observation(str(n), str(n), arm, **FINE)._replace(**(canary if arm else control)(next(numbers[arm])))
        for n, arm in enumerate([False, False, True] * count)
    ]


def every(period, **changes):
    return lambda n: changes if n % period == 0 else {}


def chance(bad, total, rate):
    return math.comb(total, bad) * rate**bad * (1 - rate) ** (total - bad)


@st.composite
def counts(draw):
    canary, control = draw(st.integers(0, 30)), draw(st.integers(0, 30))
    return Counts(draw(st.integers(0, canary)), canary, draw(st.integers(0, control)), control)


@given(counts())
def test_fishers_p_is_scipys(block):
    table = [[bad, total - bad] for bad, total in (block[:2], block[2:])]
    assert fisher_p(block) == pytest.approx(fisher_exact(table, alternative="greater").pvalue)


@given(st.integers(0, 7), st.integers(0, 7), st.floats(0, 1), st.floats(0, 1))
def test_no_bet_expects_to_gain_unless_the_canary_is_worse(canary, control, control_rate, ratio):
    outcomes = [Counts(ours, canary, theirs, control) for ours in range(canary + 1) for theirs in range(control + 1)]
    chances = [chance(*each[:2], control_rate * ratio) * chance(*each[2:], control_rate) for each in outcomes]
    for gains in zip(*map(harm._log_gains, outcomes), strict=True):
        assert sum(each * math.exp(gain) for each, gain in zip(chances, gains, strict=True)) <= 1 + 1e-9


def test_the_false_alarms_sum_to_five_percent_and_a_collapse_does_not_overflow():
    assert sum(FALSE_ALARMS.values()) == pytest.approx(0.05)
    assert peak_wealth([Counts(2000, 2000, 0, 2000)] * 3) > 1e6
    assert peak_wealth([]) == peak_wealth([Counts(0, 5, 5, 5)]) == 1


@pytest.mark.parametrize(("event", "words"), [("failed", "failed"), ("error", "errors"), ("over_limit", "a limit")])
def test_each_kind_of_harm_rolls_back_unless_the_control_has_it_too(event, words):
    harmed = every(3, **{event: True})
    decision = decide(traffic(60, canary=harmed), SETTINGS)
    assert decision.outcome == "rolled_back"
    assert words in decision.reason
    assert decide(traffic(300, harmed, harmed), SETTINGS).outcome == "promoted"
    assert decide(traffic(300, control=harmed), SETTINGS).outcome == "promoted"


def test_a_bad_hour_for_both_arms_is_not_the_canarys_fault():
    """In the bad hour the canary happens to have half of the traffic, so its overall rate is three times as high."""
    calm = [Observation(str(n), str(n), n % 10 == 0, **FINE) for n in range(600)]
    storm = [Observation(f"s{n}", f"s{n}", n % 2 == 0, True, True, True) for n in range(100)]
    assert decide(calm + storm, SETTINGS).outcome == "canary"


def test_promotion_takes_the_set_number_of_scored_sessions_in_each_arm():
    better = [decide(traffic(count, control=every(3, failed=True)), SETTINGS).outcome for count in (0, 99, 100)]
    assert better == ["canary", "canary", "promoted"]
    assert decide([each for each in traffic(400) if each.in_canary], SETTINGS).outcome == "canary"
    unscored = every(1, failed=None)
    assert decide(traffic(400, unscored, unscored), SETTINGS).outcome == "canary"
    assert decide(traffic(most_sessions(SETTINGS) // 3, unscored, unscored), SETTINGS).outcome == "awaiting_approval"
    assert decide([], SETTINGS, out_of_time=True).outcome == "awaiting_approval"


@pytest.mark.parametrize("arm", ["canary", "control"])
def test_unscored_sessions_on_one_side_never_promote(arm):
    decision = decide(traffic(300, **{arm: every(10, failed=None)}), SETTINGS)
    assert decision.outcome == "awaiting_approval"
    assert "were unscored" in decision.reason


@given(st.integers(1, 6), st.integers(1, 6), st.floats(0.01, 0.5), st.floats(0, 0.5), st.floats(0, 1))
def test_no_bet_on_the_margin_expects_to_gain_unless_the_canary_is_within_it(canary, control, gap, rate, beyond):
    worse = rate + gap + beyond * (1 - rate - gap)
    expected = sum(
        chance(ours, canary, worse) * chance(theirs, control, rate) * payout(gap, Counts(ours, canary, theirs, control))
        for ours in range(canary + 1)
        for theirs in range(control + 1)
    )
    assert 0 < expected <= 1 + 1e-9
    assert payout(gap, Counts(canary, canary, 0, control)) > 0


def test_finding_no_harm_is_not_enough_and_a_wider_margin_takes_fewer_sessions():
    slightly_worse = traffic(300, every(5, failed=True), every(7, failed=True))
    decision = decide(slightly_worse, SETTINGS)
    assert (decision.outcome, "not show that it is within 5 points" in decision.reason) == ("canary", True)
    assert decide(slightly_worse, SETTINGS, out_of_time=True).outcome == "awaiting_approval"
    assert [decide(traffic(count), SETTINGS).outcome for count in (150, 250)] == ["canary", "promoted"]
    assert decide(traffic(100), CanarySettings(margin=0.1)).outcome == "promoted"


def test_the_default_margin_is_not_stored_so_an_older_agent_can_read_the_history():
    assert "margin" not in SETTINGS.model_dump()
    assert CanarySettings(margin=0.1).model_dump()["margin"] == 0.1


def test_harm_that_no_block_shows_is_never_promoted():
    one_arm_after_the_other = sorted(traffic(200, lambda n: {"failed": n > 20}), key=lambda each: each.in_canary)
    assert decide(one_arm_after_the_other, SETTINGS, out_of_time=True).outcome == "awaiting_approval"


def test_one_user_neither_rolls_back_nor_promotes():
    hostile = traffic(150, canary=lambda n: {"user": "loud", "failed": True} if n % 2 else {})
    assert decide(hostile, SETTINGS).outcome == "canary"
    eager = traffic(300, canary=lambda n: {"user": "loud"} if n > 20 else {})
    assert decide(eager, SETTINGS).outcome == "canary"


@pytest.mark.parametrize(("failed", "unattended"), [(True, "rolled_back"), (False, "promoted")])
def test_one_user_id_for_everyone_is_no_id_and_a_few_end_at_a_person(failed, unattended):
    def with_ids(count):
        observed = traffic(30 if failed else 300, every(1, failed=failed))
        return decide([each._replace(user=str(n % count)) for n, each in enumerate(observed)], SETTINGS)

    assert with_ids(1).outcome == unattended
    for decision in (with_ids(2), with_ids(4)):
        assert decision.outcome == "awaiting_approval"
        assert "too few user ids" in decision.reason


def test_a_few_testers_beside_one_shared_id_do_not_hide_harm():
    observed = traffic(30, every(1, failed=True))
    shared = [each._replace(user="web") if n > 4 else each for n, each in enumerate(observed)]
    assert decide(shared, SETTINGS).outcome == "awaiting_approval"


def test_a_rollback_does_not_depend_on_when_anyone_looked():
    dice = random.Random(5)
    observed = traffic(150, lambda n: {"failed": n < 50 and dice.random() < 0.6}, every(7, failed=True))
    outcomes = [decide(observed[:end], SETTINGS).outcome for end in range(0, len(observed) + 1, 30)]
    assert [outcome for outcome, _ in itertools.groupby(outcomes)] == ["canary", "rolled_back"]
