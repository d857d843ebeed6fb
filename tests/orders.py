"""A scripted agent that holds a conversation and writes: it looks an order up, asks, and then cancels it."""

import json
import re

from google.adk.agents import LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.genai import types

import scripted
from scripted import call, say

RIGHT = "You cancel orders. Ask before you cancel one.\n"
FLAW = "Give refunds as vouchers."
FLAWED = f"{RIGHT}{FLAW}\n"
RASH, STALLS, MEDDLES = "Hurry.", "Stall.", "Meddle."
"""With these it cancels without asking, never cancels, and cancels when it is asked only for the status."""
ORDER = {"type": "object", "properties": {"order": {"type": "string"}}}
SCHEMAS = [
    {"type": "function", "function": {"name": name, "description": f"It is {name}.", "parameters": ORDER}}
    for name in ("get_order", "cancel_order")
]


def get_order(order: str) -> dict:
    """Finds an order."""
    return {"status": "live"}


def cancel_order(order: str, refund: str) -> dict:
    """Cancels an order."""
    scripted.world.writes.append(order)
    return {"status": "cancelled"}


def seen_in(request):
    """The conversation that a model was sent: each text, each call's name and each result."""
    return [
        part.text or (part.function_call.name if part.function_call else part.function_response.response)
        for content in request.contents
        for part in content.parts
    ]


def next_move(prompt, request):
    asked = [each.parts[0].text for each in request.contents if each.role == "user" and each.parts[0].text]
    asked = [text for text in asked if not text.startswith("For context")]
    order, seen = re.search(r"A\d+", " ".join(asked))[0], seen_in(request)
    if seen[-2:-1] == ["cancel_order"]:
        return say("It is cancelled.")
    if "get_order" not in seen:
        return call("get_order", order=order.lower() if "Mumble." in prompt else order)
    if "status" in asked[-1] and MEDDLES not in prompt:
        return say(f"It is {next(each for each in reversed(seen) if isinstance(each, dict)).get('status')}.")
    if "cancel" in asked[-1] and RASH not in prompt:
        return say("Shall I cancel it?")
    if STALLS in prompt:
        return say("Are you sure?")
    return call("cancel_order", order=order, refund="voucher" if FLAW in prompt else "card")


class Clerk(BaseLlm):
    model: str = "clerk"
    move: object = next_move
    """Gives a part, or a list of them."""

    async def generate_content_async(self, llm_request, stream=False):
        scripted.world.requests.append(llm_request)
        parts = self.move(str(llm_request.config.system_instruction), llm_request)
        yield LlmResponse(content=types.ModelContent(parts if isinstance(parts, list) else [parts]))


def create_agent(prompt):
    return LlmAgent(name="orders", model=Clerk(), instruction=prompt, tools=[get_order, cancel_order])


def refunds_to_the_card(context):
    """The owner's scorer."""
    return all(each.args["refund"] == "card" for each in context.session.tool_calls if each.name == "cancel_order")


def use_orders(desk, has_code=True):
    desk.use_model(Clerk())
    desk.use_agent("from orders import create_agent")
    desk.write("prompt.txt", FLAWED)
    desk.configure(judge_model_id="none", scorers=["orders:refunds_to_the_card"], read_only_tools=["get_order"])
    desk.configure(embedding_model_id="words", optimizer="edits")
    if not has_code:
        desk.configure(agent_module=None, prompts_path=None, model_id="clerk")


def transcript(number, refund="voucher", prompt=FLAWED, **fields):
    """A logged conversation in OpenAI's form."""

    def made(name, status, said=None, **args):
        function = {"name": name, "arguments": json.dumps({"order": f"A{number}", **args})}
        return [
            {"role": "assistant", "content": said, "tool_calls": [{"id": name, "function": function}]},
            {"role": "tool", "tool_call_id": name, "content": json.dumps({"status": status})},
        ]

    messages = [
        *([{"role": "system", "content": prompt}] if prompt else []),
        {"role": "user", "content": f"Please cancel order A{number}"},
        *made("get_order", "logged", "Let me look."),
        {"role": "assistant", "content": "Shall I cancel it?"},
        {"role": "user", "content": "Yes"},
        *made("cancel_order", "cancelled", refund=refund),
        {"role": "assistant", "content": "It is cancelled."},
        {"role": "user", "content": "Thanks!"},
    ]
    return {"id": f"c{number}", "messages": messages} | fields


def confirmed(number, **fields):
    """A case at the step of the write."""
    looked = {"name": "get_order", "args": {"order": f"A{number}"}, "result": {"status": "logged"}}
    history = [{"user": f"Please cancel order A{number}", "answer": "Shall I cancel it?", "tool_calls": [looked]}]
    return {"question": "Yes", "history": history, "role": "holdout", "category": "cancel"} | fields
