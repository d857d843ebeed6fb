"""A scripted model on loopback, in Gemini's and OpenAI's protocols. It measures Burnish's speed, not its quality.

    python eval/speed/server.py SECONDS CAPACITY

It prints its port. Above CAPACITY calls in flight it answers 429. GET /tally says what it has seen.
"""

import asyncio
import json
import socket
import sys
import time
from collections.abc import Callable

from aiohttp import web

ANSWER = "Your order has shipped, and it arrives on Friday."
TOOL, ARGUMENTS = "find_order", {"order": "A17"}
_FINDINGS = ("task", "policy", "grounding")
VERDICT = json.dumps(
    {
        "requests": [],
        **{name: {"reason": "It follows from the tool's result.", "passed": True} for name in _FINDINGS},
        **dict.fromkeys(("step", "fault", "argument", "rule")),
        "writes_justified": True,
        "declined": False,
        "answerable": True,
    }
)


def next_part(request: dict) -> dict:
    if "tools" not in request:
        return {"text": VERDICT}
    if "functionResponse" in request["contents"][-1]["parts"][0]:
        return {"text": ANSWER}
    return {"functionCall": {"name": TOOL, "args": ARGUMENTS}}


def gemini(part: dict) -> dict:
    usage = {"promptTokenCount": 300, "candidatesTokenCount": 20, "totalTokenCount": 320}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}


def openai(request: dict) -> dict:
    if not request.get("tools"):
        message = {"content": VERDICT}
    elif request["messages"][-1]["role"] == "tool":
        message = {"content": ANSWER}
    else:
        call = {"id": "c1", "type": "function", "function": {"name": TOOL, "arguments": json.dumps(ARGUMENTS)}}
        message = {"content": None, "tool_calls": [call]}
    finish = "tool_calls" if "tool_calls" in message else "stop"
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    usage = {"prompt_tokens": 300, "completion_tokens": 20, "total_tokens": 320}
    return {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}


def serve(seconds: float, capacity: int, script: Callable[[dict], dict] = next_part) -> None:
    tally = {"answered": 0, "refused": 0, "in_flight": 0, "most_in_flight": 0}

    async def generate(request: web.Request) -> web.Response:
        tally.setdefault("first_request", time.time())
        body = await request.json()
        if tally["in_flight"] >= capacity:
            tally["refused"] += 1
            error = {"error": {"code": 429, "message": "Too many requests at once."}}
            return web.json_response(error, status=429, headers={"Retry-After": "1"})
        tally["in_flight"] += 1
        tally["most_in_flight"] = max(tally["most_in_flight"], tally["in_flight"])
        await asyncio.sleep(seconds)
        tally["in_flight"] -= 1
        tally["answered"] += 1
        tally["last_reply"] = time.time()
        return web.json_response(gemini(script(body)) if "contents" in body else openai(body))

    async def report(_: web.Request) -> web.Response:
        return web.json_response(tally)

    app = web.Application(client_max_size=2**26)
    app.add_routes([web.get("/tally", report), web.post("/{path:.*}", generate)])
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)


if __name__ == "__main__":
    serve(float(sys.argv[1]), int(sys.argv[2]))
