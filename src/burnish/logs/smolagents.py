"""smolagents shows a model its calls and their results as prose, in messages that only look like a conversation."""

import re

from burnish.logs import messages
from burnish.logs.messages import Message, Part
from burnish.logs.model_spans import Exchange
from burnish.logs.values import literal

ANSWERS = "final_answer"
_TASK, _CALLS, _RUNS_CODE = "New task:\n", "Calling tools:\n", "python_interpreter"
_RESULT = re.compile(r"(?:Call id: \S+\n)?(?:Observation:\n|(?=Error:))")
_CODE = re.compile(r"(?:```py(?:thon)?\n|<code>)(.*?)(?:```|</code>|\Z)", re.DOTALL)


def in_plain_messages(exchange: Exchange) -> Exchange:
    given = exchange.given
    if len(given) < 2 or not given[1].text.startswith(_TASK) or ANSWERS not in (messages.instruction(given) or ""):
        return exchange
    said = given[:1]
    # smolagents' plans, and its own replies to them, are left out.
    for message in given[1:]:
        text = message.text
        if message.role == "assistant":
            if isinstance(calls := literal(text.rpartition(_CALLS)[2]), list) and _CALLS in text:
                said.append(_ended(messages.read([{"role": "assistant", "tool_calls": calls}])[0]))
        elif said[-1].calls and (result := _RESULT.match(text)):
            said.append(Message("tool", results=[Part(None, None, text[result.end() :])]))
        elif not said[-1].results and _TASK in text:
            said.append(Message("user", [text.partition(_TASK)[2]], attachments=message.attachments))
    for reply in exchange.reply:
        if not reply.calls and (code := _CODE.search(reply.text)):
            reply.texts, reply.calls = [], [Part(None, _RUNS_CODE, code[1].strip())]
    return Exchange(said, list(map(_ended, exchange.reply)), exchange.tools)


def _ended(reply: Message) -> Message:
    """Replaces a call to final_answer with its answer. Code that computes its answer stays a call."""
    for call in reply.calls[-1:]:
        answer = messages.arguments(call.value).get("answer") if call.name == ANSWERS else None
        if call.name == _RUNS_CODE and (code := str(call.value)).startswith(f"{ANSWERS}("):
            given = literal(f"[{code[len(ANSWERS) + 1 : -1]}]")
            answer = given[0] if isinstance(given, list) and given else None
        if answer is not None:
            return Message("assistant", [str(answer)])
    return reply
