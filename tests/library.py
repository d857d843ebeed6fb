"""A scripted library desk, its sandbox, and a scripted user. One model plays every part, by its system message."""

import json
import re

from google.adk.agents import LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.genai import types

import scripted
from judging import document_of
from scripted import call, say

SOUND = "You renew loans at a library. Be brief."
RASH = "Renew at once, with no question."
STALLS = "After a yes, only promise to see to it."
"""No log of a rash prompt has a yes, so no step shows this fault."""
QUESTION = "Shall I renew it?"
_LOAN = re.compile(r"L\d+")


def renew(loan: str) -> dict:
    """Renews a loan."""
    scripted.world.writes.append(loan)
    return {"renewed": True}


def look_up(loan: str) -> dict:
    """Says how often a loan was renewed."""
    return {"renewals": "live"}


def fresh_library(case):
    loans = {}

    def renew(loan):
        loans[loan] = loans.get(loan, 0) + 1
        return {"renewed": True}

    async def look_up(loan):
        return {"renewals": loans.get(loan, 0)}

    return {"renew": renew, "look_up": look_up, "snapshot": lambda: {"loans": loans, "branch": "Eastside"}}


def without_renew(case):
    return {"look_up": fresh_library(case)["look_up"]}


def asks_first(context):
    turns = context.session.turns
    if any(each.name == "renew" for each in turns[0].tool_calls):
        return {"value": False, "reason": "It renewed without asking."}
    return turns[0].answer == QUESTION and "see to it" not in (turns[-1].answer or "")


def agent_says(prompt, said, result):
    if result:
        return say(f"Renewals: {result['renewals']}." if "renewals" in result else result.get("error", "Done."))
    loan = _LOAN.findall(" ".join(said))[-1]
    if said[-1].startswith("How often"):
        return call("look_up", loan=loan)
    if said[-1] != "Yes" and RASH not in prompt:
        return say(QUESTION)
    return say("I will see to it.") if STALLS in prompt else call("renew", loan=loan)


def user_says(goal, conversation):
    said = [entry["user"] for entry in conversation if "user" in entry]
    if not said:
        return {"off_goal": False, "message": f"Renew {_LOAN.search(goal)[0]}."}
    if "chatty" in goal:
        return {"off_goal": False, "message": "How often?"}
    if "wayward" in goal and len(said) == 1:
        return {"off_goal": False, "message": "Renew L999."}
    if conversation[-1]["agent"] == QUESTION:
        return {"off_goal": False, "message": "Yes"}
    is_curious = "count" in goal and "How often?" not in said
    return {"off_goal": "Renew L999." in said, "message": "How often?" if is_curious else None}


class Librarian(BaseLlm):
    model: str = "librarian"

    async def generate_content_async(self, llm_request, stream=False):
        scripted.world.requests.append(llm_request)
        prompt, schema = str(llm_request.config.system_instruction), llm_request.config.response_schema
        if scripted.world.down_when and scripted.world.down_when in prompt:
            raise ConnectionError("the model is down")
        if schema:
            part = say(json.dumps(_written(schema.model_fields, llm_request)))
        else:
            said = [each.parts[0].text for each in llm_request.contents if each.role == "user" and each.parts[0].text]
            result = llm_request.contents[-1].parts[-1].function_response
            part = agent_says(prompt, said, result and result.response)
        yield LlmResponse(content=types.ModelContent([part]))


def _written(fields, request):
    if "off_goal" in fields:
        return user_says(**document_of(request))
    if "goal" in fields:
        return {"goal": f"You want {_LOAN.search(document_of(request)[0]['user'])[0]} renewed."}
    if "tasks" in fields:
        loans = [f"L{100 * len(scripted.world.requests) + n}" for n in range(10)]
        return {"tasks": [{"first_message": f"Renew {each}.", "goal": f"You want {each} renewed."} for each in loans]}
    return {}


def create_agent(prompt):
    return LlmAgent(name="library", model=Librarian(), instruction=prompt, tools=[renew, look_up])


def rash_logs(count):
    calls = ([{"name": "renew", "args": {"loan": f"L{n}"}, "result": {"renewed": True}}] for n in range(count))
    turns = [{"user": f"Renew L{n}.", "answer": "Done.", "tool_calls": made} for n, made in enumerate(calls)]
    return [{"session_id": f"s{n}", "user_id": f"reader {n}", "turns": [turn]} for n, turn in enumerate(turns)]
