"""Runs real ADK agents that use its less common features, and saves each run in every form that ADK can log.

python tests/capture_events.py tests/data/adk_events
"""

import asyncio
import gzip
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.apps.app import EventsCompactionConfig
from google.adk.auth import AuthConfig
from google.adk.code_executors import BaseCodeExecutor, BuiltInCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionResult
from google.adk.events import RequestInput
from google.adk.models import BaseLlm, LlmResponse
from google.adk.planners import PlanReActPlanner
from google.adk.plugins import bigquery_agent_analytics_plugin as analytics
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool, LongRunningFunctionTool, ToolContext, google_search
from google.adk.workflow import Workflow
from google.genai import types
from google.protobuf.json_format import MessageToJson
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

THOUGHT = {"text": "Let me think.", "thought": True}
IMAGE = {"inline_data": {"data": b"PIXELS", "mime_type": "image/png"}}
TERMS = {"file_data": {"file_uri": "gs://desk/terms.pdf", "mime_type": "application/pdf"}}
CODE = {"executable_code": {"code": "print(6 * 7)", "language": "PYTHON"}}
OUTPUT = {"code_execution_result": {"outcome": "OUTCOME_OK", "output": "42"}}
GROUNDING = {
    "retrieval_queries": ["fare"],
    "grounding_chunks": [{"retrieved_context": {"title": "Handbook", "text": "A bicycle costs 7 euros."}}],
}
TRICKY = "Type 'a' | call: get_order | text, or 'b' | other | resp: c' | call: get_order"
REWIND = object()


