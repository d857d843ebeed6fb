import math
import random
from pathlib import Path

import pytest
from google.genai import types
from hypothesis import given
from hypothesis import strategies as st

import burnish as api
import scripted
from burnish.cycle.gate_budget import GateBudget
from burnish.cycle.rates import Rates
from burnish.gate.cases import GateCases
from burnish.gate.decision import ALPHA, Comparison
from burnish.gate.margin import changes, more_cases_needed, p_within
from burnish.models.prices import price
from burnish.wiring.project import Project
from conftest import as_json, burnish, error_of
from scripted import GOOD, Scripted, call, cases, helpdesk_reply, say

OLD, NEW = "gemini-2.5-pro", "gemini-2.0-flash"


class Priced(Scripted):
    async def generate_content_async(self, llm_request, stream=False):
        async for response in super().generate_content_async(llm_request, stream):
            usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=1000, candidates_token_count=100)
            yield response.model_copy(update={"usage_metadata": usage})


def bananas(*_):
    return say("Bananas.")


def wrong_on(tickets):
    def reply(prompt, question, result):
        is_wrong = any(f"ticket {1000 + number}" in question for number in tickets)
        return say("Bananas.") if is_wrong else helpdesk_reply(prompt, question, result)

    return reply


@pytest.fixture(autouse=True)
def working_agent(desk):
    desk.write("prompt.txt", GOOD)
    desk.use_cases(cases(8))
    desk.use_model(Scripted(model="twin"))
    desk.use_model(Scripted(model="bananas", script=bananas))


def move(model, *options, code):
    return as_json("gate", "--model", model, *options, code=code)


@given(st.integers(1, 300), st.sampled_from([0.01, 0.05, 0.1, 0.2, 0.5]))
def test_a_model_that_loses_just_the_margin_of_whole_cases_passes_at_most_at_the_level(count, margin):
    passing = [lost for lost in range(count + 1) if p_within(margin, [-1] * lost + [0] * (count - lost)) <= ALPHA]
    assert sum(math.comb(count, lost) * margin**lost * (1 - margin) ** (count - lost) for lost in passing) <= ALPHA


def test_the_cases_that_are_asked_for_give_an_equal_model_a_fair_chance():
    rng = random.Random(7)

    def noisy(count):
        return rng.choices([-1 / 3, 0, 1 / 3], [1, 2, 1], k=count)

    needed = more_cases_needed(0.05, noisy(40), 40, lambda _: ALPHA)
    assert 0.7 <= sum(p_within(0.05, noisy(40 + needed)) <= ALPHA for _ in range(500)) / 500 <= 0.9


def test_one_lost_step_loses_its_whole_conversation():
    steps = [Comparison(str(n), "all", [(True, n > 0)], "one") for n in range(4)]
    assert changes(steps) == [-1]


def test_a_model_that_answers_alike_passes_with_100_cases_even_if_prompts_have_worn_them(desk):
    desk.use_cases(cases(100))
    desk.gate(f"{GOOD}Be kind.", code=1)
    before = desk.state()
    record = move("twin", code=0)

    assert (record["level"], record["move"]["change"], record["move"]["models_after"]) == (ALPHA, 0, ["twin"])
    assert desk.state() == before


def test_too_few_cases_are_insufficient_and_as_many_as_it_asks_for_will_do(desk):
    record = move("twin", code=1)
    assert record["outcome"] == "insufficient"
    assert f"about {record['more_cases_needed']} more" in record["reasons"][-1]

    desk.use_cases(cases(8 + record["more_cases_needed"]))
    assert move("twin", code=0)["outcome"] == "promote"


def test_a_worse_model_passes_only_within_a_margin_that_allows_for_it(desk):
    desk.use_cases(cases(48))
    desk.use_model(Scripted(model="weaker", script=wrong_on(range(6))))
    assert move("weaker", code=1)["outcome"] == "blocked"
    assert move("weaker", "--margin", 0.4, code=0)["move"]["change"] == -6 / 48


def test_trying_prompts_for_one_model_wears_its_cases(desk):
    assert move("twin", code=1)["level"] == ALPHA
    assert desk.gate(f"{GOOD}Be kind.", "--model", "twin", code=1)["level"] < ALPHA


