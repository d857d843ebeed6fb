"""What leaves a run, and what reaches a tool or another model. Every test runs on both frameworks."""

import asyncio
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnish.agents.environment import Environment
from burnish.cases.case import Case
from burnish.core.records import canonical_json
from burnish.core.session import ToolCall, Turn
from burnish.models.meter import Meter
from burnish.models.names import canonical_name
from burnish.privacy import Redactor
from burnish.scoring.panel import Panel
from burnish.wiring.project import Project
from scripted import Scripted, call, say

EMAIL, PHONE = "buyer@example.com", "+1 415-555-0100"
TOOLS = f"""
import scripted
from scripted import Scripted
from test_private_runs import look_up_last_word

def find(address: str) -> dict:
    scripted.world.writes.append(address)
    if address == "broken":
        raise ConnectionError("down")
    return {{"article": f"{{address}} can call {PHONE}."}}

def erase(address: str) -> dict:
    scripted.world.writes.append("erased")

model = Scripted(script=look_up_last_word)
"""
AGENTS = {
    "adk": "from google.adk.agents import LlmAgent\n"
    "root_agent = LlmAgent(name='desk', model=model, instruction='Help.', tools=[find, erase])",
    "pydantic-ai": "from pydantic_ai import Agent\nfrom burnish.models.pydantic_ai.served import BurnishModel\n"
    "agent = Agent(BurnishModel(model), instructions='Help.', tools=[find, erase])",
}


def look_up_last_word(prompt, question, result):
    if result is not None:
        return say(result.get("article", "No luck."))
    word = question.split()[-1]
    return call("find", address=word.strip("[]").lower() if "Mangle" in prompt else word)


@pytest.fixture(params=AGENTS)
def project(request, desk):
    desk.use_agent(TOOLS + AGENTS[request.param])
    desk.configure(read_only_tools=["find"])
    return Project.open(desk.folder / "config.json")


def trial(evaluator, prompt="Help.", **case):
    return asyncio.run(evaluator.evaluate(prompt, [Case(**case)], ""))[0]


@pytest.mark.parametrize(
    ("text", "passed"),
    [
        (EMAIL, True),
        ("@example.com", True),
        ("555-0100", True),
        ("can call", True),
        ("555-0199", False),
        ("other@example.com", False),
        ("email", False),
    ],
)
def test_a_persons_case_runs_live_and_is_decided_on_the_real_answer(project, world, text, passed):
    done = trial(project.evaluator([]), question=f"Find {EMAIL}", contains=[text])
    assert (done.passed, world.writes) == (passed, [EMAIL])
    assert EMAIL not in done.model_dump_json()
    assert PHONE not in done.model_dump_json()


def test_a_placeholder_in_contains_matches_what_a_live_tool_gave(project):
    assert trial(project.evaluator([]), question="Find me", contains=[project.runner.redactor.text(PHONE)]).passed


def test_a_trials_case_runs_again_as_the_person_wrote_it(project, world):
    case = Case(question=f"Find {EMAIL}", contains=["@example.com"])
    evaluator = replace(project.evaluator([]), written=[case])
    (first,) = asyncio.run(evaluator.evaluate("Help.", [case], ""))
    (again,) = asyncio.run(evaluator.evaluate("Help.", [first.case], ""))
    assert (again.passed, world.writes) == (True, [EMAIL, EMAIL])


def test_the_judge_and_the_meter_get_nothing_raw(project, monkeypatch):
    seen = []

    class Saving(Meter):
        async def once(self, key, kind, run):
            seen.append(await run())
            return seen[-1]

    score_runs = Panel.score_runs
    monkeypatch.setattr(Panel, "score_runs", lambda panel, *given: seen.append(given) or score_runs(panel, *given))
    runner = replace(project.runner, meter=Saving())
    trial(replace(project.evaluator([]), runner=runner), question=f"Find {EMAIL}", reference=EMAIL, contains=[EMAIL])
    (raw,) = asyncio.run(replace(runner, redactor=None).run("Help.", [Case(question=f"Find {EMAIL}")], ""))

    assert len(seen) == 2
    assert EMAIL not in canonical_json(seen)
    assert EMAIL in raw.turns[0].answer


