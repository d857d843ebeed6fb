"""What steps are worth: the desk's prompts, scored by steps and by whole conversations.

    benchmark.py run NAME [--file PROMPT] [--judge none]    # the model answers at OPENAI_BASE_URL
    benchmark.py table

The steps are those that a gate would hold out from the live prompt's conversations on the same goals.

There are 68 of them. By steps, a conversation passes when none of its steps fails. A whole one passes when the judge,
the scorer and the records all agree. The judge also fails a broken rule that leaves the records right.

Logged steps miss a fault that follows a question which the log lacks, and rank staff-cancels first. That is why the
gate takes follow-ups. Only refund-fee and asks-why were written afterwards. The judge fails asks-why's extra question
as a step but accepts it in a whole conversation, which causes all three remaining reversals.
"""

import argparse
import asyncio
import json
import os
import shutil
import tempfile
from itertools import combinations, product
from pathlib import Path
from statistics import fmean

from prompts import LIVE, PROMPTS

from burnish.cases.case import distinct
from burnish.cases.files import read_cases
from burnish.cases.steps import Cutter
from burnish.gate.follow_up import followed_up
from burnish.scoring.harm import beside
from burnish.wiring.project import Project

HERE = Path(__file__).parent
ROWS = HERE / "rows.jsonl"
BY_STEPS, WHOLE = ("logged_steps", "steps"), ("whole", "right_state")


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
    followed = await followed_up(evaluator, prompt, tried)
    row["step_calls"] = project.meter.model_calls - spent
    live = tried if prompt == LIVE else await evaluator.evaluate(LIVE, steps, "The live prompt's steps")
    for name, found in (("logged_steps", tried), ("steps", followed)):
        row[name] = {goal.id: [] for goal in goals}
        for trial in map(beside, live, found):
            row[name][trial.case.conversation].append(trial.passed)
    return row


def passes(row):
    """How many conversations pass by each measure. By steps, one passes when none of its steps fails."""
    found = {name: sum(map(bool, row[name].values())) for name in WHOLE}
    return found | {name: sum(False not in each for each in row[name].values()) for name in BY_STEPS if name in row}


def table():
    rows = {row["prompt"]: row for row in map(json.loads, ROWS.read_text(encoding="utf-8").splitlines())}
    counts = {name: passes(row) for name, row in rows.items()}
    print("| Prompt | Logged steps | With follow-ups | Whole | Right records |\n|---|---|---|---|---|")
    for name, found in counts.items():
        print(f"| `{name}` |", " | ".join(str(found.get(each, "")) for each in (*BY_STEPS, *WHOLE)), "|")
    compared = {name: found for name, found in counts.items() if "steps" in found}
    for steps, whole in product(BY_STEPS, WHOLE):
        signs = {
            f"{a}/{b}": (compared[a][steps] - compared[b][steps]) * (compared[a][whole] - compared[b][whole])
            for a, b in combinations(compared, 2)
            if compared[a][whole] != compared[b][whole]
        }
        same, tied = (sum(each > 0 for each in signs.values()), sum(each == 0 for each in signs.values()))
        others = [pair for pair, sign in signs.items() if sign < 0]
        print(f"{steps} against {whole}: {same} of {len(signs)} pairs agree, {tied} tie. Reversed: {others}")
    for kind in ("step_calls", "whole_calls"):
        print(kind, round(fmean(rows[name][kind] for name in compared)))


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
