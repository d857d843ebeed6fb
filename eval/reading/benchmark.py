"""Times `burnish sessions FILE --json` against Python's `json.loads` on each line, and measures its memory.

    python eval/reading/benchmark.py [--events 1000000]
    python eval/reading/benchmark.py --formats [NAME ...] [--conversations 10000 100000] [--cpu]

The first reads the plugin's captured rows, repeated under new ids. The second reads made-up conversations, in each
format that the tests write, or in those whose names hold a NAME. The input is written to a temporary folder, and a
million events need 1.3 GB there. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

TESTS = Path(__file__).parents[2] / "tests"
sys.path.append(str(TESTS))

from log_writers import WRITERS, Call, Conversation, Exchange, Reply  # noqa: E402

CAPTURE = TESTS / "data/plugin_rows.jsonl"
PARSE = "import json, sys\nfor line in open(sys.argv[1], encoding='utf-8'): json.loads(line)"
MAX_RATIO, MAX_MEGABYTES, MAX_GROWTH = 2, 1000, 12
MAX_FORMAT_RATIO = 3
SENTENCE = "the order parcel refund was sent to your address on Monday and should arrive soon please check it"
WORDS = SENTENCE.split()


def write_events(path: Path, events: int, shuffled: bool) -> int:
    """Returns how many sessions it wrote. Only whole copies are written, so the events are rounded up."""
    rows = [json.loads(line) for line in CAPTURE.read_text().splitlines()]
    copies = -(-events // len(rows))
    order = list(range(copies * len(rows)))
    if shuffled:
        random.Random(0).shuffle(order)
    with path.open("w") as file:
        for index in order:
            copy, row = index // len(rows), rows[index % len(rows)]
            names = ("event_id", "invocation_id", "trace_id", "span_id", "parent_span_id")
            changed = {name: f"{row[name][:-6]}{copy:06x}" for name in names if row[name]}
            changed["session_id"] = f"{row['session_id']}-{copy}"
            changed["timestamp"] = (datetime.fromisoformat(row["timestamp"]) + timedelta(seconds=copy)).isoformat()
            file.write(json.dumps(row | changed) + "\n")
    return copies * len({row["session_id"] for row in rows})


def conversation(number: int) -> Conversation:
    """One to three turns with up to two calls each, a prompt of 150 words and three tools."""
    chance = random.Random(number)

    def text(words: int) -> str:
        return " ".join(chance.choices(WORDS, k=words))

    parameters = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
    names = ("get_order", "track_parcel", "refund")
    tools = [{"name": name, "description": SENTENCE, "parameters": parameters} for name in names]
    exchanges = []
    for turn in range(chance.randint(1, 3)):
        order = {"order_id": f"A{chance.randrange(10**6)}"}
        calls = [
            Call(f"call_{number}_{turn}_{name}", name, order, order | {"total": 19.5, "note": text(12)})
            for name in chance.sample(names, chance.randint(0, 2))
        ]
        exchanges.append(Exchange(text(12), [*(Reply("", [call]) for call in calls), Reply(text(35))]))
    return Conversation(f"c{number}", " ".join((WORDS * 9)[:150]), "model-1", tools, exchanges, chance.random())


def measure(arguments: list[str], output: Path, cpu: bool = False) -> tuple[float, float]:
    """Seconds on the clock, or of the processor, and peak megabytes, of a Python process."""
    with output.open("wb") as file:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], stdout=file)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed")
    seconds = usage.ru_utime + usage.ru_stime if cpu else time.perf_counter() - started
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def compare(log: Path, expected: int, cpu: bool) -> tuple[float, float, float]:
    """The seconds of a bare parse, and Burnish's seconds and megabytes."""
    output = log.with_name("sessions.jsonl")
    parsing, _ = measure(["-c", PARSE, str(log)], output, cpu)
    seconds, megabytes = measure(["-m", "burnish", "sessions", str(log), "--json"], output, cpu)
    with output.open() as lines:
        if (found := sum(1 for _ in lines)) != expected:
            raise SystemExit(f"Read {found} sessions, and {expected} were written.")
    return parsing, seconds, megabytes


def time_events(log: Path, events: int, cpu: bool) -> bool:
    met = True
    print("| Rows | Events | File, MB | `json.loads`, s | Burnish, s | Ratio | Peak memory, MB | Growth |")
    print("|---" * 8 + "|")
    for shuffled in (False, True):
        tenth = None
        for size in (events // 10, events):
            parsing, seconds, megabytes = compare(log, write_events(log, size, shuffled), cpu)
            print(
                f"| {'shuffled' if shuffled else 'in order'} | {size:,} | {log.stat().st_size / 1e6:,.0f} "
                f"| {parsing:.1f} | {seconds:.1f} | {seconds / parsing:.2f} | {megabytes:.0f} "
                f"| {f'{seconds / tenth:.1f}' if tenth else ''} |",
                flush=True,
            )
            if tenth:
                met &= seconds <= min(MAX_RATIO * parsing, MAX_GROWTH * tenth) and megabytes < MAX_MEGABYTES
            tenth = seconds
    return met


def time_formats(log: Path, names: list[str], sizes: list[int], cpu: bool) -> bool:
    forms = [form for form in WRITERS if not names or any(name.lower() in form.lower() for name in names)]
    if not forms:
        raise SystemExit(f"No format has such a name. They are: {'; '.join(WRITERS)}")
    met = True
    print("| Format | Conversations | File, MB | `json.loads`, s | Burnish, s | Ratio | Peak memory, MB |")
    print("|---" * 7 + "|")
    for form in forms:
        for size in sizes:
            with log.open("w") as file:
                for number in range(size):
                    file.writelines(json.dumps(record) + "\n" for record in WRITERS[form](conversation(number)))
            parsing, seconds, megabytes = compare(log, size, cpu)
            print(
                f"| {form} | {size:,} | {log.stat().st_size / 1e6:,.0f} | {parsing:.2f} | {seconds:.2f} "
                f"| {seconds / parsing:.1f} | {megabytes:.0f} |",
                flush=True,
            )
            met &= seconds <= MAX_FORMAT_RATIO * parsing
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="*", metavar="NAME")
    parser.add_argument("--conversations", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--cpu", action="store_true", help="Count the processor's time, on a busy machine.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        if options.formats is None:
            sys.exit(not time_events(log, options.events, options.cpu))
        sys.exit(not time_formats(log, options.formats, options.conversations, options.cpu))


if __name__ == "__main__":
    main()
