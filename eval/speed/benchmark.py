"""Times whole `burnish` commands against a scripted model on loopback, with 200 ms replies and 32 calls in flight.

    python eval/speed/benchmark.py [--sessions 500] [--client gemini] [--row run] [--repeats 3]

"Calls" is from the first request to the last reply, as the server saw them. "Command" adds Python's start, the imports,
reading, redacting the logs and writing the report. The ideal is the replies' and the tool's time, divided by the calls
that may be in flight. Each row is its median repeat. Exits 1 if any row's calls take over 1.5 times the ideal.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from server import ANSWER, ARGUMENTS, TOOL

REPLY_SECONDS, CONCURRENCY, MAX_RATIO = 0.2, 32, 1.5
MODELS = {"gemini": "gemini-3.8-flash", "litellm": "openai/gpt-4o"}
PROMPT = "You answer customers' questions about their orders. Look the order up before you answer."
RESULT = {"status": "shipped", "arrives": "Friday", "contact": "buyer@example.com"}
AGENT = '''
import time
from google.adk.agents import LlmAgent

def {tool}(order: str) -> dict:
    """Finds an order."""
    time.sleep({seconds})
    return {result}

root_agent = LlmAgent(name="orders", model={model!r}, instruction={prompt!r}, tools=[{tool}])
'''
REPORT = ("report", "sessions.jsonl")
CYCLE = ("cycle", "--eval-only", "--traffic", "traffic.txt")


@dataclass(frozen=True)
class Row:
    title: str
    command: tuple[str, ...]
    calls_per_session: int
    model_judges: bool = False
    tool_seconds: float = 0
    capacity: int = CONCURRENCY

    def ideal_seconds(self, sessions: int) -> float:
        return sessions * (self.calls_per_session * REPLY_SECONDS + self.tool_seconds) / self.capacity


ROWS = {
    "judge": Row("Judge (`report`)", REPORT, 1, model_judges=True),
    "run": Row("Run (`cycle --eval-only`, rules judge)", CYCLE, 2),
    "both": Row("Run and judge", CYCLE, 3, model_judges=True),
    "tool": Row("Run, with a tool that blocks for 200 ms", CYCLE, 2, tool_seconds=0.2),
    "quota": Row("Run and judge, with 429 above 12 in flight", CYCLE, 3, model_judges=True, capacity=12),
}


@dataclass(frozen=True, order=True)
class Timing:
    calls: float
    command: float
    cpu: float
    refused: int
    most_in_flight: int


def write_project(folder: Path, row: Row, model: str, sessions: int) -> None:
    questions = [f"Where is order {number}? Write to buyer{number}@example.com." for number in range(sessions)]
    call = {"name": TOOL, "args": ARGUMENTS, "result": RESULT}
    turns = ({"user": question, "answer": ANSWER, "tool_calls": [call]} for question in questions)
    logged = ({"session_id": str(number), "instruction": PROMPT, "turns": [turn]} for number, turn in enumerate(turns))
    config = {
        "app_name": "orders",
        "agent_module": "orders",
        "model_id": model,
        "judge_model_id": model if row.model_judges else "rules",
        "embedding_model_id": "words",
        "read_only_tools": [TOOL],
        "traffic_count": sessions,
        "concurrency": CONCURRENCY,
    }
    files = {
        "orders.py": AGENT.format(tool=TOOL, seconds=row.tool_seconds, result=RESULT, model=model, prompt=PROMPT),
        "config.json": json.dumps(config),
        "traffic.txt": "\n".join(questions),
        "sessions.jsonl": "\n".join(map(json.dumps, logged)),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


@contextmanager
def model_server(script: str, *options: float) -> Iterator[str]:
    arguments = [sys.executable, Path(__file__).with_name(script), *map(str, options)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.terminate()


def environment(url: str) -> dict[str, str]:
    """None of the user's own settings, which could send the calls or the records elsewhere."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "PYTHONPATH") if name in os.environ}
    keys = {"GOOGLE_API_KEY": "none", "OPENAI_API_KEY": "none"}
    return kept | keys | {"GOOGLE_GEMINI_BASE_URL": url, "OPENAI_BASE_URL": url}


def measure(row: Row, model: str, sessions: int) -> Timing:
    with tempfile.TemporaryDirectory() as folder, model_server("server.py", REPLY_SECONDS, row.capacity) as url:
        write_project(Path(folder), row, model, sessions)
        arguments = [sys.executable, "-m", "burnish", *row.command, "--json"]
        before, started = os.times(), time.perf_counter()
        done = subprocess.run(arguments, cwd=folder, env=environment(url), capture_output=True, text=True)
        seconds, after = time.perf_counter() - started, os.times()
        if done.returncode:
            raise SystemExit(done.stderr)
        tally, output = httpx.get(f"{url}/tally", trust_env=False).json(), json.loads(done.stdout)
        if row.command == CYCLE:
            output = json.loads(Path(folder, output["cycles"][0]["report_dir"], "quality.json").read_bytes())
    passed = sum(verdict["passed"] is True for verdict in output["verdicts"])
    if (passed, tally["answered"]) != (sessions, sessions * row.calls_per_session):
        raise SystemExit(f"{row.title}: {passed} of {sessions} sessions passed, with {tally['answered']} calls.")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Timing(tally["last_reply"] - tally["first_request"], seconds, cpu, tally["refused"], tally["most_in_flight"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sessions", type=int, default=500)
    parser.add_argument("--client", choices=MODELS, action="append")
    parser.add_argument("--row", choices=ROWS, action="append")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    met = True
    print("| Work | Client | Ideal, s | Calls, s | Ratio | Command, s | Ratio | CPU, s | Most in flight | 429s |")
    print("|---" * 10 + "|")
    for row in (ROWS[name] for name in options.row or ROWS):
        for client in options.client or MODELS:
            timings = sorted(measure(row, MODELS[client], options.sessions) for _ in range(options.repeats))
            took, ideal = timings[len(timings) // 2], row.ideal_seconds(options.sessions)
            print(
                f"| {row.title} | {client} | {ideal:.1f} | {took.calls:.1f} | {took.calls / ideal:.2f} "
                f"| {took.command:.1f} | {took.command / ideal:.2f} | {took.cpu:.1f} "
                f"| {took.most_in_flight} | {took.refused} |",
                flush=True,
            )
            met &= took.calls <= MAX_RATIO * ideal
    sys.exit(not met)


if __name__ == "__main__":
    main()
