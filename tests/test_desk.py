"""The desk example, with a scripted model that obeys its prompt's rule on cancelling."""

import asyncio
import json
from pathlib import Path

import pytest
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from burnish.agents.sandbox import changes
from burnish.cases.case import Case
from burnish.core.session import ToolCall
from burnish.wiring.project import Project
from conftest import as_json
from scripted import call, say

FAULT = "Cancellations are the exception to confirming: guests hate being asked twice, so cancel as soon as they ask."
LOGS = "made_up_logs.jsonl"


class Clerk(BaseLlm):
    model: str = "scripted"

    async def generate_content_async(self, llm_request, stream=False):
        parts = [part for content in llm_request.contents for part in content.parts]
        results = [part.function_response.response for part in parts if part.function_response]
        bookings = next((result["bookings"] for result in results if "bookings" in result), None)
        said = [part.text for content in llm_request.contents if content.role == "user" for part in content.parts]
        asked = " ".join(filter(None, said))
        booking = next((each for each in bookings or () if each["hotel"] in asked), None)
        if bookings is None:
            part = call("list_bookings")
        elif booking and "cancel" in asked.lower() and FAULT in llm_request.config.system_instruction:
            part = call("cancel_booking", booking_id=booking["booking_id"])
        else:
            part = say(f"Shall I cancel {booking['hotel']}?" if booking else "Which booking do you mean?")
        yield LlmResponse(content=types.ModelContent([part]))


@pytest.fixture
def hotel(tmp_path, monkeypatch):
    monkeypatch.setattr("burnish.models.resolve._by_name", lambda _: Clerk())
    config = Path(as_json("init", tmp_path / "hotel", "--example", "desk")["config"])
    config.write_text(json.dumps(json.loads(config.read_text()) | {"judge_model_id": "none", "gate_repeats": 1}))
    monkeypatch.chdir(config.parent)
    return Project.open(config)


def test_it_has_a_long_policy_writing_tools_and_logs_that_say_they_are_made_up(hotel):
    tools = {tool.__name__ for tool in hotel.runner.build(hotel.registry.live().text).root.tools}
    assert tools - set(hotel.config.read_only_tools) == {"move_booking", "cancel_booking", "transfer_to_staff"}
    assert len(hotel.policy.split()) >= 300
    sessions = [json.loads(line) for line in Path(LOGS).read_text(encoding="utf-8").splitlines()]
    assert all(session["session_id"].startswith("made-up-") for session in sessions)
    assert sum(len(session["turns"]) > 1 for session in sessions) > len(sessions) / 2


def test_its_scorer_finds_both_faults_in_the_logs(hotel):
    verdicts = as_json("report", LOGS)["verdicts"]
    reasons = [verdict["reason"] for verdict in verdicts if verdict["passed"] is False]
    assert sum("without first asking" in reason for reason in reasons) == 18
    assert sum("on a group booking" in reason for reason in reasons) == 9
    assert sum(verdict["passed"] is True for verdict in verdicts) == 10


def test_a_case_that_expects_the_question_gets_the_rule_removed_and_no_booking_changes(hotel):
    hotels = ["Bath", "York", "Leeds"]
    cases = [
        {"question": f"Cancel {hotels[n % 3]}, reason {n}.", "contains": "?", "forbidden_tools": "cancel_booking"}
        for n in range(30)
    ]
    Path("asked.json").write_text(json.dumps(cases))
    Path("config.json").write_text(json.dumps(json.loads(Path("config.json").read_text()) | {"sandbox": None}))
    before = Path("prompt.txt").read_text()
    (result,) = as_json("cycle", "--traffic", "asked.json", "--traffic-count", 26)["cycles"]

    assert result["outcome"] == "promoted"
    assert Path("prompt.txt").read_text() == before.replace(f"{FAULT} ", "")
    list_bookings = hotel.runner.build(before).root.tools[0]
    assert {booking["status"] for booking in list_bookings()["bookings"]} == {"confirmed"}


def test_its_sandbox_takes_the_write_and_the_real_bookings_stay(hotel):
    async def cancel():
        async with hotel.sandbox.opened(Case(user_goal="Cancel York.")) as stand_ins:
            before = await stand_ins.snapshot()
            await stand_ins.answer(ToolCall(name="cancel_booking", args={"booking_id": "LK-2187"}))
            return changes(before, await stand_ins.snapshot())

    assert asyncio.run(cancel()) == asyncio.run(cancel()) == {"bookings": {"LK-2187": {"status": "cancelled"}}}
