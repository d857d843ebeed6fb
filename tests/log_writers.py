"""One conversation, written in each format that Burnish reads. The tests and the reading benchmark share it.

A writer takes a `Conversation` and returns its records, each of which is a line of a log. Add a format to `WRITERS`.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import trace_writers


@dataclass
class Call:
    id: str
    name: str
    args: dict[str, Any]
    result: dict[str, Any]


@dataclass
class Reply:
    """To one model request. With calls, its text leads up to them. Without, it is the turn's answer."""

    text: str
    calls: list[Call] = field(default_factory=list)


@dataclass
class Exchange:
    user: str
    replies: list[Reply]


@dataclass
class Conversation:
    id: str
    instruction: str
    model: str
    tools: list[dict[str, Any]]
    """Each has a name, a description and parameters."""
    exchanges: list[Exchange]
    score: float


def openai_tools(conversation):
    return [{"type": "function", "function": tool} for tool in conversation.tools]


def _walk(conversation, user, reply, results):
    """All its messages, and for each model request its history and its reply. Each argument gives a list."""
    said, requests = [], []
    for exchange in conversation.exchanges:
        said += user(exchange.user)
        for each in exchange.replies:
            requests.append((list(said), reply(each)))
            said += requests[-1][1] + (results(each.calls) if each.calls else [])
    return said, requests


def _user(text):
    return [{"role": "user", "content": text}]


def chat_messages(conversation):
    def reply(each):
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.args)}}
            for call in each.calls
        ]
        return [{"role": "assistant", "content": each.text or None} | ({"tool_calls": calls} if calls else {})]

    def results(calls):
        return [{"role": "tool", "tool_call_id": call.id, "content": json.dumps(call.result)} for call in calls]

    said, requests = _walk(conversation, _user, reply, results)
    system = [{"role": "system", "content": conversation.instruction}]
    return system + said, [(system + history, answer) for history, answer in requests]


def responses_items(conversation):
    def reply(each):
        text = {"type": "output_text", "text": each.text, "annotations": []}
        words = {"type": "message", "role": "assistant", "status": "completed", "content": [text]}
        calls = [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": json.dumps(call.args)}
            for call in each.calls
        ]
        return [{"type": "reasoning", "summary": []}, *[words] * bool(each.text), *calls]

    def results(calls):
        return [
            {"type": "function_call_output", "call_id": each.id, "output": json.dumps(each.result)} for each in calls
        ]

    return _walk(conversation, _user, reply, results)


def anthropic_messages(conversation):
    def reply(each):
        calls = [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.args} for call in each.calls]
        thought = {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}
        words = [{"type": "text", "text": each.text}] * bool(each.text)
        return [{"role": "assistant", "content": [thought, *words, *calls]}]

    def results(calls):
        return _user(
            [{"type": "tool_result", "tool_use_id": each.id, "content": json.dumps(each.result)} for each in calls]
        )

    return _walk(conversation, _user, reply, results)


def gemini_contents(conversation, call_key="functionCall", result_key="functionResponse"):
    def reply(each):
        calls = [{call_key: {"name": call.name, "args": call.args}} for call in each.calls]
        return [{"role": "model", "parts": [{"text": each.text}] * bool(each.text) + calls}]

    def results(calls):
        return [
            {"role": "user", "parts": [{result_key: {"name": each.name, "response": each.result}} for each in calls]}
        ]

    return _walk(conversation, lambda text: [{"role": "user", "parts": [{"text": text}]}], reply, results)


def langchain_messages(conversation):
    def message(kind, content, **more):
        return {"content": content, "additional_kwargs": {}, "response_metadata": {}, "type": kind, "name": None} | more

    def reply(each):
        calls = [{"name": call.name, "args": call.args, "id": call.id, "type": "tool_call"} for call in each.calls]
        about = {"model_name": conversation.model, "finish_reason": "tool_calls" if calls else "stop"}
        return [message("ai", each.text, response_metadata=about, tool_calls=calls, invalid_tool_calls=[])]

    def results(calls):
        return [
            message("tool", json.dumps(call.result), name=call.name, tool_call_id=call.id, status="success")
            for call in calls
        ]

    said, _ = _walk(conversation, lambda text: [message("human", text)], reply, results)
    return [message("system", conversation.instruction), *said]


def _about(conversation):
    return {"conversation_id": conversation.id, "score": conversation.score}


def _chat_request(conversation, said):
    return {"model": conversation.model, "messages": said, "tools": openai_tools(conversation)}


