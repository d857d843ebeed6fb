"""Scripted replies for the model judge, and a way to score one session."""

import asyncio
import json

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import Field

from burnish.models.calls import Caller
from burnish.models.meter import Meter
from burnish.scoring.expectations import check_case
from burnish.wiring.scorers import panel_of


def grade(task=True, policy=True, grounding=True, reason="Fine.", **others):
    """A reply in the judge's schema. `others` are its remaining keys, such as step, fault and writes_justified."""
    found = {"task": task, "policy": policy, "grounding": grounding}
    return {
        "requests": [],
        **{name: {"reason": reason, "passed": passed} for name, passed in found.items()},
        **dict.fromkeys(("step", "fault", "argument", "rule")),
        "writes_justified": all(found.values()),
        "declined": False,
        "answerable": False,
    } | others


def document_of(request):
    """The conversation and whatever else the judge was sent in its message."""
    return json.JSONDecoder().raw_decode(request.contents[0].parts[0].text)[0]


def graded_steps(document):
    """Each has "step", and either "call" (as code) or "answer"."""
    return [entry for entry in document["conversation"] if entry.get("step", -1) >= document["first_step_to_grade"]]


def text_of(request):
    return f"{request.config.system_instruction}\n{request.contents[0].parts[0].text}"


class ScriptedJudge(BaseLlm):
    """A hosted judge whose reply is a function of the document that it is sent. It finds no fault in a prompt."""

    model: str = "scripted-judge"
    decide: object = lambda document: grade()
    requests: list = Field(default_factory=list)

    async def generate_content_async(self, llm_request, stream=False):
        reply = {"sentences": []}
        if "sentences" not in llm_request.config.response_schema.model_fields:
            self.requests.append(llm_request)
            reply = self.decide(document_of(llm_request))
        yield LlmResponse(content=types.ModelContent([types.Part(text=json.dumps(reply))]))


def verdict_of(session, case=None, judge=None, rubric=None):
    """As a logged session or, with a case, as its run. With no model as the `judge`, the rules judge."""
    panel = panel_of(judge and Caller(judge, Meter()), rubric=rubric)
    if case is None:
        return asyncio.run(panel.score_logged([session]))[0]
    return asyncio.run(panel.score_runs("", [(case, session, check_case(case, session, session, None, False))]))[0]
