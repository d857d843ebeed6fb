"""Giving cases a category by what they ask."""

from collections.abc import Sequence

from burnish.cases.case import Case, stable_order
from burnish.cases.clustering import Embedder, Words
from burnish.cases.clustering.grouping import group
from burnish.cases.clustering.naming import OTHER
from burnish.cases.clustering.space import Space
from burnish.core.text import topic_words
from burnish.privacy import placeholders

_MAX_WORDS_OF_A_FOLLOW_UP = 2


def subject(question: str, previous_question: str = "") -> str:
    """The text to cluster: the question without placeholders, plus the previous one if it is a short follow-up."""
    for placeholder in sorted(placeholders(question)):
        question = question.replace(placeholder, " ").replace(placeholder.strip("[]"), " ")
    if previous_question and len(topic_words(question)) <= _MAX_WORDS_OF_A_FOLLOW_UP:
        return f"{question} {subject(previous_question)}"
    return question


def case_subject(case: Case) -> str:
    return subject(case.question, case.history[-1].user if case.history else "")


def categorize(cases: Sequence[Case], known: Sequence[Case] = (), embedder: Embedder | None = None) -> list[Case]:
    """Gives a category to each case that has none. The gate guards each category, so none is ever renamed.

    A case takes the category of the nearest case in its cluster that has one, or else the cluster's name.
    """
    if all(case.category for case in cases):
        return list(cases)
    embedder = embedder or Words()
    everything = [*cases, *(case for case in known if case.category and case.category != OTHER)]
    subjects = [case_subject(case) for case in everything]
    categories: dict[int, str | None] = {}
    undecided: dict[int, list[int]] = {}
    for found in group(subjects, embedder):
        named = [member for member in found.members if everything[member].category not in (None, OTHER)]
        named.sort(key=lambda member: (stable_order(everything[member]), everything[member].category))
        choices = {everything[member].category for member in named} or {found.name if len(found.members) > 1 else OTHER}
        for member in found.members:
            if not everything[member].category and len(choices) > 1:
                undecided[member] = named
            else:
                categories[member] = everything[member].category or next(iter(choices))
    if undecided:
        space = Space(subjects, embedder)
        for member, named in undecided.items():
            categories[member] = everything[named[space.similarity_to(member)[named].argmax()]].category
    return [case.model_copy(update={"category": categories[position]}) for position, case in enumerate(cases)]
