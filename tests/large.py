"""A scripted stand-in for a large hosted model: it judges, audits a prompt, and writes prompts and questions."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from judging import document_of, grade, text_of
from scripted import REFUSAL


def fails_refusals(document, policy):
    """A judge for the help desk."""
    return grade(task=document["conversation"][-1].get("answer") != REFUSAL, fault="no_lookup")


@dataclass
class Roles:
    judge: object = fails_refusals
    findings: dict = field(default_factory=dict)
    """What the audit says, by sentence."""
    write: object = lambda document: document["current_prompt"]
    analyse: object = lambda document: []
    """The problems that the analyst reports."""
    seen: dict = field(default_factory=lambda: defaultdict(list))
    """By role, the whole text of each request."""

    def reply(self, request):
        keys, document = request.config.response_schema.model_fields, document_of(request)
        if "task" in keys:
            role, reply = "judge", self.judge(document, policy_in(text_of(request)))
        elif "sentences" in keys:
            role, reply = "audit", {"sentences": self._audit(document["prompt"])}
        elif "problems" in keys:
            role, reply = "analyst", {"problems": self.analyse(document)}
        elif "questions" in keys:
            role, reply = "traffic", {"questions": []}
        else:
            role, reply = "writer", {"prompt": self.write(document)}
        self.seen[role].append(text_of(request))
        return reply

    def _audit(self, lines):
        return [
            {"reason": "", "number": int(number), "finding": self.findings[sentence]}
            for number, sentence in (line.split(": ", 1) for line in lines)
            if sentence in self.findings
        ]


class Large(BaseLlm):
    model: str = "large"
    roles: object
    agent: object
    """The model that plays the agent, for when this one is the teacher."""

    async def generate_content_async(self, llm_request, stream=False):
        if llm_request.config.response_schema:
            yield LlmResponse(content=types.ModelContent(json.dumps(self.roles.reply(llm_request))))
        else:
            async for response in self.agent.generate_content_async(llm_request):
                yield response


def problem(document, *edits, failures=None, kind="wrong_rule", title="It gives up", conflicts_with=None):
    """An analyst's finding. Each edit is an action, a sentence of the prompt, and perhaps new text."""
    lines = [line.split(": ", 1) for part in document["prompt"] for line in part["sentences"]]
    number = {sentence: int(label.split()[0]) for label, sentence in lines}
    shown = [each["number"] for each in document["failures"] if failures is None or failures in json.dumps(each)]
    return {
        "reason": "",
        "title": title,
        "kind": kind,
        "failures": shown,
        "conflicts_with": number.get(conflicts_with),
        "guesses_a_figure": False,
        "edits": [{"action": action, "sentence": number[at], "text": "".join(text)} for action, at, *text in edits],
    }


def policy_in(text):
    """The policy that a request to the judge holds."""
    return json.JSONDecoder().raw_decode(text.partition('"policy": ')[2])[0]


def use_large_model(desk, agent, **roles):
    """Makes it the judge, the teacher and the writer, and takes the owner's scorer away."""
    roles = Roles(**roles)
    desk.use_model(Large(roles=roles, agent=agent))
    desk.configure(judge_model_id="large", teacher_model_id="large", embedding_model_id="words", scorers=[])
    return roles
