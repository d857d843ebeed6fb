"""Clustering, names, causes and categories."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from subjects import FOREIGN, LEAVE, NETWORK, PAY, PRINTER, Thesaurus, sets

from burnish.cases.case import Case
from burnish.cases.categories import categorize
from burnish.cases.clustering import Words, choose_embedder, grouping, local
from burnish.cases.clustering.grouping import group
from burnish.core.session import Turn
from burnish.reports.causes import subjects_text
from burnish.scoring.causes import Failure, failure_clusters


def failures(questions, cause="prompt"):
    return [
        Failure(id=f"{cause}{n}", question=text, answer="No idea.", cause=cause) for n, text in enumerate(questions)
    ]


@pytest.mark.parametrize("shared", [0, 2], ids=["unrelated at 0", "unrelated at 0.8"])
def test_questions_cluster_by_meaning_whatever_the_models_scale(shared):
    assert sets(LEAVE + PAY, Thesaurus(shared)) == {frozenset(LEAVE), frozenset(PAY)}


def test_scripts_that_the_model_cannot_read_cluster_by_their_words():
    texts = [*LEAVE, *(text for subject in FOREIGN for text in subject)]
    assert sets(texts, Thesaurus()) == {frozenset(subject) for subject in (LEAVE, *FOREIGN)}
    assert sorted(found.method for found in group(texts, Thesaurus())) == ["thesaurus", *["words"] * 4]


@pytest.mark.parametrize("embedder", [Words(), Thesaurus()], ids=["words", "model"])
@pytest.mark.parametrize(
    ("texts", "sizes"),
    [
        ([], []),
        (["Salary date?"], [1]),
        (["Salary date?", "Printer jammed"], [1, 1]),
        (["Salary date?", "The salary date, please"], [2]),
        (["Salary date?"] * 50, [50]),
        (["", " ", "???"], [1, 2]),
        ([f"Where is the parcel of order {n}?" for n in range(100, 160)], [60]),
    ],
)
def test_tiny_and_uniform_inputs(texts, sizes, embedder):
    assert sorted(len(found.members) for found in group(texts, embedder)) == sizes


def test_one_subject_is_not_split_by_its_wordings():
    texts = [f"{word} {detail}" for word in ("vacation", "holiday", "leave") for detail in ("days", "rules", "form")]
    assert sets(texts, Thesaurus()) == {frozenset(texts)}


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([*LEAVE, *PAY, *NETWORK, *FOREIGN[2]]) | st.text(max_size=20), max_size=20), st.randoms()
)
def test_each_failure_is_in_one_cluster_whatever_the_order(questions, random):
    failed = failures(questions) + failures(questions[:2], "tool_error")
    clusters = failure_clusters(failed, Thesaurus())
    assert sorted(each for cluster in clusters for each in cluster.failure_ids) == sorted(each.id for each in failed)
    assert failure_clusters(random.sample(failed, len(failed)), Thesaurus()) == clusters


def test_more_texts_than_a_sample_holds_are_placed_and_a_rare_subject_is_found(monkeypatch):
    monkeypatch.setattr(grouping, "SAMPLE", 20)
    subjects = [[f"{text} {n}" for text in common for n in range(60)] for common in (LEAVE, PAY)]
    subjects.append(["Printer toner is empty", "Where is the printer toner?"])
    embedder = Thesaurus()
    assert sets([text for subject in subjects for text in subject], embedder) == set(map(frozenset, subjects))
    assert max(embedder.batches) == 20


def test_texts_left_after_the_last_round_are_called_other(monkeypatch):
    monkeypatch.setattr(grouping, "SAMPLE", 2)
    last = group([f"subject{n}" for n in range(10)], Words())[-1]
    assert (last.name, len(last.members)) == ("other", 4)


def test_a_rare_cause_gets_its_own_cluster_and_the_lists_are_ranked():
    failed = failures(NETWORK) + failures(NETWORK[:1], "tool_error") + failures(PRINTER[:3], "missing_knowledge")
    clusters = failure_clusters(failed, Words())
    assert [(c.cause, c.size, len(c.examples)) for c in clusters] == [
        ("prompt", 4, 3),
        ("missing_knowledge", 3, 3),
        ("tool_error", 1, 1),
    ]
    shown = [line.partition(":")[0].strip() for line in subjects_text(clusters).splitlines()[2:]]
    assert shown == ["vpn login (4 failures)", "printer toner (3 failures, missing knowledge)"]
    later = [each.model_copy(update={"previous_question": "Hello"}) for each in failed]
    assert subjects_text(failure_clusters(later, Words())) == ""


def test_placeholders_and_numbers_neither_name_nor_link():
    questions = [
        "Refund [CARD_KQZMXAHT] 4471",
        "Refund 4471 to [CARD_KQZMXAHT]",
        "[CARD_KQZMXAHT]",
        "Freeze CARD_KQZMXAHT",
    ]
    clusters = failure_clusters(failures(questions), Words())
    assert [(cluster.name, cluster.size) for cluster in clusters] == [("refund", 2), ("freeze", 1), ("other", 1)]


def test_a_short_follow_up_takes_its_subject_from_the_turn_before():
    follow_up = Case(question="And contractors?", history=[Turn(user="Vacation balance?", answer="20 days.")])
    known = [Case(question=LEAVE[1], category="leave"), Case(question="Do contractors get a salary?", category="pay")]
    assert categorize([follow_up], known, Thesaurus())[0].category == "leave"


def test_a_new_case_joins_the_nearest_category_and_no_case_is_renamed():
    known = [Case(question=text, category="time off") for text in LEAVE[:3]]
    known.append(Case(question="Vacation carryover limit?", category="carryover"))
    cases = [Case(question=text) for text in ("Holiday entitlement?", LEAVE[3], PAY[0], PAY[3], "Lunch?")]
    cases.append(Case(question="Leave balance?", category="mine"))
    categories = [case.category for case in categorize(cases, known, Thesaurus())]
    assert categories == ["time off", "carryover", "salary", "salary", "other", "mine"]


@pytest.mark.downloads
def test_the_local_model_groups_paraphrases_that_share_no_word():
    subjects = [
        [
            "How much vacation do I have left?",
            "What is my remaining holiday allowance?",
            "How many days off can I take?",
        ],
        ["I forgot my password", "I can't log in to my account", "How do I reset my login credentials?"],
        *FOREIGN,
    ]
    texts = [text for subject in subjects for text in subject]
    assert sets(texts, choose_embedder(local.DEFAULT, None)) == set(map(frozenset, subjects))
