"""Prompt optimizers on three tasks: test accuracy against model calls. DATA holds the folder banking77.

    python eval/optimizers/benchmark.py DATA [--model NAME] [--seeds 0 1 2] [--out FOLDER]

Each finished row is kept in --out, and so is each reply of a local model: a stopped run goes on where it was.
"""

import argparse
import asyncio
import json
import logging
import os
import re
import tempfile
from itertools import product
from pathlib import Path

import methods
import results
import tasks

from burnish.core.config import Config
from burnish.core.files import write_atomically
from burnish.cycle.gating import Gating
from burnish.gate.cases import GateCases
from burnish.models.resolve import DEFAULT_LOCAL_MODEL
from burnish.scoring.standard import dropped_sentences
from burnish.wiring.project import Project

ARMS = [
    (methods.no_change, 0),
    (methods.teachers_prompt, 0),
    (methods.one_rewrite, tasks.BUDGET),
    (methods.stock_gepa, tasks.BUDGET),
    (methods.auto, tasks.BUDGET // 3),
    (methods.auto, tasks.BUDGET),
]


def project_for(task, model, store):
    settings = {"app_name": task.name, "agent_module": task.module, "model_id": model, "judge_model_id": "rules"}
    # Nothing is released, so the prompt's file is only read.
    settings["prompts_path"] = task.folder / "prompt.txt"
    settings["safe_callbacks"] = ["_name_the_queue"]
    config = Config(**settings, read_only_tools=task.tools, store=store, limits={"latency_ms": 900_000})
    return Project(config, task.folder)


def gate_outcome(project, evaluator, task, prompt):
    if prompt == task.first_prompt:
        return "no_candidate"
    gating = Gating(project, evaluator, task.first_prompt, dropped_sentences(task.first_prompt, prompt))
    return asyncio.run(gating.decide(prompt, GateCases.of(task.test))).outcome


def measure(task, method, budget, seed, model):
    with tempfile.TemporaryDirectory() as store:
        project = project_for(task, model, store)
        prompt = method(project, task, budget, seed)
        calls = project.meter.model_calls
        evaluator = methods.evaluator_of(project, task)
        trials = asyncio.run(evaluator.evaluate(prompt, task.test, "Testing"))
        gate = gate_outcome(project, evaluator, task, prompt) if method is methods.auto else None
    row = {"format": 1, "model": model, "task": task.name, "method": method.__name__, "budget": budget, "seed": seed}
    right = "".join(str(int(bool(trial.passed))) for trial in trials)
    return row | {"calls": calls, "gate": gate, "right": right, "prompt": prompt}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_LOCAL_MODEL)
    parser.add_argument("--tasks", nargs="+", choices=tasks.NAMES, default=tasks.NAMES)
    parser.add_argument("--methods", nargs="+", choices=sorted({method.__name__ for method, _ in ARMS}))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--out", type=Path, default=Path(".burnish/bench"))
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("burnish").setLevel(logging.INFO)
    logging.getLogger("google_adk").setLevel(logging.CRITICAL)
    os.environ.setdefault("BURNISH_CALL_CACHE", str(options.out.resolve() / "calls"))
    folder = options.out / re.sub(r"\W+", "-", options.model)
    folder.mkdir(parents=True, exist_ok=True)
    for name, seed, (method, budget) in product(options.tasks, options.seeds, ARMS):
        file = folder / f"{name}.{method.__name__}.{budget}.{seed}.json"
        if not file.exists() and method.__name__ in (options.methods or [method.__name__]):
            row = measure(tasks.load(name, options.data), method, budget, seed, options.model)
            write_atomically(file, json.dumps(row, indent=1).encode())
            print(f"{file.stem}: {row['right'].count('1')} of {len(row['right'])}, {row['calls']} calls", flush=True)
    rows = [json.loads(file.read_bytes()) for file in sorted(folder.glob("*.json"))]
    print(results.table(rows))
    results.plot(rows, folder / "plot.png")


if __name__ == "__main__":
    main()