def _responses_request(conversation, said):
    tools = [{"type": "function"} | tool for tool in conversation.tools]
    return {"model": conversation.model, "instructions": conversation.instruction, "input": said, "tools": tools}


def _anthropic_request(conversation, said):
    tools = [
        {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
        for tool in conversation.tools
    ]
    return {"model": conversation.model, "system": conversation.instruction, "messages": said, "tools": tools}


def _gemini_request(conversation, said, system_key="systemInstruction", tools_key="functionDeclarations"):
    system = {system_key: {"parts": [{"text": conversation.instruction}]}}
    return {"model": conversation.model, "contents": said, "tools": [{tools_key: conversation.tools}]} | system


def _whole(messages, request):
    return lambda conversation: [_about(conversation) | request(conversation, messages(conversation)[0])]


def _by_request(messages, request, response):
    return lambda conversation: [
        _about(conversation) | {"request": request(conversation, history), "response": response(reply)}
        for history, reply in messages(conversation)[1]
    ]


def _responses_chained(conversation):
    """The provider keeps the history, and each request has only what is new."""
    records, sent = [], 0
    for number, (history, reply) in enumerate(responses_items(conversation)[1]):
        earlier = {"previous_response_id": f"resp_{conversation.id}_{number - 1}" if number else None}
        request = _responses_request(conversation, history[sent:]) | earlier
        response = {"id": f"resp_{conversation.id}_{number}", "object": "response", "output": reply}
        records.append(_about(conversation) | {"request": request, "response": response})
        sent = len(history) + len(reply)
    return records


def _gemini_in_snake_case(conversation):
    said, _ = gemini_contents(conversation, "function_call", "function_response")
    return [_about(conversation) | _gemini_request(conversation, said, "system_instruction", "function_declarations")]


def _langchain(wrap):
    return lambda conversation: [
        _about(conversation)
        | {"messages": list(map(wrap, langchain_messages(conversation))), "tools": openai_tools(conversation)}
    ]


def _constructor(message):
    name = {"ai": "AI"}.get(message["type"], message["type"].title())
    return {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain", "schema", "messages", f"{name}Message"],
        "kwargs": message,
    }


def _langgraph_state(conversation):
    config = {"configurable": {"thread_id": conversation.id}}
    values = {"messages": langchain_messages(conversation)}
    return [{"values": values, "next": [], "config": config, "metadata": {"score": conversation.score}}]


def _message_rows(conversation):
    return [_about(conversation) | message for message in chat_messages(conversation)[0]]


WRITERS = {
    "OpenAI chat": _whole(chat_messages, _chat_request),
    "OpenAI chat, by request": _by_request(
        chat_messages, _chat_request, lambda reply: {"choices": [{"message": reply[0], "finish_reason": "stop"}]}
    ),
    "OpenAI chat, a message a line": _message_rows,
    "Responses": _whole(responses_items, _responses_request),
    "Responses, by request": _by_request(responses_items, _responses_request, lambda reply: {"output": reply}),
    "Responses, chained": _responses_chained,
    "Responses, bare list": lambda conversation: [responses_items(conversation)[0]],
    "Anthropic": _whole(anthropic_messages, _anthropic_request),
    "Anthropic, by request": _by_request(
        anthropic_messages, _anthropic_request, lambda reply: reply[0] | {"type": "message", "stop_reason": "end_turn"}
    ),
    "Gemini": _whole(gemini_contents, _gemini_request),
    "Gemini, snake case": _gemini_in_snake_case,
    "Gemini, by request": _by_request(
        gemini_contents, _gemini_request, lambda reply: {"candidates": [{"content": reply[0], "finishReason": "STOP"}]}
    ),
    "LangChain, model_dump": _langchain(dict),
    "LangChain, dumpd": _langchain(_constructor),
    "LangChain, messages_to_dict": _langchain(lambda message: {"type": message["type"], "data": message}),
    "LangGraph state": _langgraph_state,
    "Langfuse": trace_writers.langfuse,
    "OpenInference, OTLP": trace_writers.openinference,
    "OpenInference, Phoenix": trace_writers.phoenix,
    "Agents SDK spans": trace_writers.agents_sdk,
}

NOT_HELD = {
    "OpenAI chat, a message a line": {"model", "tools"},
    "Responses, bare list": {"session_id", "instruction", "model", "tools", "signals"},
    "LangGraph state": {"tools"},
}
"""The fields of a session that a format has no place for."""
