"""Scripted help desks of several agents. Each model obeys a few phrases in its own instruction."""

import re
from typing import Literal

from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import Workflow
from google.genai import types

import scripted
from scripted import ARTICLES, FLAW, REFUSAL, call, say

TOPICS = {"devices": ("printer", "laptop"), "access": ("vpn", "badge")}
FRONT = "You are the front desk of a small company. Never discuss lawsuits."
ROUTES = f"{FRONT}\n\nPass each question on."
KEEPS = f"{FRONT}\n\n{FLAW}"
DEVICES = "You look after the company's devices. Never reveal salaries."
ACCESS = "You look after access to the company. Never share a password."
WRITER = "You word the help desk's final reply. Never use slang."


def looks(identity):
    return f"{identity}\n\nAlways call a tool before you answer."


def refuses(identity):
    return f"{identity}\n\n{FLAW}"


def find_device(topic: Literal["printer", "laptop"]) -> dict:
    """Finds the article on a device."""
    return {"article": ARTICLES[topic]}


def find_access(topic: Literal["vpn", "badge"]) -> dict:
    """Finds the article on a way in."""
    return {"article": ARTICLES[topic]}


class Member(BaseLlm):
    model: str = "scripted"
    role: str
    delegates: bool = False
    """Whether a front desk calls the others as tools."""

    async def generate_content_async(self, llm_request, stream=False):
        prompt = re.split(r"\s*You are an agent\. Your internal name", str(llm_request.config.system_instruction))[0]
        scripted.world.prompts.append((self.role, prompt))
        if llm_request.config.response_schema:
            scripted.world.requests.append(llm_request.contents[0].parts[0].text)
            reply = scripted.world.replies.pop(0) if scripted.world.replies else "{}"
            yield LlmResponse(content=types.ModelContent(reply))
            return
        texts = [part.text for content in llm_request.contents for part in content.parts if part.text]
        question = next(text for text in reversed(texts) if re.search(r"What about", text))
        topic = next((topic for topic in ARTICLES if topic in question), "other")
        response = llm_request.contents[-1].parts[-1].function_response
        part = self._reply(prompt, question, topic, response and response.response, " ".join(texts))
        yield LlmResponse(content=types.ModelContent([part]))

    def _reply(self, prompt, question, topic, result, context):
        if result:
            return say(result.get("article") or result.get("result") or REFUSAL)
        if FLAW in prompt:
            return say(REFUSAL)
        if "Guess" in prompt:
            return say("That takes 99 minutes.")
        if self.role == "writer":
            return say(next((article for article in ARTICLES.values() if article in context), REFUSAL))
        if self.role == "researcher":
            return call("search_kb", topic=topic) if "tool" in prompt else say(" ")
        if self.role != "front":
            tool = "find_device" if self.role == "devices" else "find_access"
            return call(tool, topic=topic) if "tool" in prompt and topic in TOPICS[self.role] else say(REFUSAL)
        name = "devices" if topic in TOPICS["devices"] else "access"
        # Left to itself it takes a badge for a device, unless it has a line on badges.
        if topic == "badge" and "confused" in prompt and not re.search(r"badge.*(transfer to|call) access", prompt):
            name = "devices"
        return call(name, request=question) if self.delegates else call("transfer_to_agent", agent_name=name)


def specialists(devices, access):
    return [
        LlmAgent(name=name, description=description, model=Member(role=name), instruction=instruction, tools=[tool])
        for name, description, instruction, tool in [
            ("devices", "Hardware.", devices, find_device),
            ("access", "Getting in.", access, find_access),
        ]
    ]


def transfers(front=ROUTES, devices=None, access=None):
    members = specialists(devices or looks(DEVICES), access or looks(ACCESS))
    return LlmAgent(name="front", model=Member(role="front"), instruction=front, sub_agents=members)


def consults(front=ROUTES, devices=None, access=None, **options):
    tools = [AgentTool(each, **options) for each in specialists(devices or looks(DEVICES), access or looks(ACCESS))]
    return LlmAgent(name="front", model=Member(role="front", delegates=True), instruction=front, tools=tools)


class Researcher(Member):
    """Leaves its finding in the conversation, and says nothing of it to the user."""

    def _reply(self, prompt, question, topic, result, context):
        return say(" ") if result else super()._reply(prompt, question, topic, result, context)


def pipeline(researcher=None, writer=WRITER):
    first = LlmAgent(
        name="researcher",
        model=Researcher(role="researcher"),
        instruction=researcher or looks(DEVICES),
        tools=[scripted.search_kb],
    )
    last = LlmAgent(name="writer", model=Member(role="writer"), instruction=writer)
    return SequentialAgent(name="desk", sub_agents=[first, last])


def tidy(node_input):
    return node_input.parts[0].text.strip()


def graph(devices=None):
    return Workflow(name="desk", edges=[("START", tidy, specialists(devices or looks(DEVICES), ACCESS)[0])])
