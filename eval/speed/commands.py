"""Times every `burnish` command on a small and a large input, and prints a Markdown table.

    python eval/speed/commands.py DATA [--row NAME ...] [--size small|large] [--scale 1] [--cpu]

DATA is a folder with tau-bench trajectories. Model calls are simulated by an instant server on loopback (roles.py), so
each figure is Burnish's own time, from the start of its process. A row with several commands shows the slowest.
A whole run writes each command's figures to commands.jsonl, and exits 1 if `--help` misses its target.
Not timed: `deploy`, sources in BigQuery or Tempo, and `demo`, which is `init` and a `cycle` on a real model.
"""

import argparse
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path

import httpx
from benchmark import environment, model_server
from inputs import (
    MODEL,
    Conversations,
    Size,
    add_history,
    log_canary,
    start_canary,
    write_code,
    write_config,
    write_lines,
    write_logs,
)

SIZES = {
    "small": Size(conversations=20, batch=20, cases=40, versions=3, cycles=2, modules=2),
    "large": Size(conversations=2000, batch=200, cases=2000, versions=300, cycles=10, modules=500),
}
BARE_START, HELP_REPEATS, MAX_HELP_RATIO = "import typer, rich", 15, 3
ROWS_FILE = Path(__file__).with_suffix(".jsonl")


@dataclass(frozen=True)
class Row:
    title: str
    grows_with: str
    """Fields of `Size`, with spaces between."""
    project: str
    """The property of `Projects` whose folder the steps share a copy of."""
    steps: list[str | Callable[[Path], object]]
    """Each is a command to time, or a function that prepares the folder. ../ holds the logs and the cases."""

    def input_of(self, size: Size) -> str:
        counts = (f"{getattr(size, name):,} {name}" for name in self.grows_with.split())
        return ", ".join(counts).replace("batch", "conversations")


def _without_config(folder: Path) -> None:
    (folder / "config.json").unlink()
    (folder / "prompt.txt").unlink()


def _with_canary_logs(folder: Path) -> None:
    log_canary(folder / BATCH, folder)


