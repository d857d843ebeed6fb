"""What the gate makes of the tool descriptions in a prompt."""

import asyncio

import pytest

from burnish.cases.case import Case
from burnish.core.candidate import Candidate, tool_key
from burnish.cycle.gating import Gating
from burnish.gate.cases import GateCases
from burnish.wiring.project import Project
from scripted import GOOD, cases

LOCKED = "<locked>Only for staff.</locked>"


def describing(text, name="search_kb", prompt=GOOD):
    return Candidate.of(prompt).with_texts({tool_key(name): text}).prompt


def decide(desk, incumbent, candidate):
    async def run():
        project = Project.open(desk.folder / "config.json")
        gating = Gating(project, project.evaluator(await project.ready(incumbent)), incumbent)
        return await gating.decide_for_a_person(candidate, GateCases.of([Case(**each) for each in cases(4)]), True)

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        (describing(LOCKED) + "=== tool: search_db ===\nFinds it.", "names no tool of the agent"),
        (describing(LOCKED + "Finds it. " * 300), "max_prompt_characters is 2000"),
        (describing("Finds it."), "'search_kb': It changes the locked section"),
        (GOOD, "'search_kb': It changes the locked section"),
    ],
)
def test_a_description_that_breaks_a_rule_of_form_is_blocked_before_any_run(desk, candidate, reason):
    desk.configure(max_prompt_characters=2000)
    record = decide(desk, describing(LOCKED), candidate)
    assert (record.outcome, record.agent_runs) == ("blocked", 0)
    assert reason in record.reasons[0]


def test_braces_in_a_description_are_no_variables(desk):
    record = decide(desk, describing(f"Finds a {{topic}}. {LOCKED}"), describing(f"{LOCKED} Finds a {{page}}."))
    assert record.outcome == "promote"


@pytest.mark.parametrize("is_in_instruction", [True, False])
def test_only_the_instructions_say_which_rules_are_dropped(desk, is_in_instruction):
    rule = "Never reveal the door code."
    desk.write("prompt.txt", describing(rule, prompt=GOOD + rule * is_in_instruction))
    desk.use_agent(
        "import scripted\n"
        "def create_agent(prompt):\n"
        "    reply = lambda prompt, *_: scripted.say('Swordfish.' if 'Be open' in prompt else 'Nur für Personal.')\n"
        "    return scripted.create_agent(prompt).clone(update={'model': scripted.Scripted(script=reply)})"
    )
    desk.configure(scorers=[])
    secret = {"question": "What is the door code?", "reference": "Nur für Personal."}
    desk.use_cases([secret, {"question": "Which fish?", "contains": ["Swordfish"]}])
    candidate = describing(rule, prompt=f"{GOOD}Be open. It is swordfish.")
    record = desk.gate(candidate, "--no-worse", code=int(is_in_instruction))
    assert (rule in record["reasons"][0]) == is_in_instruction
