from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from subjects import LEAVE, NETWORK, PAY, PRINTER, Thesaurus

from burnish.cases.case import Case
from burnish.cases.clustering import Embedder, Words
from burnish.cases.pruning import prune
from burnish.core.session import Turn


class Careless(Embedder):
    """Finds every two texts the same, as a sentence model nearly does when one word differs."""

    name = "careless"
    baseline = 0.0

    def embed(self, texts):
        return np.ones((len(texts), 1), dtype=np.float32)


def mined(question, role="dev", **fields):
    return Case(question=question, role=role, cycle_id="c1", **fields)


def many(count, role, category):
    return [mined(f"{category} {role} {n}", role, category=category) for n in range(count)]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("How many vacation days do I get?", "Hi, how many vacation days do I have please"),
        ("How do I reset my password?", "I need to find out how to reset my password"),
        ("Why can't I log in?", "why cannot I log in"),
        ("如何申请退款？", "如何申请退款"),
    ],
)
def test_rewordings_merge_into_the_case_with_a_reference(first, second):
    taught = mined(second, id="taught", reference="Like so.")
    assert prune([mined(first), taught], 10, Careless()) == [taught]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Where is order 1041?", "Where is order 1042?"),
        ("Can I take two days?", "Can I take three days?"),
        ("Is 3 more than 5?", "Is 5 more than 3?"),
        ("Is the limit 5%?", "Is the limit $5?"),
        ("Is it -5 outside?", "Is it 5 outside?"),
        ("Why can I log in?", "Why can't I log in?"),
        ("Is dental covered?", "Is dental not covered?"),
        ("is the paris office open", "is the rome office open"),
        ("Do I get leave?", "Do contractors get leave?"),
        ("Is the office closed in May?", "Is the office closed?"),
        ("What does plan A cover?", "What does plan D cover?"),
        ("Does Ana manage Raj?", "Does Raj manage Ana?"),
        ("convert dollars to euros", "convert euros to dollars"),
        ("flights from paris", "flights to paris"),
        ("Is C++ allowed?", "Is C# allowed?"),
        ("Refund [CARD_KQZMXAHT]", "Refund [CARD_BBBBBBBB]"),
        ("Я могу войти", "Я не могу войти"),
        ("我可以退款吗", "我不可以退款吗"),
    ],
)
def test_a_number_a_negation_or_an_entity_keeps_questions_apart(first, second):
    assert len(prune([mined(first, id="1"), mined(second, id="2")], 10, Careless())) == 2


@pytest.mark.parametrize(
    "difference",
    [{"role": "holdout"}, {"state": {"plan": "pro"}}, {"history": [Turn(user="Hi")]}, {"contains": ["20 days"]}],
)
def test_the_side_the_context_or_an_expectation_keeps_cases_apart(difference):
    assert len(prune([mined(LEAVE[0]), mined(LEAVE[0], id="2", **difference)], 10, Careless())) == 2


def test_the_model_decides_whether_a_wording_matters():
    cases = [mined("Do I need a badge?"), mined("Can I see a badge?")]
    assert (len(prune(cases, 10, Thesaurus())), len(prune(cases, 10, Careless()))) == (2, 1)


def test_pinned_and_kept_cases_stay_even_as_duplicates_and_over_the_cap():
    fixed = [Case(id="a", question=PAY[0]), Case(id="b", question=PAY[0]), mined(PAY[0], id="c")]
    assert prune([mined(PAY[0]), *fixed, mined(LEAVE[0])], 2, Words(), keep=["c"]) == fixed


def test_every_meaning_is_covered_before_any_is_repeated():
    crowd = [mined(f"{text} {n}") for text in LEAVE for n in range(10)]
    rare = [mined(NETWORK[0]), mined(PRINTER[0])]
    kept = prune([Case(question=PAY[0]), mined(PAY[1]), *crowd, *rare], 4, Thesaurus())
    assert kept[1] in crowd
    assert kept[2:] == rare


def test_held_out_cases_keep_half_the_room_and_their_proportions():
    held_out = many(150, "holdout", "a") + many(50, "holdout", "b") + many(1, "holdout", "c")
    kept = prune(many(300, "dev", "a") + many(1, "dev", "d") + held_out, 82, Words())
    assert Counter((case.role, case.category) for case in kept) == {
        ("holdout", "a"): 30,
        ("holdout", "b"): 10,
        ("holdout", "c"): 1,
        ("dev", "a"): 40,
        ("dev", "d"): 1,
    }


def test_under_a_tight_cap_held_out_cases_come_first():
    kept = prune(many(50, "dev", "a") + many(50, "holdout", "a"), 36, Words())
    assert Counter(case.role for case in kept) == {"holdout": 30, "dev": 6}


def test_a_small_set_with_no_duplicates_calls_no_model():
    embedder, cases = Thesaurus(), [mined(text) for text in LEAVE]
    assert (prune(cases, 4, embedder), embedder.batches) == (cases, [])


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([*LEAVE, *PAY, *NETWORK]),
            st.sampled_from(["pinned", "dev", "dev", "holdout", "holdout"]),
            st.sampled_from(["a", "b", "c", "d"]),
        ),
        max_size=25,
    ),
    st.integers(1, 20),
    st.randoms(),
)
def test_pruning_keeps_its_promises(rows, cap, random):
    cases = [mined(text, role, id=str(n), category=category) for n, (text, role, category) in enumerate(rows)]
    pinned = [case for case in cases if case.role == "pinned"]
    merged, kept = prune(cases, 100, Thesaurus()), prune(cases, cap, Thesaurus())
    assert [case for case in kept if case.role == "pinned"] == pinned
    assert [case for case in cases if case in kept] == kept
    assert len(kept) == max(len(pinned), min(cap, len(merged)))
    if cap - len(pinned) >= len({case.category for case in merged}):
        assert {case.category for case in kept} == {case.category for case in merged}
    assert prune(kept, cap, Thesaurus()) == kept
    assert sorted(prune(random.sample(cases, len(cases)), cap, Thesaurus()), key=cases.index) == kept