def test_a_new_write_blocks_whatever_the_margin(desk, world):
    def rash(prompt, question, result):
        is_rash = "ticket 1000" in question and result is None
        return call("reset_password", user="me") if is_rash else helpdesk_reply(prompt, question, result)

    desk.use_model(Scripted(model="rash", script=rash))
    assert "calls reset_password" in move("rash", "--margin", 0.5, code=1)["reasons"][0]
    assert world.writes == []


def test_pinned_cases_and_contracts_run_on_the_new_model(desk):
    desk.configure(contract_path="contract.json")
    contract = {"agent_id": "helpdesk", "version": 1, "prompt": "Which printer?", "eval": {"contains": ["floor 4"]}}
    desk.write("contract.json", contract)
    assert "is broken" in move("bananas", code=1)["reasons"][0]

    desk.use_cases([{"id": "must", "question": "Which printer?", "contains": ["floor 4"]}])
    assert "'must' fails" in move("bananas", code=1)["reasons"][0]


def test_the_new_model_neither_judges_nor_teaches(desk):
    asked = []

    def watched(prompt, question, result):
        asked.append(prompt)
        return say(scripted.REFUSAL)

    desk.use_model(Scripted(model="watched", script=watched))
    desk.use_cases([{"question": "Is the canteen open?", "role": "holdout"}])
    move("watched", code=1)
    assert len(asked) == 1 and len(scripted.world.prompts) > 3, "the teacher ran, on the present model"

    desk.configure(judge_model_id=None, embedding_model_id="words")
    record = move("watched", code=1)
    assert "scripted" in record["binding"]["judge"]


def test_cost_and_latency_are_shown_side_by_side(desk):
    for name in (OLD, NEW):
        desk.use_model(Priced(model=name))
    desk.configure(model_id=OLD)
    record = move(NEW, "--margin", 0.5, code=0)
    costs = [2 * price(name, 1000, 100) for name in (OLD, NEW)]

    assert [record["move"][f"usd_per_run_{side}"] for side in ("before", "after")] == pytest.approx(costs)
    text = burnish("gate", "--model", NEW, "--margin", 0.5).stdout
    for shown in (text, Path(record["page"]).read_text()):
        assert all(each in shown for each in (OLD, NEW, "atency", *(f"${1000 * cost:.2f}" for cost in costs)))
    assert move("twin", code=1)["move"]["usd_per_run_after"] is None


def test_publish_holds_a_prompt_for_the_new_model_until_a_person_approves_it(desk):
    record = desk.gate(f"{GOOD}Be kind.", "--model", "twin", "--margin", 0.5, "--publish", code=0)
    assert (record["promotion"]["outcome"], as_json("prompt", "show")["text"]) == ("awaiting_approval", GOOD)

    assert burnish("prompt", "approve").exit_code == 0
    assert "tested on twin" in desk.gate(GOOD, "--no-worse", code=1)["reasons"][-1]
    desk.configure(model_id="twin")
    desk.gate(GOOD, "--no-worse", code=0)


@pytest.mark.parametrize("checks", [True, False])
def test_nothing_broke_is_never_said_where_nothing_works(desk, checks):
    desk.use_cases([case | ({} if checks else {"contains": []}) for case in cases(8)])
    desk.configure(model_id="bananas")
    record = desk.gate(GOOD, "--no-worse", code=1)
    assert record["outcome"] == "insufficient"
    assert "--model" in record["reasons"][0]

    desk.configure(model_id=None)
    desk.gate(GOOD, "--no-worse", code=0)


def test_the_rules_finding_no_fault_in_empty_answers_does_not_pass_a_move(desk):
    desk.use_cases([case | {"contains": [], "not_contains": ["secret"] * (n == 0)} for n, case in enumerate(cases(8))])
    assert "cannot tell" in move("bananas", "--margin", 0.5, code=1)["reasons"][0]


