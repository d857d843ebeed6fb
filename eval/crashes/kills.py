"""A simulation: cycles of the tests' scripted agent are killed at random points, and then resumed.

PYTHONPATH=tests uv run python eval/crashes/kills.py --cycles 100
"""

import argparse
import itertools
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import scripted
from burnish.cli.app import app
from burnish.core.records import digest
from burnish.core.store import FolderStore
from burnish.cycle.journal import RESULT, Journal, cycle_ids
from burnish.gate.record import GateRecord
from burnish.wiring.project import Project

QUESTIONS = 28
FRESH_QUESTIONS = 4
CONCURRENCY = 2
# A run that is cut short starts again. It has two calls at most.
CALLS_IN_FLIGHT = 2 * CONCURRENCY
CONFIG = {
    "app_name": "helpdesk",
    "agent_module": "scripted",
    "prompts_path": "prompt.txt",
    "judge_model_id": "rules",
    "scorers": ["scripted:uses_the_articles"],
    "read_only_tools": ["search_kb"],
    "gate_repeats": 1,
    "concurrency": CONCURRENCY,
}


@dataclass(frozen=True)
class Kill:
    signal: int
    after_seconds: float | None = None
    at_write: int | None = None
    """Counts the moments before and after each write of a record, which a timer would seldom hit."""


@dataclass(frozen=True)
class Ending:
    prompts: list[str]
    cases: list[str]
    model_calls: int
    write_moments: int


def run(folder: Path, kill: Kill | None = None) -> int | None:
    """One process of `burnish cycle --resume`. Returns its exit code."""
    process = multiprocessing.get_context("fork").Process(target=_command, args=(folder, kill))
    process.start()
    process.join()
    return process.exitcode


def _command(folder: Path, kill: Kill | None) -> None:
    os.chdir(folder)
    sys.stdout = sys.stderr = (folder / "output.txt").open("a")
    generate, swap, moments = scripted.Scripted.generate_content_async, FolderStore.swap, itertools.count()

    def tally(name: str) -> None:
        with (folder / name).open("a") as file:
            file.write(".")

    def counted(self, request, stream=False):
        tally("calls.txt")
        return generate(self, request, stream)

    def moment(key: str) -> None:
        if "/progress/" not in key:
            tally("moments.txt")
            if kill and next(moments) == kill.at_write:
                os.kill(os.getpid(), kill.signal)

    def watched(self, key, expected, data):
        moment(key)
        written = swap(self, key, expected, data)
        moment(key)
        return written

    scripted.Scripted.generate_content_async, FolderStore.swap = counted, watched
    if kill and kill.after_seconds is not None:
        timer = threading.Timer(kill.after_seconds, os.kill, (os.getpid(), kill.signal))
        timer.daemon = True
        timer.start()
    app(["cycle", "--resume", "--traffic", "traffic.txt", "--traffic-count", str(QUESTIONS)])


def new_project(folder: Path) -> Path:
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "prompt.txt").write_text(scripted.FLAWED)
    (folder / "traffic.txt").write_text("\n".join(scripted.questions(QUESTIONS + FRESH_QUESTIONS)))
    return folder


def is_finished(folder: Path) -> bool:
    store = FolderStore(folder / ".burnish")
    return any(Journal(store, cycle_id).has(RESULT) for cycle_id in cycle_ids(store))


def ending(folder: Path) -> Ending:
    project = Project.open(folder / "config.json")
    return Ending(
        prompts=[*(version.text for version in project.registry.versions()), (folder / "prompt.txt").read_text()],
        cases=sorted(f"{case.role} {case.question}" for case in project.golden.cases()),
        model_calls=(folder / "calls.txt").stat().st_size,
        write_moments=(folder / "moments.txt").stat().st_size,
    )


def faults(folder: Path, undisturbed: Ending, kills: int) -> list[str]:
    if not is_finished(folder):
        return ["did not finish"]
    project, found = Project.open(folder / "config.json"), ending(folder)
    live, (cycle_id, *others) = project.registry.live(), cycle_ids(project.store)
    gate = Journal(project.store, cycle_id).read("gate", GateRecord)
    releases = [move for move in project.registry.history().moves if move.action == "release"]
    checks = {
        "lost or changed a case": found.cases == undisturbed.cases,
        "did not publish exactly once": len(releases) == 1 and found.prompts == undisturbed.prompts and not others,
        "published without a gate record": gate
        and (live.gate, digest(live.text)) == (gate.summary(), gate.binding.candidate),
        "paid again for finished runs": found.model_calls <= undisturbed.model_calls + kills * CALLS_IN_FLIGHT,
    }
    return [fault for fault, holds in checks.items() if not holds]


def simulate(root: Path, cycles: int, seed: int) -> Counter[str]:
    started = time.monotonic()
    run(reference := new_project(root / "undisturbed"))
    seconds, undisturbed = time.monotonic() - started, ending(reference)
    chance, counts = random.Random(seed), Counter[str]()
    for attempt in itertools.count():
        if counts["cycles"] == cycles:
            break
        folder, kills = new_project(root / str(attempt)), 0
        for _ in range(chance.randint(1, 3)):
            how = chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT])
            timed = Kill(how, after_seconds=chance.uniform(0, seconds))
            kill = chance.choice([timed, Kill(how, at_write=chance.randrange(undisturbed.write_moments))])
            if not is_finished(folder):
                kills += run(folder, kill) != 0
        if not is_finished(folder):
            run(folder)
        # A cycle that outran all of its kills does not count.
        counts.update(cycles=kills > 0, kills=kills)
        counts.update(faults(folder, undisturbed, kills))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        # Once in this process, so that the forks find every library imported.
        os.chdir(new_project(Path(root) / "warm"))
        app(["cycle", "--traffic", "traffic.txt", "--json"], standalone_mode=False)
        counts = simulate(Path(root), options.cycles, options.seed)
    print(json.dumps(counts))
    sys.exit(bool(counts.keys() - {"cycles", "kills"}))


if __name__ == "__main__":
    main()
