"""What steps are worth: the desk's prompts, scored by steps and by whole conversations.

    benchmark.py run NAME [--file PROMPT] [--judge none]    # the model answers at OPENAI_BASE_URL
    benchmark.py table

The steps are those that a gate would hold out from the live prompt's conversations on the same goals.
"""

import argparse
import asyncio
import json
import os
import shutil
import tempfile
from itertools import combinations
from pathlib import Path

from prompts import LIVE, PROMPTS

from burnish.cases.case import distinct
from burnish.cases.files import read_cases
from burnish.cases.steps import Cutter
from burnish.scoring.harm import beside
from burnish.wiring.project import Project

HERE = Path(__file__).parent
ROWS = HERE / "rows.jsonl"


async def run(project, prompt, by_steps):
    goals = read_cases(HERE / "goals.jsonl")
    evaluator = project.evaluator(await project.ready(LIVE))
    trials = await evaluator.evaluate(prompt, goals, "Whole conversations")
    row = {
        "whole": {trial.case.id: trial.passed for trial in trials},
        "right_state": {trial.case.id: trial.session.changes == trial.case.expected_changes for trial in trials},
        "whole_calls": project.meter.model_calls,
    }
    if not by_steps:
        return row
    logs = await project.runner.run(LIVE, goals, "The logs")
    steps = distinct(
        step.model_copy(update={"conversation": goal.id})
        for goal, session in zip(goals, logs, strict=True)
        for step in Cutter(session, project.harmless_tools()).telling_steps(None)
    )
    spent = project.meter.model_calls
    tried = await evaluator.evaluate(prompt, steps, "Steps")
    row["step_calls"] = project.meter.model_calls - spent
    live = tried if prompt == LIVE else await evaluator.evaluate(LIVE, steps, "The live prompt's steps")
    row["steps"] = {goal.id: [] for goal in goals}
    for trial in map(beside, live, tried):
        row["steps"][trial.case.conversation].append(trial.passed)
    return row


def passes(row):
    """How many conversations pass by each measure. By steps, one passes when none of its steps fails."""
    found = {name: sum(map(bool, row[name].values())) for name in ("whole", "right_state")}
    return found | {"steps": sum(False not in each for each in row["steps"].values()) if "steps" in row else None}


def table():
    rows = {row["prompt"]: row for row in map(json.loads, ROWS.read_text(encoding="utf-8").splitlines())}
    print("| Prompt | By steps | Whole | Right final state |\n|---|---|---|---|")
    for name, row in rows.items():
        found = passes(row)
        print(f"| `{name}` | {found['steps']} | {found['whole']} | {found['right_state']} |")
    compared = [row for row in rows.values() if "steps" in row]
    for measure in ("whole", "right_state"):
        gaps = [
            (a["prompt"], b["prompt"], passes(a)["steps"] - passes(b)["steps"], passes(a)[measure] - passes(b)[measure])
            for a, b in combinations(compared, 2)
        ]
        for least in (1, 3):
            differing = [gap for gap in gaps if abs(gap[3]) >= least]
            same, tied = sum(gap[2] * gap[3] > 0 for gap in differing), sum(gap[2] == 0 for gap in differing)
            reversed_ = [f"{gap[0]}/{gap[1]}" for gap in differing if gap[2] * gap[3] < 0]
            print(f"{measure}, apart by {least}+: {same} of {len(differing)} agree, {tied} tie, reversed: {reversed_}")
    for kind in ("step_calls", "whole_calls"):
        print(kind, round(sum(row[kind] for row in compared) / len(compared)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["run", "table"])
    parser.add_argument("name", nargs="?")
    parser.add_argument("--file", type=Path, help="A prompt of your own. It plays only the whole conversations.")
    parser.add_argument("--model", default="openai/relay")
    parser.add_argument("--judge", help="With none, no row is written.")
    options = parser.parse_args()
    if options.command == "table":
        return table()
    os.environ["DEMO_MODEL_ID"] = options.model
    prompt = options.file.read_text(encoding="utf-8") if options.file else PROMPTS[options.name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(HERE.parents[1] / "agent/desk", Path(scratch, "desk"))
        project = Project.open(folder / "config.json").with_settings(judge_model_id=options.judge, concurrency=64)
        row = {"prompt": options.name, "model": options.model} | asyncio.run(run(project, prompt, not options.file))
    print(passes(row))
    if options.judge != "none":
        with ROWS.open("a", encoding="utf-8") as rows:
            rows.write(json.dumps(row) + "\n")
    return None


if __name__ == "__main__":
    main()
