"""Times `burnish sessions FILE --json` against Python's `json.loads` on each line, and measures its memory.

    python eval/reading/benchmark.py [--events 1000000]

The input is the plugin's captured rows, repeated under new ids. It is written to a temporary folder, and a million
events need 1.3 GB there. Exits 1 if a target is missed.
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

CAPTURE = Path(__file__).parents[2] / "tests/data/plugin_rows.jsonl"
PARSE = "import json, sys\nfor line in open(sys.argv[1], encoding='utf-8'): json.loads(line)"
MAX_RATIO, MAX_MEGABYTES, MAX_GROWTH = 2, 1000, 12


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


def measure(arguments: list[str], output: Path) -> tuple[float, float]:
    """Seconds on the clock and peak megabytes, of a Python process."""
    with output.open("wb") as file:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], stdout=file)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed")
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000)
    events = parser.parse_args().events
    met = True
    print("| Rows | Events | File, MB | `json.loads`, s | Burnish, s | Ratio | Peak memory, MB | Growth |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        log, output = Path(folder, "events.jsonl"), Path(folder, "sessions.jsonl")
        for shuffled in (False, True):
            tenth = None
            for size in (events // 10, events):
                expected = write_events(log, size, shuffled)
                parsing, _ = measure(["-c", PARSE, str(log)], output)
                seconds, megabytes = measure(["-m", "burnish", "sessions", str(log), "--json"], output)
                with output.open() as lines:
                    if (found := sum(1 for _ in lines)) != expected:
                        raise SystemExit(f"Read {found} sessions, and {expected} were written.")
                print(
                    f"| {'shuffled' if shuffled else 'in order'} | {size:,} | {log.stat().st_size / 1e6:,.0f} "
                    f"| {parsing:.1f} | {seconds:.1f} | {seconds / parsing:.2f} | {megabytes:.0f} "
                    f"| {f'{seconds / tenth:.1f}' if tenth else ''} |",
                    flush=True,
                )
                if tenth:
                    met &= seconds <= min(MAX_RATIO * parsing, MAX_GROWTH * tenth) and megabytes < MAX_MEGABYTES
                tenth = seconds
    sys.exit(not met)


if __name__ == "__main__":
    main()
