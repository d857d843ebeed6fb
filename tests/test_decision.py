import random
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnish.core.sign_test import sign_flip_p
from burnish.gate.decision import ALPHA, Comparison, fallen, gains, more_cases_needed


@given(st.lists(st.integers(-3, 3), max_size=9))
def test_the_p_value_equals_a_count_of_every_flip(differences):
    flips = list(product((1, -1), repeat=len(differences)))
    as_high = sum(sum(s * d for s, d in zip(signs, differences, strict=True)) >= sum(differences) for signs in flips)
    assert sign_flip_p(differences) == pytest.approx(as_high / len(flips))


@given(st.lists(st.lists(st.tuples(*[st.sampled_from([True, False, None])] * 2), max_size=3), max_size=8))
def test_filling_in_unscored_runs_never_helps_the_candidate(results):
    comparisons = [Comparison(str(n), "all", pairs) for n, pairs in enumerate(results)]
    assert sum(gains([each.at_worst() for each in comparisons])) <= sum(gains(comparisons))


def simulate(before, after, trials=400):
    """The share promoted, for 30 cases in 10 categories whose pass chances depend on their number."""
    rng = random.Random(7)

    def run():
        return [
            Comparison(str(n), str(n % 10), [(rng.random() < before(n), rng.random() < after(n)) for _ in range(3)])
            for n in range(30)
        ]

    def promoted():
        first = run()
        return sign_flip_p(gains(first)) <= ALPHA and not fallen(first) & fallen(run())

    return sum(promoted() for _ in range(trials)) / trials


def incumbent(n):
    return 0.97 if n % 10 < 6 else 0.1


def test_simulated_error_rates():
    assert simulate(incumbent, incumbent) <= 0.05
    assert simulate(incumbent, lambda n: 0.95) >= 0.95
    assert simulate(incumbent, lambda n: 0.1 if n % 10 == 0 else 0.97) <= 0.05


def test_one_lost_case_is_not_a_fallen_category():
    lost, kept = [(True, False)], [(True, True)]
    assert not fallen([Comparison("a", "x", lost), Comparison("b", "x", kept)])
    assert fallen([Comparison("a", "x", lost), Comparison("b", "x", lost), Comparison("c", "x", kept)]) == {"x"}


def test_a_smaller_gain_needs_more_cases():
    assert more_cases_needed([1, 1, 1, 0], 1, lambda _: ALPHA) == 5
    assert more_cases_needed([1, 1, -1] + [0] * 17, 1, lambda _: ALPHA) == pytest.approx(352, rel=0.02)
    assert more_cases_needed([1, 1, -1] + [0] * 17, 1, lambda _: ALPHA / 5) == pytest.approx(582, rel=0.02)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans(), st.booleans()), max_size=12))
def test_the_steps_of_a_conversation_are_one_piece_of_evidence(steps):
    compared = [Comparison(str(n), "all", [(old, new)], key) for n, (key, old, new) in enumerate(steps)]
    assert len(gains(compared)) == len({key for key, _, _ in steps})
    assert sum(gains(compared)) == sum(new - old for _, old, new in steps)
    assert sign_flip_p(gains(compared)) >= 0.5**3


def test_two_lost_steps_of_one_conversation_are_not_a_fallen_category():
    lost = [Comparison(step, "x", [(True, False)], "one") for step in "ab"]
    assert not fallen([*lost, Comparison("c", "x", [(True, True)])])


def test_a_category_that_loses_all_of_its_working_cases_falls_whatever_it_gains():
    lost, fixed = Comparison("a", "x", [(True, False)]), Comparison("b", "x", [(False, True)])
    assert fallen([lost]) == fallen([lost, fixed, fixed]) == {"x"}
    assert not fallen([fixed, Comparison("c", "x", [(False, False)])])
