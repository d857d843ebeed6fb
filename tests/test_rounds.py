import random
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.core.sign_test import sign_flip_p
from burnish.gate.decision import ALPHA, Comparison, gains
from burnish.gate.rounds import look

pair = st.tuples(st.booleans(), st.booleans())


def compared(results):
    return [Comparison(str(n), "all", pairs) for n, pairs in enumerate(results)]


def last_look(results, repeats=3, level=ALPHA):
    runs = 1
    while (seen := look(compared([pairs[:runs] for pairs in results]), runs, repeats, level)).next_runs:
        runs = seen.next_runs
    return seen


@given(st.lists(st.lists(pair, min_size=1, max_size=1), min_size=1, max_size=20))
def test_with_one_run_a_case_it_is_the_plain_test(results):
    assert last_look(results, repeats=1).p_value == pytest.approx(sign_flip_p(gains(compared(results))))


@settings(max_examples=25)
@given(
    st.lists(st.lists(pair, min_size=4, max_size=4), min_size=4, max_size=7), st.integers(2, 4), st.floats(0.02, 0.3)
)
def test_all_looks_together_promote_at_most_the_level_of_every_way_to_swap_the_prompts(results, repeats, level):
    swaps = list(product(*([pairs, [each[::-1] for each in pairs]] for pairs in results)))
    assert sum(last_look(swapped, repeats, level).is_proven for swapped in swaps) <= level * len(swaps)


def test_a_case_that_was_run_more_often_has_no_more_weight():
    once = [[(False, True)]] * 6 + [[(True, False)]] * 5
    assert look(compared([pairs * 3 for pairs in once[:6]] + once[6:]), 1, 3, ALPHA) == look(
        compared(once), 1, 3, ALPHA
    )


def test_a_few_outright_gains_do_not_outweigh_many_small_losses():
    rng = random.Random(7)
    chances = [(0, 1)] * 10 + [(1, 0.8)] * 50

    def results():
        return [[(rng.random() < old, rng.random() < new) for _ in range(3)] for old, new in chances]

    assert sum(last_look(results()).is_proven for _ in range(200)) <= ALPHA * 200
