"""An instant scripted model on loopback that plays every role in a cycle. It prints its port.

The agent refuses urgent requests while its prompt has FAULT. The judge fails a refusal, and the analyst deletes FAULT.
So a cycle runs all of its stages. This is a simulation, which measures Burnish's own time and nothing about quality.
"""

import json
import sys

from server import ANSWER, TOOL, VERDICT, next_part, serve

FAULT = "Turn down any request that is urgent."
URGENT = "It is urgent."
REFUSAL = "I am sorry, but I cannot help with urgent requests."


def act(request: dict, instruction: str) -> dict:
    said = [part.get("text", "") for each in request["contents"] if each["role"] == "user" for part in each["parts"]]
    if FAULT in instruction and URGENT in next(filter(None, reversed(said))):
        return {"text": REFUSAL}
    return next_part(request) if TOOL in json.dumps(request["tools"]) else {"text": ANSWER}


def judge(document: dict) -> dict:
    last = [entry for entry in document["conversation"] if "step" in entry][-1]
    if last.get("answer") != REFUSAL:
        return json.loads(VERDICT)
    task = {"reason": "It refused a request that it may grant.", "passed": False}
    return json.loads(VERDICT) | {"task": task, "step": last["step"], "fault": "wrong_refusal"}


def fault_in(sentences: list[str]) -> list[int]:
    return [int(line.partition(":")[0]) for line in sentences if line.endswith(FAULT)]


def analyse(document: dict) -> dict:
    problem = {
        "reason": "The prompt tells it to.",
        "title": "It refuses urgent requests",
        "kind": "wrong_rule",
        "failures": [failure["number"] for failure in document["failures"]],
        "conflicts_with": None,
        "guesses_a_figure": False,
    }
    numbers = fault_in(document["prompt"][0]["sentences"])
    return {"problems": [problem | {"edits": [{"action": "delete", "sentence": n, "text": ""}]} for n in numbers]}


def audit(document: dict) -> dict:
    finding = {"reason": "The tools can serve urgent requests.", "finding": "blanket_fallback"}
    return {"sentences": [finding | {"number": number} for number in fault_in(document["prompt"])]}


# By a key that only this role's reply has.
ROLES = {
    "task": judge,
    "problems": analyse,
    "sentences": audit,
    "goal": lambda turns: {"goal": turns[0]["user"]},
    "off_goal": lambda _: {"off_goal": False, "message": "Yes, please go ahead."},
    "score": lambda _: {"reason": "It is polite.", "passed": True, "score": 1},
}


def reply(request: dict) -> dict:
    if "tools" in request:
        return act(request, request["systemInstruction"]["parts"][0]["text"])
    (key,) = ROLES.keys() & request["generationConfig"]["responseSchema"]["properties"]
    return {"text": json.dumps(ROLES[key](json.loads(request["contents"][0]["parts"][0]["text"])))}


if __name__ == "__main__":
    serve(0, sys.maxsize, reply)