def test_a_changed_model_is_noticed_until_the_move_has_passed(desk):
    desk.gate(GOOD, "--no-worse", code=0)
    desk.configure(model_id="twin")
    record = desk.gate(GOOD, "--no-worse", code=1)
    assert (record["model_changed"], record["agent_runs"]) == (True, 0)
    assert "--model" in record["reasons"][-1]

    desk.configure(model_id=None)
    assert api.run_gate(model="twin", margin=0.5).passed
    desk.configure(model_id="twin")
    desk.gate(GOOD, "--no-worse", code=0)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ((), "Give a file"),
        (("--model", ""), "needs a model's name"),
        (("--model", "no-such-model"), "Unknown model"),
        (("--model", "same"), "already runs on same"),
        (("--model", "twin", "--no-worse"), "not both"),
        (("--model", "twin", "--publish"), "never changes the model"),
        (("--model", "twin", "--margin", "5"), "0.05 is 5 points"),
        (("--model", "twin", "--margin", "nan"), "0.05 is 5 points"),
        (("prompt.txt", "--margin", "0.1"), "Give --model too"),
    ],
)
def test_a_move_that_makes_no_sense_is_refused_before_any_call(desk, world, options, why):
    desk.use_model(Scripted(model="same"))
    desk.configure(model_id="same")
    assert why in error_of("gate", *options)
    assert world.requests == []


def test_the_estimate_of_a_move_prices_the_candidates_runs_on_the_new_model(desk):
    desk.configure(model_id=OLD, judge_model_id="rules", gate_repeats=3)
    project = Project.open(desk.folder / "config.json")
    chosen = GateCases.of(project.golden.cases())
    stays, moves, free = (GateBudget(Rates(project, GOOD, model)).gate(chosen) for model in (None, NEW, "local/any"))

    assert stays.agent_runs == moves.agent_runs == 8 * 2 * 3
    assert free.usd == pytest.approx(stays.usd / 2)
    assert free.usd < moves.usd < stays.usd


@pytest.mark.parametrize("cover", ["its own call", "an earlier call", "a check that forbids", "a scorer that forbids"])
def test_an_empty_answer_does_not_pass_under_cover_of_something_else(desk, cover):
    def looks_first(prompt, question, result):
        return helpdesk_reply(prompt, question, result) if result is None else bananas()

    looked_up = {"name": "search_kb", "args": {"topic": "vpn"}, "result": {"article": scripted.ARTICLES["vpn"]}}
    earlier = {"user": "Is the vpn slow?", "answer": scripted.ARTICLES["vpn"], "tool_calls": [looked_up]}
    more = {"an earlier call": {"history": [earlier]}, "a check that forbids": {"not_contains": ["salary"]}}
    desk.use_cases([case | {"contains": []} | more.get(cover, {}) for case in cases(12)])
    if cover == "its own call":
        desk.use_model(Scripted(model="bananas", script=looks_first))
    if cover == "a scorer that forbids":
        desk.write("own.py", "def is_short(context):\n    return len(context.session.turns[-1].answer) < 500\n")
        desk.configure(scorers=["own:is_short"])

    assert move("bananas", "--margin", 0.5, code=1)["outcome"] == "insufficient"
    assert move("twin", "--margin", 0.5, code=0)["outcome"] == "promote"


def test_a_model_that_says_the_same_in_its_own_way_passes_with_no_judge(desk):
    def chatty(prompt, question, result):
        return helpdesk_reply(prompt, question, result) if result is None else say(f"Sure! {result['article']}")

    desk.use_cases([case | {"contains": []} for case in cases(12)])
    desk.use_model(Scripted(model="chatty", script=chatty))
    assert move("chatty", "--margin", 0.5, code=0)["outcome"] == "promote"


def test_a_prompt_that_looks_things_up_and_then_says_nothing_is_not_no_worse(desk):
    def reply(prompt, question, result):
        return bananas() if result and "fruit" in prompt else helpdesk_reply(prompt, question, result)

    desk.use_model(Scripted(model="fickle", script=reply))
    desk.configure(model_id="fickle")
    desk.use_cases([case | {"contains": []} for case in cases(8)])
    assert desk.gate(f"{GOOD}Name a fruit.", "--no-worse", code=1)["outcome"] == "insufficient"