@pytest.mark.parametrize("prompt", ["Help.", "Mangle."])
def test_a_placeholder_gets_the_recording_or_leaves_the_case_unscored(project, world, prompt):
    address = project.runner.redactor.text(EMAIL)
    recorded = [ToolCall(name="find", args={"address": address}, result={"article": "Recorded."})]
    assert trial(project.evaluator([]), prompt, question=f"Find {address}", contains=["can call"]).passed is None
    replayed = trial(project.evaluator([]), prompt, question=f"Find {address}", recorded_calls=recorded)
    assert (replayed.turn.answer, world.writes) == ("Recorded.", [])


def test_another_model_sees_only_redacted_text(project, desk, world):
    desk.use_model(Scripted(model="other", script=look_up_last_word))
    other = project.runner_for("other")
    history = [Turn(user=f"I am {EMAIL}", answer="Hello.")]
    case = {"question": "Find me", "history": history, "state": {"who": EMAIL}, "contains": [PHONE]}
    assert trial(replace(project.evaluator([]), runner=other), "Help {who}.", **case).passed

    sent = canonical_json([(request.contents, request.config.system_instruction) for request in world.requests])
    assert "can call [PHONE_" in sent
    assert EMAIL not in sent
    assert "555" not in sent


@pytest.mark.parametrize("name", ["scripted", "production"])
def test_the_model_in_the_code_or_in_model_id_is_the_agents_own(project, desk, world, name):
    desk.use_model(Scripted(model=name, script=look_up_last_word))
    config = project.config.model_copy(update={"model_id": "production"})
    runner = replace(project.runner, config=config, model=name)
    trial(replace(project.evaluator([]), runner=runner), question=f"Find {EMAIL}")
    assert world.writes == [EMAIL]


def test_current_results_asks_no_model_and_runs_only_what_may_run(project, world):
    redactor = project.runner.redactor
    asked = [("find", "me"), ("find", redactor.text(EMAIL)), ("erase", "me"), ("find", "broken"), ("gone", "me")]
    case = Case(question="?", recorded_calls=[ToolCall(name=n, args={"address": a}, result="Old.") for n, a in asked])
    config = project.config.model_copy(update={"read_only_tools": ["find", "gone"]})

    (current,) = asyncio.run(replace(project.runner, config=config).current_results("Help.", case))

    assert (current.args, current.result) == ({"address": "me"}, {"article": redactor.text(f"me can call {PHONE}.")})
    assert (world.writes, world.requests, project.meter.model_calls) == (["me", "broken"], [], 0)


@given(st.data(), st.sampled_from(["[EMAIL_{}]", "EMAIL_{}", "EMAIL {}", "{}"]), st.text(max_size=5))
def test_no_spelling_of_a_shown_placeholder_may_run(data, form, before):
    spelt = "".join(data.draw(st.sampled_from([each, each.lower()])) for each in form.format("KQZMXAHT"))
    guard = Environment(["find"], [], Redactor(), {})
    guard.note("Write to [EMAIL_KQZMXAHT].")
    assert not guard.may_run(ToolCall(name="find", args={"to": [{"text": before + spelt}]}))
    assert guard.may_run(ToolCall(name="find", args={"to": "email_settings"}))


@pytest.mark.parametrize(
    ("name", "ours"),
    [
        ("openai:gpt-4o", "openai/gpt-4o"),
        ("google-gla:gemini-3.5-flash", "gemini-3.5-flash"),
        ("ollama:llama3:8b", "ollama/llama3:8b"),
        ("ollama/llama3:8b", "ollama/llama3:8b"),
        ("together:meta/llama", "together_ai/meta/llama"),
        ("local:models/small.gguf", "local/models/small.gguf"),
    ],
)
def test_a_provider_may_be_followed_by_a_colon(name, ours):
    assert canonical_name(name) == ours
