"""Runs real LangGraph and Agents SDK agents on a scripted model, and saves what their tracing writes.

python tests/capture_frameworks.py tests/data/traces

Every exporter is in memory, and every HTTP client has a mock transport, so nothing leaves the process.
"""

import asyncio
import contextlib
import gzip
import json
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import agents
import httpx
import httpx2
import openai
from google.protobuf.json_format import MessageToDict
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langfuse import Langfuse, propagate_attributes
from langfuse.langchain import CallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from openinference.instrumentation import using_session
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

A1, B2, C3, BOOM, NOPE = (("get_order", {"order_id": order}) for order in ("A1", "B2", "C3", "BOOM", "NOPE"))
PROMPT = "You are support."
# Each scenario has the user's messages, then the model's replies: text, or a list of calls and the words beside them.
SHARED = {
    "tool_call": (["Where is order A1?"], [["Let me look.", A1], "Order A1 has shipped."]),
    "parallel": (["A1 and B2?"], [[A1, B2], "Both have shipped."]),
    "two_turn": (["注文 A1 は?", "And B2?"], [[A1], "発送済みです。", [B2], "B2 too."]),
    "tool_error": (["Where is order BOOM?"], [[BOOM]]),
    "error_returned": (["Where is order NOPE?"], [[NOPE], "I could not find it."]),
    "agent_tool": (
        ["Ask the expert."],
        [[("expert", {"request": "Is C3 late?"})], [C3], "On time.", "The expert says that it is on time."],
    ),
    "routed": (["Where is order A1?"], ["orders", [A1], "Order A1 has shipped."]),
}
GRAPHS = SHARED | {
    "reviewed": (["Where is order A1?"], [[A1], "Order A1 has shipped.", "The answer is polite."]),
    "approved": (["Where is order A1?", {"decisions": [{"type": "approve"}]}], [[A1], "Order A1 has shipped."]),
    "waiting": (["Where is order A1?"], [[A1]]),
    "retrieval": (["How long do returns take?"], ["Five days."]),
}
SDK = SHARED | {"transfer": (["Refund order C3"], [[("transfer_to_billing", {})], [C3], "Refunded C3."])}
replies = []


def get_order(order_id: str) -> dict:
    """Looks up an order."""
    if order_id == "BOOM":
        raise RuntimeError("order backend unavailable")
    return {"error": "no such order"} if order_id == "NOPE" else {order_id: "shipped"}


def respond(request):
    time.sleep(0.005)
    reply = [reply] if isinstance(reply := replies.pop(0), str) else reply
    text = next((part for part in reply if isinstance(part, str)), None)
    calls = [
        (f"call_{len(replies)}_{number}", {"name": part[0], "arguments": json.dumps(part[1])})
        for number, part in enumerate(reply)
        if not isinstance(part, str)
    ]
    head = {"id": f"reply_{len(replies)}", "model": "scripted", "created": 0}
    if request.url.path.endswith("responses"):
        head |= {key: json.loads(request.content).get(key) for key in ("instructions", "tools")}
        words = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
        output = [words | {"content": [{"type": "output_text", "text": text, "annotations": []}]}] * bool(text)
        output += [{"type": "function_call", "call_id": key, **call} for key, call in calls]
        usage = {"input_tokens": 20, "output_tokens": 7, "total_tokens": 27}
        usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        return httpx2.Response(200, json=head | {"object": "response", "output": output, "usage": usage})
    made = [{"id": key, "type": "function", "function": call} for key, call in calls]
    message = {"role": "assistant", "content": text, "tool_calls": made or None}
    usage = {"prompt_tokens": 20, "completion_tokens": 7, "total_tokens": 27}
    head |= {"usage": usage}
    choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    if not json.loads(request.content).get("stream"):
        return httpx2.Response(200, json=head | {"choices": [choice | {"message": message}]})
    delta = message | {"tool_calls": [call | {"index": index} for index, call in enumerate(made)]}
    events = f"data: {json.dumps(head | {'choices': [choice | {'delta': delta}]})}\n\ndata: [DONE]\n\n"
    return httpx2.Response(200, text=events, headers={"content-type": "text/event-stream"})


MOCKED = {"api_key": "none", "base_url": "http://127.0.0.1/v1"}


class Articles(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document("Returns take five days.")]


def graph_for(name, **options):
    client = httpx2.Client(transport=httpx2.MockTransport(respond))
    model = ChatOpenAI(model="scripted", http_client=client, **MOCKED, **options)

    def expert(request: str) -> str:
        """Asks the expert."""
        inner = create_agent(model, [tool(get_order)], system_prompt="You are the expert.")
        return inner.invoke({"messages": [("user", request)]})["messages"][-1].text

    def aside(state):
        model.invoke([("system", "You label texts."), ("user", f"Label this: {state['messages'][-1].text}")])

    if name == "retrieval":
        prompt = ChatPromptTemplate([("system", PROMPT), ("user", "Use this: {context}\n\nQuestion: {question}")])
        return {"context": Articles(), "question": RunnablePassthrough()} | prompt | model | StrOutputParser()
    asks = [HumanInTheLoopMiddleware({"get_order": True})] if name in ("approved", "waiting") else []
    tools = [tool(get_order), tool(expert)]
    agent = create_agent(model, tools, system_prompt=PROMPT, middleware=asks, name="support")
    if name in ("routed", "reviewed"):
        steps = [("aside", aside), ("support", agent)][:: 1 if name == "routed" else -1]
        agent = StateGraph(MessagesState).add_sequence(steps).add_edge(START, steps[0][0]).compile(name="support")
    agent.checkpointer = InMemorySaver()
    return agent