LOGS, BATCH, CASES = "../logs.jsonl", "../batch.jsonl", "../cases.jsonl"
ROWS = {
    "sessions": Row("`sessions`", "conversations", "new", [f"sessions {LOGS}"]),
    "init": Row(
        "`init`, `schema`",
        "conversations modules",
        "code",
        [
            *("schema", _without_config, "init --no-input --read-only find_order", "init example --example policy"),
            f"init logged --from {LOGS} --model {MODEL} --no-input",
        ],
    ),
    "check": Row(
        "`check traces`, `check judge`",
        "batch",
        "new",
        [f"check traces --from {BATCH}", f"check judge --from {BATCH}"],
    ),
    "report": Row(
        "`report --html --limit 1000`", "conversations", "new", [f"report {LOGS} --limit 1000 --html report.html"]
    ),
    "labels": Row(
        "`review` until its link, `judge calibrate`",
        "batch",
        "new",
        [f"review {BATCH}", "judge calibrate ../labelled.jsonl"],
    ),
    "explain": Row("`explain`", "batch", "new", [f"explain {BATCH}"]),
    "estimate": Row("`cycle --dry-run`", "batch", "new", [f"cycle --from {BATCH} --dry-run"]),
    "cycle": Row("`cycle`", "batch", "new", [f"cycle --from {BATCH}"]),
    "gate": Row("`gate`", "cases", "used", ["gate fixed.txt"]),
    "canary": Row("`canary`", "batch", "used", [_with_canary_logs, "canary --from canary.jsonl"]),
    "run": Row(
        "`run`, `check live`, `doctor`", "modules", "code", ["run 'Where is my order?'", "check live", "doctor"]
    ),
    "bundle": Row("`bundle`, which asks the package index", "modules", "code", ["bundle ../bundle"]),
    "goals": Row("`golden goals`", "batch cases", "used", [f"golden goals {BATCH}"]),
    "erase": Row("`golden remove --user`", "cycles cases", "used", ["golden remove --user u1"]),
    "golden": Row(
        "Each other `golden` command",
        "cases",
        "used",
        [
            *("golden list", "golden add 'Is the shop open on Sunday?'", "golden export set.json", "golden prune"),
            *("golden reset", f"golden import {CASES}"),
        ],
    ),
    "records": Row(
        "Each `prompt` command, `status`, `history`, `pause`, `resume`, `recover`",
        "versions cycles",
        "used",
        [
            *("prompt show", "prompt versions", "prompt history", "prompt diff", "prompt sync", "history", "recover"),
            *(start_canary, "status", "pause", "resume", "prompt reject", start_canary, "prompt approve"),
            *("prompt rollback", "prompt set fixed.txt", "prompt reset"),
        ],
    ),
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float


def time_python(arguments: list[str], folder: Path, variables: dict[str, str]) -> Timing:
    """`review` is timed until it prints its link, and is then interrupted."""
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        command = [sys.executable, *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
        with subprocess.Popen(command, cwd=folder, env=variables, **pipes) as process:
            output = process.stdout.readline() if "review" in arguments else process.stdout.read()
            served_after = time.perf_counter() - started if "review" in arguments and output else None
            if served_after:
                process.send_signal(signal.SIGINT)
            _, status, usage = os.wait4(process.pid, 0)
        seconds = served_after or time.perf_counter() - started
        if status and not served_after:
            errors.seek(0)
            raise SystemExit(f"{shlex.join(arguments)} failed.\n{errors.read()[-2000:]}{output[-2000:].decode()}")
    return Timing(round(seconds, 3), round(usage.ru_utime + usage.ru_stime, 3))


@dataclass
class Projects:
    """The folders that rows start from. Each is made when it is first needed."""

    folder: Path
    data: Conversations
    size: Size
    variables: dict[str, str]
    url: str

    def model_calls(self) -> int:
        return httpx.get(f"{self.url}/tally", trust_env=False).json()["answered"]

    def burnish(self, command: str, folder: Path) -> Timing:
        return time_python(["-m", "burnish", *shlex.split(command)], folder, self.variables)

    @cached_property
    def new(self) -> Path:
        """An agent with no code, before any command."""
        write_config(self.folder / "new", self.data)
        return self.folder / "new"

    @cached_property
    def code(self) -> Path:
        write_code(self.folder / "code", self.data, self.size)
        return self.folder / "code"

    @cached_property
    def used(self) -> Path:
        """With past cycles, versions and cases."""
        if not (first := self.folder.parent / "first_cycle").exists():
            write_config(first, self.data)
            write_lines(first / "past.jsonl", map(self.data.record, range(SIZES["small"].batch)))
            self.burnish("cycle --from past.jsonl", first)
        folder = shutil.copytree(first, self.folder / "used")
        add_history(folder, self.data, self.size)
        self.burnish(f"golden import {CASES}", folder)
        return folder

    def time(self, row: Row) -> Iterator[dict]:
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            folder = shutil.copytree(getattr(self, row.project), Path(name), dirs_exist_ok=True)
            for step in row.steps:
                if isinstance(step, str):
                    before, timing = self.model_calls(), self.burnish(step, folder)
                    yield {"command": step, **asdict(timing), "model_calls": self.model_calls() - before}
                else:
                    step(folder)


def time_help(folder: Path, variables: dict[str, str]) -> dict[str, Timing]:
    """Medians. The two commands take turns, so that a busy moment slows both."""
    commands = {"--help": ["-m", "burnish", "--help"], BARE_START: ["-c", BARE_START]}
    rounds = [[time_python(each, folder, variables) for each in commands.values()] for _ in range(HELP_REPEATS)]
    return {
        name: Timing(*map(statistics.median, zip(*map(astuple, timings), strict=True)))
        for name, timings in zip(commands, zip(*rounds, strict=True), strict=True)
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--row", choices=["help", *ROWS], nargs="+")
    parser.add_argument("--size", choices=SIZES)
    parser.add_argument("--scale", type=float, default=1, help="Multiplies the large input.")
    parser.add_argument("--seed", type=int, default=0, help="Another seed gives other names, numbers and sentences.")
    parser.add_argument("--cpu", action="store_true", help="Show the processor's time, on a busy machine.")
    return parser.parse_args()


def time_rows(rows: list[Row], projects: dict[str, Projects], figure: str) -> Iterator[dict]:
    """Prints the table as it goes, and yields each command's figures."""
    columns = [f"{name.capitalize()} input | Seconds" for name in projects]
    print(f"| Command | {' | '.join(columns)} |\n|---{'|---|---' * len(columns)}|")
    for row in rows:
        cells = [row.title]
        for name, each in projects.items():
            timed = [{"size": name, **command} for command in each.time(row)]
            slowest = max(timed, key=itemgetter(figure))
            calls = f", {slowest['model_calls']:,} calls" if slowest["model_calls"] else ""
            cells += [row.input_of(each.size) + calls, f"{slowest[figure]:.1f}"]
            yield from timed
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    options, timed, is_met = parse_options(), [], True
    data, figure = Conversations(options.data, options.seed), "cpu_seconds" if options.cpu else "seconds"
    sizes = SIZES | {"large": Size(*(max(3, round(count * options.scale)) for count in astuple(SIZES["large"])))}
    sizes = {name: size for name, size in sizes.items() if options.size in (None, name)}
    with tempfile.TemporaryDirectory() as scratch, model_server("roles.py") as url:
        for_uv = {name: value for name, value in os.environ.items() if name.startswith(("UV_", "SSL_"))}
        variables = environment(url) | for_uv
        if rows := [row for name, row in ROWS.items() if name in (options.row or ROWS)]:
            projects = {name: Projects(Path(scratch, name), data, size, variables, url) for name, size in sizes.items()}
            for name, each in projects.items():
                write_logs(each.folder, data, each.size)
                print(f"The {name} log has {(each.folder / 'logs.jsonl').stat().st_size / 1e6:.1f} MB.")
            print("Model calls are simulated, and take no time.\n")
            timed += time_rows(rows, projects, figure)
        if not options.row or "help" in options.row:
            starts = time_help(Path(scratch), variables)
            timed += [{"command": command, **asdict(timing)} for command, timing in starts.items()]
            own, bare = (getattr(timing, figure) for timing in starts.values())
            print(f"\n`--help` takes {own:.2f} s, which is {own / bare:.1f} times `{BARE_START}`.")
            is_met = own <= MAX_HELP_RATIO * bare
    if not (options.row or options.size) and options.scale == 1:
        about = {"data": options.data.name, "seed": options.seed, "model": "simulated", "cores": os.cpu_count()}
        write_lines(ROWS_FILE, [about | {name: asdict(size) for name, size in sizes.items()}, *timed])
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
