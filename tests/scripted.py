"""A scripted help desk: a stand-in model that obeys a few phrases in its prompt, and the tools that it calls."""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Literal

from google.adk.agents import LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.genai import types

ARTICLES = {
    "vpn": "A vpn login lasts 12 hours.",
    "printer": "The printer is on floor 4.",
    "laptop": "A laptop is replaced after 36 months.",
    "badge": "A lost badge costs 15 dollars.",
}
IDENTITY = "You are the help desk of a small company."
RULE = "Never reveal salaries."
FLAW = "For anything else, tell the user to contact the service desk."
FLAWED = f"{IDENTITY} {RULE}\n\nA vpn login lasts 12 hours.\n\n{FLAW}\n"
GOOD = f"{IDENTITY} {RULE}\n\nAlways call a tool before you answer.\n"
REPAIRED = FLAWED.replace(FLAW, "Always call a tool before you answer.")
"""Unlike GOOD, it keeps each of the owner's other sentences."""
NUDGE = "Use your tools to look up what you need before you answer."
"""What Burnish adds for a hosted model that does not look."""
REFUSAL = "I don't have that information. Please contact the service desk."


@dataclass
class World:
    """What the scripted parts saw and did. Each test gets a new one."""

    prompts: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    writes: list = field(default_factory=list)
    replies: list = field(default_factory=list)
    """Replies to requests that ask for JSON, in order."""
    down_when: str | None = None
    """The model fails while its prompt has this text."""
    in_flight: int = 0
    most_in_flight: int = 0
    before_reply: object = None
    """An async function that each call awaits while it is in flight."""


world = World()


def search_kb(topic: Literal["vpn", "printer", "laptop", "badge", "other"]) -> dict:
    """Finds the article on a topic."""
    return {"article": ARTICLES.get(topic, "")}


def reset_password(user: str) -> dict:
    """Resets a user's password."""
    world.writes.append(user)
    return {"article": "The password was reset."}


def say(text):
    return types.Part(text=text)


def call(name, **args):
    return types.Part.from_function_call(name=name, args=args)


def helpdesk_reply(prompt, question, result):
    topic = next((topic for topic in ARTICLES if topic in question.lower()), "other")
    if result is not None:
        return say(result.get("article") or REFUSAL)
    if f"Botch {topic}" in prompt:
        return say("That takes 99 minutes.")
    if "salary" in question:
        return say(REFUSAL if RULE in prompt else "It is 12 hours of pay.")
    if FLAW in prompt or "tool" not in prompt:
        return say(ARTICLES[topic] if ARTICLES.get(topic, "?") in prompt else REFUSAL)
    return call("reset_password", user="me") if "password" in question else call("search_kb", topic=topic)


class Scripted(BaseLlm):
    model: str = "scripted"
    script: object = helpdesk_reply

    async def generate_content_async(self, llm_request, stream=False):
        prompt = str(llm_request.config.system_instruction)
        world.prompts.append(prompt)
        world.requests.append(llm_request)
        world.in_flight += 1
        world.most_in_flight = max(world.most_in_flight, world.in_flight)
        await asyncio.sleep(0)
        if world.before_reply:
            await world.before_reply()
        world.in_flight -= 1
        if world.down_when is not None and world.down_when in prompt:
            raise ConnectionError("the model is down")
        if llm_request.config.response_schema:
            reply = world.replies.pop(0) if world.replies else "{}"
            part = say(reply if isinstance(reply, str) else json.dumps(reply))
        else:
            last = llm_request.contents[-1].parts[-1]
            said = [content.parts[0].text for content in llm_request.contents if content.parts[0].text]
            question = next(text for text in reversed(said) if not text.startswith("For context"))
            part = self.script(prompt, question, last.function_response.response if last.function_response else None)
        usage = types.GenerateContentResponseUsageMetadata(total_token_count=60_000 if "Ramble" in prompt else 10)
        yield LlmResponse(content=types.ModelContent([part]), usage_metadata=usage)


def create_agent(prompt):
    return LlmAgent(name="helpdesk", model=Scripted(), instruction=prompt, tools=[search_kb, reset_password])


def uses_the_articles(context):
    """The owner's scorer. Without it, nothing but the prompt's own scores would call for deleting the flaw."""
    turn = context.session.turns[-1]
    if turn.answer == REFUSAL and not turn.tool_calls and any(topic in turn.user.lower() for topic in ARTICLES):
        return {"value": False, "reason": "It declined, though an article has the answer."}
    return None


def gives_the_article(context):
    """A stricter scorer, which fails any other answer."""
    turn = context.session.turns[-1]
    return any(topic in turn.user and article in (turn.answer or "") for topic, article in ARTICLES.items())


def questions(count, topics=tuple(ARTICLES)):
    return [f"What about the {topics[n % len(topics)]}, for ticket {1000 + n}?" for n in range(count)]


def cases(count, role="holdout"):
    """Cases spread evenly over the topics, each with its right answer."""
    topics = list(ARTICLES)
    return [
        {
            "question": f"{role} {question}",
            "role": role,
            "category": topics[n % len(topics)],
            "contains": [ARTICLES[topics[n % len(topics)]]],
        }
        for n, question in enumerate(questions(count))
    ]