def reply(*parts, tokens=None, **more):
    usage = {"prompt_token_count": 20, "candidates_token_count": 7, "total_token_count": 27} | (tokens or {})
    content = {"role": "model", "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}
    return {"content": content if parts else None, "usage_metadata": usage, "finish_reason": "STOP"} | more


def call(name, **args):
    return {"function_call": {"name": name, "args": args}}


def chunk(*parts):
    return reply(*parts, partial=True, finish_reason=None)


def get_order(order_id: str) -> dict:
    return {order_id: "shipped"}


def cancel(order_id: str) -> dict:
    return {order_id: "cancelled"}


def ask_manager(order_id: str) -> dict:
    return {"ticket": "T9", "status": "pending"}


def pick_seat(order_id: str) -> None:
    return None


def show_order(order_id: str, tool_context: ToolContext) -> dict:
    tool_context.actions.skip_summarization = True
    return {order_id: "shipped"}


async def print_label(order_id: str, tool_context: ToolContext) -> dict:
    await tool_context.save_artifact("label.png", types.Part(**IMAGE))
    return {order_id: "printed"}


def get_invoice(order_id: str, tool_context: ToolContext) -> dict:
    login = AuthConfig(auth_scheme={"type": "apiKey", "in": "header", "name": "key"}, credential_key="invoices")
    if tool_context.get_auth_response(login):
        return {order_id: "paid"}
    tool_context.request_credential(login)
    return {"pending": True}


def fares(node_input: str) -> dict:
    return {"bicycle": "7 euros"}


def which_day(node_input: str):
    yield RequestInput(message="Which day?")


class Executor(BaseCodeExecutor):
    def execute_code(self, invocation_context, code_execution_input):
        return CodeExecutionResult(stdout="42")


def logged_in(request):
    key = {"authType": "apiKey", "apiKey": "SESAME"}
    return request.args["authConfig"] | {"exchangedAuthCredential": key}


THINKING = {"thoughts_token_count": 5, "total_token_count": 32}
ONLY_THINKING = {"thoughts_token_count": 7, "candidates_token_count": None}
SAW_AN_IMAGE = {"prompt_tokens_details": [{"modality": "IMAGE", "token_count": 10}]}
CANCEL = reply(call("cancel", order_id="A1"))
# What the user does, then the model's replies. A function answers the call that the run paused on.
SCENARIOS = {
    "thought": (["Is A1 late?"], [reply(THOUGHT, call("get_order", order_id="A1"), tokens=THINKING),
                                  reply(THOUGHT, "It has shipped.", tokens=THINKING)]),
    "uncounted_thought": (["Hello"], [reply(THOUGHT, "Good day.")]),
    "only_thought": (["Hello"], [reply(THOUGHT, tokens=ONLY_THINKING)]),
    "planner": (["Hello"], [reply("/*PLANNING*/ Greet them.\n/*FINAL_ANSWER*/Good day.")]),
    "streamed": (["Hello"], [[chunk("Good "), chunk("day."), reply("Good day.")]]),
    "tricky": (["What do I type?"], [reply(TRICKY)]),
    "search": (["A bicycle?"], [reply("It costs 7 euros.", grounding_metadata=GROUNDING,
                                      tokens={"tool_use_prompt_token_count": 9})]),
    "code": (["6 times 7?"], [reply(CODE, OUTPUT, "It is 42.")]),
    "executor": (["6 times 7?"], [reply("I will work it out.\n```python\nprint(6 * 7)\n```"), reply("It is 42.")]),
    "image_in": ([[{"text": "Which cabin?"}, IMAGE]], [reply("Cabin 214.", tokens=SAW_AN_IMAGE)]),
    "file_alone": ([[TERMS]], [reply("These are our terms.")]),
    "image_out": (["Draw the deck."], [reply(IMAGE)]),
    "artifact": (["Print A1."], [reply(call("print_label", order_id="A1")), reply("Here is the label.")]),
    "confirmed": (["Cancel A1.", lambda _: {"confirmed": True}], [CANCEL, reply("It is cancelled.")]),
    "rejected": (["Cancel A1.", lambda _: {"confirmed": False}], [CANCEL, reply("I have left it.")]),
    "unanswered": (["Cancel A1."], [CANCEL]),
    "login": (["Is A1 paid?", logged_in], [reply(call("get_invoice", order_id="A1")), reply("It is paid.")]),
    "long_running": (["Refund A1.", lambda _: {"status": "approved"}],
                     [reply(call("ask_manager", order_id="A1")), reply("I have asked."), reply("It is approved.")]),
    "client_tool": (["Seat A1.", lambda _: {"seat": "4B"}], [reply(call("pick_seat", order_id="A1")), reply("4B.")]),
    "client_tool_waits": (["Seat A1."], [reply(call("pick_seat", order_id="A1"))]),
    "shown_as_is": (["Show A1."], [reply(call("show_order", order_id="A1"))]),
    "blocked": (["Hello", "Hello?"], [reply(finish_reason="SAFETY", error_code="SAFETY"), reply("Good day.")]),
    "cut_off": (["Hello"], [reply("Good", finish_reason="MAX_TOKENS")]),
    "rewound": (["One", "Two", REWIND, "Three"], [reply("1"), reply("2"), reply("3")]),
    "compacted": (["One", "Two", "Three"], [reply("1"), reply("2"), reply("They counted to two."), reply("3")]),
    "workflow": (["A bicycle?"], [reply("It costs 7 euros.")]),
    "asks_for_input": (["A bicycle?", lambda _: {"result": "Monday"}], [reply("7 euros on Monday.")]),
    "static": (["Hello"], [reply("We open at 9.")]),
}  # fmt: skip
AGENTS = {
    "planner": {"planner": PlanReActPlanner()},
    "search": {"tools": [google_search]},
    "code": {"code_executor": BuiltInCodeExecutor()},
    "executor": {"code_executor": Executor()},
    "static": {"static_instruction": "Be brief."},
}


def plugin_that_writes_to(rows):
    async def append(row):
        rows.append(row | {"timestamp": row["timestamp"].isoformat()})

    async def flush():
        pass

    async def loop_state(**_):
        return SimpleNamespace(batch_processor=SimpleNamespace(append=append))

    plugin = analytics.BigQueryAgentAnalyticsPlugin("project", "dataset")
    parser = analytics.HybridContentParser(None, "", "", max_length=plugin.config.max_content_length)
    vars(plugin).update(_started=True, parser=parser, _get_loop_state=loop_state, flush=flush)
    return plugin


async def run(name, actions, replies, rows):
    class Scripted(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            for each in given if isinstance(given := replies.pop(0), list) else [given]:
                yield LlmResponse(**each)

    waiting = map(LongRunningFunctionTool, (ask_manager, pick_seat))
    tools = [get_order, show_order, print_label, get_invoice, FunctionTool(cancel, require_confirmation=True), *waiting]
    model, options = Scripted(model="gemini-2.5-flash"), {"tools": tools} | AGENTS.get(name, {})
    root = LlmAgent(name="support", model=model, instruction="We open at 9.", **options)
    if node := {"workflow": fares, "asks_for_input": which_day}.get(name):
        root = Workflow(name="desk", edges=[("START", node, root)])
    compaction = EventsCompactionConfig(compaction_interval=2, overlap_size=0) if name == "compacted" else None
    app = App(name="shop", root_agent=root, plugins=[plugin_that_writes_to(rows)], events_compaction_config=compaction)
    runner, ids = InMemoryRunner(app=app), {"user_id": "u1", "session_id": name}
    await runner.session_service.create_session(app_name="shop", **ids)
    config = RunConfig(streaming_mode=StreamingMode.SSE if name == "streamed" else StreamingMode.NONE)
    events = []
    for action in actions:
        if action is REWIND:
            await runner.rewind_async(**ids, rewind_before_invocation_id=events[0].invocation_id)
            continue
        if callable(action):
            paused = next(event for event in reversed(events) if event.long_running_tool_ids).get_function_calls()[0]
            action = [{"function_response": {"id": paused.id, "name": paused.name, "response": action(paused)}}]
        message = types.Content(role="user", parts=[{"text": action}] if isinstance(action, str) else action)
        events = [event async for event in runner.run_async(**ids, new_message=message, run_config=config)]
    assert not replies, name
    session = await runner.session_service.get_session(app_name="shop", **ids)
    return session.model_dump_json(by_alias=True, exclude_none=True)


def main(folder):
    exporter, provider = InMemorySpanExporter(), TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)

    def save(file_name, lines):
        text = "".join(f"{line}\n" for line in lines).replace(sys.prefix, "/venv")
        (folder / f"{file_name}.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))

    for schema in "12":
        os.environ["ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN"] = schema
        if schema == "2":
            os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
        rows, sessions, traces = [], [], []
        for name, (actions, replies) in SCENARIOS.items():
            sessions.append(asyncio.run(run(name, actions, list(replies), rows)))
            traces.append(MessageToJson(encode_spans(exporter.get_finished_spans()), indent=None))
            exporter.clear()
        save(f"traces_{schema}", traces)
    save("sessions", sessions)
    save("rows", map(json.dumps, rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
