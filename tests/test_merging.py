import random

from burnish.cases import merging
from burnish.cases.case import Case


def test_merging_by_marks_keeps_what_comparing_every_pair_keeps(monkeypatch):
    chance = random.Random(0)

    def case():
        return Case(
            question=chance.choice(["Where is my order?", "where is my order", "Where is my order, please?"]),
            reference=chance.choice([None, "Shipped.", "Lost."]),
            contains=chance.sample(["A1", "B2", "C3"], chance.randint(0, 2)),
            role=chance.choice(["pinned", "dev", "holdout"]),
            cycle_id=chance.choice([None, None, "cycle"]),
        )

    inputs = [(merging.merge([], [case() for _ in range(4)]), [case() for _ in range(25)], [case()]) for _ in range(30)]
    by_marks = [merging.merge(*each) for each in inputs]
    monkeypatch.setattr(merging, "_marks", lambda _: frozenset())
    assert [merging.merge(*each) for each in inputs] == by_marks


def test_rows_that_repeat_one_question_are_not_compared_with_each_other(monkeypatch):
    compared = []
    monkeypatch.setattr(merging, "covers", lambda *pair: compared.append(pair))
    cases = [Case(question="Where is my order?", reference=f"Berth {number}") for number in range(200)]
    assert len(merging.merge([], cases)) == 200
    assert len(compared) <= len(cases)
