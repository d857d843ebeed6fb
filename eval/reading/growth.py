"""Checks that ten times the input costs at most twelve times the CPU time.

    python eval/reading/growth.py [--size 2000]

It imports cases that repeat one question, and reads and judges one very long session. Each figure is the
least of three runs in this process, so start-up hides nothing. Exits 1 if the target is missed.
"""

import argparse
import csv
import gc
import gzip
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from burnish.api.report import run_report
from burnish.cases.files import read_placed_cases
from burnish.cases.merging import merge
from burnish.logs.sources import read_sessions
from burnish.scoring.contracts.traces import Selection, check_traces

DATA = Path(__file__).parents[2] / "tests/data"
MAX_GROWTH, RUNS = 12, 3
QUESTION = "Where is my order?"

Records = Iterator[dict[str, Any]]


def captured(name: str) -> list[Any]:
    return [json.loads(line) for line in gzip.decompress((DATA / f"{name}.jsonl.gz").read_bytes()).splitlines()]


def plugin_rows(turns: int) -> Records:
    rows = [row for row in captured("plugin_versions/adk_2.17") if row["session_id"] == "tool_call"]
    for turn in range(turns):
        for row in rows:
            ids = {name: f"{row[name]}-{turn}" for name in ("event_id", "invocation_id", "span_id")}
            at = datetime.fromisoformat(row["timestamp"]) + timedelta(minutes=turn)
            yield row | ids | {"timestamp": at.isoformat()}


def traces(turns: int) -> Records:
    """Each request holds only its own turn. With the whole history in each, the file itself is quadratic."""
    document = captured("traces/adk_2")[0]
    spans = [span for batch in document["resourceSpans"] for scope in batch["scopeSpans"] for span in scope["spans"]]
    for turn in range(turns):
        for span in spans:
            span["traceId"] = f"{turn + 1:032x}"
            for key in ("startTimeUnixNano", "endTimeUnixNano"):
                span[key] = str(int(span[key]) + 60 * 10**9)
        yield document


def saved_session(turns: int) -> Records:
    session = next(each for each in captured("adk_events/sessions") if each["id"] == "thought")
    yield session | {"events": session["events"] * turns}


def transcript(turns: int) -> Records:
    call = {"id": "1", "function": {"name": "get_order", "arguments": '{"id": "A1"}'}}
    turn = [
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "shipped"},
        {"role": "assistant", "content": "It has shipped."},
    ]
    yield {"id": "long", "messages": turn * turns}


def own_session(turns: int) -> Records:
    turn = {"user": QUESTION, "answer": "It has shipped.", "tool_calls": [{"name": "get_order", "result": "shipped"}]}
    yield {"session_id": "long", "turns": [turn] * turns}


def reading(records: Callable[[int], Records], size: int, folder: Path) -> Callable[[], int]:
    with (path := folder / f"{size}.jsonl").open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records(size))
    return lambda: len(read_sessions([str(path)]).sessions[0].turns)


def checking(size: int, folder: Path) -> Callable[[], int]:
    reading(plugin_rows, size, folder)
    contract = {"agent_id": "shop", "version": 1, "prompt": QUESTION, "eval": {"contains": ["shipped"]}}
    (path := folder / "contract.json").write_text(json.dumps(contract))
    selection = Selection(path, [str(folder / f"{size}.jsonl")], None, None, 100, 0, 1)
    return lambda: sum(result.passed for result in check_traces(selection).results)


def importing(column: str, size: int, folder: Path) -> Callable[[], int]:
    with (path := folder / f"{size}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("question", column), *((QUESTION, f"Berth {row}") for row in range(size))])
    return lambda: len(merge([], [case for _, case in read_placed_cases(path)]))


def judging(size: int, folder: Path) -> Callable[[], int]:
    def turn(n: int) -> dict[str, Any]:
        call = {"name": "get_order", "args": {"id": n}, "result": {"status": "shipped", "depot": 7 * n}}
        return {
            "user": f"Where is order {n}?",
            "answer": f"Order {n} has shipped to depot {7 * n}.",
            "tool_calls": [call],
        }

    # Each run has new texts. Redaction remembers recent ones, which would flatter the smaller size.
    paths = [folder / f"{size}_{run}.jsonl" for run in range(RUNS)]
    for run, path in enumerate(paths):
        first = (RUNS + run) * size
        path.write_text(json.dumps({"session_id": "long", "turns": list(map(turn, range(first, first + size)))}))
    # The rules stop at a fault, so only a pass shows that they read every turn.
    return lambda: size * bool(run_report(paths.pop(), judge_model="rules").quality)


INPUTS: dict[str, Callable[[int, Path], Callable[[], int]]] = {
    "Cases with one question, each with its own `reference`": partial(importing, "reference"),
    "Cases with one question, each with its own `contains`": partial(importing, "contains"),
    "Turns of one session, in the plugin's rows": partial(reading, plugin_rows),
    "Turns of one session, in traces": partial(reading, traces),
    "Turns of a session that ADK saved": partial(reading, saved_session),
    "Turns of a transcript": partial(reading, transcript),
    "Turns of one of Burnish's own sessions": partial(reading, own_session),
    "Runs of one session, through `check traces`": checking,
    "Turns of one session, through `report` with the rules": judging,
}


def cpu_seconds(work: Callable[[], int], expected: int) -> float:
    gc.collect()
    started = time.process_time()
    if (found := work()) != expected:
        raise SystemExit(f"Read {found}, and {expected} were written.")
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", type=int, default=2000, help="The larger size.")
    large = parser.parse_args().size
    print(f"| Input | {large // 10:,}, CPU s | {large:,}, CPU s | Growth |\n|---|---|---|---|")
    growths = []
    for name, prepare in INPUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            works = {size: prepare(size, Path(folder)) for size in (large // 10, large)}
            tenth, whole = (min(cpu_seconds(work, size) for _ in range(RUNS)) for size, work in works.items())
        growths.append(whole / tenth)
        print(f"| {name} | {tenth:.3f} | {whole:.3f} | {growths[-1]:.1f} |", flush=True)
    sys.exit(max(growths) > MAX_GROWTH)


if __name__ == "__main__":
    main()