def run_graphs(in_session, callbacks=list, **options):
    for name, (asked, replies[:]) in GRAPHS.items():
        graph = graph_for(name, **options)
        for said in asked:
            given = Command(resume=said) if isinstance(said, dict) else {"messages": [("user", said)]}
            config = {"configurable": {"thread_id": name}, "callbacks": callbacks()}
            with in_session(session_id=name), contextlib.suppress(RuntimeError):
                graph.invoke(said if name == "retrieval" else given, config)


def openinference(**options):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    run_graphs(using_session, **options)
    LangChainInstrumentor().uninstrument()
    return [MessageToDict(encode_spans(exporter.get_finished_spans()))]


def as_observation(span):
    """Stands in for Langfuse's server, which makes an observation of each span that the SDK sends."""
    own = {key.removeprefix("langfuse.observation."): value for key, value in span.attributes.items()}
    metadata = {key.removeprefix("metadata."): value for key, value in own.items() if key.startswith("metadata.")}
    start, end = (datetime.fromtimestamp(at / 1e9, UTC) for at in (span.start_time, span.end_time))
    return {
        "id": f"{span.context.span_id:016x}",
        "traceId": f"{span.context.trace_id:032x}",
        "parentObservationId": span.parent and f"{span.parent.span_id:016x}",
        "sessionId": own.get("session.id"),
        "type": own["type"].upper(),
        "name": span.name,
        "startTime": start.isoformat(timespec="milliseconds"),
        "endTime": end.isoformat(timespec="milliseconds"),
        "level": own.get("level", "DEFAULT"),
        "statusMessage": own.get("status_message"),
        "input": own.get("input"),
        "output": own.get("output"),
        "model": own.get("model.name"),
        "modelParameters": json.loads(own.get("model.parameters", "null")),
        "usageDetails": json.loads(own.get("usage_details", "{}")),
        "metadata": metadata | {"scope": {"name": span.instrumentation_scope.name}},
    }


def langfuse():
    exporter = InMemorySpanExporter()
    mock = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json={})))
    local = {"base_url": "http://127.0.0.1", "httpx_client": mock, "span_exporter": exporter}
    client = Langfuse(public_key="public", secret_key="secret", tracer_provider=TracerProvider(), **local)
    run_graphs(propagate_attributes, lambda: [CallbackHandler()])
    client.flush()
    return list(map(as_observation, exporter.get_finished_spans()))


class Exported(agents.TracingProcessor):
    def __init__(self, adds_text):
        self.items, self.adds_text = [], adds_text

    def on_trace_start(self, item):
        self.items.append(item.export())

    def on_span_end(self, span):
        record, data = span.export(), span.span_data
        if self.adds_text and data.type == "response" and data.response:
            record["span_data"] |= {"input": data.input, "response": data.response.model_dump(mode="json")}
        self.items.append(record)

    def on_trace_end(self, *_):
        pass

    on_span_start = shutdown = force_flush = on_trace_end


async def agents_sdk(model_class, streamed=False, adds_text=False, **options):
    agents.set_trace_processors([exported := Exported(adds_text)])
    client = openai.AsyncOpenAI(http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(respond)), **MOCKED)
    model = model_class("scripted", client)
    lookup = agents.function_tool(get_order, failure_error_function=None)

    def agent(name, prompt, **more):
        return agents.Agent(name, instructions=prompt, model=model, **{"tools": [lookup]} | more)

    async def expert(request: str) -> str:
        """Asks the expert."""
        return (await agents.Runner.run(agent("expert", "You are the expert."), request)).final_output

    @agents.input_guardrail(run_in_parallel=False)
    async def on_topic(_context, _agent, given):
        await agents.Runner.run(agent("labeller", "You label texts."), given)
        return agents.GuardrailFunctionOutput(None, False)

    for name, (asked, replies[:]) in SDK.items():
        more = {"tools": [lookup, agents.function_tool(expert)], "input_guardrails": [on_topic] * (name == "routed")}
        support = agent("support", PROMPT, handoffs=[agent("billing", "You are billing.")], **more)
        config, history = agents.RunConfig(group_id=name, trace_metadata={"prompt_version": "3"}, **options), []
        for said in asked:
            given = [*history, {"role": "user", "content": said}]
            with contextlib.suppress(agents.UserError):
                if streamed:
                    result = agents.Runner.run_streamed(support, given, run_config=config)
                    async for _ in result.stream_events():
                        pass
                else:
                    result = await agents.Runner.run(support, given, run_config=config)
                history = result.to_input_list()
    return exported.items


def main(folder):
    chat = agents.OpenAIChatCompletionsModel
    captures = {
        "agents_sdk": asyncio.run(agents_sdk(chat)),
        "agents_sdk_streamed": asyncio.run(agents_sdk(chat, streamed=True)),
        "agents_sdk_no_content": asyncio.run(agents_sdk(chat, trace_include_sensitive_data=False)),
        "agents_sdk_responses": asyncio.run(agents_sdk(agents.OpenAIResponsesModel)),
        "agents_sdk_responses_with_text": asyncio.run(agents_sdk(agents.OpenAIResponsesModel, adds_text=True)),
        "openinference": openinference(),
        "openinference_responses": openinference(use_responses_api=True),
        "langfuse": langfuse(),
    }
    for name, records in captures.items():
        lines = "".join(json.dumps(record) + "\n" for record in records)
        Path(folder, f"{name}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))


if __name__ == "__main__":
    main(sys.argv[1])
