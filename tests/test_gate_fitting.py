"""A golden set that has outgrown the budget gets a smaller gate, or its cycle is refused."""

import random

import pytest
from test_estimate import TRAFFIC, keep_mined, unchecked

from burnish.cases.case import Case
from burnish.core.errors import BudgetError
from burnish.cycle.gate_budget import GateBudget
from burnish.cycle.rates import Rates
from burnish.gate.cases import GateCases
from burnish.wiring.project import Project
from conftest import as_json, error_of
from scripted import questions

PROMPT = "x" * 4000


def priced(desk, **changes):
    desk.configure(model_id="gemini-3.8-flash", judge_model_id=None, gate_repeats=None, embedding_model_id="words")
    desk.configure(**changes)
    return Project.open(desk.folder / "config.json")


def mined(conversations, steps, categories):
    return [
        Case(question=f"q{n} {step}", role="holdout", category=f"c{n % categories}", conversation=f"k{n}", cycle_id="c")
        for n in range(conversations)
        for step in range(steps)
    ]


def fixed(count, **checks):
    return [Case(question=f"fixed {n}", role="dev", cycle_id="c", **checks) for n in range(count)]


def fit(gates, cases):
    size = gates.fitted(cases)
    return cases.newest(size.conversations, size.per_category)


@pytest.mark.parametrize(("steps", "categories"), [(1, 30), (3, 10), (3, 30), (10, 10)])
def test_the_default_budget_pays_for_a_search_and_every_repeat_of_a_full_golden_set(desk, steps, categories):
    project = priced(desk)
    project.meter.usd = 1
    gates = GateBudget(Rates(project, PROMPT))
    cases = GateCases([], mined(300 // steps, steps, categories), fixed(60, expected_tool="search_kb"))
    gates.require_enough_to_search(cases)
    assert gates.gate(fit(gates, cases)).usd <= 24


def test_a_fitted_gate_can_have_every_repeat_or_the_cycle_is_refused(desk):
    draw, endings = random.Random(16), set()
    for _ in range(20):
        calls, usd = draw.randint(500, 5000), draw.uniform(5, 30)
        project = priced(desk, budget={"max_model_calls": calls, "max_usd": usd}, gate_repeats=draw.randint(1, 4))
        meter, gates, categories = project.meter, GateBudget(Rates(project, PROMPT)), draw.randint(1, 20)
        meter.model_calls, meter.usd = draw.randint(0, 300), draw.uniform(0, 3)
        blocking = [Case(question=f"secret {n}", role="holdout", must_refuse=True) for n in range(draw.randint(0, 5))]
        guards = [Case(question=f"guard {n}", category=f"c{n // 3}") for n in range(3 * draw.randint(0, categories))]
        held_out = [*blocking, *mined(draw.randint(5, 90), draw.randint(1, 3), categories)]
        cases = GateCases([], held_out, fixed(draw.randint(0, 30)), guards=guards)
        try:
            gates.require_enough_to_search(cases)
        except BudgetError:
            endings.add("refused")
            continue
        # The search takes all that it may.
        reserve = gates.reserve(cases)
        assert meter.model_calls + reserve.model_calls < calls and meter.usd + reserve.usd < usd
        meter.model_calls, meter.usd = calls - reserve.model_calls, usd - reserve.usd - 1e-9
        fitted = fit(gates, cases)
        cost = gates.gate(fitted)

        assert meter.model_calls + cost.model_calls <= calls and meter.usd + cost.usd <= usd
        assert {case.category for case in fitted.held_out} == {case.category for case in held_out}
        assert fitted.held_out[: len(blocking)] == blocking and fitted.guards == guards
        endings.add("smaller" if fitted.over_budget else "whole")
    assert endings == {"refused", "smaller", "whole"}


def test_many_categories_do_not_keep_the_gate_from_fitting(desk, world):
    keep_mined(desk, [each | {"category": f"c{number % 12}"} for number, each in enumerate(unchecked(120))])
    desk.configure(optimizer="edits", budget={"max_model_calls": 300}, measure_count=1)
    assert desk.cycle(questions(16))["outcome"] == "promoted"


def test_a_gate_that_runs_out_promotes_nothing_and_is_not_run_again_on_that_budget(desk, world, monkeypatch):
    keep_mined(desk, unchecked(20))
    desk.configure(optimizer="edits", budget={"max_model_calls": 160}, measure_count=1)
    desk.write("traffic.txt", "\n".join(questions(16)))
    estimate = GateBudget.gate

    def too_low(*arguments, **options):
        cost = estimate(*arguments, **options)
        return cost.model_copy(update={"model_calls": cost.model_calls // 3})

    monkeypatch.setattr(GateBudget, "gate", too_low)
    before = desk.state()
    assert "ran out" in error_of(*TRAFFIC, code=3)
    assert (desk.folder / ".burnish/gates/wear.json").exists() and desk.state() == before
    assert "Nothing was spent" in error_of(*TRAFFIC, code=3)
    assert len(world.requests) == 160

    desk.configure(budget={"max_model_calls": 230})
    assert as_json("cycle", "--resume")["cycles"][0]["outcome"] == "promoted"
