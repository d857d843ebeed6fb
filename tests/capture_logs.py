"""Runs real ADK and Pydantic AI agents on scripted models, and saves their traces for the readers' tests.

python tests/capture_logs.py tests/data/traces
"""

import asyncio
import contextlib
import gzip
import os
import sys
from pathlib import Path

import pydantic_ai
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.genai import types
from google.protobuf.json_format import MessageToJson
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.function import FunctionModel

# Each scenario has the user's messages, then the model's replies: text, or a list of calls.
SCENARIOS = {
    "tool_call": (["Where is order A1?"], [[("get_order", {"order_id": "A1"})], "Order A1 has shipped."]),
    "parallel": (["A1 and B2?"], [[("get_order", {"order_id": each}) for each in ("A1", "B2")], "Both have shipped."]),
    "two_turn": (["注文 A1 は?", "And B2?"], [[("get_order", {"order_id": "A1"})], "発送済みです。",
                                          [("get_order", {"order_id": "B2"})], "B2 too."]),
    "tool_error": (["Where is order BOOM?"], [[("get_order", {"order_id": "BOOM"})]]),
    "error_returned": (["Where is order NOPE?"], [[("get_order", {"order_id": "NOPE"})], "I could not find it."]),
    "agent_tool": (["Ask the expert."], [[("expert", {"request": "Is C3 late?"})], [("get_order", {"order_id": "C3"})],
                                         "C3 is on time.", "The expert says that it is on time."]),
    "transfer": (["Refund order C3"], [[("transfer_to_agent", {"agent_name": "billing"})],
                                       [("get_order", {"order_id": "C3"})], "Refunded C3."]),
    "structured": (["Status of A1?"], [[("final_result", {"shipped": True})]]),
}  # fmt: skip


def get_order(order_id: str) -> dict:
    """Look up an order."""
    if order_id == "BOOM":
        raise RuntimeError("order backend unavailable")
    return {"status": "error", "error": "order not found"} if order_id == "NOPE" else {order_id: "shipped"}


async def run_adk(name, questions, replies, plugins=()):
    class Scripted(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            reply = replies.pop(0)
            if isinstance(reply, str):
                parts = [types.Part(text="Let me think.", thought=True), types.Part(text=reply)]
            else:
                parts = [types.Part.from_function_call(name=tool, args=args) for tool, args in reply]
            usage = {"prompt_token_count": 20, "candidates_token_count": 7, "total_token_count": 27}
            yield LlmResponse(content=types.ModelContent(parts), usage_metadata=usage, finish_reason="STOP")

    def agent(name, tools=(), **more):
        model = Scripted(model="scripted")
        return LlmAgent(name=name, model=model, instruction=f"You are {name}.", tools=[get_order, *tools], **more)

    root = agent("support", [AgentTool(agent("expert"))], sub_agents=[agent("billing")])
    runner = InMemoryRunner(root, app_name="shop", plugins=list(plugins))
    await runner.session_service.create_session(app_name="shop", user_id="u1", session_id=name)
    for question in questions:
        async for _ in runner.run_async(user_id="u1", session_id=name, new_message=types.UserContent(question)):
            pass


async def run_pydantic_ai(name, questions, replies, settings):
    def respond(messages, info):
        reply = replies.pop(0)
        if isinstance(reply, str):
            parts = [pydantic_ai.ThinkingPart("Let me think."), pydantic_ai.TextPart(reply)]
        else:
            parts = [pydantic_ai.ToolCallPart(tool, args) for tool, args in reply]
        return pydantic_ai.ModelResponse(parts, usage=pydantic_ai.RequestUsage(input_tokens=20, output_tokens=7))

    def agent(name, tools=(), **more):
        model, traced = FunctionModel(respond, model_name="scripted"), [Instrumentation(settings)]
        return pydantic_ai.Agent(
            model, name=name, instructions=f"You are {name}.", tools=[get_order, *tools], capabilities=traced, **more
        )

    async def expert(request: str) -> str:
        return (await agent("expert").run(request)).output

    def final_result(shipped: bool) -> dict:
        return {"shipped": shipped}

    output = final_result if name == "structured" else str
    root = agent("support", [expert], output_type=output, metadata={"agent_id": "orders", "prompt_version": 3})
    history = None
    for question in questions:
        history = (await root.run(question, message_history=history, conversation_id=name)).all_messages()


def main(folder):
    exporter, provider = InMemorySpanExporter(), TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)

    def capture(file_name, run, without, *more):
        lines = []
        for name, (questions, replies) in SCENARIOS.items():
            if name != without:
                with contextlib.suppress(RuntimeError):
                    asyncio.run(run(name, questions, list(replies), *more))
                lines.append(MessageToJson(encode_spans(exporter.get_finished_spans()), indent=None) + "\n")
                exporter.clear()
        text = "".join(lines).replace(sys.prefix, "/venv").replace(sys.base_prefix, "/usr")
        text = text.replace(str(Path(__file__).parent), "/app")
        (folder / f"{file_name}.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))

    for version in range(2, 7):
        settings = pydantic_ai.InstrumentationSettings(version=version)
        capture(f"pydantic_ai_{version}", run_pydantic_ai, "transfer", settings)
    settings = pydantic_ai.InstrumentationSettings(include_content=False)
    capture("pydantic_ai_no_content", run_pydantic_ai, "transfer", settings)
    capture("adk_no_content", run_adk, "structured")
    os.environ["ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN"] = "1"
    capture("adk_1", run_adk, "structured")
    os.environ["ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN"] = "2"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    # Without this, a thought is logged as plain text.
    os.environ["ADK_EXPERIMENTAL_TELEMETRY_FEATURES"] = "reasoning"
    capture("adk_2", run_adk, "structured")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
