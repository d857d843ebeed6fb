from collections import Counter

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from burnish.cases.case import Case, family_of
from burnish.cases.categories import categorize
from burnish.cases.golden_set import GoldenSet
from burnish.cases.mining import ScoredSession, mine
from burnish.cases.selection import select_across_categories
from burnish.cases.split import Split
from burnish.cases.steps import Cutter
from burnish.core.session import Session
from burnish.core.store import FolderStore
from conftest import as_json, burnish, error_of
from scripted import ARTICLES, questions


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("How many days?", "  how MANY days "),
        ("有給休暇は何日ですか？", "有給休暇は 何日ですか"),
        ("Сколько дней?", "сколько дней"),
        ("Café STRASSE", "Cafe\u0301 straße"),
        ("ＰＴＯ？", "pto"),
    ],
)
def test_the_same_question_has_one_id(one, other):
    assert Case(question=one).id == Case(question=other).id


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("有給休暇は？", "病気休暇は？"),
        ("दिन", "दान"),
        ("1.5 days", "15 days"),
        ("C++?", "C#?"),
        ("👍", "👎"),
        ("?", "!"),
    ],
)
def test_different_questions_have_different_ids(one, other):
    assert Case(question=one).id != Case(question=other).id


def test_a_follow_up_is_its_own_case_in_each_conversation():
    assert len({Case(question="And contractors?", history=[{"user": text}]).id for text in ("PTO?", "Sick?")}) == 2


@given(st.lists(st.sampled_from(["sick", "days", "roll", "over", "pto", "note"]), min_size=1), st.randoms())
def test_near_duplicates_fall_on_one_side(words, random):
    reworded = "Please, " + " the ".join(random.sample(words, len(words))).upper() + "?"
    split = Split([])
    assert split.is_held_out(family_of(" ".join(words))) == split.is_held_out(family_of(reworded))


def test_a_persons_role_for_a_question_outranks_the_hash():
    for case in (Case(question=f"Question {n}") for n in range(10)):
        assert not Split([case]).is_held_out(case.split_key)
        assert Split([case.model_copy(update={"role": "holdout"})]).is_held_out(case.split_key)


@given(st.lists(st.tuples(st.lists(st.integers(0, 12), min_size=1, max_size=3), st.booleans()), max_size=12))
@example([([1], True), ([1, 0], False)])
def test_the_held_out_side_ignores_outcomes_and_shares_nothing_with_the_other(conversations):
    sessions = [Session(session_id="s", turns=[{"user": f"Item {n}"} for n in turns]) for turns, _ in conversations]
    mined = mine(
        [ScoredSession(s, 0 if c[1] else None) for s, c in zip(sessions, conversations, strict=True)], [], None, "c"
    )
    all_passed = mine([ScoredSession(session, None) for session in sessions], [], None, "c")

    assert [case.id for case in mined.held_out] == [case.id for case in all_passed.held_out]
    assert not {case.family for case in mined.held_out} & {failure.case.family for failure in mined.failures}


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (2, {"a": 1, "b": 1}),
        (3, {"a": 1, "b": 1, "c": 1}),
        (9, {"a": 6, "b": 2, "c": 1}),
        ("auto", {"a": 4, "b": 1, "c": 1}),
    ],
)
def test_selection_takes_one_per_category_and_then_in_proportion(limit, expected):
    cases = [
        Case(question=f"{name}{n}", category=name)
        for name, size in [("c", 1), ("b", 4), ("a", 12)]
        for n in range(size)
    ]
    assert Counter(case.category for case in select_across_categories(cases, limit)) == expected
    assert len(select_across_categories(cases, None)) == 17


def test_cases_are_grouped_by_subject_and_join_known_categories():
    cases = [Case(question=f"Where is {topic} {topic[:2]}{n}?") for topic in ARTICLES for n in range(3)]
    grouped = categorize([*cases, Case(question="Lunch?")], [Case(question="Is vpn down?", category="network")])
    assert [case.category for case in grouped] == [
        *["network"] * 3,
        *["printer"] * 3,
        *["laptop"] * 3,
        *["badge"] * 3,
        "other",
    ]


def test_every_change_is_a_new_version_and_old_ones_stay(tmp_path):
    store = FolderStore(tmp_path)
    golden = GoldenSet(store, [Case(question="Pinned?")])

    assert golden.add([Case(question="One?"), Case(question="one"), Case(question="PINNED")], "test") == [
        Case(question="One?")
    ]
    assert golden.add([Case(question="One?")], "test") == []
    golden.reset()
    assert [case.question for case in golden.cases()] == ["Pinned?"]
    assert store.names("golden") == ["00000001.json", "00000002.json"]


def test_golden_commands_never_write_the_persons_file(desk):
    desk.use_cases([{"id": "mine", "question": "Which printer?"}])
    original = (desk.folder / "cases.json").read_bytes()
    added = as_json("golden", "add", "Which \x1b[2Jlaptop?", "--contains", "36", "--role", "holdout")

    assert [case["role"] for case in as_json("golden", "list")["cases"]] == ["pinned", "holdout"]
    assert "\x1b" not in burnish("golden", "list").stdout
    assert "Remove it there" in error_of("golden", "remove", "mine")
    as_json("golden", "remove", added["id"])
    assert len(as_json("golden", "list")["cases"]) == 1
    assert (desk.folder / "cases.json").read_bytes() == original


@given(st.permutations(range(16)))
def test_mining_does_not_depend_on_the_order_of_the_log(order):
    def mined(numbers):
        state = {"team": "a", "prompt_version": "1", "temp:prompt": "[REDACTED]"}
        sessions = [Session(session_id=str(n), turns=[{"user": questions(16)[n]}], state=state) for n in numbers]
        return mine([ScoredSession(session, 0) for session in sessions], [], 3, "cycle")

    assert mined(order) == mined(range(16))
    assert mined(order).cases[0].state == {"team": "a"}


def test_a_state_key_that_only_begins_like_the_version_is_kept():
    session = Session(session_id="s", turns=[{"user": "Why?"}], state={"prompt_version_note": "x"})
    assert Cutter(session, ()).case(session.steps[0]).state == session.state
